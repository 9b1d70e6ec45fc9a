# RUN: tir-opt %s -p 'tir-transform-layout{block=C buffer=B index-map="lambda k, j: (j // 16, k, j % 16)"}' -t mlir | filecheck %s
# RUN: tir-opt %s -p 'tir-transform-layout{block=C buffer=write,0 index-map="lambda i, j: (i // 8, j, i % 8)" pad-value=0}' -t loops | filecheck %s --check-prefix PAD
# RUN: not tir-opt %s -p 'tir-transform-layout{block=C buffer=B index-map="lambda k, j: k + j"}' 2>&1 | filecheck %s --check-prefix CLASH
# RUN: not tir-opt %s -p 'tir-transform-layout{block=C buffer=B index-map="lambda k, j: exit(0)"}' 2>&1 | filecheck %s --check-prefix CODE


def matmul(A: T.Buffer((100, 64)), B: T.Buffer((64, 48)), C: T.Buffer((100, 48))):
    for i, j, k in T.grid(100, 48, 64):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] += A[vi, vk] * B[vk, vj]


# CHECK: %B: memref<3x64x16xf32>
# CHECK: tir.load %B[%vj floordiv 16, %vk, %vj mod 16]

# PAD: block C(
# PAD-NEXT: for ax0 in 0..13
# PAD: block buffer_C_padding(v0 = ax0, v1 = ax1, v2 = ax2) where

# CLASH: the map is not one to one
# CLASH: note: the cells [{{.*}}] and [{{.*}}] both land on

# CODE: cannot read the index map
