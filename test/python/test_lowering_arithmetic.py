"""Every operation and cast on every dtype, in scalars and in masked vectors, at the edge values."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
from lowering_fixtures import TARGETS, assert_identical

import xtir
from xtir.script import from_source

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]
COMPARISONS = [f"a {sign} b" for sign in ("<", "<=", ">", ">=", "==", "!=")]


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        values = [info.min, info.min + 1, -65, -7, -1, 0, 1, 2, 7, 8, 33, 64, info.max - 1, info.max]
        return np.array([n for n in dict.fromkeys(values) if n >= info.min], dtype)
    info = ml_dtypes.finfo(dtype)
    sizes = [0, float(info.smallest_subnormal), 0.3, 0.5, 1, 2.5, 3.5, float(info.max), math.inf]
    return np.array([math.nan, *sizes, *(-float(x) for x in sizes)]).astype(dtype)


def run(outputs, columns, target="llvm"):
    """Yields each of `outputs`, a dtype and an expression, with the built and the interpreted results."""
    n = len(columns[0])
    names = "abc"[: len(columns)]
    params = [f'{name.upper()}: T.Buffer(({n},), "{x.dtype}")' for name, x in zip(names, columns)]
    params += [f'R{k}: T.Buffer((2, {n}), "{dtype}")' for k, (dtype, _) in enumerate(outputs)]
    lines = [f"def f({', '.join(params)}):"]
    for row, lanes in enumerate(("range(1)", "T.vectorized(8)")):
        width = 8 if row else 1
        lines += [f"  for i in range({-(-n // width)}):", f"    for j in {lanes}:"]
        index = f"i * {width} + j"
        lines += [f"      if {index} < {n}:"]
        lines += [f"        {name} = {name.upper()}[{index}]" for name in names]
        lines += [f"        R{k}[{row}, {index}] = {text}" for k, (_, text) in enumerate(outputs)]
    func = from_source("\n".join(lines))
    got, want = ([np.zeros((2, n), dtype) for dtype, _ in outputs] for _ in range(2))
    xtir.build(func, target)(*columns, *got)
    xtir.interpret(func, *columns, *want)
    return zip(outputs, got, want)


def pairs(dtype):
    """Every pair of edge values, and one more if needed to leave a ragged edge."""
    rows = list(itertools.product(edges(dtype), repeat=2))
    return [np.array(column, dtype) for column in zip(*rows, *rows[: len(rows) % 8 == 0])]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operations(dtype):
    texts = [f"a {sign} b" for sign in ("+", "-", "*", "//", "%", "&", "|", "^", "<<", ">>")]
    texts += [f"T.{name}(a, b)" for name in ("min", "max", "truncdiv", "truncmod", "ceildiv")]
    texts += [f"T.{name}(a)" for name in ("abs", "clz", "ctz", "popcount")]
    texts += [f"a {sign} T.{dtype}({n})" for sign in ("//", "%") for n in (0, 4, 7)]
    texts += [f"a {sign} T.Cast('{dtype}', -1)" for sign in ("//", "%", "<<")]
    texts += ["-a", "~a", "T.Select(a < b, a, b)", "T.if_then_else(b != 0, a // b, a)", *COMPARISONS]
    for (_, text), got, want in run([(dtype, text) for text in texts], pairs(dtype)):
        assert_identical(got, want, text)


def test_bool_operations():
    texts = ["a and b", "a or b", "not a", "a ^ b", "a + b", "T.min(a, b)", "T.max(a, b)", *COMPARISONS]
    for (_, text), got, want in run([(t, text) for text in texts for t in ("bool", "int8")], pairs("bool")):
        assert_identical(got, want, text)


def test_q_multiply_shift():
    outputs = [("int32", f"T.q_multiply_shift(a, b, 31, {s})") for s in ("-3", "0", "2", "b % 5 - 2")]
    for (_, text), got, want in run(outputs, pairs("int32")):
        assert_identical(got, want, text)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_float_operations(dtype, target):
    texts = [f"a {sign} b" for sign in "+-*/"] + [f"T.{name}(a, b)" for name in ("min", "max", "copysign")]
    texts += [f"T.{name}(a)" for name in ("abs", "sqrt", "floor", "ceil", "trunc", "round", "nearbyint")]
    texts += [f"T.{name}(a)" for name in ("isnan", "isinf", "isfinite")]
    texts += ["-a", "T.fma(a, b, a)", "T.Select(a < b, a, b)", *COMPARISONS]
    for (_, text), got, want in run([(dtype, text) for text in texts], pairs(dtype), target):
        assert_identical(got, want, text)
        if "min" not in text and "max" not in text and "copysign" not in text:
            assert_identical(np.signbit(got) & (got == 0), np.signbit(want) & (want == 0), text)


@pytest.mark.parametrize("dtype", FLOATS)
def test_math_functions(dtype):
    names = "exp exp2 exp10 expm1 log log2 log10 log1p rsqrt cbrt erf sigmoid sin cos tan asin acos atan"
    texts = [f"T.{name}(a)" for name in [*names.split(), "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"]]
    info = ml_dtypes.finfo(dtype)
    columns = [edges(dtype), np.roll(edges(dtype), 4)]
    for (_, text), got, want in run([(dtype, t) for t in [*texts, "T.pow(a, b)", "T.atan2(a, b)"]], columns):
        np.testing.assert_allclose(
            got.astype("f8"), want.astype("f8"), 4 * float(info.eps), float(info.tiny), err_msg=text
        )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_casts(dtype, target):
    values = edges(dtype)
    if dtype in FLOATS:
        limits = [sign * 2.0**bits for bits in (7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1)]
        near = [x * scale + step for x in limits for scale, step in ((1, 0), (1, -0.5), (1 - 2**-24, 0))]
        # Just past the middle between two 16-bit floats, which a detour through float32 would miss.
        near += [1 + 2.0**-bits + 2.0**-40 for bits in (8, 11)]
        values = np.concatenate([values, np.array(near).astype(dtype)])
    elif dtype.endswith(("32", "64")):
        top = np.iinfo(dtype).bits - 2
        values = np.concatenate([values, np.array([2**top + 2 ** (top - k) + 1 for k in (8, 24)], dtype)])
    for (result, _), got, want in run([(result, "a") for result in DTYPES], [values], target):
        assert_identical(got, want, result)


def convert(values, dtype, loop, target):
    source = f"""
def f(A: T.Buffer(("n",), "{values.dtype}"), B: T.Buffer(("n",), "{dtype}")):
    for i in {loop}(n):
        B[i] = A[i]
"""
    result = np.empty(values.shape, dtype)
    xtir.build(from_source(source), target)(values, result)
    return result


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("loop", ["range", "T.vectorized"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_narrow_float(dtype, loop, target):
    every = np.arange(1 << 16, dtype="u2").view(dtype)
    wide = every.astype("f4")
    assert_identical(convert(every, "float32", loop, target), wide)
    middles = ((wide[:-1].astype("f8") + wide[1:]) / 2).astype("f4")
    around = [np.nextafter(middles, np.float32(end)) for end in (-np.inf, np.inf)]
    values = np.concatenate([wide, middles, *around, np.array([65519.996, 65520, 3.4e38], "f4")])
    got, want = convert(values, dtype, loop, target), values.astype(dtype)
    assert_identical(got, want)
    assert (got.view("u2") == want.view("u2"))[~np.isnan(values)].all()


def test_scalar_parameters():
    params = ", ".join(f'x{k}: T.{t}, R{k}: T.Buffer((3,), "{t}")' for k, t in enumerate(DTYPES))
    body = "".join(f"\n        R{k}[i] = x{k}" for k in range(len(DTYPES)))
    kernel = xtir.build(from_source(f"def f({params}):\n    for i in T.parallel(3):{body}"))
    for position in (0, 1, -1, -2):
        values = [edges(dtype)[position] for dtype in DTYPES]
        results = [np.zeros(3, dtype) for dtype in DTYPES]
        kernel(*(x for value, result in zip(values, results) for x in (value.item(), result)))
        for value, result in zip(values, results):
            assert_identical(result, np.full(3, value))


def test_any_nonzero_byte_is_true():
    bytes = np.array([0, 1, 2, 128, 255], "u1")
    assert convert(bytes.view(bool), "int32", "T.vectorized", "llvm").tolist() == [0, 1, 1, 1, 1]
