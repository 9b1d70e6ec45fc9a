// xdsl-opt finds the dialect and the passes through the `xdsl.universe` entry point.
// RUN: xdsl-opt %s -p 'tir-split{loop=i factors=-1,4}' | filecheck %s
// RUN: xdsl-opt %s --print-op-generic | xdsl-opt | tir-opt -p 'tir-split{loop=i factors=-1,4}' | filecheck %s

// CHECK:      tir.for %i_0 = 0 to 3
// CHECK-NEXT:   tir.for %i_1 = 0 to 4
// CHECK-NEXT:     tir.block "A" (%vi: spatial[12] = %i_0 * 4 + %i_1)
tir.func @fill(%A: memref<12xf32>, %x: f32) {
  tir.block "root" {
    tir.for %i = 0 to 12 {
      tir.block "A" (%vi: spatial[12] = %i) {
        tir.store %x, %A[%vi]
      }
    }
  }
}
