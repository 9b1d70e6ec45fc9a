"""Blocks found in plain loops: what they are, that the answer stays, and that they can be scheduled."""

import textwrap

import numpy as np
import pytest
from scheduling import assert_same, random_arguments, refused, start

from xtir.dialects import tir
from xtir.dialects.rewrite import find_all
from xtir.passes.blocks.find_blocks import has_plain_statements

HEADER = """
@T.prim_func
def main(a: T.handle, b: T.handle, c: T.handle, D: T.Buffer((7,), "int32"), I: T.Buffer((8,), "int32")):
    n = T.int32()
    A = T.match_buffer(a, (7, n), "int32")
    B = T.match_buffer(b, (7, 7), "int32")
    C = T.match_buffer(c, (7, 7), "int32")
"""


def found(body):
    func, sch = start(HEADER + textwrap.indent(textwrap.dedent(body), "    "))
    assert has_plain_statements(func.op)
    sch.find_blocks()
    return func, sch


def summary(sch):
    """Each block as `name:kinds`, with `+` for an init and `?` for a predicate."""
    return " ".join(
        f"{block.name_hint}:{''.join('X' if it.kind == 'scan' else it.kind[0].upper() for it in block.iters)}"
        + "+" * (block.init is not None)
        + "?" * bool(block.predicate.args)
        for block in find_all(sch.mod["main"].op, tir.BlockOp)[1:]
    )


def check(func, sch):
    for n in (0, 5):
        arguments = random_arguments(func, n=n)
        arguments[-1] = np.array([0, 2, 2, 3, 5, 5, 6, 6], "int32")
        assert_same(func, sch, arguments)


MATMUL = """
    for i, j in T.grid(7, 7):
        C[i, j] = 0
        for k in range(7):
            C[i, j] += B[i, k] * B[k, j]
"""
FIRST_STEP = """
    for i, j, k in T.grid(7, 7, 7):
        if k == 0:
            C[i, j] = 0
        C[i, j] += B[i, k] * B[k, j]
"""
ACCUMULATOR = """
    for i, j in T.grid(7, 7):
        acc = T.allocate([1], "int32", "global")
        acc[0] = 0
        for k in range(7):
            acc[0] += B[i, k] * B[k, j]
        C[i, j] = T.max(acc[0], 0)
"""
OUTER_ACCUMULATOR = """
    acc = T.alloc_buffer((1,), "int32")
    for i in T.parallel(7):
        for j in range(1, 7):
            acc[0] = 0
            for k in range(7):
                acc[0] += B[i, k] * B[k, j]
            C[i, j] = T.max(acc[0], 0)
"""
SOLVE = """
    for i, j in T.grid(7, 7):
        C[i, j] = B[i, j]
        for k in range(i):
            C[i, j] = C[i, j] - B[i, k] * C[k, j]
        C[i, j] = C[i, j] // 3
"""
PROGRAMS = {
    "matmul": (MATMUL, "C:SSR+"),
    "first step": (FIRST_STEP, "C:SSR+"),
    "accumulator": (ACCUMULATOR, "acc:SSR+ C:SS"),
    "outer accumulator": (OUTER_ACCUMULATOR, "acc:SSR+ C:SS"),
    "solve": (SOLVE, "C_init:SS C:SSR C_1:SS"),
    "maybe empty": (
        """
        for i in range(7):
            D[i] = 3
            for k in range(n):
                D[i] += A[i, k]
        """,
        "D_init:S D:SR",
    ),
    "triangle": (
        """
        for i in range(7):
            D[i] = i
            for k in range(i, 7):
                D[i] += B[i, k] * k
        """,
        "D:SR+",
    ),
    "first step skipped": (
        """
        for i in range(7):
            D[i] = 0
            for k in range(3):
                if i + k >= 1 and i + k < 8:
                    D[i] += B[i + k - 1, k]
        """,
        "D_init:S D:SR?",
    ),
    "second step": (FIRST_STEP.replace("k == 0", "k == 1"), "C_init:SSO? C:SSR"),
    "guard": (
        """
        for i in range(9):
            if i < 7:
                D[i] = 1
                for j, k in T.grid(2, 3):
                    D[i] *= B[i, j + k]
        """,
        "D:SRR+?",
    ),
    "start is read": (
        """
        for i in range(7):
            D[i] = 1
            for k in range(7):
                C[i, k] = D[i]
                D[i] += B[i, k]
        """,
        "D_init:S C:SS D:SR",
    ),
    "start's input changes": (
        """
        for i in range(7):
            D[i] = C[i, 0]
            C[i, 0] = 9
            for k in range(7):
                D[i] += B[i, k]
        """,
        "D_init:S C:S D:SR",
    ),
    "argmax": (
        """
        for i in range(7):
            D[i] = -9
            I[i] = -1
            for k in range(7):
                better = B[i, k] > D[i] or (B[i, k] == D[i] and k < I[i])
                D[i] = T.Select(better, B[i, k], D[i])
                I[i] = T.Select(better, k, I[i])
        """,
        "D:SR+",
    ),
    "swap": (
        """
        for i in range(7):
            t = D[i]
            D[i] = I[i]
            I[i] = t
        """,
        "D:S",
    ),
    "shared value": (
        """
        for i in range(7):
            x = B[i, 0] * 2
            D[i] = x
            for j in range(7):
                C[i, j] = x + j
        """,
        "D:S C:SS",
    ),
    "overwritten value": (
        """
        for i in range(7):
            D[i] = 1
            x = C[i, 0] + 1
            for j in range(7):
                C[i, j] = C[i, j] * x
            I[i] = x
        """,
        "D:S C:SS I:S",
    ),
    "rows from data": (
        """
        for i in range(7):
            D[i] = 0
            for k in range(I[i], I[i + 1]):
                D[i] += B[i, k]
        """,
        "D_init:S D:SR",
    ),
    "scatter": ("for i in range(7):\n    D[I[i]] += B[i, 0]", "D:O"),
    "recurrence": ("for i, k in T.grid(7, 7):\n    D[i] = D[i] * 2 + B[i, k]", "D:SX"),
    "running total": (
        """
        s = T.alloc_buffer((1,), "int32")
        s[0] = 0
        for i in range(7):
            for k in range(n):
                s[0] += A[i, k]
            D[i] = s[0]
        """,
        "s_init: s:RR D:S",
    ),
    "branches": (
        """
        for i in range(7):
            if B[i, 0] > 0:
                D[i] = 1
            if i < 3:
                for j in range(7):
                    C[i, j] = 1
            else:
                for j in range(i):
                    C[i, j] = 2
            while I[i] > 2:
                I[i] -= 2
        """,
        "D:S C:SS? C_1:SS? I:S",
    ),
    "beside a block": (
        """
        for i in range(7):
            with T.block("D"):
                vi = T.axis.spatial(7, i)
                for j in range(7):
                    C[vi, j] = j
            D[i] = C[i, i]
        """,
        "D:S D_1:S",
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_finds_blocks_once_and_keeps_the_answer(name):
    body, blocks = PROGRAMS[name]
    func, sch = found(body)
    assert summary(sch) == blocks
    check(func, sch)
    text = str(sch.mod)
    assert not has_plain_statements(sch.mod["main"].op)
    assert sch.find_blocks() == [] and str(sch.mod) == text


@pytest.mark.parametrize("body", [MATMUL, FIRST_STEP])
def test_matmul_can_be_tiled(body):
    func, sch = found(body)
    i, j, k = sch.get_loops("C")
    (i0, i1), (j0, j1) = sch.split(i, [None, 2]), sch.split(j, [None, 4])
    sch.reorder(i0, j0, k, i1, j1)
    sch.reverse_compute_at(sch.cache_write("C", 0, "local"), j0)
    sch.vectorize(j1)
    sch.parallel(i0)
    sch.decompose_reduction("C", k)
    check(func, sch)


@pytest.mark.parametrize("body", [ACCUMULATOR, OUTER_ACCUMULATOR])
def test_accumulator_can_be_tiled(body):
    func, sch = found(body)
    i, j, k = sch.get_loops("acc")
    assert [sch.get(loop).name_hint for loop in (i, j, k)] == ["i", "j", "k"]
    j0, j1 = sch.split(j, [None, 4])
    sch.reorder(k, j1)
    sch.reverse_compute_at("C", j0)
    sch.vectorize(j1)
    check(func, sch)


def test_loop_that_carries_a_dependence_stays_whole():
    func, sch = found(SOLVE)
    i, j, k = sch.get_loops("C")
    assert [sch.get(block).name_hint for block in sch.get_child_blocks(i)] == ["C", "C_1"]
    sch.reorder(k, j)
    sch.vectorize(j)
    with refused(sch, "writes C["):
        sch.parallel(i)
    check(func, sch)


def test_the_stores_of_an_argmax_share_a_block():
    func, sch = start("""
def f(A: T.Buffer((9,), "int32"), Best: T.Buffer((1,), "int32"), At: T.Buffer((1,), "int32")):
    for k in range(9):
        at: T.int32 = T.Select(Best[0] > A[k] or (Best[0] == A[k] and At[0] < k), At[0], k)
        best: T.int32 = T.Select(Best[0] > A[k], Best[0], A[k])
        At[0] = at
        Best[0] = best
""")
    sch.vectorize("k")
    assert len(sch.find_blocks()) == 1
    assert_same(func, sch)
