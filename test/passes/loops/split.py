# RUN: tir-opt %s -p 'tir-split{loop=i factors=-1,32},tir-parallel{loop=i_0}' -t mlir | filecheck %s
# RUN: tir-opt %s -p 'tir-vectorize{loop=j},tir-split{loop=j factors=1,none,8 preserve-unit-iters=false}' -t loops | filecheck %s --check-prefix EVEN
# RUN: not tir-opt %s -p 'tir-split{loop=i factors=3,32}' 2>&1 | filecheck %s --check-prefix SHORT
# RUN: not tir-opt %s -p 'tir-split{loop=i factors=-1,-1}' 2>&1 | filecheck %s --check-prefix OPEN
# RUN: not tir-opt %s -p 'tir-split{loop=i factors=0,-1}' 2>&1 | filecheck %s --check-prefix ZERO
# RUN: not tir-opt %s -p 'tir-bind{loop=i thread-axis=blockIdx.x},tir-split{loop=i factors=-1,2}' 2>&1 | filecheck %s --check-prefix BOUND


def matmul(A: T.Buffer((100, 64)), B: T.Buffer((64, 48)), C: T.Buffer((100, 48))):
    for i, j, k in T.grid(100, 48, 64):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] += A[vi, vk] * B[vk, vj]


# CHECK: tir.for parallel %i_0 = 0 to 4 {
# CHECK-NEXT: tir.for %i_1 = 0 to 32 {
# CHECK: tir.block "C" (%vi: spatial[100] = %i_0 * 32 + %i_1, {{.*}}) where %i_0 * 32 + %i_1 < 100 {

# EVEN: for j_0 in 0..1
# EVEN-NEXT: for j_1 in 0..6
# EVEN-NEXT: vectorized j_2 in 0..8
# EVEN: block C(vi = i, vj = j_1 * 8 + j_2, vk = k)
# EVEN-NOT: where

# SHORT: split.py:{{[0-9]+}}:5: error: cannot split i by [3, 32]: their product 96 does not cover the extent 100

# OPEN: at most one factor may be None

# ZERO: factors must be positive

# BOUND: cannot split i: loop i is bound to blockIdx.x
