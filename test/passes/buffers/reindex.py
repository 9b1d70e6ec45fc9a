# RUN: tir-opt %s -p 'tir-reindex{block=C buffer=B}' -t tvmscript | filecheck %s
# RUN: tir-opt %s -p 'tir-reindex-cache-read{block=C read-buffer-index=1 scope=shared index-map="lambda i, j, k: (j // 16, k, j % 16)"}' -t tvmscript | filecheck %s --check-prefix READ
# RUN: tir-opt %s -p 'tir-reindex-cache-write{block=C write-buffer-index=0 scope=local index-map="lambda i, j, k: (j, i)"}' -t tvmscript | filecheck %s --check-prefix WRITE
# RUN: not tir-opt %s -p 'tir-reindex{block=C buffer=D}' 2>&1 | filecheck %s --check-prefix NAME
# RUN: not tir-opt %s -p 'tir-reindex-cache-read{block=C read-buffer-index=1 scope=shared index-map="lambda i, j, k: j + k"}' 2>&1 | filecheck %s --check-prefix MERGED
# RUN: not tir-opt %s -p 'tir-reindex-cache-write{block=C write-buffer-index=0 scope=local index-map="lambda i, j, k: (i, j, k)"}' 2>&1 | filecheck %s --check-prefix TWICE


def matmul(A: T.Buffer((100, 64)), B: T.Buffer((48, 64)), C: T.Buffer((100, 48))):
    for i, j, k in T.grid(100, 48, 64):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] += A[vi, vk] * B[vj, vk]


# CHECK: B_reindex = T.alloc_buffer((48, 64)
# CHECK: B_reindex[v0, v1] = B[v0, v1]
# CHECK: T.reads(A[vi, vk], B_reindex[vj, vk])

# READ: B_shared = T.alloc_buffer((3, 64, 16), {{.*}}scope="shared")
# READ: B_shared[v0 // 16, v1, v0 % 16] = B[v0, v1]
# READ: A[vi, vk] * B_shared[vj // 16, vk, vj % 16]

# WRITE: C_local = T.alloc_buffer((48, 100), {{.*}}scope="local")
# WRITE: C_local[vj, vi] = C_local[vj, vi] +
# WRITE: C[v0, v1] = C_local[v1, v0]

# NAME: block "C" has no buffer named "D"

# MERGED: error: cannot reindex B for block "C": the map is not one to one
# MERGED: note: the instances (vj={{[0-9]+}}, vk={{[0-9]+}}) and (vj={{[0-9]+}}, vk={{[0-9]+}}) use different cells of B

# TWICE: error: cannot reindex C for block "C": one cell would be kept in two places
