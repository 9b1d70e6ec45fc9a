"""cache_read, cache_write and transform_layout, run against the interpreter."""

import numpy as np
import pytest
from programs import MATMUL_SIZES, matmul
from scheduling import assert_same, random_arguments, refused, start
from test_block_moves import extents, stages

import xtir


def names(regions):
    return [region.buffer.name for region in regions]


@pytest.mark.parametrize(("shape", "sizes"), MATMUL_SIZES)
def test_a_cache_takes_its_sources_place(shape, sizes):
    func, sch = start(matmul(*shape))
    c = sch.get_block("C")
    assert names(sch.get(c).reads) == ["A", "B"]
    blocks = [sch.cache_read(c, 0, "shared"), sch.cache_read(c, 0, "local"), sch.cache_write(c, 0, "local")]
    assert [sch.get(block).name_hint for block in blocks] == ["A_shared", "A_shared_local", "C_local"]
    assert names(sch.get(c).reads) == ["A_shared_local", "B"] and names(sch.get(c).writes) == ["C_local"]
    assert len(sch.get_child_blocks("root")) == 4
    assert_same(func, sch, **sizes)


def test_a_read_cache_serves_only_readers_of_the_same_values():
    blocks = [
        ("X", 8, "P[v] = A[v]"),
        ("Y", 8, "Y[v] = P[v] + A[v]"),
        ("W", 8, "A[v] = 5"),
        ("Z", 8, "Y[v] += A[v]"),
    ]
    func, sch = start(stages(*blocks))
    sch.cache_read("Y", "A", "local")
    reads = {name: names(sch.get(sch.get_block(name)).reads) for name in "XYZ"}
    assert reads == {"X": ["A_local"], "Y": ["P", "A_local"], "Z": ["Y", "A"]}
    assert_same(func, sch)


def test_consumer_blocks_choose_the_readers():
    func, sch = start(stages(("X", 8, "P[v] = A[v]"), ("Y", 8, "Y[v] = P[v] + A[v]")))
    sch.cache_read("Y", 1, "local", consumer_blocks=["Y"])
    assert names(sch.get(sch.get_block("X")).reads) == ["A"]
    sch.cache_write("X", 0, "local", consumer_blocks=["Y"])
    assert names(sch.get(sch.get_block("Y")).reads) == ["P_local", "A_local"]
    assert_same(func, sch)


@pytest.mark.parametrize(
    "blocks",
    [
        [("S", 7, "A[v + 1] = A[v + 1] + A[v]")],
        [("P", 3, "P[v * 3] = A[v]"), ("S", 3, "Y[v] = P[v * 3]")],
        [("P", 5, "P[v] = v"), ("S", 8, "Y[v] = P[A[v] % 5]")],
        [("S", 8, "Y[v] = T.if_then_else(v > 0, A[v - 1], 0)")],
    ],
)
def test_a_read_cache_copies_only_what_exists(blocks):
    func, sch = start(stages(*blocks))
    sch.cache_read("S", -1 + len(sch.get(sch.get_block("S")).reads), "local")
    assert_same(func, sch)


@pytest.mark.parametrize(
    ("statement", "extent", "fills"),
    [
        ("Y[v * 2] = A[v]", 4, False),
        ("Y[v + v // 2] = A[v]", 5, False),
        ("Y[v] += A[v]", 8, True),
        ("Y[v + 1] = Y[v] + A[v]", 7, True),
        ("Y[A[v] % 8] = v", 8, True),
        ("if A[v] > 0: Y[v] = 1", 8, True),
    ],
)
def test_a_write_cache_is_filled_only_where_it_must_be(statement, extent, fills):
    func, sch = start(stages(("S", extent, statement)))
    sch.cache_write("S", 0, "local")
    assert ("Y_local_fill" in sch.mod.script()) == fills
    assert_same(func, sch)


def test_the_update_of_a_decomposed_reduction_is_cached_under_its_init():
    func, sch = start(matmul(4, 6, 5))
    sch.decompose_reduction("C", "j")
    store = sch.cache_write("C_update", 0, "local")
    assert extents(sch, store) == [4, 1, 6]
    assert_same(func, sch)


def test_a_view_follows_its_buffer_into_the_cache():
    func, sch = start("""
def f(A: T.Buffer((4, 6), "int32"), Y: T.Buffer((4,), "int32")):
    for i in range(4):
        with T.block("S"):
            v = T.axis.spatial(4, i)
            Row = T.match_buffer(A[v, 1:5], (4,), "int32")
            Y[v] = Row[0] + Row[3]
""")
    sch.cache_read("S", 0, "shared")
    assert_same(func, sch)


@pytest.mark.parametrize(("shape", "sizes"), MATMUL_SIZES)
@pytest.mark.parametrize("pad_value", [None, 0])
def test_packing(shape, sizes, pad_value):
    func, sch = start(matmul(*shape))
    sch.cache_read("C", 1, "global")
    sch.transform_layout("C", ("read", 1), lambda k, j: (j // 4, k, j % 4), pad_value)
    assert_same(func, sch, **sizes)


def test_a_parameters_layout_changes_its_shape_and_its_padding_is_written():
    func, sch = start(matmul(3, 5, 2))
    sch.transform_layout("C", "A", lambda *indices: indices[::-1])
    sch.transform_layout("C", ("write", 0), lambda i, j: (j // 2, i, j % 2), pad_value=-1.5)
    a, b, _ = random_arguments(func)
    out = np.zeros((3, 3, 2), "float32")
    xtir.build(sch.mod)(a.T.copy(), b, out)
    want = np.pad(a @ b, [(0, 0), (0, 1)], constant_values=-1.5)
    np.testing.assert_array_equal(out.transpose(1, 0, 2).reshape(3, 6), want)
    assert "lambda indices_0, indices_1: (indices_1, indices_0)" in str(sch.trace)


@pytest.mark.parametrize(
    ("index_map", "reason"),
    [
        (lambda i, j: (i + j,), "not one to one"),
        (lambda i, j: (i, j // 2), "not one to one"),
        (lambda i, j: (i - 1, j), "may be negative"),
        (lambda i: (i,), "it has 2 dimensions, and the map takes 1"),
        (lambda i, j: (i / 2, j), "cannot evaluate the index map"),
    ],
)
def test_bad_layouts(index_map, reason):
    _, sch = start(matmul(4, 4, 4))
    with refused(sch, reason):
        sch.transform_layout("C", "B", index_map)


@pytest.mark.parametrize("step", [("cache_write", "P", 0), ("cache_read", "Y", "P")])
def test_a_cache_may_copy_cells_that_hold_nothing(step):
    func, sch = start(stages(("P", 3, "P[A[v] % 8] = v"), ("Y", 3, "Y[v] = P[A[v] % 8]")))
    sch.apply(*step, "local")
    assert_same(func, sch)


def test_a_copy_does_not_hide_a_read_of_nothing():
    func, _ = start(stages(("Q", 8, "Q[v] = P[v]"), ("Y", 8, "Y[v] = Q[v]"), temporaries="PQ"))
    with pytest.raises(xtir.KernelError, match=r"P\[0\] is read before it is written"):
        xtir.interpret(func, *random_arguments(func))


def test_a_square_under_a_guard_keeps_its_whole_region():
    func, sch = start("""
def f(A: T.Buffer((3,)), B: T.Buffer((3,))):
    P = T.alloc_buffer((8,))
    for i in range(-2, 3):
        if i >= 0:
            P[i * i] = A[i]
    for i in range(-2, 3):
        if i >= 0:
            B[i] = P[i * i]
""")
    assert_same(func, sch)


def test_the_ways_to_write_a_map_and_name_a_buffer():
    func, sch = start(matmul("n", 7, 3))
    sch.cache_write("C", 0, "local")
    sch.transform_layout(
        "C", sch.get("C").writes[0].buffer, lambda *rest, k: [*rest, k // 4, k % 4], lambda *_: 0.5
    )
    sch.transform_layout("C", "C_local", "lambda i, a, b: (a * n + i, b)")
    assert "pad_value=0.5" in str(sch.trace)
    assert_same(func, sch, n=3)
    again = xtir.Schedule(func)
    type(sch.trace).from_json(sch.trace.to_json()).apply_to_schedule(again)
    assert str(again.mod) == str(sch.mod)


def test_a_copy_is_not_as_long_as_the_type_of_a_size_allows():
    func, sch = start("""
def f(A: T.Buffer(("n", "m"), "int32"), Y: T.Buffer(("n",), "int32")):
    T.assume(n < 2**29)
    for i_0, i_1 in T.grid((n + 3) // 4, 4):
        for k in range(T.min(i_0 * 4 + i_1 + 1, m)):
            with T.block("Y"):
                T.where(i_0 * 4 + i_1 < n)
                vi, vk = T.axis.spatial(n, i_0 * 4 + i_1), T.axis.reduce(m, k)
                Y[vi] += A[vi, vk]
""")
    assert extents(sch, sch.read_at("i_0", "Y", 1, "local"))[-1].constant is None
    assert_same(func, sch, n=6, m=5)


def test_nor_is_one_under_a_fused_symbolic_loop():
    func, sch = start("""
def f(A: T.Buffer((n, m), "int32"), Y: T.Buffer((n, m), "int32"), n: T.int32, m: T.int32):
    for i, j in T.grid(n, m):
        with T.block("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            Y[vi, vj] = A[vi, vj]
""")
    sch.split(sch.fuse("i", sch.split("j", [None, 4])[0]), [None, 4])
    assert extents(sch, sch.reindex("Y", ("read", 0)))[-1].constant is None
    assert_same(func, sch, n=3, m=5)
