# RUN: tir-opt %s -o %t -p 'tir-sample-categorical{candidates=4,8,16 probs=0,1,0},tir-sample-perfect-tile{loop=C.i n=3 decision=2,8,2}' \
# RUN:   -p 'tir-sample-perfect-tile{loop=j n=2 max-innermost-factor=1},tir-sample-partitioned-tile{loop=j n=2 partition-pos=1 innerpart-factor=8}' \
# RUN:   -p 'tir-sample-compute-location{block=B decision=-2},tir-sample-compute-location{block=B decision=1},tir-sample-compute-location{block=C}' 2>&1 | filecheck %s --match-full-lines
# RUN: not tir-opt %s -p 'tir-sample-categorical{candidates=4,8 probs=1,1 decision=8}' 2>&1 | filecheck %s --check-prefix INDEX
# RUN: not tir-opt %s -p 'tir-sample-perfect-tile{loop=j n=3 decision=2,4}' 2>&1 | filecheck %s --check-prefix COUNT


@T.prim_func
def chain(A: T.Buffer((12, 8)), C: T.Buffer((12, 8))):
    B = T.alloc_buffer((12, 8))
    for i, j in T.grid(12, 8):
        with T.block("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] * 2.0
    for i, k in T.grid(12, 8):
        with T.block("C"):
            vi, vk = T.axis.remap("SS", [i, k])
            C[vi, vk] = B[vi, vk] + 1.0


# CHECK:      tir-sample-categorical: 8
# CHECK-NEXT: tir-sample-perfect-tile: 3, 2, 2
# CHECK-NEXT: tir-sample-perfect-tile: 8, 1
# CHECK-NEXT: tir-sample-partitioned-tile: 1, 8
# CHECK-NEXT: tir-sample-compute-location: inline
# CHECK-NEXT: tir-sample-compute-location: k
# CHECK-NEXT: tir-sample-compute-location: root

# INDEX: error: the decision is an index into the 2 candidates, so it cannot be 8
# COUNT: error: cannot tile loop j: the decision [2, 4] must have 3 factors
