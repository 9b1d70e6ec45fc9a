"""merge, against the interpreter."""

import pytest
from scheduling import assert_same, refused, start

from xtir.dialects import tir
from xtir.dialects.rewrite import find_all


def program(*lines):
    header = """
@T.prim_func
def main(a: T.handle, b: T.handle, c: T.handle, D: T.Buffer((9, 9), "int32"), E: T.Buffer((9, 9), "int32")):
    n = T.int32()
    A = T.match_buffer(a, (n,), "int32")
    B = T.match_buffer(b, (n,), "int32")
    C = T.match_buffer(c, (n,), "int32")
"""
    return start(header + "".join(f"    {line}\n" for line in lines))


DOUBLE = "for i in range(n): B[i] = A[i] * 2"


def loops(sch):
    return [loop.name_hint for loop in find_all(sch.mod["main"].op, tir.ForOp)]


@pytest.mark.parametrize(
    "second",
    [
        "for j in range(n): C[j] = B[j] + 1",
        "for j in range(n): C[j] = B[j // 2]",
        "for j in range(n - 2): A[j] = B[j]",
        "for j in range(9): D[j, 0] = j",
        "for j in range(2, n): C[j] = B[j - 2]",
    ],
)
def test_merges_in_the_order_of_the_text(second):
    func, sch = program(DOUBLE, second)
    assert sch.get(sch.merge("j", "i")).name_hint == "i_m"
    assert loops(sch) == ["i_m"]
    for n in (0, 5, 12):
        assert_same(func, sch, n=n)


@pytest.mark.parametrize(
    "second",
    [
        "for j in range(n): C[j] = B[n - 1 - j]",
        "for j in range(1, n): C[j] = B[j]",
        "for j in range(n - 1): A[j + 1] = 0",
        "for j in range(n): B[n - 1 - j] = 1",
        "for j in range(n): C[j] = B[A[j]]",
    ],
)
def test_refuses_to_overtake(second):
    _, sch = program(DOUBLE, second)
    with refused(sch, "would come first"):
        sch.merge("i", "j")


def test_merges_the_loops_around_too():
    func, sch = program(
        "for i, j in T.grid(9, 7): D[i, j] = i + j",
        "for p in range(8):",
        "    for q in range(p): E[p, q] = D[p, q]",
    )
    assert sch.get(sch.merge("j", "q")).name_hint == "j_m"
    assert loops(sch) == ["i_m", "j_m"]
    assert_same(func, sch, n=1)


@pytest.mark.parametrize(
    ("between", "order"),
    [
        ("for k in range(n): A[k] = B[k]", ["i_m", "k"]),
        ("for k in range(n): C[k] = 1", ["k", "i_m"]),
        ("for k in range(n): C[k] = B[k]", None),
    ],
)
def test_statement_in_between(between, order):
    func, sch = program(DOUBLE, between, "for j in range(n): C[j] += B[j]")
    if order is None:
        with refused(sch, "cannot merge i, j"):
            sch.merge("i", "j")
        return
    sch.merge("i", "j")
    assert loops(sch) == order
    assert_same(func, sch, n=6)


@pytest.mark.parametrize(("index", "kind"), [("j", "parallel"), ("j // 2", "serial")])
def test_keeps_the_kind_only_if_it_may(index, kind):
    func, sch = program(DOUBLE.replace("range", "T.parallel"), f"for j in T.parallel(n): C[j] = B[{index}]")
    assert sch.get(sch.merge("i", "j")).kind == kind
    assert_same(func, sch, n=6)


def test_refuses_other_shapes():
    _, sch = program(
        DOUBLE, "for p, q in T.grid(9, 9): D[p, q] = 0", "if n > 2:", "    for r in range(9): E[r, 0] = 0"
    )
    for names, text in [
        (["i"], "at least two"),
        (["i", "i"], "named twice"),
        (["p", "q"], "q is inside p"),
        (["i", "q"], "different depths"),
        (["i", "r"], "a branch"),
    ]:
        with refused(sch, text):
            sch.merge(*names)
