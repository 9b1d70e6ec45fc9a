// RUN: %{roundtrip} | filecheck %s --check-prefix SYNTAX
// RUN: tir-opt %s -p tir-lower-blocks,tir-lower-assumptions | filecheck %s
// RUN: tir-opt %s -p 'tir-lower-blocks,tir-lower-assumptions{check-all=true}' | filecheck %s --check-prefix ALL
// RUN: not tir-opt %s -p tir-lower-assumptions 2>&1 | filecheck %s --check-prefix BLOCKS

tir.func @f<%n: i32>(%A: memref<?xi32> shape [%n]) {
  tir.block "root" {
    tir.assume %n mod 4 == 0
    tir.for %i = 0 to %n {
      %a = tir.load %A[%i] : i32
      tir.assume 0 <= %a
    }
  }
}

// SYNTAX: tir.assume %n mod 4 == 0

// CHECK:      tir.assert %n mod 4 == 0, "this assumption does not hold"
// CHECK-NEXT: tir.if %n mod 4 == 0 {
// CHECK-NOT:  tir.ass

// ALL: tir.assert 0 <= %a

// BLOCKS: note: run tir-lower-blocks first
