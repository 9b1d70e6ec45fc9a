"""reverse_compute_inline, against the interpreter on the original."""

import pytest
from scheduling import assert_same, refused, start

TRANSPOSE = """
def f(a: T.handle, y: T.handle):
    n, m = T.int32(), T.int32()
    A = T.match_buffer(a, (n + 1, m), "int32")
    Y = T.match_buffer(y, (m, n), "int32")
    P = T.alloc_buffer((n + 1, m), "int32")
    for i, j in T.grid(n + 1, m):
        with T.block("P"):
            vi, vj = T.axis.remap("SS", [i, j])
            T.reads(A[vi, vj])
            T.writes(P[vi, vj])
            P[vi, vj] = A[vi, vj] * 2 + vi
    for i, j in T.grid(m, n):
        with T.block("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            x = P[vj + 1, vi]
            Y[vi, vj] = T.if_then_else(x > 0, P[vj + 1, vi] * vi, Y[vi, vj])
"""


def program(consumer, producer="P[v] = A[v] * 2", loops="3, 4", between="pass"):
    return f"""
def f(A: T.Buffer((24,), "int32"), Y: T.Buffer((24,), "int32")):
    P = T.alloc_buffer((24,), "int32")
    for i in range(24):
        with T.block("P"):
            v = T.axis.spatial(24, i)
            {producer}
    {between}
    for i, j in T.grid({loops}):
        with T.block("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            {consumer}
"""


def tile(sch):
    sch.split(sch.get_loops("P")[0], [None, 3])
    sch.split(sch.get_loops("Y")[1], [None, 4])


def fuse(sch):
    sch.fuse(*sch.get_loops("P"))
    sch.fuse(*sch.get_loops("Y"))


def fuse_and_split(sch):
    sch.split(sch.fuse(*sch.get_loops("P")), [None, 4])
    sch.split(sch.fuse(*sch.get_loops("Y")), [None, 3])


def move_producer(sch):
    sch.compute_at("P", sch.split(sch.get_loops("Y")[0], [None, 2])[0])


def move_consumer(sch):
    sch.reverse_compute_at("Y", sch.split(sch.get_loops("P")[0], [None, 2])[0])


@pytest.mark.parametrize(
    "prepare", [lambda sch: None, tile, fuse, fuse_and_split, move_producer, move_consumer]
)
def test_inlines_reshaped_blocks(prepare):
    func, sch = start(TRANSPOSE)
    prepare(sch)
    sch.reverse_compute_inline("Y")
    assert "alloc" not in str(sch.mod) and '"Y"' not in str(sch.mod)
    assert_same(func, sch, n=5, m=3)


@pytest.mark.parametrize(
    "consumer",
    [
        "Y[vi * 4 + vj] = P[vj * 3 + vi] + vi",
        "Y[vi * 4 + vj] = P[23 - vi * 8 - vj * 2] + A[vj]",
        "Y[vi * 4 + vj] = P[(vi * 4 + vj + 5) % 12]",
        "if vi < vj: Y[vi * 4 + vj] = P[vi * 4 + vj]",
        "A[vi * 4 + vj] = P[vi * 4 + vj] + 1",
        "Y[vi] = Y[vi] * 3 + P[vi * 4 + vj]",
        "for k in range(2): Y[vi * 8 + vj * 2 + k] = P[vi * 4 + vj] + k",
        "with T.init(): Y[vi * 4 + vj] = 1\n            Y[vi * 4 + vj] = Y[vi * 4 + vj] + P[vi * 4 + vj]",
    ],
)
def test_runs_each_instance_once(consumer):
    func, sch = start(program(consumer))
    sch.reverse_compute_inline("Y")
    assert "alloc" not in str(sch.mod)
    assert_same(func, sch)


def test_accepts_a_producer_whose_init_always_runs():
    producer = "with T.init(): P[v] = 1\n            P[v] = P[v] + A[v]"
    func, sch = start(program("Y[vi * 4 + vj] = P[vi * 4 + vj]", producer))
    sch.reverse_compute_inline("Y")
    assert "alloc" not in str(sch.mod)
    assert_same(func, sch)


def test_keeps_a_store_that_is_still_read():
    func, sch = start(program("Y[vi * 4 + vj] = P[vi * 4 + vj]", between="Y[20] = P[20]"))
    sch.reverse_compute_inline("Y")
    assert "P[v] =" in sch.mod.script()
    assert_same(func, sch)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (program("Y[vi * 4 + vj] = P[vi]"), "several of its instances"),
        (program("Y[vi * 4 + vj] = P[vi * 4 + vj] + P[vi * 4 + vj + 1]"), "reads several cells"),
        (program("Y[vi * 4 + vj] = P[A[vi] % 4]"), "do not determine the cell"),
        (program("Y[vi * 4 + vj] = T.if_then_else(vj > 0, P[vi * 4 + vj - 1], 0)"), "for every instance"),
        (program("A[vi * 4 + vj + 1] = P[vi * 4 + vj]"), "would change the result"),
        (program("Y[0] = Y[0] * 3 + P[vj * 3 + vi]"), "would change the result"),
        (program("Y[vi * 4 + vj] = P[vi * 4 + vj]", between="Y[3] = 1"), "would change the result"),
        (program("Y[vi * 4 + vj] = P[vi * 4 + vj]", "P[v // 2] = A[v]"), "more than once"),
        (program("Y[vi * 4 + vj] = A[vi * 4 + vj]"), "nothing before it"),
    ],
)
def test_refuses(source, text):
    _, sch = start(source)
    with refused(sch, text):
        sch.reverse_compute_inline("Y")
