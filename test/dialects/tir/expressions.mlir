// RUN: %{roundtrip} | filecheck %s

// CHECK-LABEL: @integers
tir.func @integers(%i: i64, %j: i32, %p: i1, %q: i1) {
  // CHECK-NEXT: tir.apply 7 : index
  %0 = tir.apply 7 : index
  // CHECK-NEXT: tir.apply -9223372036854775808 : index
  %1 = tir.apply -9223372036854775808 : index
  // CHECK-NEXT: tir.apply %i * 4 + %j - 3 : index
  %2 = tir.apply 4 * %i + %j - 3 : index
  // CHECK-NEXT: tir.apply %j : index
  %3 = tir.apply %i + %j - %i : index
  // CHECK-NEXT: tir.apply 5 - %i : index
  %4 = tir.apply 5 - %i : index
  // CHECK-NEXT: tir.apply -%i - %j * 2 : index
  %5 = tir.apply -%i - 2 * %j : index
  // CHECK-NEXT: tir.apply %i * %j + %j : index
  %6 = tir.apply (%i + 1) * %j : index
  // CHECK-NEXT: tir.apply %i * %i * %j * 3 : index
  %7 = tir.apply %i * %i * %j * 3 : index
  // CHECK-NEXT: tir.apply (%i + 31) floordiv 32 : index
  %8 = tir.apply (%i + 31) floordiv 32 : index
  // CHECK-NEXT: tir.apply %i * 2 + %j floordiv 4 : index
  %9 = tir.apply (%i * 8 + %j) floordiv 4 : index
  // CHECK-NEXT: tir.apply %i floordiv 8 : index
  %10 = tir.apply %i floordiv 4 floordiv 2 : index
  // CHECK-NEXT: tir.apply -%i floordiv 2 : index
  %11 = tir.apply -%i floordiv 2 : index
  // CHECK-NEXT: tir.apply -(%i floordiv 2) : index
  %12 = tir.apply -(%i floordiv 2) : index
  // CHECK-NEXT: tir.apply %i floordiv (%j * 2) : index
  %13 = tir.apply %i floordiv (%j * 2) : index
  // CHECK-NEXT: tir.apply %i * (%j floordiv 2) : index
  %14 = tir.apply %i * (%j floordiv 2) : index
  // CHECK-NEXT: tir.apply %i mod (%j + 1) : index
  %15 = tir.apply %i mod (%j + 1) : index
  // CHECK-NEXT: tir.apply -(-%i mod 3) : index
  %16 = tir.apply %i mod -3 : index
  // CHECK-NEXT: tir.apply 0 : index
  %17 = tir.apply %i floordiv 0 + %j mod 0 : index
  // CHECK-NEXT: tir.apply min(%i, 4) + max(%j, -1) : index
  %18 = tir.apply min(%i, 4) + max(%j, -1) : index
  // CHECK-NEXT: tir.apply select(%p or %i < 2, %i, %j) : index
  %19 = tir.apply select(%p or %i < 2, %i, %j) : index
  // CHECK-NEXT: tir.apply %p * 2 : index
  %20 = tir.apply %p + %p : index
}

// CHECK-LABEL: @conditions
tir.func @conditions(%i: i64, %j: i32, %p: i1, %q: i1) {
  // CHECK-NEXT: tir.apply true : i1
  %0 = tir.apply true : i1
  // CHECK-NEXT: tir.apply false : i1
  %1 = tir.apply 1 < 0 : i1
  // CHECK-NEXT: tir.apply %i < %j : i1
  %2 = tir.apply %i < %j : i1
  // CHECK-NEXT: tir.apply %i <= %j : i1
  %3 = tir.apply %i <= %j : i1
  // CHECK-NEXT: tir.apply %j + 2 < %i : i1
  %4 = tir.apply %i > %j + 2 : i1
  // CHECK-NEXT: tir.apply 0 <= %i : i1
  %5 = tir.apply %i >= 0 : i1
  // CHECK-NEXT: tir.apply %i < 4 : i1
  %6 = tir.apply %i * 2 < 7 : i1
  // CHECK-NEXT: tir.apply %i == %j + 1 : i1
  %7 = tir.apply %i == %j + 1 : i1
  // CHECK-NEXT: tir.apply not (%i == 0) : i1
  %8 = tir.apply not (%i == 0) : i1
  // CHECK-NEXT: tir.apply %j <= %i : i1
  %9 = tir.apply not %i < %j : i1
  // CHECK-NEXT: tir.apply %p : i1
  %10 = tir.apply %p : i1
  // CHECK-NEXT: tir.apply not %p : i1
  %11 = tir.apply not %p : i1
  // CHECK-NEXT: tir.apply (%p and %i < 1) or %q : i1
  %12 = tir.apply %p and %i < 1 or %q : i1
  // CHECK-NEXT: tir.apply %p and (%q or %i < 1) : i1
  %13 = tir.apply %p and (%q or %i < 1) : i1
  // CHECK-NEXT: tir.apply not %p or not %q : i1
  %14 = tir.apply not (%p and %q) : i1
}
