# RUN: tir-opt %s -p 'tir-cache-inplace{block=A read-buffer-index=0 scope=local}' -t tvmscript | filecheck %s
# RUN: not tir-opt %s -p 'tir-cache-inplace{block=A read-buffer-index=1 scope=local}' 2>&1 | filecheck %s --check-prefix INPUT


def update(A: T.Buffer((16,)), X: T.Buffer((8,))):
    for i in range(8):
        with T.block("A"):
            vi = T.axis.spatial(8, i)
            A[2 * vi] = A[2 * vi] + X[vi]


# CHECK: with T.block("A_local"):
# CHECK-NEXT: v0 = T.axis.spatial(16, ax0 * 2)
# CHECK: A_local[v0] = A[v0]
# CHECK: A_local[vi * 2] = A_local[vi * 2] + X[vi]
# CHECK: with T.block("A_local_1"):
# CHECK: A[v0] = A_local[v0]

# INPUT: error: cannot cache X in place for block "A": the block does not write it
