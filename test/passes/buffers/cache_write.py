# RUN: tir-opt %s -p 'tir-cache-write{block=C write-buffer-index=0 storage-scope=local}' -t tvmscript | filecheck %s
# RUN: tir-opt %s -p 'tir-cache-write{block=even write-buffer-index=0 storage-scope=local}' -t loops | filecheck %s --check-prefix FILL
# RUN: not tir-opt %s -p 'tir-cache-write{block=C write-buffer-index=1 storage-scope=local}' 2>&1 | filecheck %s --check-prefix INDEX


def matmul(A: T.Buffer((100, 64)), B: T.Buffer((64, 48)), C: T.Buffer((100, 48))):
    for i, j, k in T.grid(100, 48, 64):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] += A[vi, vk] * B[vk, vj]


def spread(X: T.Buffer((8,)), Y: T.Buffer((16,))):
    for e in range(8):
        with T.block("even"):
            v = T.axis.spatial(8, e)
            Y[v * 2] += X[v]


# CHECK-NOT: C_local_fill
# CHECK: C_local[vi, vj] = T.float32(0
# CHECK: for ax0, ax1 in T.grid(100, 48):
# CHECK-NEXT: with T.block("C_local"):
# CHECK: C[v0, v1] = C_local[v0, v1]

# FILL: block Y_local_fill(v0 = ax0 * 2)
# FILL: block even(
# FILL-NEXT: for ax0 in 0..8
# FILL-NEXT: block Y_local(v0 = ax0 * 2)

# INDEX: block "C" has no write buffer 1
