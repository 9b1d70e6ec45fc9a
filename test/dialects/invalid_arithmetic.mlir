// RUN: tir-opt %s --split-input-file --verify-diagnostics

tir.func @f(%x: f32) {
  // expected-error @below {{unknown predicate}}
  %y = "arith.cmpf"(%x, %x) <{predicate = -1}> : (f32, f32) -> i1
}

// -----

tir.func @f(%x: f32) {
  // expected-error @below {{the result must be wider than the operand}}
  %y = arith.extf %x : f32 to f16
}

// -----

tir.func @f(%x: f32) {
  // expected-error @below {{the result must be narrower than the operand}}
  %y = arith.truncf %x : f32 to f64
}

// -----

tir.func @f(%x: f32) {
  // expected-error @below {{the result must be as wide as the operand}}
  %y = arith.bitcast %x : f32 to index
}

// -----

tir.func @f(%x: f32) {
  // expected-error @below {{values of type i7 are not supported}}
  %y = arith.fptosi %x : f32 to i7
}

// -----

tir.func @f(%x: f32) {
  // expected-error @below {{values of type vector<0xindex> are not supported}}
  %y = tir.lanes : vector<0xindex>
}

// -----

tir.func @f(%x: f32) {
  // expected-error @below {{values of type vector<2x2xf32> are not supported}}
  %y = vector.broadcast %x : f32 to vector<2x2xf32>
}
