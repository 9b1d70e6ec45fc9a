"""Both inlines on programs with views, nested blocks, symbolic strides and wrapping integers."""

import pytest
from scheduling import assert_same, start

FLAT = """
def f(a: T.handle, y: T.handle):
    n, m = T.int32(), T.int32()
    A = T.match_buffer(a, (n, m)); Y = T.match_buffer(y, (n*m,))
    P = T.alloc_buffer((n*m,)); Q = T.alloc_buffer((n,m))
    for i, j in T.grid(n, m):
        with T.block("P"):
            vi, vj = T.axis.remap("SS", [i, j])
            P[vi*m+vj] = A[vi, vj] + 1.0
    for i in range(n*m):
        with T.block("Q"):
            v = T.axis.spatial(n*m, i)
            Q[v//m, v%m] = P[v]*2.0
    for i, j in T.grid(n, m):
        with T.block("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            Y[vi*m+vj] = Q[vi,vj]
"""

VIEWS = """
def f(A: T.Buffer((4,8),"int32"), Y: T.Buffer((4,8),"int32")):
    P = T.alloc_buffer((4,8),"int32")
    for i in range(4):
        with T.block("o"):
            vo = T.axis.spatial(4,i)
            T.reads(A[vo,0:8])
            T.writes(P[vo,0:8])
            a = T.match_buffer(A[vo,0:8],(8,),"int32")
            p = T.match_buffer(P[vo,0:8],(8,),"int32")
            x = A[vo,0] + 3
            for j in range(8):
                with T.block("P"):
                    vj = T.axis.spatial(8,j)
                    p[vj] = a[vj]*3 + x + j
    for i in range(4):
        with T.block("o2"):
            vo = T.axis.spatial(4,i)
            T.reads(P[vo,0:8])
            T.writes(Y[vo,0:8])
            q = T.match_buffer(P[vo,0:8],(8,),"int32")
            y = T.match_buffer(Y[vo,0:8],(8,),"int32")
            z = vo * 3
            for j in range(8):
                with T.block("Y"):
                    vj = T.axis.spatial(8,j)
                    y[vj] = q[7-vj] + 3 + z
"""

MIXED = """
def f(A: T.Buffer((8,),"int32"), Y: T.Buffer((8,),"int64")):
    P = T.alloc_buffer((8,),"int32")
    S = T.alloc_buffer((),"int32")
    M = T.alloc_buffer((1,8),"bool")
    R=T.alloc_buffer((8,),"int64")
    with T.block("S"): S[()] = A[0] % 3
    for i in range(8):
        with T.block("P"):
            v = T.axis.spatial(8,i)
            P[v] = v * 1000000000
    for i in range(8):
        with T.block("R"):
            v = T.axis.spatial(8,i)
            R[v] = T.Cast("int64", v) * 1000000000
    for u, i in T.grid(1,8):
        with T.block("M"):
            vu, v = T.axis.remap("SS",[u,i])
            M[vu,v] = v + vu < 5
    for u, i in T.grid(1,8):
        with T.block("Y"):
            vu, v = T.axis.remap("SS",[u,i])
            if M[0,v]: Y[v + vu] = A[P[v] % 7] + S[()] + R[A[v] % 4 + 3]
"""

MATMUL = """
def f(a: T.handle, b: T.handle, y: T.handle):
    n, m = T.int32(), T.int32()
    A = T.match_buffer(a, (n, 7))
    B = T.match_buffer(b, (7, m))
    Y = T.match_buffer(y, (n, m))
    C = T.alloc_buffer((n, m))
    for i, j, k in T.grid(n, m, 7):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init(): C[vi, vj] = 0.0
            C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]
    for i, j in T.grid(n, m):
        with T.block("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            Y[vi, vj] = T.max(C[vi, vj] + B[0, vj], 0.0)
"""


@pytest.mark.parametrize(
    ("source", "block"),
    [(FLAT, "P"), (FLAT, "Q"), (VIEWS, "P"), (VIEWS, "o"), *((MIXED, name) for name in "PSMR")],
)
def test_compute_inline(source, block):
    func, sch = start(source)
    sch.compute_inline(block)
    assert str(sch.mod).count("tir.alloc") == source.count("alloc_buffer") - 1
    assert_same(func, sch, n=3, m=4)


@pytest.mark.parametrize(("source", "block"), [(FLAT, "Q"), (FLAT, "Y"), (VIEWS, "Y"), (MIXED, "Y")])
def test_reverse_compute_inline(source, block):
    func, sch = start(source)
    sch.reverse_compute_inline(block)
    assert str(sch.mod).count("tir.alloc") == source.count("alloc_buffer") - 1
    assert_same(func, sch, n=3, m=4)


def test_epilogue_into_the_write_back_of_ragged_tiles():
    func, sch = start(MATMUL)
    copy = sch.cache_write("C", 0, "local")
    i, j, k = sch.get_loops("C")
    (i0, i1), (j0, j1) = sch.split(i, [None, 2]), sch.split(j, [None, 4])
    sch.reorder(i0, j0, k, i1, j1)
    sch.reverse_compute_at(copy, j0)
    sch.parallel(sch.fuse(i0, j0))
    sch.reverse_compute_inline("Y")
    assert "C[" not in sch.mod.script()
    assert_same(func, sch, n=5, m=9)


def test_partial_results_of_the_only_reduce_loop():
    func, sch = start(MATMUL)
    sch.compute_inline(sch.rfactor(sch.get_loops("C")[2], 0))
    assert "_rf" not in sch.mod.script()
    assert_same(func, sch, n=3, m=2)
