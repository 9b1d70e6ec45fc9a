// RUN: tir-opt %s --split-input-file --verify-diagnostics

tir.func @f(%n: i32) {
  // expected-error @below {{a constant in an expression does not fit in 64 bits}}
  %y = tir.apply %n * 18446744073709551616 : i64
}

// -----

tir.func @f() {
  // expected-error @below {{the result is an index or a signless integer, not f32}}
  %y = tir.apply 1 : f32
}

// -----

tir.func @f(%n: i32) {
  // expected-error @below {{a condition stands for an integer expression, or the reverse}}
  %y = tir.apply %n < 1 : i32
}

// -----

tir.func @f() {
  %lane = tir.lanes : vector<4xindex>
  // expected-error @below {{the operands and the result have different numbers of lanes}}
  %y = tir.apply %lane : vector<8xi32>
}

// -----

tir.func @f() {
  // expected-error @below {{lane numbers have type index}}
  %lane = tir.lanes : vector<4xi32>
}

// -----

tir.func @f(%x: f32) {
  // expected-error @below {{unknown intrinsic "gelu"; the intrinsics are floormod, sigmoid}}
  %y = tir.call "gelu"(%x) : f32
}

// -----

tir.func @f(%n: i32) {
  // expected-error @below {{"sigmoid" takes 1 float arguments of the type of its result}}
  %y = tir.call "sigmoid"(%n) : i32
}

// -----

tir.func @f() {
  %k = tir.apply 1 : i64
  // expected-error @below {{"q_multiply_shift" works on i32}}
  %y = tir.call "q_multiply_shift"(%k, %k, %k, %k) : i64
}
