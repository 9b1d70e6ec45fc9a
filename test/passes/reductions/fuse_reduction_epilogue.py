# RUN: tir-opt %s -p 'tir-fuse-reduction-epilogue{reduction_block=P epilogue_block=Q}' | filecheck %s
# RUN: tir-opt %s -p 'tir-fuse-reduction-epilogue{reduction_block=P epilogue_block=Q}' \
# RUN:   | tir-opt - -p 'tir-fuse-reduction-epilogue{reduction_block=P epilogue_block=D}' \
# RUN:   | filecheck %s --check-prefix RELU
# RUN: not tir-opt %s -p 'tir-fuse-reduction-epilogue{reduction_block=P epilogue_block=D}' 2>&1 \
# RUN:   | filecheck %s --check-prefix FAR


@T.prim_func
def dense(A: T.Buffer((8, 6), "int32"), Bias: T.Buffer((8,), "int32"), D: T.Buffer((8,), "int32")):
    P = T.alloc_buffer((8,), "int32")
    Q = T.alloc_buffer((8,), "int32")
    for i, k in T.grid(8, 6):
        with T.block("P"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                P[vi] = 0
            P[vi] = P[vi] + A[vi, vk]
    for i in range(8):
        with T.block("Q"):
            vi = T.axis.spatial(8, i)
            Q[vi] = P[vi] + Bias[vi]
    for i in range(8):
        with T.block("D"):
            vi = T.axis.spatial(8, i)
            D[vi] = T.max(Q[vi], 0)


# CHECK-NOT: tir.alloc "P"
# CHECK:     tir.init {
# CHECK:       tir.load %Bias[%vi]
# CHECK:       tir.store %{{.*}}, %Q[%vi]
# CHECK-NOT: tir.block "Q"

# RELU-NOT: tir.alloc
# RELU:     tir.for %i =
# RELU:       tir.for %k =
# RELU-NOT:   tir.for
# RELU:       tir.block "D"
# RELU:         arith.maxsi

# FAR: error: cannot fuse block "D" into block "P": the epilogue must come later and read exactly one result
