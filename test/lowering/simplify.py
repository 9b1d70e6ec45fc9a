# RUN: tir-opt %s -p tir-lower-blocks,tir-simplify | filecheck %s


def decided(A: T.Buffer((4, 8))):
    unused = T.alloc_buffer((4,))  # noqa: F841
    for i, once, j in T.grid(4, 1, 8):
        if i * 8 + j < 32:
            A[(i * 8 + j) // 8, (i * 8 + j) % 8 + once] = 1.0
        for k in range(j, j):
            A[i, k] = 2.0


# CHECK-LABEL: @decided
# CHECK-NEXT:  tir.for %i = 0 to 4 {
# CHECK-NEXT:    tir.for %j = 0 to 8 {
# CHECK-NEXT:      arith.constant
# CHECK-NEXT:      tir.store %{{.*}}, %A[%i, %j]
# CHECK-NEXT:    }


def undecided(A: T.Buffer((4, 8))):
    for i, j in T.grid(4, 9):
        if i * 8 + j < 32:
            A[(i * 8 + j) // 8, 0] = 1.0


# CHECK-LABEL: @undecided
# CHECK:       tir.if %i * 8 + %j < 32 {
# CHECK:       floordiv 8
