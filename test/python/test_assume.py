import numpy as np
import pytest
from scheduling import assert_same, refused, start

import xtir
from xtir.compile import emit
from xtir.script import from_source

SCALE = """
def scale(a: T.handle, b: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n,), "int32")
    B = T.match_buffer(b, (n,), "int32")
    P = T.alloc_buffer((n,), "int32")
    T.assume({promise})
    for i in range(n):
        with T.block("P"):
            vi = T.axis.spatial(n, i)
            P[vi] = A[vi] * n
    for i in range(n):
        with T.block("B"):
            vi = T.axis.spatial(n, i)
            B[vi] = P[vi] + 1
"""


@pytest.mark.parametrize(("factor", "guarded"), [(16, False), (4, False), (32, True), (3, True)])
def test_divisibility_removes_the_guard_of_a_split(factor, guarded):
    func, sch = start(SCALE.format(promise="n % 16 == 0"))
    outer, inner = sch.split("B.i", [None, factor])
    sch.compute_at("P", outer)
    sch.vectorize(inner)
    assert sch.mod.script().count("T.where") == 2 * guarded
    assert_same(func, sch, n=48)
    assert_same(func, sch, n=0)


def test_divisibility_leaves_no_masks():
    _, sch = start(SCALE.format(promise="n % 64 == 0"))
    sch.vectorize("B.i")
    assert "masked" not in emit(sch.mod.op, "llvm-ir")


def test_a_bound_lets_fixed_factors_cover_a_symbolic_extent():
    func, sch = start(SCALE.format(promise="n <= 32"))
    with refused(sch, "may not cover"):
        sch.split("B.i", [4, 4])
    sch.split("B.i", [4, 8])
    assert_same(func, sch, n=29)


def test_a_bound_rules_out_a_dependence():
    source = """
def shift(A: T.Buffer((64,), "int32"), d: T.int32):
    T.assume({promise})
    for i in range(16):
        with T.block("A"):
            vi = T.axis.spatial(16, i)
            A[vi + d] = A[vi] + 1
"""
    _, sch = start(source.format(promise="0 <= d and d <= 48"))
    with refused(sch, "carries a dependence"):
        sch.parallel("i")
    func, sch = start(source.format(promise="16 <= d and d <= 48"))
    sch.parallel("i")
    assert_same(func, sch, d=16)


def test_a_broken_promise_is_an_error_before_anything_is_written():
    func = from_source(SCALE.format(promise="n % 16 == 0"))
    for run in (xtir.build(func), lambda *args: xtir.interpret(func, *args)):
        out = np.zeros(17, "int32")
        with pytest.raises(xtir.KernelError, match=r":7:5: error: this assumption does not hold"):
            run(np.ones(17, "int32"), out)
        assert not out.any()


def test_a_promise_in_a_loop_is_checked_only_on_request():
    func = from_source("""
def f(A: T.Buffer((4,), "int32")):
    for i in range(4):
        T.assume(A[i] >= 0)
        A[i] = A[i] + 1
""")
    data = np.array([1, 2, -3, 4], "int32")
    with pytest.raises(xtir.KernelError):
        xtir.build(func, check_bounds=True)(data.copy())
    xtir.build(func)(data)
    assert data.tolist() == [2, 3, -2, 5]
