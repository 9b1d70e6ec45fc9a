"""Naming a buffer itself where the program names a view of it."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from xtir.dialects import tir
from xtir.dialects.rewrite import erase, move, replace, users
from xtir.passes.primitive import refusal


def require_whole_buffer(buffer: SSAValue, block: tir.BlockOp, action: str) -> None:
    if isinstance(buffer.owner, tir.ViewOp):
        raise refusal(f"cannot {action}: {tir.name_of(buffer)} is a view of another buffer", block)


def bypass_views(buffer: SSAValue, action: str, block: tir.BlockOp | None = None) -> None:
    """Make `block` do without the views of `buffer` that it does not declare itself.

    With no block, the whole function does without them all.
    """
    for view in users(buffer):
        if not isinstance(view, tir.ViewOp) or (block is not None and block.is_ancestor(view)):
            continue
        bypass_views(view.result, action, block)
        for op in users(view.result):
            if block is None or block.is_ancestor(op):
                _use_source(op, view, action)
        if view.result.first_use is None:
            erase(view)


def _use_source(op: Operation, view: tir.ViewOp, action: str) -> None:
    def in_source(region: tuple[tir.Range, ...]) -> tuple[tir.Range, ...]:
        firsts = view.source_indices([span.start for span in region])
        lasts = view.source_indices([span.stop - 1 for span in region])
        return tuple(tir.Range(first, last + 1) for first, last in zip(firsts, lasts))

    match op:
        case tir.AccessOp():
            op.redirect(view.source, view.source_indices(op.indices))
        case tir.RegionsOp():
            claims = [
                tir.BufferRegion(view.source, in_source(claim.region))
                if claim.buffer is view.result
                else claim
                for claim in op.buffer_regions
            ]
            move([type(op)(dict.fromkeys(claims))], op)
            erase(op)
        case tir.ViewOp():
            direct = tir.ViewOp(op.name_hint, view.source, in_source(op.region), tir.rank_of(op.result))
            direct.location = op.location
            move([direct], op)
            replace(op, direct.result)
        case _:
            raise refusal(f"cannot {action}: this uses its view {view.name_hint} as a whole", op)


def retarget(op: Operation, old: SSAValue, new: SSAValue) -> None:
    """Use `new`, a buffer of the same shape, in place of `old` in `op`. Views take on its scope and dtype."""
    if not isinstance(op, tir.ViewOp):
        op.operands = [new if operand is old else operand for operand in op.operands]
        return
    view = tir.ViewOp(op.name_hint, new, op.region, tir.rank_of(op.result))
    view.location = op.location
    move([view], op)
    for user in users(op.result):
        retarget(user, op.result, view.result)
    replace(op, view.result)
