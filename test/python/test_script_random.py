"""Random integer expressions against a direct model of the typing rules, and through the printer."""

import operator
import random
from typing import NamedTuple

import numpy as np
import pytest
from script_fixtures import kernel, run
from xdsl.transforms.common_subexpression_elimination import cse

INTEGERS = ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"]
COUNT = 5


def wrap(number, dtype):
    if dtype == "bool":
        return int(number != 0)
    info = np.iinfo(dtype)
    return (number - info.min) % (1 << info.bits) + info.min


def promote(*dtypes):
    return max(dtypes, key=lambda t: (1, 0) if t == "bool" else (np.iinfo(t).bits, t[0] == "u"))


def truncdiv(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


ARITHMETIC = {
    "({} + {})": operator.add,
    "({} - {})": operator.sub,
    "({} * {})": operator.mul,
    "({} & {})": operator.and_,
    "({} | {})": operator.or_,
    "({} ^ {})": operator.xor,
    "({} << {})": operator.lshift,
    "({} >> {})": operator.rshift,
    "({} // {})": lambda a, b: b and a // b,
    "({} % {})": lambda a, b: b and a % b,
    "T.truncdiv({}, {})": lambda a, b: b and truncdiv(a, b),
    "T.truncmod({}, {})": lambda a, b: b and a - truncdiv(a, b) * b,
    "T.ceildiv({}, {})": lambda a, b: b and -(-a // b),
    "T.min({}, {})": min,
    "T.max({}, {})": max,
}
RELATIONS = {"<": operator.lt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}


class Term(NamedTuple):
    text: str
    dtype: str
    values: list[int]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.data = {t: [self.number(t) for _ in range(COUNT)] for t in INTEGERS}
        self.n, self.m = self.number("int32"), self.number("int64")

    def number(self, dtype):
        info = np.iinfo(dtype)
        choices = [0, 1, 3, 7, -1, -5, 100_000, info.min, info.max, self.random.randint(info.min, info.max)]
        return wrap(self.random.choice(choices), dtype)

    def leaf(self, data):
        dtype = self.random.choice(INTEGERS if data else ["int32", "int32", "int64"])
        number = self.number(dtype)
        terms = [
            Term(f"T.{dtype}({number})", dtype, [number] * COUNT),
            Term("i", "int32", list(range(COUNT))),
            Term("i", "int32", list(range(COUNT))),
            Term("n", "int32", [self.n] * COUNT),
            Term("m", "int64", [self.m] * COUNT),
        ]
        return self.random.choice(terms + [Term(f"{dtype}[i]", dtype, self.data[dtype])] * 4 * data)

    def integer(self, depth, data):
        kind = self.random.random()
        if depth == 0 or kind < 0.1:
            return self.leaf(data)
        data = data and self.random.random() < 0.85
        a, b = self.integer(depth - 1, data), self.integer(depth - 1, data)
        dtype = promote(a.dtype, b.dtype)
        pairs = [(wrap(x, dtype), wrap(y, dtype)) for x, y in zip(a.values, b.values)]
        if kind < 0.25:
            a = self.condition(depth - 1) if kind < 0.14 else a
            dtype = self.random.choice(INTEGERS)
            return Term(f'T.Cast("{dtype}", {a.text})', dtype, [wrap(x, dtype) for x in a.values])
        if kind < 0.32:
            form, function = self.random.choice(
                [("(-{})", operator.neg), ("(~{})", operator.invert), ("T.abs({})", abs)]
            )
            return Term(form.format(a.text), a.dtype, [wrap(function(x), a.dtype) for x in a.values])
        if kind < 0.44:
            test, name = self.condition(depth - 1), self.random.choice(["Select", "if_then_else"])
            values = [x if chosen else y for chosen, (x, y) in zip(test.values, pairs)]
            return Term(f"T.{name}({test.text}, {a.text}, {b.text})", dtype, values)
        form, function = self.random.choice(list(ARITHMETIC.items()))
        if "<<" in form or ">>" in form:
            pairs = [(x, y % np.iinfo(dtype).bits) for x, y in pairs]
        return Term(form.format(a.text, b.text), dtype, [wrap(function(*pair), dtype) for pair in pairs])

    def condition(self, depth):
        kind = self.random.random()
        if depth and kind < 0.45:
            a, b = self.condition(depth - 1), self.condition(depth - 1)
            if kind < 0.1:
                return Term(f"(not {a.text})", "bool", [1 - x for x in a.values])
            word, function = self.random.choice([("and", min), ("or", max), ("&", min), ("|", max)])
            return Term(f"({a.text} {word} {b.text})", "bool", list(map(function, a.values, b.values)))
        word, function = self.random.choice(list(RELATIONS.items()))
        if kind < 0.7:
            bound = self.random.randrange(COUNT)
            return Term(f"(i {word} {bound})", "bool", [int(function(i, bound)) for i in range(COUNT)])
        # With data on one side, the other side wraps.
        dtype, b = self.random.choice(INTEGERS), self.integer(depth, data=True)
        common = promote(dtype, b.dtype)
        values = [int(function(wrap(x, common), wrap(y, common))) for x, y in zip(self.data[dtype], b.values)]
        return Term(f"({dtype}[i] {word} {b.text})", "bool", values)


@pytest.mark.parametrize("seed", range(40))
def test_integer_values_follow_the_rules(seed):
    generator = Generator(seed)
    terms = [generator.integer(3, data=k % 2 == 0) for k in range(4)]
    params = [f'{t}: T.Buffer(({COUNT},), "{t}")' for t in INTEGERS]
    params += ["n: T.int32", "m: T.int64", f'Y: T.Buffer((4, {COUNT}), "int64")']
    stores = "".join(f"    Y[{k}, i] = {term.text}\n" for k, term in enumerate(terms))
    func = kernel(", ".join(params), f"for i in range({COUNT}):\n{stores}")
    arrays = [np.array(generator.data[t], t) for t in INTEGERS]
    args = [*arrays, generator.n, generator.m, np.zeros((4, COUNT), "int64")]
    want = [[wrap(x, "int64") for x in term.values] for term in terms]
    assert run(func, *args)[-1].tolist() == want, stores
    cse(func.op)
    assert run(func, *args)[-1].tolist() == want, stores
