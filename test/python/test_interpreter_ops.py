"""Each scalar op in the interpreter, against NumPy or answers worked by hand."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest

from xtir.analysis.interpreter import run
from xtir.dialects import arithmetic
from xtir.dialects.mlir import parse_module

NUMPY = {"i1": np.bool_, "bf16": ml_dtypes.bfloat16}
NUMPY |= {f"i{n}": np.dtype(f"int{n}").type for n in (8, 16, 32, 64)}
NUMPY |= {f"f{n}": np.dtype(f"float{n}").type for n in (16, 32, 64)}
FLOATS = ["f16", "bf16", "f32", "f64"]
INTEGERS = ["i8", "i16", "i32", "i64"]
INF, NAN = math.inf, math.nan


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def evaluate(code, type, result_type, *columns):
    """`code` on each row. It names the columns %a0, %a1 and so on."""
    n = len(columns[0])
    params = "".join(f"%A{k}: memref<{n}x{type}>, " for k in range(len(columns)))
    loads = "\n".join(f"%a{k} = tir.load %A{k}[%i] : {type}" for k in range(len(columns)))
    module = parse_module(f"""
        tir.func @f({params}%R: memref<{n}x{result_type}>) {{
          tir.for %i = 0 to {n} {{
            {loads}
            %r = {code}
            tir.store %r, %R[%i]
          }}
        }}""")
    arrays = [np.asarray(column, NUMPY[type]) for column in columns] + [np.zeros(n, NUMPY[result_type])]
    with np.errstate(all="raise"):
        run(module.ops.first, arrays)
    return arrays[-1]


def apply(name, type, *columns):
    operands = ", ".join(f"%a{k}" for k in range(len(columns)))
    code = f"{name} {operands}" if "." in name else f'tir.call "{name}"({operands})'
    return evaluate(f"{code} : {type}", type, type, *columns)


def cast(name, source, result, values):
    return evaluate(f"arith.{name} %a0 : {source} to {result}", source, result, values)


def edge_integers(type):
    info = np.iinfo(NUMPY[type])
    values = [info.min, info.min + 1, -65, -7, -2, -1, 0, 1, 2, 3, 7, 8, 33, 64, info.max - 1, info.max]
    return np.array(values, NUMPY[type])


def edge_floats(type):
    info = ml_dtypes.finfo(NUMPY[type])
    sizes = [0, info.smallest_subnormal, info.tiny, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 89, 1000, info.max, INF]
    return np.array([*map(float, sizes), *(-float(size) for size in sizes), NAN], NUMPY[type])


def pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def as_unsigned(array):
    return array.view(f"u{array.itemsize}")


def on_unsigned(function):
    return lambda *arrays: function(*map(as_unsigned, arrays)).view(arrays[0].dtype)


def count(array):
    return (as_unsigned(array) % (8 * array.itemsize)).astype(array.dtype)


def assert_same_floats(got, want):
    got, want = np.asarray(got, "f8"), np.asarray(want, "f8")
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[got == 0]))


INTEGER_BINARY = {
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.divsi": lambda a, b: (a - np.fmod(a, b)) // b,
    "arith.divui": on_unsigned(np.floor_divide),
    "arith.floordivsi": np.floor_divide,
    "arith.ceildivsi": lambda a, b: a // b + (a % b != 0),
    "arith.remsi": np.fmod,
    "arith.remui": on_unsigned(np.mod),
    "arith.minsi": np.minimum,
    "arith.minui": on_unsigned(np.minimum),
    "arith.maxsi": np.maximum,
    "arith.maxui": on_unsigned(np.maximum),
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shli": lambda a, b: a << count(b),
    "arith.shrsi": lambda a, b: a >> count(b),
    "arith.shrui": on_unsigned(lambda a, b: a >> count(b)),
    "floormod": np.mod,
}


@pytest.mark.parametrize("type", INTEGERS)
@pytest.mark.parametrize("name", [*sorted(arithmetic.INTEGER_BINARY), "floormod"])
def test_integer_binary(name, type):
    a, b = pairs(edge_integers(type))
    np.testing.assert_array_equal(apply(name, type, a, b), INTEGER_BINARY[name](a, b))


@pytest.mark.parametrize("name", sorted(arithmetic.INTEGER_UNARY))
def test_integer_unary(name):
    want = {
        "math.absi": [0, 1, 1, 40, -128, 127],
        "math.ctlz": [8, 7, 0, 2, 0, 1],
        "math.cttz": [8, 0, 0, 3, 7, 0],
        "math.ctpop": [0, 1, 8, 2, 1, 7],
    }
    assert apply(name, "i8", [0, 1, -1, 40, -128, 127]).tolist() == want[name]


@pytest.mark.parametrize(
    ("name", "want"),
    [("addi", "0110"), ("ori", "0111"), ("maxui", "0111"), ("maxsi", "0001"), ("shli", "0011")],
)
def test_a_set_bool_is_minus_one_when_read_as_signed(name, want):
    assert apply(f"arith.{name}", "i1", [0, 0, 1, 1], [0, 1, 0, 1]).tolist() == [c == "1" for c in want]


def test_q_multiply_shift():
    rows = [
        (100, 1 << 30, 31, 0, 50),
        (101, 1 << 30, 31, 0, 51),
        (-101, 1 << 30, 31, 0, -50),
        (100, 1 << 30, 31, 2, 200),
        (100, 1 << 30, 31, -2, 13),
        (-(1 << 31), -(1 << 31), 31, 0, -(1 << 31)),
        (1 << 30, 1 << 30, 62, 3, -2),  # The product wraps to -2**63.
        (3, 5, 1, 65, 15),
        (3, 5, 65, 0, 8),
    ]
    *columns, want = zip(*rows)
    assert tuple(apply("q_multiply_shift", "i32", *columns)) == want


RELATIONS = {"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal}
RELATIONS |= {"gt": np.greater, "ge": np.greater_equal}


@pytest.mark.parametrize("predicate", ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"])
def test_cmpi(predicate):
    a, b = pairs(edge_integers("i8"))
    want = RELATIONS[predicate[-2:]](*(map(as_unsigned, (a, b)) if predicate[0] == "u" else (a, b)))
    np.testing.assert_array_equal(evaluate(f"arith.cmpi {predicate}, %a0, %a1 : i8", "i8", "i1", a, b), want)


def test_cmpf():
    a, b = pairs(edge_floats("f32"))
    unordered = np.isnan(a) | np.isnan(b)
    wanted = {"ord": ~unordered, "uno": unordered, "true": True, "false": False}
    for word, relation in RELATIONS.items():
        wanted |= {f"o{word}": relation(a, b) & ~unordered, f"u{word}": relation(a, b) | unordered}
    for predicate, want in wanted.items():
        got = evaluate(f"arith.cmpf {predicate}, %a0, %a1 : f32", "f32", "i1", a, b)
        np.testing.assert_array_equal(got, want, predicate)


def test_select():
    got = evaluate("arith.select %a0, %a1, %a2 : i1", "i1", "i1", [1, 0, 1], [1, 1, 0], [0, 0, 1])
    assert got.tolist() == [True, False, False]


def through_float32(function, type, *arrays):
    return function(*(array.astype("f8" if type == "f64" else "f4") for array in arrays)).astype(NUMPY[type])


@pytest.mark.parametrize("type", FLOATS)
@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("arith.addf", np.add),
        ("arith.subf", np.subtract),
        ("arith.mulf", np.multiply),
        ("arith.divf", np.divide),
        ("math.copysign", np.copysign),
        ("arith.negf", np.negative),
        ("math.absf", np.abs),
        ("math.sqrt", np.sqrt),
        ("math.floor", np.floor),
        ("math.ceil", np.ceil),
        ("math.trunc", np.trunc),
        ("math.roundeven", np.rint),
    ],
)
def test_correctly_rounded_ops(name, function, type):
    noise = np.random.default_rng(0).normal(size=12).astype(NUMPY[type])
    arrays = pairs(np.concatenate([edge_floats(type), noise]))[: function.nin]
    assert_same_floats(apply(name, type, *arrays), through_float32(function, type, *arrays))


@pytest.mark.parametrize(("name", "function"), [("minimumf", np.minimum), ("maximumf", np.maximum)])
def test_min_and_max_give_nan_for_either_operand(name, function):
    a, b = pairs(edge_floats("f32"))
    np.testing.assert_array_equal(apply(f"arith.{name}", "f32", a, b), function(a, b))


EXACT = {"negf", "absf", "sqrt", "floor", "ceil", "trunc", "round", "roundeven"}
REFERENCES = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf),
    "sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "powf": np.power,
}


@pytest.mark.parametrize("type", FLOATS)
@pytest.mark.parametrize(
    "name",
    [
        *sorted(n for n in arithmetic.FLOAT_UNARY if n.split(".")[1] not in EXACT),
        "math.powf",
        "math.atan2",
        "sigmoid",
    ],
)
def test_transcendental_ops(name, type):
    word = name.split(".")[-1]
    arrays = pairs(edge_floats(type)) if word in ("powf", "atan2") else [edge_floats(type)]
    want = (REFERENCES.get(word) or getattr(np, word))(*(array.astype("f8") for array in arrays))
    info = ml_dtypes.finfo(NUMPY[type])
    np.testing.assert_allclose(
        apply(name, type, *arrays).astype("f8"),
        want.astype(NUMPY[type]).astype("f8"),
        rtol=max(float(info.eps), 1e-14),
    )


def test_round_takes_halves_away_from_zero():
    values = [0.5, -0.5, 2.5, -0.25, 0.49999999999999994, 2.0**52 + 1, INF, NAN]
    assert_same_floats(apply("math.round", "f64", values), [1, -1, 3, -0.0, 0, 2.0**52 + 1, INF, NAN])


@pytest.mark.parametrize(
    ("type", "a", "b", "c", "want"),
    [
        ("f64", 1 + 2.0**-30, 1 - 2.0**-30, -1, -(2.0**-60)),
        ("f32", 1 + 2.0**-15, 1 - 2.0**-15, -1, -(2.0**-30)),
        ("f32", 1 + 2.0**-12, 1 + 2.0**-12, 2.0**-80, 1 + 2.0**-11 + 2.0**-23),  # A tie, in float64.
        ("f16", 1 + 2.0**-8, 1 - 2.0**-8, -1, -(2.0**-16)),
        ("f64", 2.0**1023, 2, -(2.0**1023), 2.0**1023),
        ("f64", 1e308, 10, 0, INF),
        ("f64", 1e308, 10, -INF, -INF),
        ("f64", INF, 0, 1, NAN),
        ("f64", -0.0, 1, -0.0, -0.0),
        ("f64", -1e-300, 1e-300, 0, -0.0),
        ("f64", 2, 3, -6, 0),
    ],
)
def test_fma_rounds_once(type, a, b, c, want):
    got = evaluate(
        f'"math.fma"(%a0, %a1, %a2) : ({type}, {type}, {type}) -> {type}', type, type, [a], [b], [c]
    )
    assert_same_floats(got, [want])


@pytest.mark.parametrize(
    ("name", "source", "result", "values", "want"),
    [
        ("extsi", "i8", "i32", [-1, 127], [-1, 127]),
        ("extui", "i8", "i32", [-1, 127], [255, 127]),
        ("extsi", "i1", "i8", [0, 1], [0, -1]),
        ("extui", "i1", "i8", [0, 1], [0, 1]),
        ("trunci", "i32", "i8", [200, -129], [-56, 127]),
        ("trunci", "i32", "i1", [2, -1], [0, 1]),
        ("fptosi", "f32", "i8", [-2.9, 2.9, 128, -129, INF, -INF, NAN], [-2, 2, 127, -128, 127, -128, 0]),
        ("fptoui", "f32", "i8", [-1, 200.5, 256, NAN], [0, -56, -1, 0]),
        ("fptosi", "f64", "i64", [2.0**63, -(2.0**63)], [2**63 - 1, -(2**63)]),
        ("fptoui", "f64", "i64", [2.0**63, 2.0**64], [-(2**63), -1]),
        ("sitofp", "i32", "f16", [-2049, 2051, 65519, 65520], [-2048, 2052, 65504, INF]),
        ("uitofp", "i64", "f32", [-1], [2.0**64]),
        ("uitofp", "i1", "f32", [1], [1]),
        ("extf", "bf16", "f64", [1.5, -INF], [1.5, -INF]),
        # Each is just above a tie, which a first rounding to a wider type would land on.
        ("sitofp", "i64", "f32", [2**60 + 2**36 + 1], [2.0**60 + 2.0**37]),
        ("sitofp", "i64", "bf16", [2**60 + 2**52 + 1], [2.0**60 + 2.0**53]),
        ("truncf", "f64", "f16", [1 + 2.0**-11 + 2.0**-40], [1 + 2.0**-10]),
        ("truncf", "f64", "bf16", [1 + 2.0**-8 + 2.0**-40], [1 + 2.0**-7]),
    ],
)
def test_casts(name, source, result, values, want):
    assert cast(name, source, result, values).tolist() == want


@pytest.mark.parametrize(("source", "result"), [("f64", "f32"), ("f32", "f16"), ("f32", "bf16")])
def test_narrowing_matches_numpy_over_the_whole_range(source, result):
    rng, info = np.random.default_rng(0), ml_dtypes.finfo(NUMPY[result])
    digits = rng.integers(-(4 << info.nmant), 4 << info.nmant, 3000) / (2 << info.nmant)
    values = np.ldexp(digits, rng.integers(info.minexp - info.nmant - 3, info.maxexp + 2, 3000))
    values = np.concatenate([values.astype(NUMPY[source]), edge_floats(source)])
    assert_same_floats(cast("truncf", source, result, values), values.astype(NUMPY[result]))


@pytest.mark.parametrize(
    ("integer", "real"), [("i16", "f16"), ("i16", "bf16"), ("i32", "f32"), ("i64", "f64")]
)
def test_bitcast_keeps_every_bit_even_of_a_signalling_nan(integer, real):
    noise = np.frombuffer(np.random.default_rng(0).bytes(4096), NUMPY[integer])
    edges = edge_floats(real).view(NUMPY[integer])
    bits = np.concatenate([noise, edges, edges + 1])
    assert cast("bitcast", integer, real, bits).tobytes() == bits.tobytes()
    assert cast("bitcast", real, integer, bits.view(NUMPY[real])).tobytes() == bits.tobytes()


@pytest.mark.parametrize(
    ("text", "reference"),
    [
        ("%a0 floordiv %a1", lambda a, b: a // b if b else 0),
        ("%a0 mod %a1", lambda a, b: a % b if b else 0),
        ("(3 - %a0) floordiv 2 * 5 - %a1", lambda a, b: (3 - a) // 2 * 5 - b),
        ("%a0 * %a1 * %a1", lambda a, b: a * b * b),
        ("%a0 * 100 floordiv 99", lambda a, b: a * 100 // 99),
        ("min(%a0, %a1) - max(%a0, 2)", lambda a, b: min(a, b) - max(a, 2)),
        ("select(%a0 < %a1 and not (%a0 == 0), 1, 2)", lambda a, b: 1 if a < b and a != 0 else 2),
        ("select(%a0 == %a1 or %a1 >= 7, %a0, -1)", lambda a, b: a if a == b or b >= 7 else -1),
    ],
)
def test_an_expression_is_exact_and_then_wraps(text, reference):
    rows = list(itertools.product(edge_integers("i8").tolist(), repeat=2))
    want = np.array([reference(*row) for row in rows]).astype("i1")
    np.testing.assert_array_equal(evaluate(f"tir.apply {text} : i8", "i8", "i8", *zip(*rows)), want)
