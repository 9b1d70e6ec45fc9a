// RUN: tir-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{the signature does not describe the body's arguments}}
"tir.func"() <{sym_name = "f", size_count = #builtin.int<0>, arg_names = [], arg_unsigned = [false],
    arg_shapes = [#tir.exprs<[]>], arg_strides = [#tir.exprs<[]>]}> ({
^bb0(%a: i32):
}) : () -> ()

// -----

// expected-error @below {{the signature does not describe the body's arguments}}
"tir.func"() <{sym_name = "f", size_count = #builtin.int<2>, arg_names = ["a"], arg_unsigned = [false],
    arg_shapes = [#tir.exprs<[]>], arg_strides = [#tir.exprs<[]>]}> ({
^bb0(%a: i32):
}) : () -> ()

// -----

// expected-error @below {{a shape or a stride cannot be a condition}}
"tir.func"() <{sym_name = "f", size_count = #builtin.int<0>, arg_names = ["a"], arg_unsigned = [false],
    arg_shapes = [#tir.exprs<[true]>], arg_strides = [#tir.exprs<[]>]}> ({
^bb0(%a: memref<?xf32>):
}) : () -> ()

// -----

// expected-error @below {{size n must be i32 or i64}}
tir.func @f<%n: i8>() {
}

// -----

// expected-error @below {{A needs one stride for each dimension}}
tir.func @f(%A: memref<4x4xf32> strides [1]) {
}

// -----

// expected-error @below {{parameter x cannot have type f32}}
tir.func @f(%x: f32 unsigned) {
}

// -----

// expected-error @below {{parameter x cannot have type ui8}}
tir.func @f(%x: ui8) {
}

// -----

// expected-error @below {{an expression takes integers, not a value of type f32}}
tir.func @f(%x: f32, %A: memref<?xf32> shape [%x]) {
}

// -----

// expected-note @below {{the first is here}}
tir.func @f() {
}
// expected-error @below {{a second function is named f}}
tir.func @f() {
}

// -----

tir.func @f() {
  // expected-error @below {{functions do not nest}}
  tir.func @g() {
  }
}

// -----

// expected-error @below {{it must be inside a tir.func}}
%y = tir.apply 1 : i32

// -----

tir.func @f() {
  // expected-error @below {{it uses a value that is not defined before it}}
  %y = arith.addi %z, %z : i32
  %z = arith.constant 1 : i32
}

// -----

%c = arith.constant 1 : i32
// expected-error @below {{value defined out of its IsolatedFromAbove parent}}
tir.func @f() {
  %y = tir.apply %c : i32
}

// -----

tir.func @f() {
  // expected-error @below {{only tir.alloc and tir.view give buffers}}
  %T = memref.alloc() : memref<4xf32>
}
