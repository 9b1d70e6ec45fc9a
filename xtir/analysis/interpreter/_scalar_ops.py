"""What each `arith` op, `math` op and intrinsic computes, as a Python function of its operands."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from xdsl.ir import Operation

from xtir.analysis.interpreter._numbers import (
    from_bits,
    nearest,
    nearest_float32,
    signed,
    to_bits,
    unsigned,
    wrap,
)
from xtir.dialects import tir
from xtir.dialects.arithmetic import CASTS, predicate_of
from xtir.dialects.dtypes import DTYPES, DType, dtype_of

_Function = Callable[..., Any]


def meaning_of(op: Operation) -> _Function:
    """For a `tir.call`, or one of `arithmetic.LANEWISE`, on scalars."""
    name = op.callee.data if isinstance(op, tir.CallOp) else op.name.split(".")[1]
    source, result = dtype_of(op.operands[-1].type), dtype_of(op.results[0].type)
    if op.name in CASTS:
        return _cast(name, source, result)
    match name:
        case "select":
            return lambda condition, a, b: a if condition else b
        case "cmpi":
            return _compare_integers(predicate_of(op), source.bits)
        case "cmpf":
            return _compare_floats(predicate_of(op))
        case _:
            return _float_op(name, result) if result.kind == "float" else _integer_op(name, result.bits)


def floordiv(a: int, b: int) -> int:
    return a // b if b else 0


def floormod(a: int, b: int) -> int:
    return a % b if b else 0


def _truncdiv(a: int, b: int) -> int:
    return floordiv(abs(a), abs(b)) * (1 if (a < 0) == (b < 0) else -1)


def _q_multiply_shift(x: int, y: int, q: int, s: int) -> int:
    right = q + max(-s, 0)
    return signed((x << max(s, 0) % 64) * y + (1 << (right - 1) % 64), 64) >> right % 64


def _integer_op(name: str, bits: int) -> _Function:
    on_signed: dict[str, _Function] = {
        "addi": operator.add,
        "subi": operator.sub,
        "muli": operator.mul,
        "divsi": _truncdiv,
        "floordivsi": floordiv,
        "ceildivsi": lambda a, b: -floordiv(-a, b),
        "remsi": lambda a, b: a - b * _truncdiv(a, b) if b else 0,
        "minsi": min,
        "maxsi": max,
        "andi": operator.and_,
        "ori": operator.or_,
        "xori": operator.xor,
        "shli": lambda a, count: a << count % bits,
        "shrsi": lambda a, count: a >> count % bits,
        "absi": abs,
        "floormod": floormod,
        "q_multiply_shift": _q_multiply_shift,
    }
    on_unsigned: dict[str, _Function] = {
        "divui": floordiv,
        "remui": floormod,
        "minui": min,
        "maxui": max,
        "shrui": lambda a, count: a >> count % bits,
        "ctlz": lambda a: bits - a.bit_length(),
        "cttz": lambda a: (a & -a).bit_length() - 1 if a else bits,
        "ctpop": int.bit_count,
    }
    if name in on_unsigned:
        return lambda *values: wrap(on_unsigned[name](*(unsigned(value, bits) for value in values)), bits)
    exact = on_signed[name]
    if bits == 1:
        return lambda *values: wrap(exact(*(signed(value, bits) for value in values)), bits)
    return lambda *values: signed(exact(*values), bits)


_RELATIONS = {word: getattr(operator, word) for word in ("eq", "ne", "lt", "le", "gt", "ge")}


def _compare_integers(predicate: str, bits: int) -> _Function:
    read, relation = unsigned if predicate[0] == "u" else signed, _RELATIONS[predicate[-2:]]
    return lambda a, b: relation(read(a, bits), read(b, bits))


def _compare_floats(predicate: str) -> _Function:
    if_unordered = predicate[0] == "u" or predicate == "true"
    relation = _RELATIONS.get(predicate[1:], lambda a, b: predicate in ("ord", "true"))
    return lambda a, b: if_unordered if a != a or b != b else relation(a, b)


def _total(function: _Function, ieee: np.ufunc) -> _Function:
    """Python raises where IEEE 754 gives an infinity or a NaN, and NumPy does not."""

    def apply(*values: float) -> float:
        try:
            return function(*values)
        except (ArithmeticError, ValueError):
            with np.errstate(all="ignore"):
                return float(ieee(*values))

    return apply


def _integral(function: Callable[[float], int]) -> _Function:
    return lambda x: math.copysign(function(x), x) if math.isfinite(x) else x


_SIGN_OPS: dict[str, _Function] = {"negf": operator.neg, "absf": abs, "copysign": math.copysign}
_LIBM = (
    "sqrt cbrt exp exp2 expm1 log log2 log10 log1p "
    "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"
)
_IN_FLOAT64: dict[str, _Function] = {
    "addf": operator.add,
    "subf": operator.sub,
    "mulf": operator.mul,
    "divf": _total(operator.truediv, np.divide),
    "minimumf": lambda a, b: a if a != a or a < b else b,
    "maximumf": lambda a, b: a if a != a or a > b else b,
    "powf": _total(math.pow, np.power),
    "erf": math.erf,
    "rsqrt": lambda x: _IN_FLOAT64["divf"](1.0, _IN_FLOAT64["sqrt"](x)),
    "sigmoid": lambda x: 1 / (1 + _IN_FLOAT64["exp"](-x)),
    "floor": _integral(math.floor),
    "ceil": _integral(math.ceil),
    "trunc": _integral(math.trunc),
    "roundeven": _integral(round),
    "round": _integral(lambda x: math.floor(abs(x)) + (abs(x) % 1 >= 0.5)),
    **{name: _total(getattr(math, name), getattr(np, name)) for name in _LIBM.split()},
}


def _fma(a: float, b: float, c: float, dtype: DType) -> float:
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    # Only the unfused form knows the sign of a zero.
    return nearest(exact, dtype) if exact else a * b + c


def _float_op(name: str, dtype: DType) -> _Function:
    if name in _SIGN_OPS:
        return _SIGN_OPS[name]
    if dtype.bits == 16:
        in_float32 = _float_op(name, DTYPES["float32"])
        return lambda *values: nearest(in_float32(*values), dtype)
    if name == "fma":
        return lambda a, b, c: _fma(a, b, c, dtype)
    # float64 has over twice the digits of float32, so rounding twice cannot change + - * / or sqrt.
    in_float64 = _IN_FLOAT64[name]
    return in_float64 if dtype.bits == 64 else lambda *values: nearest_float32(in_float64(*values))


def _cast(name: str, source: DType, result: DType) -> _Function:
    read = unsigned if name in ("extui", "uitofp") else signed
    match name:
        case "extf" | "truncf":
            return lambda x: nearest(x, result)
        case "sitofp" | "uitofp":
            return lambda x: nearest(read(x, source.bits), result)
        case "fptosi" | "fptoui":
            least = 0 if name == "fptoui" else -(1 << result.bits - 1)
            greatest = least + (1 << result.bits) - 1
            return lambda x: 0 if x != x else wrap(int(min(max(x, least), greatest)), result.bits)
        case "bitcast":
            encode = to_bits if source.kind == "float" else lambda x, _: x
            decode = from_bits if result.kind == "float" else lambda x, _: x
            return lambda x: decode(encode(x, source), result)
        case _:
            return lambda x: wrap(read(x, source.bits), result.bits)
