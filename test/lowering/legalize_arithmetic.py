# RUN: tir-opt %s -p 'tir-legalize-arithmetic{target="llvm -mtriple=aarch64-linux-gnu"}' | filecheck %s
# RUN: tir-opt %s -p 'tir-legalize-arithmetic{target="llvm -mtriple=x86_64-linux-gnu"}' | filecheck %s --check-prefix NOFMA


def divide(A: T.Buffer((3,), "uint32")):
    A[0] = A[1] // A[2]


# CHECK-LABEL: @divide
# CHECK:       %[[ZERO:.*]] = arith.cmpi eq
# CHECK:       %[[SAFE:.*]] = arith.select %[[ZERO]]
# CHECK:       arith.divui %{{.*}}, %[[SAFE]]


def by_constants(A: T.Buffer((2,), "uint32")):
    A[0] = A[1] // T.uint32(3) << T.uint32(2)


# CHECK-LABEL: @by_constants
# CHECK-NOT:   arith.select
# CHECK-NOT:   arith.andi
# CHECK:       tir.store


def half(A: T.Buffer((2,), "float16")):
    A[0] = A[0] + A[1]


# CHECK-LABEL: @half
# CHECK:       arith.addf {{.*}} : f32
# CHECK-NEXT:  arith.truncf {{.*}} : f32 to f16


def multiply_add(A: T.Buffer((3,))):
    A[0] += A[1] * A[2]


# CHECK-LABEL: @multiply_add
# CHECK:       math.fma
# NOFMA-LABEL: @multiply_add
# NOFMA-NOT:   math.fma
