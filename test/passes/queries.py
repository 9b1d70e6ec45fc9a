# RUN: tir-opt %s -o %t -p 'tir-get-block{name=C},tir-get-loops{block=C},tir-get-child-blocks{block=root},tir-get-child-blocks{loop=j}' \
# RUN:   -p 'tir-get-producers{block=C},tir-get-consumers{block=B},tir-get-consumers{block=C},tir-get-output-blocks{block=root}' 2>&1 | filecheck %s --match-full-lines
# RUN: not tir-opt %s -p 'tir-get-block{name=D}' 2>&1 | filecheck %s --check-prefix MISSING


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


# CHECK:      tir-get-block: C
# CHECK-NEXT: tir-get-loops: i, k
# CHECK-NEXT: tir-get-child-blocks: B, C
# CHECK-NEXT: tir-get-child-blocks: B
# CHECK-NEXT: tir-get-producers: B
# CHECK-NEXT: tir-get-consumers: C
# CHECK-NEXT: tir-get-consumers:
# CHECK-NEXT: tir-get-output-blocks: C

# MISSING: error: no block is named "D"
# MISSING: note: the names are: root, B, C
