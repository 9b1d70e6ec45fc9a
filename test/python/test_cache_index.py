import pytest
from scheduling import assert_same, refused, start

RESIZE = """
def f(A: T.Buffer((16, 16)), b: T.handle):
    n = T.int32()
    B = T.match_buffer(b, (n, 8))
    for i, j in T.grid(n, 8):
        with T.block("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, 7 - vj] = A[vi // 4 + vj // 2, vj // 2]
"""


@pytest.mark.parametrize(("threshold", "count"), [(0, 3), (2, 1), (3, 0)])
@pytest.mark.parametrize("n", [0, 7])
def test_the_threshold_picks_the_expressions(threshold, count, n):
    func, sch = start(RESIZE)
    sch.split(sch.get_loops("B")[0], [None, 4])
    blocks = sch.cache_index("B", "global", threshold)
    assert [sch.get(block).name_hint for block in blocks] == [f"index_{k}" for k in range(count)]
    assert_same(func, sch, n=n)


def test_a_parallel_loop_keeps_the_indices_that_it_rests_on():
    func, sch = start(RESIZE)
    sch.parallel(sch.get_loops("B")[1])
    assert len(sch.cache_index("B", "global")) == 2
    assert "B[vi, 7 - vj] = A[index_var_0[vi, vj], index_var_1[vj]]" in sch.mod.script()
    assert_same(func, sch, n=5)


def test_init_negative_iterators_and_wide_values():
    func, sch = start("""
def f(A: T.Buffer((16,)), B: T.Buffer((8,))):
    for i in range(-3, 4):
        for k in range(3):
            with T.block("B"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    B[vi + 3] = 0.0
                for x in range(2):
                    B[vi + 3] += A[(vk * 3000000001 + x) % 16]
""")
    assert len(sch.cache_index("B", "local")) == 2
    assert '"int64"' in sch.mod.script()
    assert_same(func, sch)


def test_bad_arguments():
    _, sch = start(RESIZE)
    with refused(sch, "cse_thresh is a count"):
        sch.cache_index("B", "global", -1)
    with refused(sch, "unknown storage scope"):
        sch.cache_index("B", "nowhere")


def test_an_index_that_is_computed_in_floats():
    func, sch = start("""
def f(A: T.Buffer((4, 4), "int32"), Y: T.Buffer((7, 7), "int32")):
    for i, j in T.grid(7, 7):
        with T.block("Y"):
            r, v = T.axis.remap("SS", [i, j])
            x = T.Cast("int32", T.floor(T.Cast("float32", v) * 0.5))
            Y[r, v] = A[T.min(T.Cast("int32", T.Cast("float32", r) * 0.75), 3), x] + x
""")
    tables = sch.cache_index("Y", "global")
    assert [len(sch.get_loops(table)) for table in tables] == [1, 1]
    assert_same(func, sch)
