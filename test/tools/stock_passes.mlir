// xDSL's passes keep the meaning of tir.
// RUN: tir-opt %s -p 'cse, canonicalize' | filecheck %s
// RUN: xdsl-opt %s -p cse,canonicalize | filecheck %s

// CHECK-LABEL: @loads
// CHECK-NEXT:    %[[FIRST:.*]] = tir.load %A[0]
// CHECK-NEXT:    tir.store %[[FIRST]], %B[0]
// CHECK-NEXT:    %c = tir.load %A[0]
// CHECK-NEXT:    tir.for %i = 0 to 4
// CHECK-NEXT:      %d = tir.load %A[0]
// CHECK-NEXT:      %sum = arith.addi %c, %d
// CHECK-NEXT:      tir.store %sum, %A[0]
// CHECK-NEXT:    }
// CHECK-NEXT:    %e = tir.load %A[0]
tir.func @loads(%A: memref<4xi32>, %B: memref<4xi32>) {
  %a = tir.load %A[0] : i32
  %b = tir.load %A[0] : i32
  tir.store %b, %B[0]
  %c = tir.load %A[0] : i32
  tir.for %i = 0 to 4 {
    %d = tir.load %A[0] : i32
    %sum = arith.addi %c, %d : i32
    tir.store %sum, %A[0]
  }
  %e = tir.load %A[0] : i32
  tir.store %e, %B[1]
}

// CHECK-LABEL: @kept
// CHECK-NEXT:    tir.alloc "T"
// CHECK-NEXT:    tir.alloc "T"
// CHECK-NEXT:    tir.for
// CHECK-NEXT:      tir.assert
// CHECK-NEXT:    }
// CHECK-NEXT:    tir.block
// CHECK-NEXT:      tir.reads
// CHECK-NEXT:      tir.writes
tir.func @kept(%n: i32) {
  %U = tir.alloc "T" : memref<4xi32>
  %V = tir.alloc "T" : memref<4xi32>
  tir.for %i = 0 to 4 {
    tir.assert %i < %n, "too few"
  }
  tir.block "B" {
    tir.reads(%U[0])
    tir.writes(%V[0])
  }
}

// An expression whose variables become one value folds, and a division by zero is left to tir.
// CHECK-LABEL: @folds
// CHECK:         %wrapped = arith.constant -56 : i8
// CHECK-NEXT:    %quotient = arith.divsi %wrapped, %zero
// CHECK-NEXT:    tir.store %quotient, %A[1]
tir.func @folds(%A: memref<4xi8>, %n: i32) {
  %x = tir.apply %n * 3 : i32
  %y = tir.apply %n * 3 : i32
  %zero = arith.constant 0 : i8
  %hundred = arith.constant 100 : i8
  %wrapped = arith.addi %hundred, %hundred : i8
  %quotient = arith.divsi %wrapped, %zero : i8
  tir.store %quotient, %A[%x - %y + 1]
}
