"""For buffers that a block's iterators index: the values that those take, and what is computed from them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue

from xtir.analysis.accesses import Place
from xtir.analysis.polyhedra import solve
from xtir.analysis.regions import relax
from xtir.analysis.simplify import simplify
from xtir.dialects import expr as ex
from xtir.dialects import tir
from xtir.dialects.expr import Cond, Expr
from xtir.dialects.rewrite import ancestor_in, defined_inside, erase, is_pure, is_visible

# The bounds of a value's type say nothing of how large a buffer it needs.
_MAX_GUESSED_EXTENT = 2**12


def recipe(indices: Iterable[Expr], block: tir.BlockOp) -> tuple[list[Operation], list[Any]]:
    """The loads and pure ops of `block` that compute `indices`, in order, and what they start from."""
    ops: dict[Operation, None] = {}
    inputs: dict[Any, None] = {}

    def visit(key: Any) -> None:
        op = key.owner if isinstance(key, SSAValue) and defined_inside(key, block) else None
        if not (isinstance(op, Operation) and (is_pure(op) or isinstance(op, tir.LoadOp))):
            inputs[key] = None
        elif op not in ops:
            for operand in op.operands:
                visit(operand)
            ops[op] = None

    for key in (key for index in indices for key in index.variables):
        visit(key)
    return list(ops), list(inputs)


def erase_unused(ops: Sequence[Operation]) -> None:
    """Erase what nothing needs any more of a recipe."""
    for op in reversed(ops):
        if op.parent is not None and all(result.first_use is None for result in op.results):
            erase(op)


def iterator_range(
    block: tir.BlockOp, value: SSAValue, inside: Place, scope: tir.BlockOp, given: Cond = ex.TRUE
) -> tir.Range | None:
    """A range, known before the block's loops start, that holds an iterator wherever `given` does.

    It is the declared domain if that claim is true, and not far too wide. `inside` is the place of the
    block's body within `scope`.
    """
    binding, top = inside.bindings[value], ancestor_in(scope.body, block) or block
    loops = {axis.key: axis.range for axis in inside.axes}

    def over_all_iterations(first: Expr, last: Expr) -> tir.Range | None:
        low, high = (relax(inside.resolve(end), loops, inside.facts) for end in (first, last))
        if low is None or high is None:
            return None
        span = tir.Range(simplify(low[0], inside.outside), simplify(high[1] + 1, inside.outside))
        keys = (key for end in span for key in end.variables)
        return span if all(isinstance(key, SSAValue) and is_visible(key, top) for key in keys) else None

    real = over_all_iterations(binding, binding)
    low, high = inside.facts.interval(binding)
    if real is None and high - low < _MAX_GUESSED_EXTENT:
        real = tir.Range(ex.const(low), ex.const(max(low, high + 1)))
    domain = block.iters[block.vars.index(value)].domain
    declared = over_all_iterations(domain.start, domain.stop - 1)
    if declared is None or (real and inside.outside.proves(declared.extent > real.extent * 4 + 64)):
        return real
    holds = declared.contains(binding)
    is_true = inside.facts.proves(holds) or solve(inside.domain & given & ~holds, inside.outside) is None
    return declared if is_true else real
