# RUN: tir-opt %s -p 'tir-read-at{loop=i block=C read-buffer-index=0 scope=shared},tir-write-at{loop=i block=C write-buffer-index=0 scope=local}' -t tvmscript | filecheck %s
# RUN: not tir-opt %s -p 'tir-read-at{loop=i block=C read-buffer-index=0 scope=shared},tir-write-at{loop=ax1 block=C write-buffer-index=0 scope=local}' 2>&1 | filecheck %s --check-prefix OUTSIDE


def matmul(A: T.Buffer((100, 64)), B: T.Buffer((48, 64)), C: T.Buffer((100, 48))):
    for i, j, k in T.grid(100, 48, 64):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] += A[vi, vk] * B[vj, vk]


# CHECK: A_shared = T.alloc_buffer((100, 64)
# CHECK: for i in range(100):
# CHECK-NEXT: for ax0, ax1 in T.grid(1, 64):
# CHECK: A_shared[v0, v1] = A[v0, v1]
# CHECK: C_local[vi, vj] + A_shared[vi, vk] * B[vj, vk]
# CHECK-NEXT: for ax0, ax1 in T.grid(1, 48):
# CHECK: C[v0, v1] = C_local[v0, v1]

# OUTSIDE: error: cannot cache the writes of C by block "C" at loop ax1: the loop is not around the block
