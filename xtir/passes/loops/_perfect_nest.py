"""Making a chain of loops perfect, by moving what lies between them."""

from __future__ import annotations

from xdsl.ir import Block, Operation, SSAValue

from xtir.analysis.accesses import underlying, written_buffers
from xtir.analysis.facts import Facts
from xtir.analysis.privacy import is_private
from xtir.dialects import tir
from xtir.dialects.rewrite import ancestor_in, erase, is_pure, is_visible, move, start_of, users
from xtir.passes.nests import add_guard
from xtir.passes.primitive import refusal


def make_perfect(outer: tir.ForOp, inner: tir.ForOp, action: str) -> list[tir.ForOp]:
    """Leave each loop from `outer` to `inner` the only op of the one before, or refuse. Returns them in
    order.

    Guards, pure values, views, private temporaries and loads of buffers that the nest does not write move
    inwards. Other temporaries move out.
    """
    chain = [outer]
    written = written_buffers(outer)

    def branched(op: Operation) -> Exception:
        return refusal(f"cannot {action}: loop {chain[-1].name_hint} holds more than the next loop", op)

    def clear(body: Block) -> tir.ForOp:
        """Leave in `body` only the next loop of the chain."""
        child = ancestor_in(body, inner)
        assert child is not None
        if isinstance(child, tir.BlockOp):
            raise refusal(f'cannot {action}: block "{child.name_hint}" lies between the loops', child)
        others: list[Operation] = []
        for op in [op for op in body.ops if op is not child]:
            if _can_sink(op, inner, written):
                others.append(op)
            elif _can_hoist(op, outer):
                move([op], outer)
            else:
                raise branched(op)
        if isinstance(child, tir.IfOp) and child.else_body.first_op is None:
            test, child = child, clear(child.then_body)
            add_guard(child.body, test.condition)
            move([child], test)
            erase(test)
        if not isinstance(child, tir.ForOp):
            raise branched(child)
        if any(child in users(result) for op in others for result in op.results):
            reason = f"the bounds of {child.name_hint} are computed inside {chain[-1].name_hint}"
            raise refusal(f"cannot {action}: {reason}", child)
        move(others, start_of(child.body))
        return child

    while chain[-1] is not inner:
        chain.append(clear(chain[-1].body))
    return chain


def _can_sink(op: Operation, inner: tir.ForOp, written: set[SSAValue]) -> bool:
    if isinstance(op, tir.LoadOp):
        return underlying(op.buffer) not in written
    if isinstance(op, tir.AllocOp):
        return is_private(op.result, inner)
    return is_pure(op) or isinstance(op, tir.AssumeOp | tir.ViewOp)


def _can_hoist(op: Operation, outer: tir.ForOp) -> bool:
    """A valid program reads only what it wrote, so one temporary can serve every iteration."""
    return (
        isinstance(op, tir.AllocOp)
        and all(is_visible(value, outer) for value in op.operands)
        and all(map(Facts.at(outer).is_nonnegative, op.shape))
    )
