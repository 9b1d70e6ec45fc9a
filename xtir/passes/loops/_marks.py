"""Keeping loop marks safe through a rewrite that leaves the order alone but may hide it from the analysis."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from xtir.analysis.independence import Independence, is_concurrent
from xtir.dialects import tir
from xtir.dialects.rewrite import ancestors, find_all, move, start_of, users
from xtir.passes.legality import independence_of
from xtir.passes.primitive import refusal


@contextmanager
def keeping_marks(action: str, loop: tir.ForOp, last: tir.ForOp) -> Iterator[list[tir.ForOp]]:
    """Around a rewrite of the loops from `loop` to `last`. Add to the list those that inherit a mark.

    The lowering trusts a mark that it has doubts about. So a clash must not fade into a doubt, and nor
    must the need for a private copy or for partial results.
    """
    replaced = [op for op in (last, *ancestors(last)) if isinstance(op, tir.ForOp) and loop.is_ancestor(op)]
    nearby = {op: None for op in (*ancestors(loop), *find_all(loop, tir.ForOp)) if isinstance(op, tir.ForOp)}
    marked = [op for op in nearby if is_concurrent(op.kind)]
    # With constant extents, affine indices stay affine.
    if not any(op.extent.terms for op in nearby):
        marked = []
    before = {op: independence_of(op) for op in marked}
    heirs: list[tir.ForOp] = []
    yield heirs
    for old, was in before.items():
        for now in heirs if old in replaced else [old]:
            if is_concurrent(now.kind):
                _restore(now, was, action)


def _restore(loop: tir.ForOp, was: Independence, action: str) -> None:
    if not (was.disproved or was.private or was.reductions):
        return
    now = independence_of(loop)
    lost = [
        buffer for buffer in was.private if buffer not in now.private and not loop.is_ancestor(buffer.owner)
    ]
    if lost and not now.holds and all(loop.is_ancestor(op) for buffer in lost for op in users(buffer)):
        move([buffer.owner for buffer in lost if isinstance(buffer.owner, tir.AllocOp)], start_of(loop.body))
        lost, now = [], independence_of(loop)
    still_trusted = not (was.holds or was.disproved or now.disproved or was.reductions or lost)
    if now.holds or (was.disproved and now.disproved) or still_trusted:
        return
    if loop.thread is not None:
        reason = f"the {loop.thread} loop {loop.name_hint} could no longer be shown to be independent"
        raise refusal(f"cannot {action}: {reason}", loop, *now.notes())
    loop.set_kind(tir.LoopKind.SERIAL)
