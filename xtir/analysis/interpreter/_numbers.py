"""How a value of each type is held in Python, and the rounding and wrapping that keep it so.

An integer is a signed `int`, except that a bool is 0 or 1. A float is a `float` that its type can represent.
"""

from __future__ import annotations

import math
import struct
from ctypes import c_float
from fractions import Fraction
from typing import Any

from xtir.dialects.dtypes import DType

_FRACTION_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}


def unsigned(value: int, bits: int) -> int:
    return value % (1 << bits)


def signed(value: int, bits: int) -> int:
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


def wrap(value: int, bits: int) -> int:
    return value & 1 if bits == 1 else signed(value, bits)


def _layout(dtype: DType) -> tuple[int, int]:
    """The bits of the fraction, and the exponent's bias."""
    fraction = _FRACTION_BITS[dtype.name]
    return fraction, (1 << dtype.bits - fraction - 2) - 1


def nearest(exact: int | float | Fraction, dtype: DType) -> float:
    """Round once, to nearest even. A fraction's denominator must be a power of two."""
    if exact == 0 or (isinstance(exact, float) and not math.isfinite(exact)):
        return float(exact)
    fraction, bias = _layout(dtype)
    numerator, denominator = abs(exact).as_integer_ratio()
    exponent = numerator.bit_length() - denominator.bit_length()
    last_place = max(exponent, 1 - bias) - fraction
    numerator <<= max(-last_place, 0)
    denominator <<= max(last_place, 0)
    digits, rest = divmod(numerator, denominator)
    digits += 2 * rest + digits % 2 > denominator
    size = math.inf if digits.bit_length() + last_place > bias + 1 else math.ldexp(digits, last_place)
    return -size if exact < 0 else size


def nearest_float32(value: float) -> float:
    """What `nearest` gives for float32, ten times sooner."""
    return c_float(value).value


def represent(value: Any, dtype: DType) -> int | float:
    if dtype.kind != "float":
        return wrap(int(value), dtype.bits)
    return nearest(value if isinstance(value, int) else float(value), dtype)


def from_bits(pattern: int, dtype: DType) -> float:
    """A NaN keeps its sign and its payload, which a conversion in hardware would change."""
    fraction, bias = _layout(dtype)
    negative, rest = divmod(unsigned(pattern, dtype.bits), 1 << dtype.bits - 1)
    exponent, digits = divmod(rest, 1 << fraction)
    if exponent == 2 * bias + 1:
        return struct.unpack("d", struct.pack("Q", negative << 63 | 0x7FF << 52 | digits << 52 - fraction))[0]
    size = math.ldexp(digits + (exponent > 0) * (1 << fraction), max(exponent, 1) - bias - fraction)
    return -size if negative else size


def to_bits(value: float, dtype: DType) -> int:
    """The inverse of `from_bits`."""
    fraction, bias = _layout(dtype)
    (wide,) = struct.unpack("Q", struct.pack("d", value))
    if math.isfinite(value):
        exponent = max(math.frexp(value)[1] - 1 + bias, 1) if value else 1
        # The leading digit of a normal number carries into the exponent.
        rest = (exponent - 1 << fraction) + int(math.ldexp(abs(value), bias + fraction - exponent))
    else:
        payload = wide % (1 << 52) >> 52 - fraction
        rest = 2 * bias + 1 << fraction | (payload or math.isnan(value) << fraction - 1)
    return signed(wide >> 63 << dtype.bits - 1 | rest, dtype.bits)
