// RUN: tir-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{a module has one region of one block}}
"builtin.module"() : () -> ()

// -----

// expected-error @below {{300 is out of range for type i8}}
#alias = 300 : i8 module {}

// -----

// expected-error @below {{300 is out of range for type i8}}
%c = arith.constant 300 : i8
