# RUN: tir-opt %s -p 'tir-vectorize{loop=j},tir-decompose-reduction{block=C loop=j}' -t loops | filecheck %s
# RUN: tir-opt %s -p 'tir-reorder{loops=k,j},tir-decompose-reduction{block=C loop=j}' -t loops | filecheck %s --check-prefix BELOW
# RUN: not tir-opt %s -p 'tir-decompose-reduction{block=C loop=k},tir-decompose-reduction{block=C_update loop=k}' 2>&1 | filecheck %s --check-prefix AGAIN


def matmul(A: T.Buffer((100, 64)), B: T.Buffer((64, 48)), C: T.Buffer((100, 48))):
    for i, j, k in T.grid(100, 48, 64):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] += A[vi, vk] * B[vk, vj]


# CHECK: for i in 0..100
# CHECK-NEXT: vectorized j_init in 0..48
# CHECK-NEXT: block C_init(vi = i, vj = j_init)
# CHECK-NEXT: vectorized j in 0..48
# CHECK-NEXT: for k in 0..64
# CHECK-NEXT: block C_update(

# BELOW: for k in 0..64
# BELOW-NEXT: for j_init in 0..48
# BELOW-NEXT: block C_init(vi = i, vj = j_init) where k == 0

# AGAIN: cannot decompose block "C_update": it has no init
