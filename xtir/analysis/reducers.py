"""Recognising updates that give the same result in any order."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from xdsl.ir import Attribute, Operation, SSAValue

from xtir.analysis.accesses import underlying, written_buffers
from xtir.dialects import tir
from xtir.dialects.arithmetic import constant_of, predicate_of
from xtir.dialects.dtypes import dtype_of, lanes_of
from xtir.dialects.expr import var
from xtir.dialects.rewrite import find_all, is_pure, users

_RINGS = {f"arith.{name}" for name in ("addi", "muli", "andi", "ori", "xori", "addf", "mulf")}
_ORDERS = {f"arith.{name}" for name in ("minsi", "maxsi", "minui", "maxui", "minimumf", "maximumf")}
_SUBTRACTIONS = {"arith.subi": "arith.addi", "arith.subf": "arith.addf"}
_WIDENINGS = {"arith.trunci": ("arith.extsi", "arith.extui"), "arith.truncf": ("arith.extf",)}


@dataclass(frozen=True, eq=False)
class Reduction:
    """Stores that fold a value into their own cells, and the loads of those cells, which nothing else sees."""

    combiner: str | None
    """The `arith` op that combines two partial results; None for a tuple such as argmax."""
    stores: tuple[tir.StoreOp, ...]
    loads: tuple[tir.LoadOp, ...]

    def commutes_with(self, other: Reduction | None) -> bool:
        return other is self or (
            other is not None and self.combiner is not None and self.combiner == other.combiner
        )


def identity_of(combiner: str, type: Attribute) -> int | float:
    bits = dtype_of(type).bits
    return {
        **dict.fromkeys(("addi", "ori", "xori", "maxui"), 0),
        **{"muli": 1, "andi": -1, "minui": -1, "minsi": (1 << bits - 1) - 1, "maxsi": -(1 << bits - 1)},
        **{"addf": -0.0, "mulf": 1.0, "minimumf": math.inf, "maximumf": -math.inf},
    }[combiner.removeprefix("arith.")]


def find_reductions(root: Operation) -> dict[Operation, Reduction]:
    """The reduction that each load and store in `root` is a part of, for those that are."""
    found: list[Reduction] = []
    others: dict[Any, list[tir.StoreOp]] = {}
    for store in find_all(root, tir.StoreOp):
        if lanes_of(store.value_type) is not None:
            continue
        single = _single_reduction(store)
        found += [single] if single else []
        if single is None or single.combiner in _ORDERS:
            others.setdefault(store.parent, []).append(store)
    for stores in others.values():
        choosing = [
            store for store in stores if getattr(store.value.owner, "name", "") in (*_ORDERS, "arith.select")
        ]
        if len(choosing) == 2 and (pair := _tuple_reduction(choosing)):
            found.append(pair)
    return {op: reduction for reduction in found for op in (*reduction.stores, *reduction.loads)}


def _reads_own_cell(op: Any, store: tir.StoreOp) -> bool:
    """Whether `op` loads what `store` is about to replace."""
    if not (isinstance(op, tir.LoadOp) and op.parent is store.parent and op.buffer is store.buffer):
        return False
    if value_key(op.result)[2] != _indices_key(store) or not op.is_before_in_block(store):
        return False
    between = op.next_op
    while between is not None and between is not store:
        if underlying(store.buffer) in written_buffers(between):
            return False
        between = between.next_op
    return True


def _indices_key(op: tir.AccessOp) -> tuple[Any, ...]:
    names = {key: var(value_key(key)) for index in op.indices for key in index.variables}
    return tuple(index.substitute(names) for index in op.indices)


def value_key(value: SSAValue) -> Any:
    """Equal for two values of one body that are computed in the same way from the same memory."""
    op = value.owner
    if isinstance(op, tir.LoadOp):
        return "load", op.buffer, _indices_key(op), _last_write(op)
    if isinstance(op, tir.ApplyOp):
        return "apply", op.expr, value.type
    if isinstance(op, Operation) and is_pure(op):
        return op.name, tuple(op.properties.items()), value.type, *map(value_key, op.operands)
    return value


def _last_write(load: tir.LoadOp) -> Any:
    op = load.prev_op
    while op is not None and underlying(load.buffer) not in written_buffers(op):
        op = op.prev_op
    return op or load.parent


def _single_reduction(store: tir.StoreOp) -> Reduction | None:
    value, widenings = store.value, ()
    if isinstance(top := value.owner, Operation) and top.name in _WIDENINGS and value.has_one_use():
        value, widenings = top.operands[0], _WIDENINGS[top.name]
    name = getattr(value.owner, "name", "")
    combiner = _SUBTRACTIONS.get(name, name)
    if combiner not in (_RINGS if widenings else _RINGS | _ORDERS):
        return None

    def accumulators(value: SSAValue) -> list[Any]:
        op = value.owner
        if not (isinstance(op, Operation) and value.has_one_use() and op.parent is store.parent):
            return []
        if _SUBTRACTIONS.get(op.name, op.name) == combiner:
            return [
                load
                for part in op.operands[: 1 if op.name in _SUBTRACTIONS else 2]
                for load in accumulators(part)
            ]
        if op.name in widenings and op.operands[0].has_one_use():
            op = op.operands[0].owner
        return [op] if _reads_own_cell(op, store) else []

    loads = accumulators(value)
    return Reduction(combiner, (store,), tuple(loads)) if len(loads) == 1 else None


def _tuple_reduction(stores: Sequence[tir.StoreOp]) -> Reduction | None:
    """Each store keeps its cell or takes a new value, as comparisons of the old and new values decide."""
    leaves: dict[Any, tuple[str, int]] = {}
    for number, store in enumerate(stores):
        arms = store.value.owner.operands[-2:]  # pyright: ignore[reportAttributeAccessIssue]
        old = [arm for arm in arms if _reads_own_cell(arm.owner, store)]
        if len(old) != 1 or store.indices != stores[0].indices:
            return None
        leaves |= {value_key(arm): ("old" if arm is old[0] else "new", number) for arm in arms}
    if len(leaves) != 2 * len(stores) or len({underlying(store.buffer) for store in stores}) != len(stores):
        return None
    inner: dict[Operation, None] = {}
    orders: dict[int, bool] = {}

    def formula(value: SSAValue) -> Any:
        op, leaf = value.owner, leaves.get(value_key(value))
        if leaf is not None:
            inner.update({op: None} if leaf[0] == "old" else {})  # pyright: ignore
            return leaf
        if constant_of(value) is not None and dtype_of(value.type).kind == "bool":
            return "constant", constant_of(value)
        if not isinstance(op, Operation) or op.name not in _FORMULA_OPS:
            raise LookupError
        inner[op] = None
        parts = tuple(map(formula, op.operands))
        word = predicate_of(op) if op.name.startswith("arith.cmp") else op.name.removeprefix("arith.")
        if word not in ("select", "andi", "ori", "xori"):
            compare(parts, (word.startswith("u") and op.name == "arith.cmpi") or word.endswith("ui"), word)
        elif word != "select" and dtype_of(value.type).kind != "bool":
            raise LookupError
        return word, *parts

    def compare(parts: tuple[Any, ...], unsigned: bool, word: str) -> None:
        # Only the two values of one cell may meet, and always under one order.
        if any(part[0] not in ("old", "new") or part[1] != parts[0][1] for part in parts):
            raise LookupError
        if word not in ("eq", "ne") and orders.setdefault(parts[0][1], unsigned) != unsigned:
            raise LookupError

    try:
        commutes = _commutes(tuple(formula(store.value) for store in stores))
    except LookupError:
        return None
    hidden = all(user in inner or user in stores for op in inner for user in users(op.results[0]))
    loads = tuple(op for op in inner if isinstance(op, tir.LoadOp))
    return Reduction(None, tuple(stores), loads) if commutes and hidden else None


_FORMULA_OPS = _ORDERS | {f"arith.{name}" for name in ("select", "cmpi", "cmpf", "andi", "ori", "xori")}
_MEANINGS: dict[str, Callable[..., Any]] = {
    "select": lambda test, a, b: a if test else b,
    **{"andi": operator.and_, "ori": operator.or_, "xori": operator.xor},
    **{name.removeprefix("arith."): min if "min" in name else max for name in _ORDERS},
    **{
        prefix + word: getattr(operator, word)
        for word in ("eq", "ne", "lt", "le", "gt", "ge")
        for prefix in ("", *"sou")
    },
}


@lru_cache(maxsize=256)
def _commutes(formulas: tuple[Any, ...]) -> bool:
    """Whether two updates give one result in either order. Three values cover every way to order three."""

    def evaluate(formula: Any, old: Sequence[int], new: Sequence[int]) -> Any:
        word, *parts = formula
        if word in ("old", "new", "constant"):
            return parts[0] if word == "constant" else (old if word == "old" else new)[parts[0]]
        return _MEANINGS[word](*(evaluate(part, old, new) for part in parts))

    states = list(itertools.product(range(3), repeat=len(formulas)))
    step = {(old, new): tuple(evaluate(f, old, new) for f in formulas) for old in states for new in states}
    return all(step[step[a, x], y] == step[step[a, y], x] for a, x, y in itertools.product(states, repeat=3))
