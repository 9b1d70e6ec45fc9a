import pytest
from scheduling import assert_same, refused, start

PREFIX = """
def f(a: T.handle, X: T.Buffer((1,))):
    n = T.int32()
    A = T.match_buffer(a, (n,))
    for i in range(1, n):
        with T.block("A"):
            vi = T.axis.spatial((1, n), i)
            A[vi] += A[vi - 1] + X[0]
"""


@pytest.mark.parametrize("n", [0, 1, 7])
def test_copies_in_and_out(n):
    func, sch = start(PREFIX)
    sch.split(sch.get_loops("A")[0], [None, 4])
    copies = sch.cache_inplace("A", 0, "local")
    assert [sch.get(copy).name_hint for copy in copies] == ["A_local", "A_local_1"]
    assert "A_local[vi] = A_local[vi] + " in sch.mod.script()
    assert_same(func, sch, n=n)


@pytest.mark.parametrize("name", ["B", "P"])
def test_a_block_that_reads_only_its_own_writes(name):
    func, sch = start(f"""
def f(A: T.Buffer((8,)), B: T.Buffer((8,))):
    P = T.alloc_buffer((8,))
    for i in range(8):
        with T.block("twice"):
            vi = T.axis.spatial(8, i)
            {name}[vi] = 2.0
            {name}[vi] *= A[vi]
    for i in range(8):
        A[i] = {name}[i]
""")
    assert len(sch.cache_inplace("twice", name, "local")) == 2
    assert_same(func, sch)


def test_an_input_is_refused():
    _, sch = start(PREFIX)
    with refused(sch, "the block does not write it"):
        sch.cache_inplace("A", "X", "local")
