# RUN: tir-opt %s -p 'tir-split{loop=y factors=4,8},tir-compute-at{block=P loop=y_0}' -t loops | filecheck %s
# RUN: tir-opt %s -p 'tir-split{loop=y factors=-1,5},tir-compute-at{block=P loop=y_0}' -t loops | filecheck %s --check-prefix RAGGED
# RUN: not tir-opt %s -p 'tir-compute-at{block=Y loop=p}' 2>&1 | filecheck %s --check-prefix OUTPUT
# RUN: not tir-opt %s -p 'tir-compute-at{block=root loop=y}' 2>&1 | filecheck %s --check-prefix ROOT
# RUN: not tir-opt %s -p 'tir-compute-at{block=P loop=y index=1}' 2>&1 | filecheck %s --check-prefix INDEX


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


# CHECK: for y_0 in 0..4
# CHECK-NEXT: for ax0 in 0..10
# CHECK-NEXT: block P(vp = y_0 * 8 + ax0)
# CHECK-NEXT: for y_1 in 0..8

# RAGGED: for ax0 in 0..7
# RAGGED-NEXT: block P(vp = y_0 * 5 + ax0) where y_0 * 5 + ax0 < 34

# OUTPUT: cannot compute block "Y" at loop p: it writes Y, which is an output
# OUTPUT: note: reverse_compute_at

# ROOT: it is the root block

# INDEX: index 1 is not between its producers and its consumers
