"""Giving a block other iterators."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from xdsl.ir import SSAValue

from xtir.dialects import tir
from xtir.dialects.dtypes import INDEX
from xtir.dialects.expr import Expr, var
from xtir.dialects.rewrite import substitute


def replace_iterators(
    block: tir.BlockOp,
    iters: Sequence[tir.IterVar],
    meanings: Callable[[Sequence[Expr]], Mapping[SSAValue, Expr]],
) -> None:
    """`meanings` takes the new iterators, and gives what old ones and outer values become in the body."""
    old, predicate = list(block.vars), block.predicate
    new = [var(block.body.insert_arg(INDEX, len(block.vars))) for _ in iters]
    substitute(meanings(new), block)
    for value in old:
        block.body.erase_arg(value)
    block.predicate = predicate
    block.iters = iters
