"""Moving the statements that share a reduction's loops into loops of their own."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import dropwhile

from xdsl.ir import Operation

from xtir.analysis.accesses import accesses, place_of, underlying, written_buffers
from xtir.analysis.dependences import clashing_pairs, find_ordered_conflict
from xtir.analysis.independence import is_concurrent
from xtir.dialects import tir
from xtir.dialects.expr import var
from xtir.dialects.rewrite import (
    after,
    ancestor_in,
    body_of,
    descendants,
    find_all,
    is_pure,
    move,
    start_of,
    substitute,
    users,
)
from xtir.passes.legality import order_refusal, require_visible
from xtir.passes.loops._perfect_nest import make_perfect
from xtir.passes.nests import loops_around
from xtir.passes.primitive import refusal


def isolate(block: tir.BlockOp, top: tir.ForOp, action: str) -> None:
    """Leave no statement but `block` in the loops from `top` down to it."""
    loops = [loop for loop in loops_around(block) if top.is_ancestor(loop)]
    for loop in reversed(loops):
        ops = list(loop.body.ops)
        position = ops.index(ancestor_in(loop.body, block) or block)
        earlier, later = (
            part if any(map(written_buffers, part)) else [] for part in (ops[:position], ops[position + 1 :])
        )
        if earlier or later:
            _cut(loop, earlier, later, action)
    if any(len(loop.body.ops) > 1 for loop in loops[:-1]):
        make_perfect(top, loops[-1], action)
    _take_in_values(block)


def _take_in_values(block: tir.BlockOp) -> None:
    """Move into `block` the values beside it that only its update uses, unless it writes what they load."""
    values = [op for op in body_of(block).ops if op is not block]
    written, init = written_buffers(block), block.init
    if not all(
        is_pure(op) or (isinstance(op, tir.LoadOp) and underlying(op.buffer) not in written) for op in values
    ):
        return
    first = start_of(block.body) if init is None else after(init)
    update = {
        inner for op in dropwhile(lambda op: op is not first, block.body.ops) for inner in descendants(op)
    }
    if all(
        user in update or user in values for op in values for result in op.results for user in users(result)
    ):
        move(values, first)


def _cut(loop: tir.ForOp, earlier: Sequence[Operation], later: Sequence[Operation], action: str) -> None:
    if is_concurrent(loop.kind) or loop.attributes or find_all(loop, tir.AssertOp):
        reason = f"loop {loop.name_hint} holds other statements, and a mark or an assertion keeps it whole"
        raise refusal(f"cannot {action}: {reason}", loop)
    parts = {inner: n for n, part in ((-1, earlier), (1, later)) for op in part for inner in descendants(op)}
    level = len(place_of(loop).axes)
    for a, b in clashing_pairs(accesses(loop)):
        if parts.get(a.op, 0) > parts.get(b.op, 0) and (conflict := find_ordered_conflict(a, b, level)):
            raise order_refusal(action, conflict, "statements are parted")
    copies: list[tir.ForOp] = []
    for part, place in ((earlier, loop), (later, after(loop))):
        if part:
            copies.append(copy := tir.ForOp(loop.name_hint, *loop.range, loop.kind))
            move([copy], place)
            move(part, copy.body)
            substitute({loop.var: var(copy.var)}, copy)
    require_visible([loop, *copies], action)
