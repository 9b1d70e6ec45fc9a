// RUN: tir-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: tir.block "\C3\A9t\C3\A9"
tir.func @escaped() {
  tir.block "\C3\A9t\C3\A9" {
  }
}

// -----

// expected-error @+1 {{End of file reached before closing string literal}}
tir.func @open() attributes {note = "no closing quote, and a good many more words that follow after it} {
}
