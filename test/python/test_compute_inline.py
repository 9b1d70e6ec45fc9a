"""compute_inline, against the interpreter on the original."""

import numpy as np
import pytest
from scheduling import assert_same, refused, start

STENCIL = """
def f(a: T.handle, y: T.handle):
    n, m = T.int32(), T.int32()
    A = T.match_buffer(a, (n + 2, m), "int32")
    Y = T.match_buffer(y, (n, m), "int32")
    P = T.alloc_buffer((n + 2, m), "int32")
    Q = T.alloc_buffer((n + 2, m), "int32")
    for i, j in T.grid(n + 2, m):
        with T.block("P"):
            vi, vj = T.axis.remap("SS", [i, j])
            P[vi, vj] = A[vi, vj] * 2 + vi
    for i, j in T.grid(n + 2, m):
        with T.block("Q"):
            vi, vj = T.axis.remap("SS", [i, j])
            T.reads(P[vi, vj])
            T.writes(Q[vi, vj])
            x = P[vi, vj] - vj
            Q[vi, vj] = T.if_then_else(vi > 0, x * x, 7)
    for i, j in T.grid(n, m):
        with T.block("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            T.reads(Q[vi : vi + 3, vj])
            Y[vi, vj] = Q[vi, vj] + Q[vi + 2, vj]
"""


def program(producer, consumer="Y[v] = P[v]", shape="(32,)", loops="4, 6", between="pass"):
    return f"""
def f(A: T.Buffer((32, 32), "int32"), Y: T.Buffer((6,), "int32")):
    P = T.alloc_buffer({shape}, "int32")
    for i, j in T.grid({loops}):
        with T.block("P"):
            vi, vj = T.axis.remap("SS", [i, j])
            {producer}
    {between}
    for i in range(6):
        with T.block("Y"):
            v = T.axis.spatial(6, i)
            {consumer}
"""


def tile(sch):
    sch.split(sch.get_loops("Q")[0], [None, 3])


def fuse_and_split(sch):
    sch.split(sch.fuse(*sch.get_loops("Q")), [None, 4])


def overlap(sch):
    outer, _ = sch.split(sch.get_loops("Y")[0], [None, 2])
    sch.compute_at("Q", outer)
    sch.compute_at("P", outer)
    sch.parallel(outer)


def cache(sch):
    sch.cache_read("Q", 0, "local")
    sch.cache_read("Y", 0, "local")


@pytest.mark.parametrize("prepare", [lambda sch: None, tile, fuse_and_split, overlap, cache])
def test_inlines_a_reshaped_block(prepare):
    func, sch = start(STENCIL)
    prepare(sch)
    sch.compute_inline("Q")
    assert "Q[" not in sch.mod.script() and '"Q"' not in str(sch.mod)
    assert_same(func, sch, n=5, m=3)
    sch.compute_inline("P")
    assert_same(func, sch, n=4, m=2)


@pytest.mark.parametrize(
    ("cell", "read", "shape"),
    [
        ("vj, vi", "v, 2", "(6, 4)"),
        ("vi + 1, 5 - vj", "3, v", "(5, 6)"),
        ("vi * 3, vj * 2 + 1", "6, v * 2 + 1", "(12, 12)"),
        ("vi * 6 + vj", "v * 4", "(24,)"),
        ("vi, vj // 4, vj % 4", "1, v // 4, v % 4", "(4, 2, 4)"),
        ("(vi * 6 + vj) // 8, (vi * 6 + vj) % 8", "v % 3, v", "(3, 8)"),
        ("vi + vj, vi - vj + 5", "v + 1, 6 - v", "(9, 9)"),
        ("vi, (vj + 2) % 6", "3, v", "(4, 6)"),
    ],
)
def test_inverts_the_indices(cell, read, shape):
    func, sch = start(program(f"P[{cell}] = A[vi, vj] + vi * 10 + vj", f"Y[v] = P[{read}]", shape))
    sch.compute_inline("P")
    assert "alloc" not in str(sch.mod)
    assert_same(func, sch)


@pytest.mark.parametrize(
    "consumer",
    [
        "Y[v] = A[P[v], P[P[v]]]",
        "for k in range(P[v]): Y[v] = Y[v] + k",
        "if P[v] > 2: Y[v] = 1",
        "while Y[v] < P[v]: Y[v] = Y[v] + 2",
    ],
)
def test_inlines_into_indices_bounds_and_conditions(consumer):
    func, sch = start(program("P[vi * 6 + vj] = A[vi, vj] % 5", consumer))
    sch.compute_inline("P")
    assert_same(func, sch)


@pytest.mark.parametrize(
    "producer",
    [
        "with T.init(): P[vi * 6 + vj] = 1\n            P[vi * 6 + vj] = P[vi * 6 + vj] + A[vi, vj]",
        "if vj < 3: P[vi * 6 + vj] = A[vi, vj]\n            else: P[vi * 6 + vj] = vj",
        "P[vi * 6 + vj] = 3\n            if A[vi, vj] > 0: P[vi * 6 + vj] = P[vi * 6 + vj] * vj",
    ],
)
def test_merges_stores_to_one_cell(producer):
    func, sch = start(program(producer))
    sch.compute_inline("P")
    assert_same(func, sch)


def test_keeps_the_cast_of_the_store():
    func, sch = start(program("P[vi * 6 + vj] = A[vi, vj]").replace('(32,), "int32"', '(32,), "uint8"'))
    sch.compute_inline("P")
    assert_same(func, sch, [np.full((32, 32), -300, "int32"), np.zeros(6, "int32")])


def test_accepts_an_overwrite_of_other_cells():
    func, sch = start(program("P[vi * 6 + vj] = A[vi, vj]", "A[0, v] = P[v] + 1", between="A[1, 0] = 9"))
    sch.compute_inline("P")
    assert_same(func, sch)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (program("P[vi * 6 + vj] = A[vi, vj]", between="A[0, 3] = 9"), "A is overwritten before P is read"),
        (program("P[vi * 6 + vj] = A[vi, vj]", "A[0, 5 - v] = P[v]"), "A is overwritten"),
        (program("P[vi * 6 + vj] = A[vi, vj]", between="P[3] = 9"), "another statement writes P"),
        (program("P[vj] = A[vi, vj]"), "depends on vi"),
        (program("P[vj] = T.if_then_else(vj > 0, P[vj - 1], 1)", loops="1, 6"), "reads its own results"),
        (program("A[vi, vj] = 1", "Y[v] = 0"), "A, which is an output"),
        (program("P[vj] = 1; A[vi, vj] = 2"), "2 stores"),
        (program("assert vj < 9; P[vj] = 1"), "tir.assert"),
    ],
)
def test_refuses(source, text):
    _, sch = start(source)
    with refused(sch, text):
        sch.compute_inline("P")


def test_refuses_to_give_a_parallel_loop_a_dependence():
    _, sch = start(program("P[vi * 6 + vj] = A[vi, vj + 1]", "A[0, v] = P[v]"))
    sch.parallel(sch.get_loops("Y")[0])
    with refused(sch, "would carry a dependence"):
        sch.compute_inline("P")
