# RUN: tir-opt %s -p 'tir-compute-inline{block=P}' -t tvmscript | filecheck %s
# RUN: tir-opt %s -p 'tir-split{loop=p factors=-1,5},tir-compute-inline{block=P}' -t tvmscript | filecheck %s
# RUN: not tir-opt %s -p 'tir-compute-inline{block=Y}' 2>&1 | filecheck %s --check-prefix OUTPUT
# RUN: not tir-opt %s -p 'tir-compute-inline{block=R}' 2>&1 | filecheck %s --check-prefix REVERSE


def blur(A: T.Buffer((34,)), Y: T.Buffer((32,))):
    P = T.alloc_buffer((34,))
    for p in range(34):
        with T.block("P"):
            vp = T.axis.spatial(34, p)
            P[vp] = A[vp] * 2.0
    for y in range(32):
        with T.block("Y"):
            vy = T.axis.spatial(32, y)
            Y[vy] = P[vy] + P[vy + 2]


def reverse(A: T.Buffer((2,))):
    R = T.alloc_buffer((2,))
    for r in range(2):
        with T.block("R"):
            vr = T.axis.spatial(2, r)
            R[vr] = A[1 - vr]
    for a in range(2):
        with T.block("A"):
            va = T.axis.spatial(2, a)
            A[va] = R[va]


# CHECK: def blur
# CHECK-NEXT: for y in range(32):
# CHECK: Y[vy] = A[vy] * {{.*}} + A[vy + 2] * {{.*}}

# OUTPUT: cannot inline block "Y": it writes Y, which is an output

# REVERSE: compute_inline.py:24:{{.*}} cannot inline block "R": A is overwritten before R is read
# REVERSE: note: iteration (r=1) reads A[0], which iteration (a=0) writes later
