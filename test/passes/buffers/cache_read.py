# RUN: tir-opt %s -p 'tir-cache-read{block=C read-buffer-index=1 storage-scope=shared}' -t tvmscript | filecheck %s
# RUN: not tir-opt %s -p 'tir-cache-read{block=C read-buffer-index=2 storage-scope=shared}' 2>&1 | filecheck %s --check-prefix INDEX
# RUN: not tir-opt %s -p 'tir-cache-read{block=C read-buffer-index=0 storage-scope=fast}' 2>&1 | filecheck %s --check-prefix SCOPE


def matmul(A: T.Buffer((100, 64)), B: T.Buffer((64, 48)), C: T.Buffer((100, 48))):
    for i, j, k in T.grid(100, 48, 64):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] += A[vi, vk] * B[vk, vj]


# CHECK: B_shared = T.alloc_buffer((64, 48), {{.*}}scope="shared")
# CHECK: for ax0, ax1 in T.grid(64, 48):
# CHECK-NEXT: with T.block("B_shared"):
# CHECK: B_shared[v0, v1] = B[v0, v1]
# CHECK: T.reads(A[vi, vk], B_shared[vk, vj])

# INDEX: block "C" has no read buffer 2
# INDEX: note: it reads 0: A, 1: B

# SCOPE: unknown storage scope "fast"
