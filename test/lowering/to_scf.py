# RUN: tir-opt %s -p tir-lower | filecheck %s
# RUN: not tir-opt %s -p tir-lower-blocks,tir-to-scf 2>&1 | filecheck %s --check-prefix EARLY


def memory(A: T.Buffer((4, "n")), I: T.Buffer((1,), "int32")):
    small = T.alloc_buffer((16,), "bool")
    large = T.alloc_buffer((100000,))
    small[I[0]] = True
    large[I[0]] = 1.0
    for i in T.parallel(4):
        for j in T.vectorized(8):
            if j < n and small[I[0]]:
                A[i, j] = large[I[0] + j * 2]


# CHECK:      func.func @memory(%A: memref<?xf32>, %I: memref<1xi32>, %n: i64)
# CHECK:        memref.alloca() {{.*}} : memref<16xi8>
# CHECK:        %large = memref.alloc() {{.*}} : memref<{{[0-9]+}}xf32>
# CHECK:        scf.parallel
# CHECK:          vector.create_mask
# CHECK:          vector.gather
# CHECK:          vector.maskedstore
# CHECK:        memref.dealloc %large


def intrinsic(A: T.Buffer((1,))):
    A[0] = T.sigmoid(A[0])


# CHECK-LABEL: func.func @intrinsic
# CHECK:       math.exp
# EARLY:       error: 'tir.call' is not supported in a kernel
# EARLY:       note: run tir-legalize-arithmetic first
