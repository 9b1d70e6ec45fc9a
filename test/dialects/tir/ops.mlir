// RUN: %{roundtrip} | filecheck %s
// RUN: tir-opt %s --print-op-generic | filecheck %s --check-prefix GENERIC

// CHECK-LABEL: tir.func @signature<%n: i32, %s: i64>(
// CHECK-SAME:    %A: memref<?x4xf32> shape [%n + %rows, 4] strides [%s, 1],
// CHECK-SAME:    %U: memref<ui8, "shared">, %rows: i32, %k: i8 unsigned, %flag: i1,
// CHECK-SAME:    %x_y as "x y": bf16) attributes {tir.noalias = true} {
// GENERIC:     "tir.func"() <{sym_name = "signature", size_count = #builtin.int<2>
// GENERIC-SAME:  arg_shapes = [#tir.exprs<[s6 + s2, 4]>, #tir.exprs<[]>
tir.func @signature<%n: i32, %s: i64>(
    %A: memref<?x4xf32> shape [%n + %rows, 4] strides [%s, 1], %U: memref<ui8, "shared">,
    %rows: i32, %k: i8 unsigned, %flag: i1, %x_y as "x y": bf16) attributes {tir.noalias = true} {
}

// CHECK-LABEL: tir.func @loops(%n: i32) {
// CHECK-NEXT:    tir.for %i = -1 to %n attributes {pragma_unroll = 4 : i64} {
// CHECK-NEXT:      tir.for parallel %i_0 = 0 to %i {
// CHECK-NEXT:        tir.for vectorized %i_1 as "i" = 0 to 8 {
// CHECK-NEXT:          tir.for unrolled %u = %i_1 to 8 {
// CHECK-NEXT:            tir.for thread "threadIdx.x" %t = 0 to 256 {
tir.func @loops(%n: i32) {
  tir.for serial %i = -1 to %n attributes {pragma_unroll = 4} {
    tir.for parallel %i_0 = 0 to %i {
      tir.for vectorized %shadow as "i" = 0 to 8 {
        tir.for unrolled %u = %shadow to 8 {
          tir.for thread "threadIdx.x" %t = 0 to 256 {
          }
        }
      }
    }
  }
}

// CHECK-LABEL: tir.func @blocks
// CHECK-NEXT:    tir.block "root" {
// CHECK-NEXT:      tir.for %i = 0 to 130 {
// CHECK-NEXT:        tir.block "C" (%a: spatial[128] = %i, %b: reduce[1 to 64] = %i mod 63 + 1,
// CHECK-SAME:            %c: scan[2] = 0, %d: opaque[2] = 1) where %i < 128 attributes {note = "kept"} {
// CHECK-NEXT:          tir.reads(%A[%a, 0 to 64], %C[%a])
// CHECK-NEXT:          tir.writes()
// CHECK-NEXT:          tir.init {
// CHECK-NEXT:            tir.store %x, %C[%a]
// CHECK-NEXT:          }
// CHECK-NEXT:          %v = tir.load %A[%a, %b] attributes {hint} : f32
// GENERIC:             "tir.load"(%A, %a, %b) <{expressions = #tir.exprs<[s1, s2, true]>}> {hint}
tir.func @blocks(%A: memref<128x64xf32>, %C: memref<128xf32>, %x: f32) {
  tir.block "root" {
    tir.for %i = 0 to 130 {
      tir.block "C" (%a: spatial[0 to 128] = %i, %b: reduce[1 to 64] = %i mod 63 + 1,
                     %c: scan[2] = 0, %d: opaque[2] = 1) where %i < 128 attributes {note = "kept"} {
        tir.reads(%A[%a to %a + 1, 0 to 64], %C[%a])
        tir.writes()
        tir.init {
          tir.store %x, %C[%a]
        }
        %v = tir.load %A[%a, %b] attributes {hint} : f32
      }
    }
  }
}

// CHECK-LABEL: tir.func @control
// CHECK-NEXT:    tir.assert 1 <= %n, "n must be \22positive\22"
// CHECK-NEXT:    tir.if %flag and %n < 100 attributes {likely} {
// CHECK-NEXT:    }
// CHECK-NEXT:    %p, %q = tir.if not %flag : i32, i1 {
// CHECK-NEXT:      tir.yield %n, %flag
// CHECK-NEXT:    } else {
// CHECK-NEXT:      tir.yield %n, %flag
// CHECK-NEXT:    }
// CHECK-NEXT:    tir.while {
// CHECK-NEXT:      tir.yield %q
// CHECK-NEXT:    } do {
// CHECK-NEXT:      tir.assert false, ""
tir.func @control(%n: i32, %flag: i1) {
  tir.assert %n > 0, "n must be \"positive\""
  tir.if %flag and %n < 100 attributes {likely} {
  } else {
  }
  %p, %q = tir.if not %flag : i32, i1 {
    tir.yield %n, %flag
  } else {
    tir.yield %n, %flag
  }
  tir.while {
    tir.yield %q
  } do {
    tir.assert false, ""
  }
}

// CHECK-LABEL: tir.func @memory
// CHECK-NEXT:    %P = tir.alloc "P" : memref<?x16xui8, "local"> shape [%n, 16] attributes {align = 64 : i64}
// CHECK-NEXT:    %S = tir.alloc "S" : memref<i8>
// CHECK-NEXT:    %V = tir.view "V" %P[%n - 1, 4 to 8] : memref<4xui8, "local">
// CHECK-NEXT:    %W = tir.view "W" %P[1 to %n, 3] : memref<?x1xui8, "local">
// CHECK-NEXT:    %x = tir.load %V[2] : i8
// CHECK-NEXT:    tir.store %x, %S[]
tir.func @memory(%n: i32) {
  %P = tir.alloc "P" : memref<?x16xui8, "local"> shape [%n, 16] attributes {align = 64}
  %S = tir.alloc "S" : memref<i8>
  %V = tir.view "V" %P[%n - 1, 4 to 8] : memref<4xui8, "local">
  %W = tir.view "W" %P[1 to %n, 3] : memref<?x1xui8, "local">
  %x = tir.load %V[2] : i8
  tir.store %x, %S[]
}

// CHECK-LABEL: tir.func @values
// CHECK-NEXT:    %a = tir.apply %n * 4 + 1 : i8
// CHECK-NEXT:    %b = tir.apply %n < 3 : i1
// CHECK-NEXT:    %c = tir.apply %b : i1
// CHECK-NEXT:    %d = tir.call "sigmoid"(%x) : f32
// CHECK-NEXT:    %e = tir.call "floormod"(%a, %a) : i8
// CHECK-NEXT:    %f = tir.call "q_multiply_shift"(%n, %n, %n, %n) : i32
tir.func @values(%n: i32, %x: f32) {
  %a = tir.apply %n * 4 + 1 : i8
  %b = tir.apply %n < 3 : i1
  %c = tir.apply %b : i1
  %d = tir.call "sigmoid"(%x) : f32
  %e = tir.call "floormod"(%a, %a) : i8
  %f = tir.call "q_multiply_shift"(%n, %n, %n, %n) : i32
}

// CHECK-LABEL: tir.func @vectors
// CHECK-NEXT:    %lane = tir.lanes : vector<8xindex>
// CHECK-NEXT:    %v = tir.load %A[%lane * 2] if %lane < %n : vector<8xf32>
// CHECK-NEXT:    %odd = tir.apply %lane mod 2 == 1 : vector<8xi1>
// CHECK-NEXT:    tir.store %v, %A[%lane] if %odd
tir.func @vectors(%A: memref<16xf32>, %n: i32) {
  %lane = tir.lanes : vector<8xindex>
  %v = tir.load %A[%lane * 2] if %lane < %n : vector<8xf32>
  %odd = tir.apply %lane mod 2 == 1 : vector<8xi1>
  tir.store %v, %A[%lane] if %odd
}
