"""The typing and value rules, run against NumPy's answers."""

import math

import ml_dtypes
import numpy as np
import pytest
from script_fixtures import kernel, run

from xtir.dialects import rewrite
from xtir.errors import KernelError


def compute(expression, result, **inputs):
    """`expression` for each `i`, where `a` stands for `A[i]`."""
    count = max(map(len, inputs.values()), default=4)
    params = [f'{name.upper()}: T.Buffer(({count},), "{x.dtype}")' for name, x in inputs.items()]
    locals_ = "".join(f"    {name} = {name.upper()}[i]\n" for name in inputs)
    func = kernel(
        ", ".join([*params, f'Y: T.Buffer(({count},), "{result}")']),
        f"for i in range({count}):\n{locals_}    Y[i] = {expression}",
    )
    return run(func, *inputs.values(), np.zeros(count, result))[-1]


def op_names(func):
    return [op.name for op in rewrite.descendants(func.op)]


def test_a_bare_integer_widens_a_narrow_operand():
    a = np.array([250, 3], "uint8")
    assert compute("a + 10", "int32", a=a).tolist() == [260, 13]
    assert compute("a + T.uint8(10)", "int32", a=a).tolist() == [4, 13]


def test_mixed_operands_of_one_width_are_unsigned():
    assert compute("a < 1", "bool", a=np.array([2**31, 0], "uint32")).tolist() == [False, True]
    assert compute("a // -1", "int64", a=np.array([2**32 - 1, 7], "uint32")).tolist() == [1, 0]


def test_a_bare_float_is_float32():
    a = np.ones(1)
    assert compute("a * 0.1", "float64", a=a)[0] == float(np.float32(0.1))
    assert compute("a * T.float64(0.1)", "float64", a=a)[0] == 0.1
    assert compute("a + 1.0", "float32", a=np.array([2048], "float16"))[0] == 2049
    assert compute("a + 1", "float32", a=np.array([2048], "float16"))[0] == 2048


def test_literals_are_folded_by_python():
    assert compute("65536 * 65536 + (1 << 40) + 2**3", "int64")[0] == 2**32 + 2**40 + 8
    assert compute("T.int32(65536) * 65536", "int64")[0] == 0
    assert compute("7 // 0 + 7 % 0", "int32")[0] == 0
    assert compute("1.0 / 0", "float32")[0] == math.inf


def test_a_loop_variable_wraps_as_a_value_but_not_as_an_index():
    a = np.arange(4, dtype="int32")
    assert compute("i * 2000000000 // 2000000000", "int32").tolist() == [0, 1, -1, 0]
    assert compute("A[i * 2000000000 // 2000000000]", "int32", a=a).tolist() == [0, 1, 2, 3]
    assert compute("i * 2000000000 > 2100000000", "bool").tolist() == [False, False, True, True]
    assert compute('T.Cast("int64", i * 2000000000)', "int64")[2] == 4_000_000_000 - 2**32
    assert compute('T.Cast("int64", i) * 2000000000', "int64")[2] == 4_000_000_000


def test_bit_operations_in_an_index_take_64_bits():
    a = np.arange(4, dtype="int32") * 10
    assert compute("A[((i * 2147483647 * 2) ^ 1) // 4294967293]", "int32", a=a).tolist() == [0, 10, 20, 30]
    assert compute("A[(i ^ 1) & 3] + A[i >> 1]", "int32", a=a).tolist() == [10, 0, 40, 30]


def test_exact_expressions_need_no_arith():
    func = kernel(
        'A: T.Buffer((64, 64), "int32"), n: T.int32',
        """
        for i in range(T.min(n, 8)):
            j = T.Cast("int64", i) << 2
            k: T.int64 = T.if_then_else(i < 3 and n != 5, j & 7, T.truncdiv(j, 3))
            A[k, T.ceildiv(j, 3)] = i // 2 + 1
        """,
    )
    assert op_names(func) == ["tir.func", "tir.block", "tir.for", "tir.apply", "tir.store"]


def test_an_index_read_from_data_wraps_and_keeps_its_sign():
    b = np.arange(300, dtype="int32")
    a = np.full(300, 200, "uint8")
    assert compute("B[a]", "int32", a=a, b=b)[0] == 200
    assert compute("B[a + a]", "int32", a=a, b=b)[0] == 144


def test_float_to_integer_saturates():
    a = np.array([-1.9, 300.0, math.nan, -1e30], "float32")
    assert compute("a", "uint8", a=a).tolist() == [0, 255, 0, 0]
    assert compute("a", "int8", a=a).tolist() == [-1, 127, 0, -128]
    assert compute('T.Cast("int8", 1e30)', "int32")[0] == 127


def test_bool_casts_and_comparisons():
    a = np.array([0.0, 0.5, math.nan, -2.0], "float32")
    assert compute("a", "bool", a=a).tolist() == [False, True, True, True]
    assert compute("(a > 0) - (a < 0)", "int32", a=a).tolist() == [0, 1, 0, -1]
    assert compute("a != a", "float32", a=a).tolist() == [0, 0, 1, 0]
    assert compute("-3 < a <= 0", "bool", a=a).tolist() == [True, False, False, True]


@pytest.mark.parametrize(
    ("expression", "reference"),
    [
        ("a // b", np.floor_divide),
        ("a % b", np.mod),
        ("T.fmod(a, b)", np.fmod),
        ("T.max(a, b) - min(a, b)", lambda a, b: abs(a - b)),
        ("T.pow(T.abs(a), b) + a ** 2", lambda a, b: abs(a) ** b + a**2),
        ("T.round(a)", lambda a, b: np.trunc(a + np.copysign(0.5, a))),
        ("T.nearbyint(a)", lambda a, b: np.rint(a)),
        ("T.sigmoid(a) + T.rsqrt(T.fabs(b))", lambda a, b: 1 / (1 + np.exp(-a)) + abs(b) ** -0.5),
        ('T.exp(a, dtype="float32") * T.tanh(b)', lambda a, b: np.exp(a) * np.tanh(b)),
        ("T.fma(a, b, -a) + T.atan2(a, b)", lambda a, b: a * b - a + np.arctan2(a, b)),
        ("T.copysign(a, b) + T.exp10(b)", lambda a, b: np.copysign(a, b) + 10**b),
        ("T.Select(T.LT(a, b), T.Add(a, b), T.Div(a, b))", lambda a, b: np.where(a < b, a + b, a / b)),
        ("a if a > b else T.sqrt(i)", lambda a, b: np.where(a > b, a, np.sqrt(np.arange(4)))),
    ],
)
def test_float_functions(expression, reference):
    a, b = np.array([2.5, -2.5, 0.5, -3.25], "float32"), np.array([2, 0.75, -1, -2], "float32")
    np.testing.assert_allclose(compute(expression, "float32", a=a, b=b), reference(a, b), rtol=1e-6)


def test_classification_and_bits():
    a = np.array([1.0, -math.inf, math.nan], "float32")
    assert compute("T.isnan(a) + 2 * T.isinf(a) + 4 * T.isfinite(a)", "int32", a=a).tolist() == [4, 2, 1]
    assert compute('T.reinterpret("uint32", a) >> 23', "int32", a=a).tolist() == [127, 511, 255]
    b = np.array([1, 240], "uint8")
    assert compute("T.clz(b) * 10 + T.popcount(b)", "int32", b=b).tolist() == [71, 4]


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "float32", "float64"])
def test_float_constants_round_to_their_type(dtype):
    name, info = np.dtype(dtype).name, ml_dtypes.finfo(dtype)
    for number in (0.1, -0.0, 1 / 3, 257.0, 2051.0, 3e-8, 1e-40, 65519.0, 65520.0, 1e39):
        with np.errstate(over="ignore"):
            want = np.full(4, number).astype(dtype)
        assert compute(f"T.{name}({number!r})", name).tobytes() == want.tobytes(), number
    assert compute(f'T.min_value("{name}")', name)[0] == info.min
    assert compute(f'-T.infinity("{name}")', name)[0] == -math.inf
    assert np.isnan(compute(f'T.{name}("nan")', "float32")[0])


def test_the_two_half_types_meet_in_float32():
    a, b = np.array([2048], "float16"), np.array([1], ml_dtypes.bfloat16)
    assert compute("a + b", "float32", a=a, b=b)[0] == 2049
    assert compute("b", "float16", b=b)[0] == 1


def test_if_then_else_evaluates_one_arm_and_select_both():
    a = np.arange(4, dtype="int32")
    assert compute("T.if_then_else(i < 3, A[i + 1], -1)", "int32", a=a).tolist() == [1, 2, 3, -1]
    with pytest.raises(KernelError):
        compute("T.Select(i < 3, A[i + 1], -1)", "int32", a=a)


def test_and_and_or_protect_a_load():
    a = np.array([1, 9, 0, 2], "int32")
    assert compute("i < 3 and A[i + 1] > 0", "bool", a=a).tolist() == [True, False, True, False]
    assert compute("a >= 4 or A[a] > 1", "bool", a=a).tolist() == [True, True, False, False]
    plain = kernel('A: T.Buffer((4,), "bool")', "for i in range(4):\n    A[i] = A[i] and A[0]")
    assert "tir.if" not in op_names(plain)
