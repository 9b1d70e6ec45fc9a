// RUN: %{roundtrip} | filecheck %s

// CHECK: func.func @f
func.func @f(%A: memref<9xf32>, %at: index, %i: vector<4xi32>, %x: vector<4xf32>, %p: i1) {
  // CHECK-NEXT: %less = arith.cmpi slt, %i, %i : vector<4xi32>
  %less = arith.cmpi slt, %i, %i : vector<4xi32>
  // CHECK-NEXT: %same = arith.cmpf oeq, %x, %x : vector<4xf32>
  %same = arith.cmpf oeq, %x, %x : vector<4xf32>
  // CHECK-NEXT: %each = arith.select %less, %x, %x : vector<4xi1>, vector<4xf32>
  %each = arith.select %less, %x, %x : vector<4xi1>, vector<4xf32>
  // CHECK-NEXT: %whole = arith.select %p, %x, %x : vector<4xf32>
  %whole = arith.select %p, %x, %x : vector<4xf32>
  // CHECK-NEXT: %index = arith.index_cast %i : vector<4xi32> to vector<4xindex>
  %index = arith.index_cast %i : vector<4xi32> to vector<4xindex>
  // CHECK-NEXT: %wide = arith.extsi %i : vector<4xi32> to vector<4xi64>
  %wide = arith.extsi %i : vector<4xi32> to vector<4xi64>
  // CHECK-NEXT: %bit = arith.extui %less : vector<4xi1> to vector<4xi8>
  %bit = arith.extui %less : vector<4xi1> to vector<4xi8>
  // CHECK-NEXT: %byte = arith.trunci %i : vector<4xi32> to vector<4xi8>
  %byte = arith.trunci %i : vector<4xi32> to vector<4xi8>
  // CHECK-NEXT: %real = arith.sitofp %i : vector<4xi32> to vector<4xf32>
  %real = arith.sitofp %i : vector<4xi32> to vector<4xf32>
  // CHECK-NEXT: %size = arith.uitofp %i : vector<4xi32> to vector<4xf64>
  %size = arith.uitofp %i : vector<4xi32> to vector<4xf64>
  // CHECK-NEXT: %int = arith.fptosi %x : vector<4xf32> to vector<4xi32>
  %int = arith.fptosi %x : vector<4xf32> to vector<4xi32>
  // CHECK-NEXT: %count = arith.fptoui %x : vector<4xf32> to vector<4xi8>
  %count = arith.fptoui %x : vector<4xf32> to vector<4xi8>
  // CHECK-NEXT: %got = vector.gather %A[%at] [%i], %same, %x : memref<9xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  %got = vector.gather %A[%at] [%i], %same, %x : memref<9xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  // CHECK-NEXT: vector.scatter %A[%at] [%i], %same, %got : memref<9xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  vector.scatter %A[%at] [%i], %same, %got : memref<9xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  func.return
}
