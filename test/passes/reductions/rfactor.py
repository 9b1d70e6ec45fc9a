# RUN: tir-opt %s -p 'tir-rfactor{loop=k_1 factor_axis=-1}' | filecheck %s
# RUN: not tir-opt %s -p 'tir-rfactor{loop=i factor_axis=0}' 2>&1 | filecheck %s --check-prefix SPATIAL
# RUN: not tir-opt %s -p 'tir-rfactor{loop=k_1 factor_axis=2}' 2>&1 | filecheck %s --check-prefix AXIS


@T.prim_func
def row_sum(A: T.Buffer((8, 10), "int32"), C: T.Buffer((8,), "int32")):
    for i, k_0, k_1 in T.grid(8, 3, 4):
        with T.block("C"):
            vi = T.axis.spatial(8, i)
            vk = T.axis.reduce(10, k_0 * 4 + k_1)
            T.where(k_0 * 4 + k_1 < 10)
            with T.init():
                C[vi] = 10
            C[vi] = C[vi] + A[vi, vk]


# CHECK:      tir.alloc "C_rf" : memref<8x4xi32>
# CHECK:      tir.block "C_rf" (%vk_1: spatial[4] = %k_1, %vi: spatial[8] = %i, %vk_0: reduce[3] = %k_0) where
# CHECK-NEXT:   tir.init
# CHECK-NEXT:     arith.constant 0 : i32
# CHECK:      tir.block "C" (%{{.*}}: reduce[4] = %{{.*}}, %{{.*}}: spatial[8] = %{{.*}}) {
# CHECK-NEXT:   tir.init
# CHECK-NEXT:     arith.constant 10 : i32
# CHECK:        tir.load %C_rf

# SPATIAL: error: cannot rfactor i: it is not a reduce loop
# AXIS:    error: cannot rfactor k_1: factor_axis must be from -2 to 1 for C, not 2
