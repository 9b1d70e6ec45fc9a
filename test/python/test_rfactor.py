import numpy as np
import pytest
from scheduling import assert_same, random_arguments, refused, start

import xtir


def row_reduction(update="Y[vi] + X[vi, vk]", init="3", dtype="int32", n=10, out=None):
    init = f"with T.init():\n                Y[vi] = {init}" if init else ""
    return f"""
def main(x: T.handle, Y: T.Buffer((3,), "{out or dtype}")):
    n = T.int32()
    X = T.match_buffer(x, (3, {n}), "{dtype}")
    for i, k in T.grid(3, {n}):
        with T.block("Y"):
            vi, vk = T.axis.remap("SR", [i, k])
            {init}
            Y[vi] = {update}
""".replace("    n = T.int32()\n", "" if n != "n" else "    n = T.int32()\n")


def arg_reduction(keep, init='T.min_value("float32")', dtype="float32"):
    return f"""
def main(X: T.Buffer((6, 11), "{dtype}"), Best: T.Buffer((6,), "{dtype}"), Where: T.Buffer((6,), "int32")):
    for i, k in T.grid(6, 11):
        with T.block("Y"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                Where[vi] = -1
                Best[vi] = {init}
            where: T.int32 = T.Select({keep}, Where[vi], vk)
            best: T.{dtype} = T.Select({keep}, Best[vi], X[vi, vk])
            Where[vi] = where
            Best[vi] = best
"""


def factor(source, part, factors=(None, 4), axis=0):
    func, sch = start(source)
    sch.rfactor(sch.split(sch.get_loops("Y")[-1], factors)[part], axis)
    return func, sch


@pytest.mark.parametrize(
    ("update", "dtype"),
    [
        ("Y[vi] + X[vi, vk]", "float32"),
        ("Y[vi] - X[vi, vk]", "float16"),
        ("X[vi, vk] + Y[vi] + vk", "int8"),
        ("Y[vi] * (X[vi, vk] | 1)", "int64"),
        ("T.max(Y[vi], X[vi, vk] - 9)", "bfloat16"),
        ("T.min(Y[vi], X[vi, vk])", "uint8"),
        ("Y[vi] & (X[vi, vk] | 2)", "uint16"),
        ("Y[vi] ^ X[vi, vk]", "int32"),
        ("Y[vi] and (X[vi, vk] or vi == 0)", "bool"),
        ("Y[vi] or (X[vi, vk] and vi == 0)", "bool"),
        ("T.Select(Y[vi] < X[vi, vk], Y[vi], X[vi, vk])", "uint32"),
        ("T.Select(X[vi, vk] >= Y[vi], X[vi, vk], Y[vi])", "int16"),
        ("T.if_then_else(X[vi, vk] < Y[vi], X[vi, vk], Y[vi])", "int8"),
    ],
)
def test_reducers(update, dtype):
    assert_same(*factor(row_reduction(update, init=None, dtype=dtype), 1))


@pytest.mark.parametrize("init", ["3", None])
@pytest.mark.parametrize("part", [0, 1])
def test_symbolic_and_empty(init, part):
    func, sch = factor(row_reduction(init=init, n="n"), part, axis=-1)
    for n in (0, 2, 9):
        assert_same(func, sch, n=n)


@pytest.mark.parametrize("part", [0, 1])
def test_a_fixed_number_of_symbolic_chunks(part):
    func, sch = factor(row_reduction(n="n"), part, (4, None))
    for n in (0, 2, 9):
        assert_same(func, sch, n=n)


def test_shape_names_and_handles():
    func, sch = start(row_reduction(n=8))
    block = sch.get_block("Y")
    i, k = sch.get_loops(block)
    k_0, k_1 = sch.split(k, [2, 4])
    partial = sch.rfactor(k_1, -1)
    assert sch.get(partial).name_hint == "Y_rf"
    assert [sch.get(loop) for loop in sch.get_loops(block)] == [sch.get(i), sch.get(k_1)]
    assert sch.get(sch.get_loops(partial)[1]) == sch.get(k_0)
    assert "memref<3x4xi32>" in str(sch.mod)
    assert_same(func, sch)


@pytest.mark.parametrize("update", ["Y[vi] + X[vi, vk]", "Y[vi] - X[vi, vk]"])
def test_only_reduce_loop(update):
    func, sch = start(row_reduction(update))
    assert sch.get(sch.rfactor(sch.get_loops("Y")[1], 1)).op.init is None
    assert_same(func, sch)


@pytest.mark.parametrize("block", ["Y", "Y_rf"])
def test_twice(block):
    func, sch = factor(row_reduction(n="n"), 1, (None, 6))
    loop = sch.get_loops(block)[1]
    sch.rfactor(sch.split(loop, [None, 4])[1], 1)
    for n in (0, 5, 31):
        assert_same(func, sch, n=n)


TOTAL = """
def main(x: T.handle, Y: T.Buffer((), "int32")):
    a, b, c = T.int32(), T.int32(), T.int32()
    X = T.match_buffer(x, (a, b, c), "int32")
    for i, j, k in T.grid(a, b, c):
        with T.block("Y"):
            vi, vj, vk = T.axis.remap("RRR", [i, j, k])
            with T.init():
                Y[()] = 7
            Y[()] = Y[()] + X[vi, vj, vk]
"""


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("part", [0, 1])
def test_fused_reduce_loops(symbolic, part):
    sizes = "a, b, c = T.int32(), T.int32(), T.int32()"
    func, sch = start(TOTAL if symbolic else TOTAL.replace(sizes, "a, b, c = 2, 3, 5"))
    sch.rfactor(sch.split(sch.fuse(*sch.get_loops("Y")), [None, 4])[part], 0)
    assert "reduce" in str(sch.mod) and "opaque" not in str(sch.mod)
    for b in (0, 3):
        assert_same(func, sch, a=2, b=b, c=5)


def test_after_decompose_and_under_parallel():
    func, sch = start(row_reduction())
    i, k = sch.get_loops("Y")
    sch.parallel(i)
    sch.decompose_reduction("Y", k)
    sch.rfactor(sch.split(k, [None, 4])[1], 0)
    assert_same(func, sch)


def test_outer_loop_that_is_spatial_and_reduce():
    func, sch = start(row_reduction())
    i, k = sch.get_loops("Y")
    k_0, k_1 = sch.split(k, [None, 4])
    fused = sch.fuse(i, k_0)
    with refused(sch, "not a reduce loop"):
        sch.rfactor(fused, 0)
    sch.rfactor(k_1, 0)
    assert_same(func, sch)


def test_recurrence_over_rows_stays_outside():
    assert_same(*factor(row_reduction("Y[vi] + X[vi, vk] * Y[(vi + 2) % 3]"), 1))


def test_rows_of_different_lengths():
    source = """
def main(P: T.Buffer((4,), "int32"), X: T.Buffer((12,), "int32"), Y: T.Buffer((3,), "int32")):
    for i in range(3):
        for k in range(P[i], P[i + 1]):
            with T.block("Y"):
                vi = T.axis.spatial(3, i)
                vk = T.axis.reduce(12, k)
                Y[vi] = Y[vi] + X[vk]
"""
    for part in (0, 1):
        func, sch = factor(source, part)
        assert_same(func, sch, [np.array([0, 7, 7, 12], "i4"), *random_arguments(func)[1:]])


def test_two_sums_one_of_them_conditional():
    source = """
def main(X: T.Buffer((3, 9), "int32"), Y: T.Buffer((3, 2), "int32")):
    for i, k in T.grid(3, 9):
        with T.block("Y"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                Y[vi, 0] = 1
                Y[vi, 1] = 2
            Y[vi, 0] = Y[vi, 0] + X[vi, vk]
            if X[vi, vk] > 1:
                Y[vi, 1] = Y[vi, 1] * X[vi, vk]
"""
    assert_same(*factor(source, 1))


BY_INDEX = "Best[vi] {} X[vi, vk] or (Best[vi] == X[vi, vk] and Where[vi] {} vk)"


@pytest.mark.parametrize("part", [0, 1])
@pytest.mark.parametrize(
    ("keep", "init"),
    [(BY_INDEX.format(">", "<"), "-3"), (BY_INDEX.format("<", "<"), "9"), (BY_INDEX.format(">", ">"), "-9")],
)
def test_argmax_with_ties_by_index(keep, init, part):
    # The last partial results of the outer loop see no element.
    func, sch = factor(arg_reduction(keep, init), part, (5, 4))
    arguments = random_arguments(func)
    arguments[0][0], arguments[0][1] = -np.inf, np.inf
    assert_same(func, sch, arguments)


@pytest.mark.parametrize("test", [">=", ">", "<=", "<"])
def test_argmax_with_ties_by_position(test):
    source = arg_reduction(f"Best[vi] {test} X[vi, vk]", "2", "uint8")
    assert_same(*factor(source, 0, (5, 4)))
    _, sch = start(source)
    inner = sch.split(sch.get_loops("Y")[1], [None, 4])[1]
    with refused(sch, "breaks ties by position"):
        sch.rfactor(inner, 0)


def test_argmax_written_with_a_branch():
    source = (
        arg_reduction("").split("            where:")[0]
        + """\
            if X[vi, vk] > Best[vi]:
                Best[vi] = X[vi, vk]
                Where[vi] = vk
"""
    )
    func, sch = factor(source, 0)
    arguments = random_arguments(func)
    arguments[0][0], arguments[0][1, ::4] = np.nan, np.nan
    assert_same(func, sch, arguments)
    with pytest.raises(xtir.ScheduleError, match="is not a reducer"):
        factor(source.replace("Best[vi] = X[vi, vk]", "Best[vi] = X[vi, vk + 1]"), 0)


@pytest.mark.parametrize(
    ("update", "reason"),
    [
        ("Y[vi] * 2 + X[vi, vk]", "is not a reducer"),
        ("X[vi, vk] - Y[vi]", "is not a reducer"),
        ("Y[vi] + Y[vi] * X[vi, vk]", "reads Y while it is being reduced"),
        ("Y[vi] + Y[0]", "reads Y while it is being reduced"),
    ],
)
def test_refuses_other_updates(update, reason):
    with pytest.raises(xtir.ScheduleError, match=reason):
        factor(row_reduction(update), 0)


def test_refuses_wrong_arguments():
    _, sch = start(row_reduction())
    i, k = sch.get_loops("Y")
    with refused(sch, "not a reduce loop"):
        sch.rfactor(i, 0)
    for axis in (2, -3):
        with refused(sch, "factor_axis must be from -2 to 1"):
            sch.rfactor(k, axis)


def rebound(binding):
    iters = f"vi = T.axis.spatial(3, i)\n            vk = T.axis.reduce(10, {binding})"
    return row_reduction().replace('vi, vk = T.axis.remap("SR", [i, k])', iters)


def test_init_that_runs_late_or_never():
    with pytest.raises(xtir.ScheduleError, match="init may run after the first update"):
        factor(rebound("9 - k"), 0)
    assert_same(*factor(rebound("k // 2 + 1"), 1))
