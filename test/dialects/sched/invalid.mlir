// RUN: tir-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{a handle is a !sched.block, !sched.loop or !sched.sample, not i32}}
%x = sched.apply "get_block"(name = "C") -> i32

// -----
// expected-error @below {{loop is given twice}}
sched.apply "unroll"(loop = "i", loop = "j")

// -----
// expected-error @below {{f32 cannot be an argument}}
sched.apply "unroll"(loop = f32)

// -----
// expected-error @below {{mul takes two values}}
sched.apply "split"(loop = "i", factors = [mul(2)])

// -----
// expected-error @below {{the arguments must use each operand once, in order}}
"sched.apply"() <{primitive = "unroll", arguments = {loop = #sched.slot<0>}, shape}> : () -> ()

// -----
// expected-error @below {{the shape must list each result once, in order}}
%x = "sched.apply"() <{primitive = "get_block", arguments = {}, shape}> : () -> !sched.block

// -----
tir.func @f() {
  // expected-error @below {{a schedule stands outside the functions}}
  sched.apply "enter_postproc"()
}
