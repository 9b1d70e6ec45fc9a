"""split, fuse, reorder and the loop kinds, run against the interpreter."""

import re

import pytest
from programs import MATMUL_SIZES, PIPELINE, matmul
from scheduling import assert_same, random_arguments, refused, start


def one_block(body, loops="i, j in T.grid(6, 6)", axes='vi, vj = T.axis.remap("SS", [i, j])', header=""):
    statements = "\n            ".join(body.split("; "))
    return f"""
def f(A: T.Buffer((8, 8), "int32"), B: T.Buffer((8, 8), "int32")):
    {header}
    for {loops}:
        with T.block("S"):
            {axes}
            {statements}
"""


@pytest.mark.parametrize(("shape", "sizes"), MATMUL_SIZES)
def test_tiling(shape, sizes):
    func, sch = start(matmul(*shape))
    i, j, k = sch.get_loops("C")
    i0, i1, i2 = sch.split(i, [None, 2, 2])
    j0, j1 = sch.split(j, [2, None])
    k0, k1 = sch.split(k, [None, 3])
    sch.reorder(k0, i0, j0, k1, i1, j1, i2)
    sch.parallel(sch.fuse(i0, j0))
    sch.unroll(i2)
    sch.vectorize(j1)
    assert_same(func, sch, **sizes)


@pytest.mark.parametrize(("shape", "sizes"), MATMUL_SIZES)
def test_a_fused_loop_is_split_again(shape, sizes):
    func, sch = start(matmul(*shape))
    i, j, k = sch.get_loops("C")
    outer, inner = sch.split(sch.fuse(i, j), [None, 4])
    sch.reorder(k, inner)
    sch.parallel(outer)
    sch.vectorize(inner)
    assert_same(func, sch, **sizes)


def test_many_rounds_of_split_and_fuse_stay_provable():
    func, sch = start(matmul(12, 10, 3))
    outer, inner, _ = sch.get_loops("C")
    for factor in (7, 4, 9, 5, 6, 3):
        outer, inner = sch.split(sch.fuse(outer, inner), [None, factor])
    sch.parallel(outer)
    assert_same(func, sch)


def test_a_split_guards_the_loads_between_loops():
    func, sch = start("""
def f(Count: T.Buffer((5,), "uint8"), Y: T.Buffer((5,), "int32")):
    for i in range(1, 5):
        for k in range(Count[i]):
            Y[i] += k
""")
    sch.parallel(sch.split("i", [None, 3])[0])
    assert_same(func, sch)


def test_fusing_two_negative_extents_runs_nothing():
    func, sch = start("""
def f(A: T.Buffer((9,), "int32"), n: T.int32):
    for i, j in T.grid(n, n):
        A[i * 3 + j] = 7
""")
    sch.fuse("i", "j")
    assert_same(func, sch, n=-2)
    assert_same(func, sch, n=3)


@pytest.mark.parametrize(
    ("body", "legal"),
    [
        ("A[vi + 1, vj + 1] = A[vi, vj] + 1", True),
        ("A[vi + 1, vj] = A[vi, vj] + A[vi + 1, vj + 1]", True),
        ("A[vi + 1, vj] = A[vi, vj + 1] + 1", False),
        ("A[0, 0] = A[0, 0] + B[vi, vj]", True),
        ("A[0, 0] = T.max(A[0, 0], B[vi, vj])", True),
        ("A[0, 0] = A[0, 0] * 2 + B[vi, vj]", False),
        ("A[0, 0] = B[vi, vj] - A[0, 0]", False),
        ("A[0, 0] = A[0, 0] + vi; B[vi, vj] = A[0, 0]", False),
        ("A[0, (vi + vj) % 8] = B[vi, vj]", False),
    ],
)
def test_interchange(body, legal):
    func, sch = start(one_block(body))
    if legal:
        sch.reorder("j", "i")
        assert_same(func, sch)
    else:
        with refused(sch, 'cannot reorder j outside i: it would change the result of block "S"'):
            sch.reorder("j", "i")


def test_a_refusal_names_two_iterations_that_really_clash():
    _, sch = start(one_block("A[vi + 1, vj] = A[vi, vj + 1] + 1"))
    with refused(sch, "the read would come first") as caught:
        sch.reorder("j", "i")
    i, j, row, column, later_i, later_j = map(int, re.findall(r"\d+", caught.value.notes[0].message))
    assert (row, column) == (i + 1, j) == (later_i, later_j + 1)
    assert caught.value.location.line == 7


def test_init_must_stay_first():
    _, sch = start("""
def f(A: T.Buffer((3, 3), "int32"), Y: T.Buffer((1,), "int32")):
    for i, j in T.grid(3, 3):
        with T.block("S"):
            T.where(i + j >= 2)
            vk = T.axis.reduce(3, i)
            with T.init():
                Y[0] = 0
            Y[0] += A[vk, j]
""")
    with refused(sch, "would change the result"):
        sch.reorder("j", "i")


def test_a_reorder_keeps_marked_loops_independent():
    _, sch = start(one_block("A[vi + 1, vj + 1] = A[vi, vj] + 1"))
    sch.parallel("j")
    with refused(sch, "the parallel loop j would carry a dependence"):
        sch.reorder("j", "i")


@pytest.mark.parametrize("mark", ["parallel", "vectorize"])
def test_a_private_temporary_carries_no_dependence(mark):
    scratch = 'P = T.alloc_buffer((2,), "int32")'
    func, sch = start(one_block("P[0] = A[vi, vj]; P[1] = P[0] * 2; B[vi, vj] = P[0] + P[1]", header=scratch))
    getattr(sch, mark)("j")
    assert_same(func, sch)
    _, sch = start(one_block("P[vj % 2] = A[vi, vj]; B[vi, vj] = P[0]", header=scratch))
    with refused(sch, "carries a dependence"):
        getattr(sch, mark)("j")


@pytest.mark.parametrize(("shape", "sizes"), MATMUL_SIZES)
def test_only_lanes_and_threads_of_a_block_may_reduce(shape, sizes):
    func, sch = start(matmul(*shape))
    for mark in (lambda: sch.parallel("k"), lambda: sch.bind("k", "blockIdx.x")):
        with refused(sch, "carries a dependence"):
            mark()
    sch.bind("k", "threadIdx.x")
    assert_same(func, sch, **sizes)
    sch.vectorize("k")
    assert_same(func, sch, **sizes)


def test_an_index_from_data_may_be_any_cell_of_its_dimension():
    func, sch = start(one_block("A[B[vi, 0] % 8, vj] += vi"))
    with refused(sch, "an index is read from data"):
        sch.parallel("i")
    sch.parallel("j")
    assert_same(func, sch, random_arguments(func))


def test_a_flat_index_with_a_symbolic_row_length():
    source = """
def f(a: T.handle, n: T.int32, m: T.int32):
    A = T.match_buffer(a, (n * m + m,), "int32")
    for i, j in T.grid(n, m):
        A[i * m + j] = A[{read}] + 1
"""
    func, sch = start(source.format(read="i * m + j"))
    sch.parallel("i")
    assert_same(func, sch, n=3, m=5)
    _, sch = start(source.format(read="i * m + j + 1"))
    with refused(sch, "a dependence"):
        sch.parallel("i")


def test_loops_of_different_nests_do_not_reorder():
    _, sch = start(PIPELINE.format(n=8))
    with refused(sch, "neither is inside the other"):
        sch.reorder("Y.i", "P.i")


def test_nothing_moves_ahead_of_an_assertion():
    _, sch = start("""
def f(A: T.Buffer((8,), "int32"), Y: T.Buffer((8,), "int32"), d: T.int32):
    for i in range(4):
        with T.block("P"):
            v = T.axis.spatial(4, i)
            A[v] = v
    assert 0 <= d and d <= 4
    for j in range(4):
        with T.block("Y"):
            v = T.axis.spatial(4, j)
            Y[v + d] = A[v]
""")
    with refused(sch, "ahead of an assertion"):
        sch.reverse_compute_at("Y", "i")
