# RUN: tir-opt %s -p 'tir-split{loop=p factors=2,17},tir-reverse-compute-at{block=Y loop=p_0}' -t loops | filecheck %s
# RUN: tir-opt %s -p 'tir-reverse-compute-at{block=Y loop=p preserve-unit-loops=true}' -t loops | filecheck %s --check-prefix UNIT
# RUN: not tir-opt %s -p 'tir-reverse-compute-at{block=P loop=y}' 2>&1 | filecheck %s --check-prefix PRODUCER
# RUN: not tir-opt %s -p 'tir-parallel{loop=p},tir-reverse-compute-at{block=Y loop=p}' 2>&1 | filecheck %s --check-prefix PARALLEL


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


# CHECK: for p_0 in 0..2
# CHECK-NEXT: for p_1 in 0..17
# CHECK-NEXT: block P(
# CHECK-NEXT: for ax0 in 0..17
# CHECK-NEXT: block Y(vy = p_0 * 17 + ax0 - 2) where 2 <= p_0 * 17 + ax0

# UNIT: block P(vp = p)
# UNIT-NEXT: for ax0 in 0..1
# UNIT-NEXT: block Y(vy = p + ax0 - 2) where 2 <= p

# PRODUCER: nothing under the loop writes what it uses

# PARALLEL: the parallel loop p would carry a dependence
# PARALLEL: note: iteration (p={{[0-9]+}}) writes P[
