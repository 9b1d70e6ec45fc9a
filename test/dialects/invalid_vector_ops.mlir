// RUN: tir-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: vector<4xi32>, %b: vector<8xi32>, %m: vector<8xi1>) {
  // expected-error @below {{expected 1 operands}}
  %y = "arith.sitofp"(%a, %a) : (vector<4xi32>, vector<4xi32>) -> vector<4xf32>
  func.return
}

// -----

func.func @f(%a: vector<4xi32>, %b: vector<8xi32>, %m: vector<8xi1>) {
  // expected-error @below {{the operands and the result have different numbers of lanes}}
  %y = arith.extsi %a : vector<4xi32> to vector<8xi64>
  func.return
}

// -----

func.func @f(%a: vector<4xi32>, %b: vector<8xi32>, %m: vector<8xi1>) {
  // expected-error @below {{expected a condition, and two values of the result's type}}
  %y = arith.select %m, %a, %a : vector<8xi1>, vector<4xi32>
  func.return
}

// -----

func.func @f(%a: vector<4xi32>, %b: vector<8xi32>, %m: vector<8xi1>) {
  // expected-error @below {{expected two values of one type, and a result of i1 lanes}}
  %y = "arith.cmpi"(%a, %a) <{predicate = 0}> : (vector<4xi32>, vector<4xi32>) -> vector<4xi32>
  func.return
}

// -----

func.func @f(%a: vector<4xi32>, %b: vector<8xi32>, %m: vector<8xi1>) {
  // expected-error @below {{unknown predicate}}
  %y = "arith.cmpi"(%a, %a) <{predicate = 10}> : (vector<4xi32>, vector<4xi32>) -> vector<4xi1>
  func.return
}
