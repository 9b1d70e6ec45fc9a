"""decompose_padding and can_decompose_padding, against the interpreter on the original."""

import pytest
from scheduling import assert_same, refused, start

BLUR = """
def f(a: T.handle, y: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n, 5), "int32")
    Y = T.match_buffer(y, (n, 5), "int32")
    P = T.alloc_buffer((n + 2, 7), "int32")
    for i, j in T.grid(n + 2, 7):
        with T.block("P"):
            vi, vj = T.axis.remap("SS", [i, j])
            P[vi, vj] = T.if_then_else(1 <= vi and vi < n + 1 and 1 <= vj and vj < 6, A[vi - 1, vj - 1], -3)
    for i, j in T.grid(n, 5):
        with T.block("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            Y[vi, vj] = P[vi, vj] + P[vi + 2, vj + 2]
"""


def program(statement, before="pass"):
    return f"""
def f(A: T.Buffer((10,), "int32"), Y: T.Buffer((10,), "int8")):
    for i in range(10):
        {before}
        with T.block("P"):
            v = T.axis.spatial(10, i)
            {statement}
"""


def decompose(sch, position=0):
    loop, before = sch.get_loops("P")[position], str(sch.mod)
    assert sch.can_decompose_padding("P", loop) is True
    assert str(sch.mod) == before
    assert sch.get(sch.decompose_padding("P", loop)).name_hint == "P_pad_const"
    assert "if_then_else" not in sch.mod.script()


def test_shrinks_the_loops():
    func, sch = start(BLUR)
    decompose(sch)
    assert "T.where" not in sch.mod.script()
    assert sch.get(sch.get_loops("P")[1]).extent == 5
    assert_same(func, sch, n=4)


def tile(sch):
    sch.split(sch.get_loops("P")[0], [None, 4])


def fuse(sch):
    sch.split(sch.fuse(*sch.get_loops("P")), [None, 4])


def overlap(sch):
    sch.compute_at("P", sch.split(sch.get_loops("Y")[0], [None, 2])[0])


@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize("prepare", [tile, fuse, overlap])
def test_reshaped_loops(prepare, position):
    func, sch = start(BLUR)
    prepare(sch)
    decompose(sch, position)
    assert_same(func, sch, n=5)


@pytest.mark.parametrize(
    "statement",
    [
        "Y[v] = T.if_then_else(v < 2 or v >= 8, 300, A[v - 2])",
        "Y[v] = T.Select(v % 2 == 0, A[v], 1) * 2",
        "if v < 7: Y[v] = A[v]\n            else: Y[v] = 5",
        "A[v] = T.if_then_else(v < 7, A[v] * 2, 1)",
    ],
)
def test_other_spellings(statement):
    func, sch = start(program(statement))
    decompose(sch)
    assert_same(func, sch)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (program("Y[v] = A[v]"), "does not choose"),
        (program("Y[v] = T.if_then_else(v < 7, A[v], A[0])"), "does not choose"),
        (program("Y[v] = T.if_then_else(A[v] < 0, A[v], 0)"), "does not choose"),
        (program("A[v] = T.if_then_else(v < 7, A[v + 1], 0)"), "would change the result"),
        (program("Y[v // 2] = T.if_then_else(v < 7, A[v], 0)"), "would change the result"),
        (program("Y[v] = T.if_then_else(v < 7, A[v], 0)", "Y[i] = 1"), "would change the result"),
    ],
)
def test_refuses(source, text):
    _, sch = start(source)
    loop = sch.get_loops("P")[0]
    assert sch.can_decompose_padding("P", loop) is False
    with refused(sch, text):
        sch.decompose_padding("P", loop)


def test_refuses_another_blocks_loop():
    _, sch = start(BLUR)
    loop = sch.get_loops("Y")[0]
    with refused(sch, "not around the block"):
        sch.decompose_padding("P", loop)
