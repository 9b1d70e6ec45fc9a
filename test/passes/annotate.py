# RUN: tir-opt %s -t tvmscript -p 'tir-annotate{loop=j key=depth value=4},tir-annotate{loop=k key=stages value=0,1},tir-enter-postproc' \
# RUN:   -p 'tir-annotate{block=B key=gone value=1.5},tir-unannotate{block=B key=gone},tir-annotate{block=C key=tiling value=SSR}' | filecheck %s
# RUN: not tir-opt %s -p 'tir-unannotate{block=B key=depth}' 2>&1 | filecheck %s --check-prefix MISSING


@T.prim_func
def chain(A: T.Buffer((12, 8)), C: T.Buffer((12, 8))):
    B = T.alloc_buffer((12, 8))
    for i, j in T.grid(12, 8):
        with T.block("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] * 2.0
    for i, k in T.grid(12, 8):
        with T.block("C"):
            vi, vk = T.axis.remap("SS", [i, k])
            C[vi, vk] = B[vi, vk] + 1.0


# CHECK:     for j in T.serial(8, annotations={"depth": 4}):
# CHECK-NOT: gone
# CHECK:     for k in T.serial(8, annotations={"stages": [0, 1]}):
# CHECK:     T.block_attr({"tiling": "SSR"})

# MISSING: error: B has no annotation "depth"
