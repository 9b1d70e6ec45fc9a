# RUN: tir-opt %s --schedule %S/Inputs/tile.py -p 'tir-unroll{loop=i_1}' -t loops | filecheck %s
# RUN: tir-opt %s --schedule %S/Inputs/tile.py -t trace-json -o %t.json
# RUN: tir-opt %s --schedule %t.json -t trace-mlir | tir-opt --print-op-generic -o %t.txt
# RUN: tir-opt %s --schedule %t.txt -t trace | filecheck %s --check-prefix TRACE
# RUN: tir-run %s --schedule %t.json --check | filecheck %s --check-prefix RUNS
# RUN: not tir-opt %s --schedule %t.json --schedule %S/Inputs/tile.py 2>&1 | filecheck %s --check-prefix TWICE
# RUN: echo 'sch.split("i", [2, 2])' | not tir-run %s --schedule - 2>&1 | filecheck %s --check-prefix REFUSED
# RUN: not tir-opt %s -t trace 2>&1 | filecheck %s --check-prefix USAGE
# RUN: echo 'sch.apply("unroll_if_short", "j")' | tir-opt %s --load %S/Inputs/primitives.py --schedule - -t loops | filecheck %s --check-prefix OWN
# RUN: tir-opt %s --load %S/Inputs/primitives.py -p 'tir-unroll-if-short{loop=j}' -t loops | filecheck %s --check-prefix OWN


@T.prim_func
def square(A: T.Buffer((10, 8)), B: T.Buffer((10, 8))):
    for i, j in T.grid(10, 8):
        B[i, j] = A[i, j] * A[i, j]


# CHECK:      parallel i_0 in 0..3
# CHECK-NEXT:   unrolled i_1 in 0..4
# CHECK-NEXT:     vectorized j in 0..8
# CHECK-NEXT:       block B(

# TRACE:      b0 = sch.get_block(name="B")
# TRACE-NEXT: l1, l2 = sch.get_loops(block=b0)
# TRACE-NEXT: l3, l4 = sch.split(loop=l1, factors=[None, 4])

# RUNS: check passed
# TWICE: tile.py:2:5: error: 3 values cannot be unpacked into 2 names
# REFUSED: schedules.py:15:{{[0-9]+}}: error: cannot split i by [2, 2]
# REFUSED: <stdin>:1:1: note: in step 1 of the schedule, split
# USAGE: -t trace prints the steps of --schedule
# OWN: unrolled j in 0..8
