# RUN: tir-opt %s -p 'tir-reorder-block-iter-var{block=B new_order=1,0}' -t loops | filecheck %s
# RUN: not tir-opt %s -p 'tir-reorder-block-iter-var{block=B new_order=1,2}' 2>&1 | filecheck %s --check-prefix BAD


def main(A: T.Buffer((8, 6)), B: T.Buffer((8, 6))):
    for i, j in T.grid(8, 6):
        with T.block("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] * 2.0


# CHECK: for i in 0..8
# CHECK-NEXT: for j in 0..6
# CHECK-NEXT: block B(vj = j, vi = i)

# BAD: [1, 2] is not a permutation of [0, 1]
