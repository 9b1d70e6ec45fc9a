# RUN: tir-opt %s -p 'tir-decompose-padding{block=P loop=p}' -t tvmscript | filecheck %s
# RUN: tir-opt %s -p 'tir-can-decompose-padding{block=P loop=p}' 2>&1 | filecheck %s --check-prefix CAN
# RUN: tir-opt %s -p 'tir-can-decompose-padding{block=S loop=s}' 2>&1 | filecheck %s --check-prefix CANNOT
# RUN: not tir-opt %s -p 'tir-decompose-padding{block=S loop=s}' 2>&1 | filecheck %s --check-prefix SHIFT


def pad(A: T.Buffer((8,), "int32"), P: T.Buffer((12,), "int32")):
    for p in range(12):
        with T.block("P"):
            vp = T.axis.spatial(12, p)
            P[vp] = T.if_then_else(vp >= 2 and vp < 10, A[vp - 2], 0)
    for s in range(8):
        with T.block("S"):
            vs = T.axis.spatial(8, s)
            A[vs] = T.if_then_else(vs < 7, A[vs + 1], 0)


# CHECK: for p in range(12):
# CHECK-NEXT: with T.block("P_pad_const"):
# CHECK: P[vp] = 0
# CHECK-NEXT: for p in range(8):
# CHECK-NEXT: with T.block("P"):
# CHECK: P[vp + 2] = A[vp]

# CAN: tir-can-decompose-padding: True
# CANNOT: tir-can-decompose-padding: False

# SHIFT: it would change the result of block "S"
# SHIFT: note: iteration (s=6) reads A[7], which iteration (s=7) writes later
