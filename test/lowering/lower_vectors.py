# RUN: tir-opt %s --split-input-file --verify-diagnostics -p tir-lower-blocks,tir-lower-vectors | filecheck %s


def masked(A: T.Buffer(("n",)), S: T.Buffer((1,))):
    for i in T.vectorized(8):
        if i < n:
            S[0] += A[i]


# CHECK-LABEL: @masked
# CHECK-NEXT:  %[[LANE:.*]] = tir.lanes : vector<8xindex>
# CHECK-NEXT:  tir.if 1 <= %n {
# CHECK:         tir.load %A[%[[LANE]]] if %[[LANE]] < %n : vector<8xf32>
# CHECK:         vector.reduction <add>


def padding(A: T.Buffer(("n",))):
    P = T.alloc_buffer((8,))
    for i in T.vectorized(8):
        if i < n:
            P[i] = A[i]
    for i in T.vectorized(8):
        if i < n:
            A[i] = P[i]


# CHECK-LABEL: @padding
# CHECK-NOT:   arith.select
# CHECK:       tir.store %{{.*}}, %P[%{{[0-9]+}}]
# CHECK-NEXT:  tir.lanes
# CHECK-NEXT:  tir.load %P[%{{[0-9]+}}] : vector<8xf32>


def live_cells(A: T.Buffer(("n",)), B: T.Buffer((8,))):
    P = T.alloc_buffer((8,))
    for i in T.vectorized(8):
        P[i] = 0.0
        if i < n:
            P[i] = A[i]
        B[i] = P[i]


# CHECK-LABEL: @live_cells
# CHECK:       %[[BLEND:.*]] = arith.select
# CHECK-NEXT:  tir.store %[[BLEND]], %P

# -----


def unsized(A: T.Buffer(("n",))):
    # expected-error @+1 {{cannot make vectors of this: its extent is n}}
    for i in T.vectorized(n):
        A[i] = 0.0
