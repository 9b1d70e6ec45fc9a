# RUN: tir-opt %s -p 'tir-reorder{loops=k,i}' -t loops | filecheck %s
# RUN: not tir-opt %s -p 'tir-reorder{loops=x,y}' 2>&1 | filecheck %s --check-prefix SKEW
# RUN: not tir-opt %s -p 'tir-reorder{loops=j,j}' 2>&1 | filecheck %s --check-prefix TWICE


def matmul(A: T.Buffer((100, 64)), B: T.Buffer((64, 48)), C: T.Buffer((100, 48))):
    for i, j, k in T.grid(100, 48, 64):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] += A[vi, vk] * B[vk, vj]


def skew(A: T.Buffer((3, 3), "int32")):
    for y, x in T.grid(2, 2):
        with T.block("S"):
            vy, vx = T.axis.remap("SS", [y, x])
            A[vy + 1, vx] = A[vy, vx + 1] + 1


# CHECK: for k in 0..64
# CHECK-NEXT: for j in 0..48
# CHECK-NEXT: for i in 0..100
# CHECK-NEXT: block C(vi = i, vj = j, vk = k)

# SKEW: reorder.py:{{[0-9]+}}:13: error: cannot reorder x outside y: it would change the result of block "S"
# SKEW-NEXT: A[vy + 1, vx] = A[vy, vx + 1] + 1
# SKEW-NEXT: ^
# SKEW-NEXT: note: iteration (y=0, x=1) writes A[1, 1], which iteration (y=1, x=0) reads later
# SKEW: note: after the reorder, the read would come first

# TWICE: loop j is named twice
