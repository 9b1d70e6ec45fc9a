"""Scalar expressions as text, each with a bound on its magnitude.

Every value is a whole number. While the bound stays within a float's precision, nothing rounds, so fusing a
multiply-add or regrouping a sum changes nothing, and results can be compared exactly. Integers simply wrap.
"""

from dataclasses import dataclass

EXACT_UP_TO = {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24, "float64": 2**53}
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
_LOGICAL = {"+": "or", "-": "!=", "*": "and", "min": "and", "max": "or", "&": "and", "|": "or", "^": "!="}


class UnsuitableError(Exception):
    """This random choice leads nowhere; make another."""


def require(condition):
    if not condition:
        raise UnsuitableError


@dataclass(frozen=True)
class Value:
    text: str
    dtype: str
    bound: int

    def __post_init__(self):
        require(self.bound <= EXACT_UP_TO.get(self.dtype, self.bound))

    def __str__(self):
        return self.text

    def combine(self, operator, other):
        other = constant(other, self.dtype) if isinstance(other, int) else other
        if self.dtype == "bool":
            return Value(f"({self} {_LOGICAL[operator]} {other})", "bool", 1)
        if operator in ("min", "max"):
            return Value(f"T.{operator}({self}, {other})", self.dtype, max(self.bound, other.bound))
        bound = self.bound * other.bound if operator == "*" else self.bound + other.bound
        return Value(f"({self} {operator} {other})", self.dtype, bound)

    def __add__(self, other):
        return self.combine("+", other)

    def __sub__(self, other):
        return self.combine("-", other)

    def __mul__(self, other):
        return self.combine("*", other)

    def cast(self, dtype):
        if self.dtype in INTEGERS and dtype in EXACT_UP_TO:
            return Value(f'T.Cast("{dtype}", {self} % {constant(7, self.dtype)})', dtype, 7)
        return Value(f'T.Cast("{dtype}", {self})', dtype, self.bound)


def constant(number, dtype):
    if dtype == "bool":
        return Value(f"T.bool({number % 2 == 1})", dtype, 1)
    return Value(f"T.{dtype}({abs(number) if dtype[0] == 'u' else number})", dtype, abs(number))


def choose(condition, a, b, function="if_then_else"):
    return Value(f"T.{function}({condition}, {a}, {b})", a.dtype, max(a.bound, b.bound))
