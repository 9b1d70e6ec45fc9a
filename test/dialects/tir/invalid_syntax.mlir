// RUN: tir-opt %s --split-input-file --verify-diagnostics

tir.func @f() {
  // expected-error @below {{use of undefined value %m}}
  %y = tir.apply %m + 1 : i32
}

// -----

tir.func @f() {
  tir.for %i = 0 to 4 {
  }
  // expected-error @below {{use of undefined value %i}}
  %y = tir.apply %i : i32
}

// -----

tir.func @f(%A: memref<4x4xf32>) {
  // expected-error @below {{expected a value}}
  tir.store 1.0, %A[0, 0]
}

// -----

tir.func @f(%n: i32) {
  // expected-error @below {{expected a buffer, but this is a value of type i32}}
  %y = tir.load %n[0] : f32
}

// -----

tir.func @f(%A: memref<4x4xf32>, %n: i32) {
  // expected-error @below {{expected an index expression}}
  %y = tir.load %A[0, %n + ] : f32
}

// -----

tir.func @f(%n: i32) {
  // expected-error @below {{expected an integer expression before this, not a condition}}
  %y = tir.apply (%n < 1) + 1 : i32
}

// -----

tir.func @f(%n: i32) {
  // expected-error @below {{expected a comparison or an i1 value before this}}
  tir.if %n {
  }
}

// -----

tir.func @f() {
  // expected-error @below {{expected an operand's position, such as s0}}
  %y = "tir.apply"() <{expressions = #tir.exprs<[d0]>}> : () -> i32
}

// -----

tir.func @f(%p: i1) {
  // expected-error @below {{expected a body of one block}}
  tir.if %p {
    tir.assert %p, ""
  ^second:
  }
}

// -----

tir.func @f() {
  // expected-error @below {{unknown loop kind 'quick'; the kinds are serial, parallel, vectorized, unrolled, thread}}
  tir.for quick %i = 0 to 4 {
  }
}

// -----

tir.func @f() {
  // expected-error @below {{unknown iterator kind 'S'; the kinds are spatial, reduce, scan, opaque}}
  tir.block "B" (%v: S[4] = 0) {
  }
}

// -----

tir.func @f(%A: memref<4x4xf32>) {
  tir.block "B" {
    // expected-error @below {{the buffer has 2 dimensions, but the region has 1}}
    tir.reads(%A[0])
  }
}

// -----

tir.func @f() {
  // expected-error @below {{expected a memref type before this, not f32}}
  %T = tir.alloc "T" : f32 shape [1]
}

// -----

// expected-error @below {{a buffer with symbolic extents needs `shape [...]`}}
tir.func @f(%A: memref<?xf32>) {
}

// -----

// expected-error @below {{%m is neither a parameter nor a size of this function}}
tir.func @f(%A: memref<?xf32> shape [%m]) {
}

// -----

tir.func @f(%A: memref<4x4xf32>) {
  // expected-error @below {{tir.lod is not registered}}
  %y = tir.lod %A[0, 0] : f32
}

// -----

tir.func @f(%A: memref<4xf32>) {
  %y = tir.load %A[0] // expected-error {{Expected ':'}}

  tir.store %y, %A[1]
}

// -----

tir.func @f() {
  // expected-error @below {{tir.barrier is not registered}}
  tir.barrier
}
