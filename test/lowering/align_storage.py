# RUN: tir-opt %s -p tir-attach-alignment,tir-lower-blocks,tir-compact-buffers,tir-align-storage -t tvmscript | filecheck %s
# RUN: tir-opt %s -p tir-lower | filecheck %s --check-prefix BUILT
# RUN: not tir-opt %s -p tir-align-storage 2>&1 | filecheck %s --check-prefix BLOCKS


def f(A: T.Buffer((64, 6, 4)), B: T.Buffer((64, 6, 4))):
    P = T.alloc_buffer((64, 6, 4))
    for tile in range(8):
        for i, j, k in T.grid(8, 6, 4):
            with T.block("P"):
                vi = T.axis.spatial(64, tile * 8 + i)
                vj, vk = T.axis.remap("SS", [j, k])
                T.block_attr({"buffer_dim_align": [[0, 0, 32, 1], [0, 1, 2, 1], [7, 0, 2, 1]]})
                P[vi, vj, vk] = A[vi, vj, vk]
        for i, j, k in T.grid(8, 6, 4):
            B[tile * 8 + i, j, k] = P[tile * 8 + 7 - i, j, k]


# One tile is left. Its rows of 4 are padded to 5, and its planes of 30 to 33.
# CHECK: for tile in range(8):
# CHECK-NEXT: P = T.alloc_buffer((8, 33)
# CHECK: P[i, j * 5 + k] =

# BUILT: memref<264xf32>

# BLOCKS: run tir-lower-blocks first
