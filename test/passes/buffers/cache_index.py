# RUN: tir-opt %s -p 'tir-cache-index{block=B scope=global}' -t tvmscript | filecheck %s
# RUN: tir-opt %s -p 'tir-cache-index{block=B scope=global cse-thresh=2}' -t tvmscript | filecheck %s --check-prefix REPEATED
# RUN: not tir-opt %s -p 'tir-cache-index{block=B scope=global cse-thresh=-1}' 2>&1 | filecheck %s --check-prefix NEGATIVE


def resize(A: T.Buffer((40, 40)), B: T.Buffer((60, 30))):
    for i, j in T.grid(60, 30):
        with T.block("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi // 3 + vj // 2, vj // 2]


# CHECK: index_var_0 = T.alloc_buffer((60, 30), "int32")
# CHECK: with T.block("index_0"):
# CHECK: index_var_0[v0, v1] = v0 // 3 + v1 // 2
# CHECK: B[vi, vj] = A[index_var_0[vi, vj], index_var_1[vj]]

# REPEATED: index_var_0[v0] = v0 // 2
# REPEATED-NOT: index_var_1

# NEGATIVE: error: {{.*}}cse_thresh is a count
