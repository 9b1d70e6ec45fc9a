# RUN: tir-opt %s -p 'tir-pad-einsum{block=C padding=4,4}' | filecheck %s
# RUN: not tir-opt %s -p 'tir-fuse{loops=i,k},tir-pad-einsum{block=C padding=4,4}' 2>&1 \
# RUN:   | filecheck %s --check-prefix FUSED


@T.prim_func
def row_max(A: T.Buffer((7, 6), "int32"), C: T.Buffer((7,), "int32")):
    for i, k in T.grid(7, 6):
        with T.block("C"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                C[vi] = -100
            C[vi] = T.max(C[vi], A[vi, vk])


# CHECK-DAG: tir.alloc "A_pad" : memref<8x8xi32>
# CHECK-DAG: tir.alloc "C_pad" : memref<8xi32>
# CHECK:     tir.block "A_pad"
# CHECK:     tir.block "C" (%vi: spatial[8] = %i, %vk: reduce[8] = %k) {
# CHECK:       tir.apply %vk < 6 : i1
# CHECK:       arith.select
# CHECK:     tir.block "C_pad" (%{{.*}}: spatial[7]

# FUSED: error: cannot pad block "C": vi is not one whole loop
