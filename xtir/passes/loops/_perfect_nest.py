"""Making a chain of loops perfect, by sinking what lies between them."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from xtir.analysis.accesses import underlying, written_buffers
from xtir.dialects import tir
from xtir.dialects.rewrite import ancestor_in, erase, is_pure, move, start_of, users
from xtir.passes.nests import add_guard
from xtir.passes.primitive import refusal


def make_perfect(outer: tir.ForOp, inner: tir.ForOp, action: str) -> list[tir.ForOp]:
    """Leave each loop from `outer` to `inner` the only op of the one before, or refuse. Returns them in
    order.

    Guards, pure values, and loads of buffers that the nest does not write can move inwards.
    """
    chain = [outer]
    written = written_buffers(outer)
    while chain[-1] is not inner:
        body = chain[-1].body
        child = ancestor_in(body, inner)
        assert child is not None
        others = [op for op in body.ops if op is not child]
        if isinstance(child, tir.BlockOp):
            raise refusal(f'cannot {action}: block "{child.name_hint}" lies between the loops', child)
        for op in others:
            if not _can_sink(op, written):
                raise _branched(action, chain[-1], op)
            if any(child in users(result) for result in op.results):
                what = (
                    f"the bounds of {child.name_hint} are"
                    if isinstance(child, tir.ForOp)
                    else "a condition is"
                )
                raise refusal(f"cannot {action}: {what} computed inside {chain[-1].name_hint}", child)
        if isinstance(child, tir.ForOp):
            move(others, start_of(child.body))
            chain.append(child)
            continue
        if not isinstance(child, tir.IfOp) or child.else_body.first_op is not None:
            raise _branched(action, chain[-1], child)
        _sink_guard(child, inner, action, chain[-1])
    return chain


def _can_sink(op: Operation, written: set[SSAValue]) -> bool:
    if isinstance(op, tir.LoadOp):
        return underlying(op.buffer) not in written
    return is_pure(op) or isinstance(op, tir.AssumeOp)


def _sink_guard(test: tir.IfOp, inner: tir.ForOp, action: str, parent: tir.ForOp) -> None:
    child = ancestor_in(test.then_body, inner)
    assert child is not None
    others = [op for op in test.then_body.ops if op is not child]
    if not isinstance(child, tir.ForOp) or any(
        child in users(result) for op in others for result in op.results
    ):
        raise _branched(action, parent, child)
    for op in others:
        if not _can_sink(op, written_buffers(test)):
            raise _branched(action, parent, op)
    move(others, start_of(child.body))
    add_guard(child.body, test.condition)
    move([child], test)
    erase(test)


def _branched(action: str, loop: tir.ForOp, op: Operation) -> Exception:
    return refusal(f"cannot {action}: loop {loop.name_hint} holds more than the next loop", op)
