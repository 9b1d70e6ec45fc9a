# RUN: tir-opt %s -t loops -p 'tir-parallel{loop=C.i},tir-unroll{loop=i:1},tir-vectorize{loop=j func=rows},tir-get-child-blocks{block=root func=rows}' | filecheck %s
# RUN: not tir-opt %s -p 'tir-unroll{loop=i}' 2>&1 | filecheck %s --check-prefix TWO
# RUN: not tir-opt %s -p 'tir-unroll{loop=k func=rows}' 2>&1 | filecheck %s --check-prefix ELSEWHERE
# RUN: not tir-opt %s -p 'tir-unroll{loop=k func=main}' 2>&1 | filecheck %s --check-prefix FUNC
# RUN: not tir-opt %s -p tir-find-blocks 2>&1 | filecheck %s --check-prefix WHICH
# RUN: not tir-opt %s -p 'tir-unroll{lop=k}' 2>&1 | filecheck %s --check-prefix UNKNOWN
# RUN: not tir-opt %s -p 'tir-split{loop=k}' 2>&1 | filecheck %s --check-prefix NEEDED
# RUN: not tir-opt %s -p 'tir-split{loop=k factors=a,2}' 2>&1 | filecheck %s --check-prefix TYPE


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


@T.prim_func
def rows(X: T.Buffer((8,))):
    for j in range(8):
        X[j] = 0.0


# CHECK:      unrolled i in 0..12
# CHECK-NEXT:   for j in 0..8
# CHECK:      parallel i in 0..12
# CHECK:      func rows(X)
# CHECK-NEXT:   vectorized j in 0..8
# CHECK-NEXT:     block X(

# TWO: error: more than one loop is named "i"
# TWO: note: write B.i or i:1 for this one
# TWO: note: write C.i or i:2 for this one
# ELSEWHERE: error: no loop is named "k"
# FUNC: error: no function is named "main"
# WHICH: error: find_blocks needs one function, but there are 2
# UNKNOWN: error: tir-unroll has no option "lop"
# UNKNOWN: note: did you mean loop?
# NEEDED: error: tir-split needs the option 'factors'
# TYPE: error: split: factors must be a list, each item an integer or None, not ['a', 2]
