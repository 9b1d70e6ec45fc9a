"""Primitives on nests that are triangular, skip iterations, or hold more than the next loop."""

import pytest
from scheduling import assert_same, refused, start


def program(body):
    return f"""
def main(A: T.Buffer((6, 6), "int32"), B: T.Buffer((6, 6), "int32"), n: T.int32):
{body}
"""


def triangle(bounds, statement="B[i, j] = B[i, j] * 2 + A[j, i]"):
    return program(f"""
    for i in range(1, n):
        for j in range({bounds}):
            with T.block("B"):
                {statement}""")


@pytest.mark.parametrize("bounds", ["i", "i, 6", "i - 1, T.min(2 * i, 6)", "6 - i"])
def test_triangular_loops_change_places(bounds):
    func, sch = start(triangle(bounds))
    i, j = sch.get_loops("B")
    sch.reorder(j, i)
    assert [sch.get(loop).name_hint for loop in sch.get_loops("B")] == ["j", "i"]
    for n in (0, 6):
        assert_same(func, sch, n=n)


def test_triangular_loops_keep_their_dependences():
    _, sch = start(triangle("i", "B[i, j] = B[i - 1, j + 1] + 1"))
    i, j = sch.get_loops("B")
    with refused(sch, "change the result"):
        sch.reorder(j, i)


def test_an_assumption_does_not_remove_the_guard():
    func, sch = start(
        program("""
    for i in range(6):
        for j in range(i):
            T.assume(j < i)
            with T.block("B"):
                B[i, j] = A[j, i]""")
    )
    sch.reorder(*reversed(sch.get_loops("B")))
    assert_same(func, sch, n=0)


def test_a_test_of_data_sinks_unless_the_nest_writes_it():
    source = program("""
    for i in range(6):
        if A[i, 0] > 0:
            for j in range(6):
                with T.block("B"):
                    B[i, j] = -1""")
    func, sch = start(source)
    sch.reorder(*reversed(sch.get_loops("B")))
    assert_same(func, sch, n=0)
    _, sch = start(source.replace("B[i, j]", "A[i, j]"))
    i, j = sch.get_loops("B")
    with refused(sch, "holds more than the next loop"):
        sch.reorder(j, i)


def with_temporary(update):
    return program(f"""
    for i in range(6):
        P = T.alloc_buffer((1,), "int32")
        for j in range(6):
            with T.block("B"):
                {update}
                B[i, j] = P[0]""")


def test_a_private_temporary_sinks():
    func, sch = start(with_temporary("P[0] = A[i, j] * 2"))
    i, j = sch.get_loops("B")
    sch.reorder(j, i)
    sch.parallel(sch.fuse(j, i))
    assert_same(func, sch, n=0)


def test_a_temporary_that_carries_a_value_moves_out():
    func, sch = start(with_temporary("P[0] = T.if_then_else(j == 0, 0, P[0]) + A[i, j]"))
    i, j = sch.get_loops("B")
    with refused(sch, "change the result"):
        sch.reorder(j, i)
    sch.parallel(i)
    sch.fuse(i, j)
    assert_same(func, sch, n=0)


def sharing_scratch(first, second):
    return program(f"""
    P = T.alloc_buffer((1,), "int32")
    for i in range(6):
        with T.block("X"):
            P[0] = A[i, 0]
            B[i, 0] = P[0]
    for i in range(6):
        with T.block("Y"):
            {first}
            {second}""")


def test_merged_nests_may_share_scratch():
    write, read = "P[0] = A[i, 1]", "B[i, 1] = P[0]"
    func, sch = start(sharing_scratch(write, read))
    sch.parallel(sch.merge(*sch.get_loops("X"), *sch.get_loops("Y")))
    assert_same(func, sch, n=0)
    _, sch = start(sharing_scratch(read, write))
    loops = [*sch.get_loops("X"), *sch.get_loops("Y")]
    with refused(sch, "change the result"):
        sch.merge(*loops)


def test_a_symbolic_split_keeps_a_temporary_private():
    func, sch = start(
        program("""
    P = T.alloc_buffer((6,), "int32")
    for i in range(6):
        for j in range(n):
            with T.block("P"):
                P[j] = A[i, j] * 2
        for j in range(n):
            with T.block("B"):
                B[i, j] = P[n - 1 - j]""")
    )
    i, j = sch.get_loops("P")
    sch.parallel(i)
    sch.split(j, [4, None])
    assert "T.parallel" in sch.mod.script()
    assert_same(func, sch, n=6)


def row_sum(where="True", init="B[vi, 0] = 3", extent="6", before="", after=""):
    return program(f"""
    for i, k in T.grid(6, {extent}):
        {before}
        with T.block("B"):
            vi, vk = T.axis.remap("SR", [i, k])
            T.where({where})
            {"with T.init(): " + init if init else ""}
            B[vi, 0] = B[vi, 0] + A[vi, vk]
        {after}""")


@pytest.mark.parametrize("init", ["B[vi, 0] = 3", ""])
@pytest.mark.parametrize("where", ["k != 1", "k > i", "k % 2 == i % 2"])
def test_rfactor_where_the_first_update_is_skipped(where, init):
    func, sch = start(row_sum(where, init))
    sch.rfactor(sch.split(sch.get_loops("B")[1], [None, 4])[1], 0)
    assert_same(func, sch, n=0)


def test_rfactor_touches_no_cell_that_may_not_exist():
    _, sch = start(row_sum("k > i - 3 and k + i < 7", "").replace("T.grid(6,", "T.grid(9,"))
    _, k_1 = sch.split(sch.get_loops("B")[1], [None, 2])
    with refused(sch, "may skip the first iteration"):
        sch.rfactor(k_1, 0)


def test_rfactor_takes_in_a_value_from_beside_the_block():
    func, sch = start(row_sum(before="x = A[k, i]").replace("+ A[vi, vk]", "+ x"))
    sch.rfactor(sch.get_loops("B")[1], 0)
    assert_same(func, sch, n=0)


def test_rfactor_parts_the_statements_around_a_reduction():
    func, sch = start(row_sum(before="A[i, k] = A[i, k] * 2", after="A[i, k] = 1"))
    sch.rfactor(sch.get_loops("B")[1], 0)
    assert_same(func, sch, n=0)


@pytest.mark.parametrize("other", [{"before": "A[i, k] = B[i, 0]"}, {"after": "A[i, k] = B[i, 0]"}])
def test_rfactor_keeps_a_reader_of_the_running_result(other):
    _, sch = start(row_sum(**other))
    k = sch.get_loops("B")[1]
    with refused(sch, "change the result"):
        sch.rfactor(k, 0)


@pytest.mark.parametrize("fused", [False, True])
def test_a_hoisted_init_has_no_reduce_loops(fused):
    func, sch = start(row_sum(extent="6" if fused else "n"))
    i, k = sch.get_loops("B")
    parts = sch.split(k, [4, None])
    if fused:
        sch.reorder(*reversed(parts))
        sch.split(sch.fuse(*reversed(parts)), [None, 3])
    assert len(sch.get_loops(sch.decompose_reduction("B", i))) == 1
    for n in (0, 5):
        assert_same(func, sch, n=n)
