import pytest
from scheduling import assert_same, refused, start

MATMUL = """
def f(a: T.handle, B: T.Buffer((5, 6)), c: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n, 5))
    C = T.match_buffer(c, (n, 6))
    for i, j, k in T.grid(n, 6, 5):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] += A[vi, vk] * B[vk, vj]
"""

PREFIX = """
def f(A: T.Buffer((4, 9)), K: T.Buffer((9,), "int32"), B: T.Buffer((4, 9))):
    for i, j in T.grid(4, 8):
        with T.block("scan"):
            vi, vj = T.axis.remap("SS", [i, j])
            A[vi, vj + 1] = A[vi, vj] + 1.0
    for i, j in T.grid(4, 9):
        with T.block("gather"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, K[vj] + 4]
"""


@pytest.mark.parametrize("depth", range(4))
def test_the_copies_are_directly_under_the_loop(depth):
    func, sch = start(MATMUL)
    sch.split(sch.get_loops("C")[0], [None, 4])
    loops = sch.get_loops("C")
    sch.parallel(loops[0])
    copies = [sch.read_at(loops[depth], "C", 0, "shared"), sch.write_at(loops[depth], "C", 0, "local")]
    assert [sch.get(copy).name_hint for copy in copies] == ["A_shared", "C_local"]
    for copy in copies:
        names = [sch.get(loop).name_hint for loop in sch.get_loops(copy)]
        assert names == [*["i_0", "i_1", "j", "k"][: depth + 1], "ax0", "ax1"]
    assert ("C_local_fill" in sch.mod.script()) == (depth == 3)
    assert_same(func, sch, n=7)


def test_a_gather_under_a_parallel_loop():
    func, sch = start(PREFIX)
    row, _ = sch.get_loops("gather")
    sch.parallel(row)
    sch.read_at(row, "gather", 1, "local")
    assert "A_local[vi, " in sch.mod.script()
    assert_same(func, sch)


def test_refusals():
    func, sch = start(PREFIX)
    row, column = sch.get_loops("scan")
    with refused(sch, "the loop is not around the block"):
        sch.write_at(row, "gather", 0, "local")
    with refused(sch, "within one iteration") as caught:
        sch.read_at(row, "scan", 0, "local")
    assert "writes A[" in str(caught.value)
    sch.read_at(column, "scan", 0, "local")
    assert_same(func, sch)
