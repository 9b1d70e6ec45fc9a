// RUN: tir-opt %s --split-input-file --verify-diagnostics

tir.func @f() {
  // expected-error @below {{buffers of i4 are not supported}}
  %T = tir.alloc "T" : memref<4xi4>
}

// -----

tir.func @f() {
  // expected-error @below {{buffers of index are not supported}}
  %T = tir.alloc "T" : memref<4xindex>
}

// -----

tir.func @f() {
  // expected-error @below {{a buffer's type has no layout}}
  %T = tir.alloc "T" : memref<4xf32, strided<[2]>>
}

// -----

tir.func @f() {
  // expected-error @below {{a storage scope is a string}}
  %T = tir.alloc "T" : memref<4xf32, 1>
}

// -----

tir.func @f() {
  // expected-error @below {{a buffer's extents cannot be negative}}
  %T = tir.alloc "T" : memref<?xf32> shape [-2]
}

// -----

tir.func @f() {
  // expected-error @below {{the shape [5] does not match memref<4xf32>}}
  %T = tir.alloc "T" : memref<4xf32> shape [5]
}

// -----

tir.func @f(%A: memref<4x4xf32>) {
  // expected-error @below {{the buffer has 2 dimensions, but is indexed with 1}}
  %V = tir.view "V" %A[0] : memref<f32>
}

// -----

tir.func @f(%A: memref<4x4xf32>) {
  // expected-error @below {{a view may only drop leading dimensions of extent 1}}
  %V = tir.view "V" %A[0 to 4, 0] : memref<4xf32>
}

// -----

tir.func @f(%A: memref<4x4xf32>) {
  // expected-error @below {{the shape [3] does not match memref<4xf32>}}
  %V = tir.view "V" %A[0, 1 to 4] : memref<4xf32>
}

// -----

tir.func @f(%A: memref<4x4xf32>) {
  // expected-error @below {{a view has the element type and the storage scope of its source}}
  %V = tir.view "V" %A[0, 0 to 4] : memref<4xi32>
}

// -----

tir.func @f(%A: memref<4x4xf32>) {
  // expected-error @below {{the buffer has 2 dimensions, but is indexed with 3}}
  %y = tir.load %A[0, 0, 0] : f32
}

// -----

tir.func @f(%A: memref<4x4xf32>) {
  // expected-error @below {{the buffer holds f32, but the value is f64}}
  %y = tir.load %A[0, 0] : f64
}

// -----

tir.func @f(%A: memref<4x4xf32>, %n: i32) {
  // expected-error @below {{the buffer holds f32, but the value is i32}}
  tir.store %n, %A[0, 0]
}

// -----

tir.func @f(%A: memref<4x4xf32>, %x: f32) {
  // expected-error @below {{an expression takes integers, not a value of type f32}}
  tir.store %x, %A[0, %x]
}

// -----

tir.func @f(%A: memref<4x4xf32>, %x: f32, %p: i1) {
  // expected-error @below {{only a vector access has a mask; use tir.if}}
  tir.store %x, %A[0, 0] if %p
}

// -----

tir.func @f(%A: memref<4x4xf32>, %x: f32) {
  %lane = tir.lanes : vector<4xindex>
  // expected-error @below {{an expression takes integers, not a value of type vector<4xindex>}}
  tir.store %x, %A[0, %lane]
}

// -----

tir.func @f(%A: memref<4x4xf32>) {
  %lane = tir.lanes : vector<4xindex>
  // expected-error @below {{the indices and the value have different numbers of lanes}}
  %y = tir.load %A[0, %lane] : vector<8xf32>
}
