"""loop_partition, against the interpreter."""

import pytest
from scheduling import assert_same, refused, start

from xtir.dialects import tir
from xtir.dialects.rewrite import find_all

SUM = """
@T.prim_func
def main(a: T.handle, b: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n, 10), "int32")
    B = T.match_buffer(b, (n,), "int32")
    for i, k in T.grid(n, 10):
        with T.block("B"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                B[vi] = 1
            B[vi] += A[vi, vk]
"""


@pytest.mark.parametrize(
    ("factors", "ranges"),
    [
        ([2, 3], [(0, 2), (2, 5), (5, 10)]),
        ([1, None, 3], [(0, 1), (1, 7), (7, 10)]),
        ([4, 6], [(0, 4), (4, 10)]),
    ],
)
def test_ranges(factors, ranges):
    func, sch = start(SUM)
    parts = sch.loop_partition("k", factors, preserve_unit_iters=False)
    assert [tuple(loop.range) for loop in find_all(sch.mod["main"].op, tir.ForOp)[1:]] == ranges
    assert [sch.get(b).name_hint for b in sch.get_child_blocks("i")] == [f"B_k{n}" for n in range(len(parts))]
    assert_same(func, sch, n=3)


@pytest.mark.parametrize("factors", [[2, 3], [2, None, 3], [None, 4]])
def test_symbolic_extent_may_be_short(factors):
    func, sch = start(SUM)
    sch.parallel(sch.loop_partition("i", factors)[1])
    for n in (0, 1, 4, 9):
        assert_same(func, sch, n=n)


def test_each_part_has_its_own_private_temporary():
    func, sch = start("""
@T.prim_func
def main(A: T.Buffer((9,), "int32")):
    t = T.alloc_buffer((1,), "int32")
    for i in T.parallel(9):
        t[0] = A[i] * 2
        A[i] = t[0] + 1
""")
    assert [sch.get(part).kind for part in sch.loop_partition("i", [4])] == ["parallel"] * 2
    assert_same(func, sch)


@pytest.mark.parametrize(
    ("factors", "text"),
    [([], "no factors"), ([None, None], "at most one"), ([0], "positive"), ([8, 3], "sum 11 is more")],
)
def test_bad_factors(factors, text):
    _, sch = start(SUM)
    with refused(sch, text):
        sch.loop_partition("k", factors)
