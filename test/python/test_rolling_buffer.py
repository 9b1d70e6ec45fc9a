"""rolling_buffer, against the interpreter on the original."""

import pytest
from scheduling import assert_same, refused, start

POOLS = """
def f(A: T.Buffer((15, 14), "int32"), Y: T.Buffer((9, 8), "int32")):
    P = T.alloc_buffer((13, 12), "int32")
    Q = T.alloc_buffer((11, 10), "int32")
""" + "".join(
    f"""
    for i, j, r, s in T.grid({rows}, {rows - 1}, 3, 3):
        with T.block("{target}"):
            vi, vj, vr, vs = T.axis.remap("SSRR", [i, j, r, s])
            with T.init():
                {target}[vi, vj] = 1
            {target}[vi, vj] = {target}[vi, vj] + {source}[vi + vr, vj + vs]
"""
    for source, target, rows in [("A", "P", 13), ("P", "Q", 11), ("Q", "Y", 9)]
)

SYMBOLIC = """
def f(a: T.handle, y: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (3, n + 2), "int32")
    Y = T.match_buffer(y, (3, n), "int32")
    P = T.alloc_buffer((3, n + 2), "int32")
    for b, i in T.grid(3, n + 2):
        with T.block("P"):
            vb, vi = T.axis.remap("SS", [b, i])
            P[vb, vi] = A[vb, vi] * 2 + vi
    for b, i in T.grid(3, n):
        with T.block("Y"):
            vb, vi = T.axis.remap("SS", [b, i])
            Y[vb, vi] = P[vb, vi] - P[vb, vi + 2]
"""


def tiles(value="A[v]", last="pass", stride=4):
    return f"""
def f(A: T.Buffer((24,), "int32"), Y: T.Buffer((16,), "int32")):
    P = T.alloc_buffer((24,), "int32")
    for t in range(4):
        for x in range(6):
            with T.block("P"):
                v = T.axis.spatial(24, t * {stride} + x)
                P[v] = {value}
        for i in range(4):
            Y[t * 4 + i] = P[t * {stride} + i] + P[t * {stride} + i + 2]
        {last}
"""


@pytest.mark.parametrize("order", ["PQ", "QP"])
@pytest.mark.parametrize("position", [0, 1])
def test_cascade_of_reductions_in_ragged_tiles(order, position):
    func, sch = start(POOLS)
    i, j, _, _ = sch.get_loops("Y")
    (i0, i1), (j0, j1) = sch.split(i, [None, 4]), sch.split(j, [None, 3])
    sch.reorder(i0, j0, i1, j1)
    sch.compute_at("Q", (i0, j0)[position])
    sch.compute_at("P", (i0, j0)[position])
    for name in order:
        sch.rolling_buffer(name, 0)
    assert "memref<6x10xi32>" in str(sch.mod) and "memref<13x12xi32>" not in str(sch.mod)
    assert_same(func, sch)


def test_symbolic_extent_under_a_parallel_loop():
    func, sch = start(SYMBOLIC)
    batch, i = sch.get_loops("Y")
    outer, _ = sch.split(i, [None, 4])
    sch.compute_at("P", outer)
    sch.parallel(batch)
    sch.rolling_buffer("P", 0)
    assert "memref<3x6xi32>" in str(sch.mod)
    for n in (1, 4, 11):
        assert_same(func, sch, n=n)
    with refused(sch, "cannot"):
        sch.parallel(outer)


def test_skips_the_overlap():
    func, sch = start(tiles())
    sch.rolling_buffer("P", 0)
    assert "T.where" in sch.mod.script()
    assert_same(func, sch)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (tiles(stride=6), "tiles that overlap"),
        (tiles(value="A[v] + t"), "depends on t"),
        (tiles(last="A[t * 4 + 4] = 0"), "A may change between two tiles"),
        (tiles(last="P[0] = 0"), "another statement writes it"),
        (tiles().replace("t in range(4)", "t in T.parallel(4)"), "would carry a dependence"),
        (tiles().replace("P[v] =", "A[v] ="), "not a temporary"),
    ],
)
def test_refuses(source, text):
    _, sch = start(source)
    with refused(sch, text):
        sch.rolling_buffer("P", 0)
