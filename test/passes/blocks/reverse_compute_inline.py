# RUN: tir-opt %s -p 'tir-reverse-compute-inline{block=Y}' -t tvmscript | filecheck %s
# RUN: not tir-opt %s -p 'tir-reverse-compute-inline{block=Z}' 2>&1 | filecheck %s --check-prefix STENCIL
# RUN: not tir-opt %s -p 'tir-reverse-compute-inline{block=P}' 2>&1 | filecheck %s --check-prefix FIRST


def pick(A: T.Buffer((8,), "int32"), Y: T.Buffer((4,), "int32"), Z: T.Buffer((3,), "int32")):
    P = T.alloc_buffer((8,), "int32")
    for p in range(8):
        with T.block("P"):
            vp = T.axis.spatial(8, p)
            P[vp] = A[vp] * 2
    for y in range(4):
        with T.block("Y"):
            vy = T.axis.spatial(4, y)
            Y[vy] = P[vy * 2] + 1
    for z in range(3):
        with T.block("Z"):
            vz = T.axis.spatial(3, z)
            Z[vz] = Y[vz] + Y[vz + 1]


# CHECK: def pick
# CHECK-NEXT: for p in range(8):
# CHECK: T.where(p % 2 == 0)
# CHECK: Y[vp // 2] = A[vp] * 2 + 1
# CHECK-NEXT: for z in range(3):

# STENCIL: cannot inline block "Z" into its producer: one instance reads several cells of Y

# FIRST: nothing before it writes what it reads
