# RUN: tir-opt %s -p 'tir-parallel{loop=i},tir-unroll{loop=j},tir-vectorize{loop=k}' -t tvmscript | filecheck %s
# RUN: tir-opt %s -p 'tir-bind{loop=i thread-axis=blockIdx.x},tir-bind{loop=k thread-axis=threadIdx.x}' -t mlir | filecheck %s --check-prefix BIND
# RUN: not tir-opt %s -p 'tir-parallel{loop=k}' 2>&1 | filecheck %s --check-prefix PARALLEL
# RUN: not tir-opt %s -p 'tir-bind{loop=k thread-axis=blockIdx.y}' 2>&1 | filecheck %s --check-prefix GRID
# RUN: not tir-opt %s -p 'tir-fuse{loops=j,k},tir-vectorize{loop=j_k_fused}' 2>&1 | filecheck %s --check-prefix MOVING
# RUN: not tir-opt %s -p 'tir-bind{loop=i thread-axis=warp}' 2>&1 | filecheck %s --check-prefix AXIS
# RUN: not tir-opt %s -p 'tir-unroll{loop=C}' 2>&1 | filecheck %s --check-prefix BLOCK


def matmul(A: T.Buffer((100, 64)), B: T.Buffer((64, 48)), C: T.Buffer((100, 48))):
    for i, j, k in T.grid(100, 48, 64):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] += A[vi, vk] * B[vk, vj]


# CHECK: for i in T.parallel(100):
# CHECK-NEXT: for j in T.unroll(48):
# CHECK-NEXT: for k in T.vectorized(64):

# BIND: tir.for thread "blockIdx.x" %i
# BIND: tir.for thread "threadIdx.x" %k

# PARALLEL: error: cannot run loop k in parallel: it carries a dependence in block "C"
# PARALLEL: note: iteration (i=0, j=0, k=0) writes C[0, 0], which iteration (i=0, j=0, k=1) reads later

# GRID: cannot bind loop k to blockIdx.y: it carries a dependence

# MOVING: cannot vectorize loop j_k_fused: it carries a dependence

# AXIS: there is no such axis
# AXIS: note: the axes are: blockIdx.x,

# BLOCK: no loop is named "C"
# BLOCK: note: the names are: i, j, k
