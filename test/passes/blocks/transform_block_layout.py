# RUN: tir-opt %s -p 'tir-transform-block-layout{block=B index_map="lambda i, j: (j // 4, i, j % 4)"}' -t tvmscript | filecheck %s
# RUN: not tir-opt %s -p 'tir-transform-block-layout{block=B index_map="lambda i, j: (i + j,)"}' 2>&1 | filecheck %s --check-prefix CLASH


def main(A: T.Buffer((8, 6)), B: T.Buffer((8, 6))):
    for i, j in T.grid(8, 6):
        with T.block("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] * 2.0


# CHECK: for ax0, ax1, ax2 in T.grid(2, 8, 4):
# CHECK: T.where(ax0 * 4 + ax2 < 6)
# CHECK: B[v1, v0 * 4 + v2] = A[v1, v0 * 4 + v2]

# CLASH: the map is not one to one
# CLASH: both land on
