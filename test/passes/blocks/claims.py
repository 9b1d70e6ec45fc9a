# RUN: tir-opt %s -p 'tir-unsafe-hide-buffer-access{block=C buf-type=read buf-index-array=0}' -t tvmscript | filecheck %s --check-prefix HIDE
# RUN: tir-opt %s -p 'tir-annotate-buffer-access{block=C buffer-index=1 buf-type=read gen-new-ranges="lambda i, j, k: (j, (0, 64))"}' -t tvmscript | filecheck %s --check-prefix WIDEN
# RUN: not tir-opt %s -p 'tir-unsafe-hide-buffer-access{block=C buf-type=write buf-index-array=0,1}' 2>&1 | filecheck %s --check-prefix INDEX
# RUN: not tir-opt %s -p 'tir-annotate-buffer-access{block=C buffer-index=1 buf-type=read gen-new-ranges="lambda i, j, k: j"}' 2>&1 | filecheck %s --check-prefix RANK


def matmul(A: T.Buffer((100, 64)), B: T.Buffer((48, 64)), C: T.Buffer((100, 48))):
    for i, j, k in T.grid(100, 48, 64):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] += A[vi, vk] * B[vj, vk]


# HIDE: T.reads(B[vj, vk])
# HIDE: A[vi, vk] * B[vj, vk]

# WIDEN: T.reads(A[vi, vk], B[vj, 0:64])

# INDEX: error: block "C" has no write buffer 1

# RANK: error: cannot declare a region of B in block "C": it has 2 dimensions, and the function gives 1
