# RUN: tir-opt %s -p 'tir-loop-partition{loop=j factors=1,none,2}' -t loops | filecheck %s
# RUN: not tir-opt %s -p 'tir-loop-partition{loop=j factors=4,4}' 2>&1 | filecheck %s --check-prefix SUM


def main(A: T.Buffer((8, 6)), B: T.Buffer((8, 6))):
    for i, j in T.grid(8, 6):
        with T.block("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] * 2.0


# CHECK: for j0 in 0..1
# CHECK-NEXT: block B_j0(vi = i, vj = j0)
# CHECK-NEXT: for j1 in 1..4
# CHECK-NEXT: block B_j1(vi = i, vj = j1)
# CHECK-NEXT: for j2 in 4..6
# CHECK-NEXT: block B_j2(vi = i, vj = j2)

# SUM: their sum 8 is more than the extent 6
