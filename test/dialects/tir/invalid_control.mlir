// RUN: tir-opt %s --split-input-file --verify-diagnostics

tir.func @f() {
  // expected-error @below {{expected 2 expressions, but there are 1}}
  "tir.for"() <{expressions = #tir.exprs<[4]>, var_name = "i", loop_kind = "serial"}> ({
  ^bb0(%i: index):
  }) : () -> ()
}

// -----

tir.func @f() {
  // expected-error @below {{a condition stands for an integer expression, or the reverse}}
  "tir.for"() <{expressions = #tir.exprs<[0, true]>, var_name = "i", loop_kind = "serial"}> ({
  ^bb0(%i: index):
  }) : () -> ()
}

// -----

tir.func @f() {
  // expected-error @below {{an expression uses operand 3, which does not exist}}
  "tir.for"() <{expressions = #tir.exprs<[0, s3]>, var_name = "i", loop_kind = "serial"}> ({
  ^bb0(%i: index):
  }) : () -> ()
}

// -----

tir.func @f() {
  // expected-error @below {{a loop has one variable, of type index}}
  "tir.for"() <{expressions = #tir.exprs<[0, 4]>, var_name = "i", loop_kind = "serial"}> ({
  ^bb0(%i: i32):
  }) : () -> ()
}

// -----

tir.func @f() {
  // expected-error @below {{unknown loop kind}}
  "tir.for"() <{expressions = #tir.exprs<[0, 4]>, var_name = "i", loop_kind = "quick"}> ({
  ^bb0(%i: index):
  }) : () -> ()
}

// -----

tir.func @f() {
  // expected-error @below {{a loop has a thread axis exactly when its kind is thread}}
  "tir.for"() <{expressions = #tir.exprs<[0, 4]>, var_name = "i", loop_kind = "serial", thread_axis = "vthread"}> ({
  ^bb0(%i: index):
  }) : () -> ()
}

// -----

tir.func @f() {
  // expected-error @below {{unknown thread axis "warp"; the axes are blockIdx.x}}
  tir.for thread "warp" %t = 0 to 4 {
  }
}

// -----

tir.func @f(%n: i32, %x: f32, %p: i1) {
  // expected-error @below {{the body must end in a tir.yield of (f32)}}
  %y = tir.if %p : f32 {
    tir.yield %x
  } else {
    tir.yield %n
  }
}

// -----

tir.func @f(%p: i1) {
  // expected-error @below {{a body that gives no value does not end in tir.yield}}
  tir.if %p {
    tir.yield
  }
}

// -----

tir.func @f() {
  // expected-error @below {{the body must end in a tir.yield of (i1)}}
  tir.while {
  } do {
  }
}

// -----

tir.func @f() {
  // expected-error @below {{this body takes no arguments}}
  "tir.while"() ({
  ^bb0(%b: i1):
    tir.yield %b
  }, {
  ^bb0:
  }) : () -> ()
}

// -----

tir.func @f() {
  tir.for %i = 0 to 4 {
    // expected-error @below {{expects parent op to be one of 'tir.if', 'tir.while'}}
    tir.yield
  }
}

// -----

tir.func @f() {
  // expected-error @below {{each iterator has a name, a kind and an argument of type index}}
  "tir.block"() <{expressions = #tir.exprs<[0, 1, 0, true]>, block_name = "B", iter_names = [], iter_kinds = ["spatial"]}> ({
  ^bb0(%v: index):
  }) : () -> ()
}

// -----

tir.func @f() {
  // expected-error @below {{unknown iterator kind}}
  "tir.block"() <{expressions = #tir.exprs<[0, 1, 0, true]>, block_name = "B", iter_names = ["v"], iter_kinds = ["S"]}> ({
  ^bb0(%v: index):
  }) : () -> ()
}

// -----

tir.func @f() {
  // expected-error @below {{a block has at most one tir.writes}}
  tir.block "B" {
    tir.writes()
    tir.writes()
  }
}

// -----

tir.func @f() {
  // expected-error @below {{expects parent op 'tir.block'}}
  tir.init {
  }
}

// -----

tir.func @f() {
  tir.block "B" {
    // expected-error @below {{this body takes no arguments}}
    "tir.init"() ({
    ^bb0(%v: index):
    }) : () -> ()
  }
}

// -----

tir.func @f(%A: memref<4x4xf32>, %x: f32) {
  tir.block "B" {
    tir.store %x, %A[0, 0]
    // expected-error @below {{tir.init comes before the stores of its block}}
    tir.init {
    }
  }
}

// -----

tir.func @f(%A: memref<4x4xf32>, %n: i32) {
  tir.block "B" {
    // expected-error @below {{the buffers come first among the operands}}
    "tir.reads"(%n, %A) <{expressions = #tir.exprs<[]>}> : (i32, memref<4x4xf32>) -> ()
  }
}
