# RUN: tir-opt %s -p 'tir-add-unit-loop{block_or_loop=j}' -t loops | filecheck %s
# RUN: not tir-opt %s -p 'tir-add-unit-loop{block_or_loop=root}' 2>&1 | filecheck %s --check-prefix ROOT


def main(A: T.Buffer((8, 6)), B: T.Buffer((8, 6))):
    for i, j in T.grid(8, 6):
        with T.block("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] * 2.0


# CHECK: for i in 0..8
# CHECK-NEXT: for u in 0..1
# CHECK-NEXT: for j in 0..6

# ROOT: cannot add a loop around root: it is the root block
