import pytest
from scheduling import assert_same, refused, start

import xtir


def dense(epilogue, update="P[vi, vj] + A[vi, vk] * B[vk, vj]", out="int32", rows="m", m="5", between="pass"):
    return f"""
def main(a: T.handle, B: T.Buffer((6, 3), "int32"), Bias: T.Buffer((3,), "int32"), d: T.handle):
    m = {m}
    A = T.match_buffer(a, (m, 6), "int32")
    D = T.match_buffer(d, (3, m), "{out}")
    P = T.alloc_buffer((m, 3), "int32")
    for i, j, k in T.grid(m, 3, 6):
        with T.block("P"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            T.reads(A[vi, vk], B[vk, vj])
            T.writes(P[vi, vj])
            with T.init():
                P[vi, vj] = 2
            P[vi, vj] = {update}
    {between}
    for i, j in T.grid({rows}, 3):
        with T.block("D"):
            vi, vj = T.axis.remap("SS", [i, j])
            D[vj, vi] = {epilogue}
"""


def fused(source, prepare=lambda sch, *loops: None, **sizes):
    func, sch = start(source)
    prepare(sch, *sch.get_loops("P"))
    sch.fuse_reduction_epilogue("P", "D")
    assert_same(func, sch, **sizes)
    return sch


def tile(sch, i, j, k):
    i_0, i_1 = sch.split(i, [None, 2])
    k_0, k_1 = sch.split(k, [None, 4])
    sch.reorder(i_0, k_0, i_1, j, k_1)
    sch.parallel(i_0)


def reduce_first(sch, i, j, k):
    sch.reorder(k, i, j)


NESTS = [lambda *_: None, tile, reduce_first]
RELU = "T.max(P[vi, vj] + Bias[vj], 0)"


@pytest.mark.parametrize("prepare", NESTS)
@pytest.mark.parametrize("m", ["5", "T.int32()"])
def test_a_bias_goes_into_init(prepare, m):
    sch = fused(dense("Bias[vj] + P[vi, vj]", m=m), prepare, m=5)
    assert "tir.alloc" not in str(sch.mod)
    with pytest.raises(xtir.ScheduleError):
        sch.get_block("D")


@pytest.mark.parametrize("prepare", NESTS)
@pytest.mark.parametrize("m", ["5", "T.int32()"])
def test_a_relu_waits_for_the_last_update(prepare, m):
    sch = fused(dense(RELU, m=m), prepare, m=5)
    assert "tir.alloc" not in str(sch.mod)
    assert sch.get(sch.get_loops("D")[0]) == sch.get(sch.get_loops("P")[0])


@pytest.mark.parametrize(
    ("epilogue", "update"),
    [
        ("T.min(T.max(P[vi, vj], -3), 6)", "P[vi, vj] + A[vi, vk]"),
        ("Bias[vj] - P[vi, vj]", "P[vi, vj] + A[vi, vk]"),
        ("P[vi, vj] + P[vi, vj] * Bias[vj]", "P[vi, vj] + A[vi, vk]"),
        ("P[vi, vj] + Bias[vj]", "T.max(P[vi, vj], A[vi, vk])"),
        ("P[vi, vj] + Bias[vj]", "P[vi, vj] * 2 + A[vi, vk]"),
    ],
)
def test_what_is_not_one_more_step_stays_a_block(epilogue, update):
    fused(dense(epilogue, update)).get_block("D")


@pytest.mark.parametrize(
    "source",
    [dense(RELU, out="int8"), dense("P[vi, vj] + D[vj, vi]"), dense("P[vi, vj] + Bias[vj]", rows="m - 1")],
    ids=["narrower", "read too", "fewer rows"],
)
def test_a_temporary_that_must_stay_shrinks(source):
    assert "memref<i32>" in str(fused(source).mod)


def test_an_input_that_changes_in_between():
    _, sch = start(dense("P[vi, vj] + Bias[vj]", between="Bias[1] = 7"))
    with refused(sch, "change the result"):
        sch.fuse_reduction_epilogue("P", "D")


def test_a_temporary_with_another_reader_stays_whole():
    sch = fused(dense("P[vi, vj] + Bias[vj]", between="A[0, 0] = P[1, 2]"))
    assert "memref<5x3xi32>" in str(sch.mod)
    assert sch.get(sch.get_loops("D")[1]).name_hint == "j"


def test_refusals():
    _, sch = start(dense(RELU, between="Bias[1] = P[0, 0]"))
    with refused(sch, "change the result"):
        sch.fuse_reduction_epilogue("P", "D")
    with refused(sch, 'block "D" is not a reduction'):
        sch.fuse_reduction_epilogue("D", "P")
    with refused(sch, "must be two blocks"):
        sch.fuse_reduction_epilogue("P", "P")
