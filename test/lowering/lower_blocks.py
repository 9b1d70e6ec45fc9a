# RUN: tir-opt %s -p tir-lower-blocks | filecheck %s
# RUN: not tir-opt %s -p tir-compact-buffers 2>&1 | filecheck %s --check-prefix EARLY


def row_sum(A: T.Buffer((10, 8)), S: T.Buffer((10,))):
    for io, ii, k in T.grid(3, 4, 6):
        with T.block("S"):
            vi = T.axis.spatial(10, io * 4 + ii)
            vk = T.axis.reduce(6, k)
            T.where(io * 4 + ii < 10)
            V = T.match_buffer(A[vi, 2:8], (6,))
            with T.init():
                S[vi] = 0.0
            S[vi] += V[vk]


# CHECK-NOT:  tir.block
# CHECK:      tir.for %k = 0 to 6 {
# CHECK-NEXT:   tir.if %io * 4 + %ii < 10 {
# CHECK-NEXT:     tir.if %k == 0 {
# CHECK:            tir.store %{{.*}}, %S[%io * 4 + %ii]
# CHECK-NEXT:     }
# CHECK:          tir.load %A[%io * 4 + %ii, %k + 2]

# EARLY: error: tir-compact-buffers works on plain loops, but this is a tir.block
# EARLY: note: run tir-lower-blocks first
