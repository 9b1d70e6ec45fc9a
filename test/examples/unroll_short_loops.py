# RUN: tir-opt %s --load %{examples}/unroll_short_loops.py -p unroll-short-loops | filecheck %s
# RUN: tir-opt %s --load %{examples}/unroll_short_loops.py -p 'unroll-short-loops{limit=4}' \
# RUN:   | filecheck %s --check-prefix SMALL
# RUN: tir-run %s --load %{examples}/unroll_short_loops.py -p unroll-short-loops --check


@T.prim_func
def blur(A: T.Buffer((10, 4), "float32"), B: T.Buffer((8, 2), "float32")):
    for y, x, dy, dx in T.grid(8, 2, 3, 3):
        B[y, x] += A[y + dy, x + dx]


# CHECK:      tir.for %y = 0 to 8
# CHECK-NEXT:   tir.for %x = 0 to 2
# CHECK-NEXT:     tir.for unrolled %dy = 0 to 3
# CHECK-NEXT:       tir.for unrolled %dx = 0 to 3

# SMALL:      tir.for %dy = 0 to 3
# SMALL-NEXT:   tir.for unrolled %dx = 0 to 3
