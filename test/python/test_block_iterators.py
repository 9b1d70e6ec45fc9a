"""transform_block_layout, reorder_block_iter_var and add_unit_loop, against the interpreter."""

import pytest
from scheduling import assert_same, refused, start

from xtir.dialects import tir
from xtir.dialects.rewrite import find_all

SUM = """
@T.prim_func
def main(a: T.handle, b: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n, 6, 10), "int32")
    B = T.match_buffer(b, (n, 6), "int32")
    for i, j, k in T.grid(n, 6, 10):
        with T.block("B"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                B[vi, vj] = 1
            B[vi, vj] += A[vi, vj, vk]
"""
WAVE = """
@T.prim_func
def main(A: T.Buffer((7, 7), "int32")):
    for i, j in T.grid(6, 6):
        with T.block("A"):
            vi, vj = T.axis.remap("SS", [i, j])
            A[vi + 1, vj + 1] = A[vi, vj + 1] + A[vi + 1, vj]
"""


def iterators(sch):
    return next(op for op in find_all(sch.mod["main"].op, tir.BlockOp) if op.name_hint == "B").iters


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize(
    ("index_map", "expected"),
    [
        (lambda i, j, k: (k, j, i), "RSS"),
        (lambda i, j, k: (i * 6 + j, k), "SR"),
        (lambda i, j, k: (i // 4, k // 3, j, k % 3, i % 4), "SRSRS"),
        (lambda i, j, k: ((i * 6 + j) // 4, (i * 6 + j) % 4, k), "SSR"),
        (lambda i, j, k: (i + j, i + 2 * j, k), "SSR"),
        (lambda i, j, k: (0, i, 5 - j, k * 2 + 1), "SSSR"),
    ],
)
def test_layouts(index_map, expected, tiled):
    func, sch = start(SUM)
    if tiled:
        sch.split("i", [None, 3])
    sch.transform_block_layout("B", index_map)
    assert "".join(it.kind[0].upper() for it in iterators(sch)) == expected
    assert [sch.get(loop).name_hint for loop in sch.get_loops("B")] == [
        f"ax{n}" for n in range(len(expected))
    ]
    assert_same(func, sch, n=5)


def test_skew_makes_a_wavefront_parallel():
    func, sch = start(WAVE)
    sch.transform_block_layout("A", lambda i, j: (i + j, j))
    sch.parallel("ax1")
    assert_same(func, sch)


def test_shared_loops_stay():
    func, sch = start(SUM)
    sch.reverse_compute_at(sch.cache_write("B", 0, "local"), sch.split("i", [None, 2])[0])
    sch.transform_block_layout("B", lambda i, j, k: (k, i * 6 + j))
    assert [sch.get(loop).name_hint for loop in sch.get_loops("B")] == ["i_0", "ax0", "ax1"]
    assert_same(func, sch, n=5)


@pytest.mark.parametrize(
    ("source", "block", "index_map", "text"),
    [
        (WAVE, "A", lambda i, j: (i, 5 - j), "would come first"),
        (WAVE, "A", lambda i, j: (i + j,), "not one to one"),
        (WAVE, "A", lambda i: (i,), "it has 2 iterators"),
        (WAVE, "A", lambda i, j: (i, j, i * j), "not affine"),
        (WAVE, "root", lambda: (0,), "the root block"),
        (
            WAVE.replace("i, j in T.grid(", "t, i, j in T.grid(2, "),
            "A",
            lambda i, j: (i, j),
            "more than once",
        ),
        (SUM, "B", lambda i, j, k: (i, j * 10 + k), "mixes reduce iterators"),
        (SUM, "B", lambda i, j, k: (i, j, 9 - k), "would come first"),
    ],
)
def test_refused_layouts(source, block, index_map, text):
    _, sch = start(source)
    with refused(sch, text):
        sch.transform_block_layout(block, index_map)


def test_reorder_block_iter_var():
    func, sch = start(SUM)
    with refused(sch, "not a permutation"):
        sch.reorder_block_iter_var("B", [0, 1, 1])
    sch.reorder_block_iter_var("B", [2, 0, 1])
    assert [it.name for it in iterators(sch)] == ["vk", "vi", "vj"]
    assert_same(func, sch, n=3)


def test_add_unit_loop():
    func, sch = start(SUM)
    with refused(sch, "the root block"):
        sch.add_unit_loop("root")
    sch.add_unit_loop("B")
    sch.parallel(sch.add_unit_loop("k"))
    assert [sch.get(loop).name_hint for loop in sch.get_loops("B")] == ["i", "j", "u_1", "k", "u"]
    assert_same(func, sch, n=3)
