# RUN: tir-opt %s -p tir-lower-blocks,tir-compact-buffers | filecheck %s


def ragged_tile(A: T.Buffer(("n",))):
    P = T.alloc_buffer((n,))
    for i in T.parallel((n + 7) // 8):
        for j in range(8):
            if i * 8 + j < n:
                P[i * 8 + j] = A[i * 8 + j]
        for j in range(8):
            if i * 8 + j < n:
                A[i * 8 + j] += P[i * 8 + j]


# CHECK-LABEL: @ragged_tile
# CHECK-NEXT:  tir.for parallel %i
# CHECK-NEXT:    tir.alloc "P" : memref<8xf32>
# CHECK:         tir.store %{{.*}}, %P[%j]


def carried(A: T.Buffer((8,))):
    P = T.alloc_buffer((9,))
    P[0] = 0.0
    for i in range(8):
        P[i + 1] = A[i]
        A[i] = P[i]


# CHECK-LABEL: @carried
# CHECK-NEXT:  tir.alloc "P" : memref<9xf32>


def on_the_heap(A: T.Buffer((4, "n"))):
    P = T.alloc_buffer((4, n))
    for i in range(4):
        for j in range(n):
            P[i, j] = A[i, j]
        for j in range(n):
            A[i, j] = P[i, n - 1 - j]


# One row, allocated once.
# CHECK-LABEL: @on_the_heap
# CHECK-NEXT:  tir.alloc "P" : memref<1x?xf32> shape [1, %n]
# CHECK-NEXT:  tir.for %i
