# RUN: tir-opt %s -p tir-lower-blocks,tir-resolve-loop-kinds 2> %t | filecheck %s
# RUN: filecheck %s --check-prefix WARN < %t


def conflict(A: T.Buffer((9,))):
    for i in T.parallel(8):
        A[i + 1] = A[i]


# CHECK-LABEL: @conflict
# CHECK-NEXT:  tir.for %i = 0 to 8
# WARN:        warning: loop i is marked parallel but carries a dependence, so it runs serially
# WARN:        note: iteration (i={{[0-9]}}) writes A[{{[0-9]}}], which iteration (i={{[0-9]}}) reads later
# WARN-NOT:    warning


def doubt(A: T.Buffer((8,)), P: T.Buffer((8,), "int32")):
    for i in T.parallel(8):
        A[P[i]] = 1.0


# CHECK-LABEL: @doubt
# CHECK-NEXT:  tir.for parallel %i


def threads(A: T.Buffer((8, 8))):
    P = T.alloc_buffer((1,))
    for i in T.thread_binding(8, thread="blockIdx.x"):
        for j in T.thread_binding(8, thread="threadIdx.x"):
            P[0] = A[i, j]
            A[i, j] = P[0] * P[0]


# CHECK-LABEL: @threads
# CHECK-NEXT:  tir.for parallel %i
# CHECK-NEXT:    tir.for %j
# CHECK-NEXT:      tir.alloc "P"
