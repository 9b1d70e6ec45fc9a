# RUN: tir-opt %s -p 'tir-find-blocks{func=dense}' -t tvmscript | filecheck %s
# RUN: tir-opt %s -p 'tir-find-blocks{func=solve}' -t loops | filecheck %s --check-prefix SOLVE
# RUN: not tir-opt %s -p 'tir-find-blocks{func=solve},tir-parallel{loop=r}' 2>&1 | filecheck %s --check-prefix ROWS


def dense(A: T.Buffer((8, 16)), W: T.Buffer((16, 4)), C: T.Buffer((8, 4))):
    for i, j in T.grid(8, 4):
        acc = T.allocate([1], "float32", "global")
        acc[0] = 0.0
        for k in range(16):
            acc[0] += A[i, k] * W[k, j]
        if j < 3:
            C[i, j] = T.max(acc[0], 0.0)


def solve(L: T.Buffer((8, 8)), X: T.Buffer((8, 4))):
    for r, c in T.grid(8, 4):
        for p in range(r):
            X[r, c] -= L[r, p] * X[p, c]
        X[r, c] /= L[r, r]


# CHECK: acc = T.alloc_buffer((8, 4)
# CHECK-NEXT: for i, j, k in T.grid(8, 4, 16):
# CHECK-NEXT: with T.block("acc"):
# CHECK-NEXT: vi, vj, vk = T.axis.remap("SSR", [i, j, k])
# CHECK: with T.init():
# CHECK-NEXT: acc[vi, vj] = T.float32(0)
# CHECK: for i_C, j_C in T.grid(8, 4):
# CHECK-NEXT: with T.block("C"):
# CHECK: T.where(j_C < 3)

# SOLVE: for r in 0..8
# SOLVE-NEXT: for c in 0..4
# SOLVE-NEXT: for p in 0..r
# SOLVE-NEXT: block X(vr = r, vc = c, vp = p)
# SOLVE-NEXT: for c_X_1 in 0..4
# SOLVE-NEXT: block X_1(vr = r, vc = c_X_1)

# ROWS: find_blocks.py:{{19|20}}:{{.*}}error:
# ROWS: writes X[
