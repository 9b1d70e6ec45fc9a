# RUN: tir-opt %s -p 'tir-fuse{loops=i,j}' -t loops | filecheck %s
# RUN: tir-opt %s -p 'tir-split{loop=j factors=6,8},tir-fuse{loops=j_0,j_1}' -t loops | filecheck %s --check-prefix UNDO
# RUN: not tir-opt %s -p 'tir-fuse{loops=i,k}' 2>&1 | filecheck %s --check-prefix GAP
# RUN: not tir-opt %s -p 'tir-fuse{loops=j,i}' 2>&1 | filecheck %s --check-prefix ORDER
# RUN: not tir-opt %s -p 'tir-fuse{loops=r,c}' 2>&1 | filecheck %s --check-prefix TRIANGLE
# RUN: not tir-opt %s -p 'tir-fuse{loops=s,t}' 2>&1 | filecheck %s --check-prefix BRANCH


def matmul(A: T.Buffer((100, 64)), B: T.Buffer((64, 48)), C: T.Buffer((100, 48))):
    for i, j, k in T.grid(100, 48, 64):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] += A[vi, vk] * B[vk, vj]


def lower(L: T.Buffer((8, 8)), D: T.Buffer((8,))):
    for r in range(8):
        for c in range(r):
            L[r, c] = 0.0
    for s in range(8):
        D[s] = 0.0
        for t in range(8):
            D[s] += L[s, t]


# CHECK: for i_j_fused in 0..4800
# CHECK-NEXT: for k in 0..64
# CHECK-NEXT: block C(vi = i_j_fused // 48, vj = i_j_fused % 48, vk = k)

# UNDO: block C(vi = i, vj = j_0_j_1_fused, vk = k)

# GAP: cannot fuse i, k: loop j lies between them

# ORDER: cannot fuse j, i: i is not inside j

# TRIANGLE: the bounds of c depend on r

# BRANCH: loop s holds more than the next loop
