"""Caches and layouts among views, nested blocks, `init` and consumers at other depths."""

import numpy as np
import pytest
from scheduling import assert_same, refused, start

import xtir
from xtir.dialects.expr import var

VIEWED = """
def f(A: T.Buffer((2, 4), "int32"), Y: T.Buffer((2, 4), "int32")):
    P = T.alloc_buffer((2, 4), "int32")
    for i in range(2):
        with T.block("row"):
            r = T.axis.spatial(2, i)
            In = T.match_buffer(A[r, 0:4], (4,), "int32")
            Row = T.match_buffer(P[r, 0:4], (4,), "int32")
            for j in range(4):
                with T.block("P"):
                    v = T.axis.spatial(4, j)
                    T.reads(In[v], Row[v])
                    T.writes(P[r, v], Row[v])
                    Cell = T.match_buffer(Row[v], (), "int32")
                    P[r, v] = In[v]
                    Row[v] += 1
                    Cell[()] *= 3
    for i, j in T.grid(2, 4):
        with T.block("Y"):
            r, v = T.axis.remap("SS", [i, j])
            Y[r, v] = P[r, v]
"""


def read_names(sch, block):
    return [region.buffer.name for region in sch.get(sch.get_block(block)).reads]


@pytest.mark.parametrize(
    ("step", "arguments", "made"),
    [
        ("cache_read", ("In", "local"), "In_local"),
        ("cache_write", ("P", "local"), "P_local"),
        ("cache_write", ("Row", "local"), "Row_local"),
        ("cache_inplace", ("Row", "local"), "Row_local"),
        ("reindex", ("In",), "In_reindex"),
        ("reindex", ("Row",), "Row_reindex"),
    ],
)
def test_a_cache_takes_every_access_whatever_view_it_goes_through(step, arguments, made):
    func, sch = start(VIEWED)
    getattr(sch, step)("P", *arguments)
    sch.get_block(made)
    assert_same(func, sch)


def test_the_layout_of_a_buffer_with_views():
    func, sch = start(VIEWED)
    sch.transform_layout("Y", "P", lambda i, j: (j // 3, i, j % 3))
    assert sch.get(sch.get_block("Y")).reads[0].buffer.shape == (2, 2, 3)
    assert_same(func, sch)


@pytest.mark.parametrize("block", ["first", "rest"])
def test_no_copy_goes_before_an_init(block):
    func, sch = start("""
def f(A: T.Buffer((3, 2), "int32"), Y: T.Buffer((2,), "int32")):
    for k in range(3):
        with T.block("outer"):
            vk = T.axis.reduce(3, k)
            with T.init():
                for i in range(2):
                    with T.block("first"):
                        v = T.axis.spatial(2, i)
                        Y[v] = A[0, v]
            for i in range(2):
                with T.block("rest"):
                    v = T.axis.spatial(2, i)
                    Y[v] += A[vk, v]
""")
    sch.cache_read(block, "A", "local")
    sch.cache_write(block, 0, "local")
    assert_same(func, sch)


def tiles_then_all(between="", read="P[v]"):
    return f"""
def f(A: T.Buffer((9,), "int32"), X: T.Buffer((8,), "int32"), Y: T.Buffer((8,), "int32")):
    P = T.alloc_buffer((9,), "int32")
    P[8] = 1
    for t in range(2):
        for i in range(4):
            with T.block("P"):
                v = T.axis.spatial(8, t * 4 + i)
                P[v] = A[v]
        for i in range(4):
            with T.block("X"):
                v = T.axis.spatial(8, t * 4 + i)
                X[v] = P[v]
    {between}
    for i in range(8):
        with T.block("Y"):
            v = T.axis.spatial(8, i)
            Y[v] = {read}
"""


@pytest.mark.parametrize(("step", "block"), [("cache_read", "X"), ("cache_write", "P")])
def test_a_consumer_after_the_loop_of_the_copy(step, block):
    func, sch = start(tiles_then_all())
    getattr(sch, step)(block, 0, "global", ["X", "Y"])
    assert read_names(sch, "X") == read_names(sch, "Y") == ["P_global"]
    assert_same(func, sch)
    for source, reason in (
        (tiles_then_all(between="P[3] = 7"), "reads what another statement writes"),
        (tiles_then_all(read="P[v + 1]"), "cells that the cache would not hold"),
    ):
        _, sch = start(source)
        with refused(sch, reason):
            getattr(sch, step)(block, 0, "global", ["X", "Y"])


@pytest.mark.parametrize(("step", "arguments"), [("cache_write", ("P", "local")), ("reindex", ("P",))])
def test_a_cache_may_not_break_a_parallel_loop_inside_the_block(step, arguments):
    _, sch = start("""
def f(A: T.Buffer((4,), "int32"), Y: T.Buffer((4,), "int32")):
    P = T.alloc_buffer((1,), "int32")
    with T.block("all"):
        for i in T.parallel(4):
            P[0] = A[i]
            Y[i] = P[0]
""")
    with refused(sch, "the parallel loop i would carry a dependence"):
        getattr(sch, step)("all", *arguments)


def test_padding_leaves_a_private_temporary_private():
    func, sch = start("""
def f(A: T.Buffer((4, 3), "int32"), Y: T.Buffer((4,), "int32")):
    P = T.alloc_buffer((3,), "int32")
    for i in T.parallel(4):
        for j in range(3):
            with T.block("P"):
                r, v = T.axis.remap("SS", [i, j])
                P[v] = A[r, v]
        Y[i] = P[0] + P[2]
""")
    sch.transform_layout("P", "P", lambda j: (j // 2, j % 2), pad_value=0)
    assert_same(func, sch)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_pad_value_that_depends_on_the_indices(dtype):
    _, sch = start(f"""
def f(Y: T.Buffer((6,), "{dtype}")):
    for i in range(6):
        with T.block("Y"):
            v = T.axis.spatial(6, i)
            Y[v] = 1
""")
    sch.transform_layout("Y", "Y", lambda i: (i // 4, i % 4), pad_value=lambda i, j: i * 10 + j)
    out = np.zeros((2, 4), dtype)
    xtir.build(sch.mod)(out)
    assert out.tolist() == [[1, 1, 1, 1], [1, 1, 12, 13]]


SYMBOLIC = """
def f(a: T.handle, y: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (3, n), "int32")
    Y = T.match_buffer(y, (3, n), "int32")
    P = T.alloc_buffer((3, n), "int32")
    for i, j in T.grid(3, n):
        with T.block("P"):
            r, v = T.axis.remap("SS", [i, j])
            P[r, v] = A[r, v]
    for i, j in T.grid(3, n):
        with T.block("Y"):
            r, v = T.axis.remap("SS", [i, j])
            Y[r, v] = P[r, v]
"""


def test_a_map_may_use_a_size_but_no_other_value():
    func, sch = start(SYMBOLIC)
    loop = sch.get(sch.get_loops("P")[1])
    sch.set_axis_separator("P", "P", [1])
    with refused(sch, "it would have"):
        sch.transform_layout("P", "P", lambda i, j: (i * 2**50, j))
    with refused(sch, "not a size of the function"):
        sch.transform_layout("P", "P", lambda i, j: (i, j + var("m")))
    sch.transform_layout("P", "P", lambda i, j: i * loop.extent + j)
    assert "axis_separators" not in str(sch.mod)
    assert_same(func, sch, n=5)
