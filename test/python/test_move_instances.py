"""Which instances a moved block runs, and where among the loop's statements."""

import pytest
from scheduling import assert_same, refused, start
from test_block_moves import extents

HEAD = """
def f(A: T.Buffer((16,), "int32"), Y: T.Buffer((8,), "int32")):
    P = T.alloc_buffer((16,), "int32")
    for i in range(16):
        with T.block("P"):
            v = T.axis.spatial(16, i)
            P[v] = A[v]
"""

RESIZE = f"""{HEAD}
    for t, i in T.grid(4, 2):
        with T.block("Y"):
            v = T.axis.spatial(8, t * 2 + i)
            Y[v] = P[T.Cast("int32", T.floor(T.Cast("float32", v) * 1.9))]
"""


@pytest.mark.parametrize("binding", ["i", "i + r"])
def test_an_instance_that_runs_twice_may_be_merged_only_if_that_does_not_show(binding):
    source = f"""{HEAD}
    for i, r in T.grid(6, 3):
        with T.block("Y"):
            v = T.axis.spatial(8, {binding})
            Y[v] += P[v]
"""
    _, sch = start(source)
    with refused(sch, "would change the result"):
        sch.reverse_compute_at("Y", "P.i")
    func, sch = start(source.replace("+=", "="))
    sch.reverse_compute_at("Y", "P.i")
    assert_same(func, sch)


def test_a_block_that_names_its_loops():
    func, sch = start("""
def f(A: T.Buffer((5, 5), "int32"), Y: T.Buffer((5,), "int32")):
    P = T.alloc_buffer((5,), "int32")
    for i in range(5):
        for k in range(i + 1):
            with T.block("P"):
                v = T.axis.spatial(5, i)
                vk = T.axis.reduce(i + 1, k)
                with T.init():
                    P[v] = 0
                P[v] += A[i, k] * k
    for j in range(5):
        Y[j] = P[4 - j]
""")
    sch.compute_at("P", "j")
    assert_same(func, sch)


@pytest.mark.parametrize(("index", "order"), [(-2, "PXY"), (0, "PXY"), (1, "XPY"), (-1, "XPY")])
def test_index_counts_statements_and_not_values(index, order):
    func, sch = start(f"""{HEAD}
    for j in range(8):
        T.assume(j < 8)
        a = A[j] + 1
        with T.block("X"):
            Y[j] = a
        with T.block("Y"):
            Y[j] += P[j]
""")
    with refused(sch, "from 0 to 1"):
        sch.compute_at("P", "j", index=2)
    sch.compute_at("P", "j", index=index)
    assert "".join(sch.get(block).name_hint for block in sch.get_child_blocks("j")) == order
    assert_same(func, sch)


@pytest.mark.parametrize(("promise", "count"), [(None, 16), (lambda v: [(v * 2 - 1, v * 2 + 1)], 4)])
def test_a_promised_region_narrows_a_computed_index(promise, count):
    func, sch = start(RESIZE)
    if promise:
        sch.annotate_buffer_access("Y", 0, "read", promise)
    sch.compute_at("P", "t")
    assert extents(sch, "P") == [4, count]
    assert_same(func, sch)


def test_a_false_promise_does_not_narrow_a_plain_index():
    func, sch = start(RESIZE.replace("Y[v] = P[", "Y[v] = P[v + 8] + A["))
    sch.annotate_buffer_access("Y", 0, "read", lambda v: [v])
    sch.compute_at("P", "t")
    assert_same(func, sch)
