# RUN: tir-opt %s -p 'tir-merge{loops=i,j}' -t tvmscript | filecheck %s
# RUN: not tir-opt %s -p 'tir-merge{loops=i,k}' 2>&1 | filecheck %s --check-prefix AHEAD


def main(A: T.Buffer((8,)), B: T.Buffer((8,)), C: T.Buffer((8,)), D: T.Buffer((8,))):
    for i in range(8):
        B[i] = A[i] * 2.0
    for j in range(6):
        C[j] = B[j]
    for k in range(8):
        D[k] = B[7 - k]


# CHECK: for i_m in range(8):
# CHECK-NEXT: B[i_m] = A[i_m]
# CHECK-NEXT: if i_m < 6:
# CHECK-NEXT: C[i_m] = B[i_m]
# CHECK-NEXT: for k in range(8):

# AHEAD: merge.py:7:{{.*}}error: cannot merge i, k
# AHEAD: writes B[{{.*}}], which iteration (k={{.*}}) reads later
