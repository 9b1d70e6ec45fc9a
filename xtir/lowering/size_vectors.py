"""Giving every vectorized loop a small, constant number of lanes."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from xtir.analysis.accesses import accessing_ops
from xtir.analysis.facts import Facts
from xtir.analysis.reducers import Reduction, find_reductions, identity_of
from xtir.analysis.regions import relax
from xtir.analysis.simplify import simplify
from xtir.dialects import expr as ex
from xtir.dialects import tir
from xtir.dialects.arithmetic import Builder
from xtir.dialects.dtypes import DTYPES, dtype_of, lanes_of
from xtir.dialects.expr import var
from xtir.dialects.rewrite import after, descendants, find_all, guard, is_pure, is_visible, move, substitute
from xtir.dialects.tir import LoopKind
from xtir.lowering.stage import Stage
from xtir.lowering.varying import varying_values
from xtir.target import Target

MAX_LANES = 64
# Independent partial results hide the latency of the reducer.
_VECTORS_OF_PARTIALS = 4


@dataclass(frozen=True)
class SizeVectorsPass(Stage):
    """Cut a vectorized loop that is long or symbolic into the target's vectors, with partial results if it reduces.

    Of nested vectorized loops the innermost keeps its kind. One that cannot run in lanes becomes serial: it holds
    a `while`, an assertion, a reducer of tuples, or a loop or a temporary whose size is read from data by lane.
    """

    name = "tir-size-vectors"

    target: str = "llvm"

    def lower(self, func: tir.FuncOp) -> None:
        self.require_plain_loops(func)
        for loop in reversed(find_all(func, tir.ForOp)):
            if loop.kind != LoopKind.VECTORIZED:
                continue
            inner = find_all(loop, tir.ForOp)[1:]
            if any(other.kind == LoopKind.VECTORIZED for other in inner):
                loop.set_kind(LoopKind.UNROLLED)
            elif not _make_lanewise(loop):
                loop.set_kind(LoopKind.SERIAL)
            elif not 0 < (loop.extent.constant or 0) <= MAX_LANES:
                _strip_mine(loop, Target.parse(self.target))


def fixed_reductions(loop: tir.ForOp, varying: set[SSAValue]) -> list[Reduction]:
    """The reductions under `loop` into cells that all its iterations share."""
    return [
        reduction
        for reduction in dict.fromkeys(find_reductions(loop).values())
        if any(
            store.buffer not in varying and not any(index.uses(varying) for index in store.indices)
            for store in reduction.stores
        )
    ]


def _make_lanewise(loop: tir.ForOp) -> bool:
    """Give the loops inside `loop` the same bounds in every lane. False if it cannot run in lanes."""
    varying, ops = varying_values(loop), descendants(loop)[1:]
    for op in ops:
        known = is_pure(op) or isinstance(op, tir.AccessOp | tir.ForOp | tir.IfOp | tir.YieldOp | tir.AllocOp)
        if not known or any(lanes_of(value.type) for value in (*op.operands, *op.results)):
            return False
        if isinstance(op, tir.AllocOp) and any(value in varying for value in op.operands):
            return False
    if any(reduction.combiner is None for reduction in fixed_reductions(loop, varying)):
        return False
    hulls: dict[tir.ForOp, tir.Range] = {}
    for op in ops:
        if isinstance(op, tir.ForOp) and any(value in varying for value in op.operands):
            ends = [relax(end, {loop.var: loop.range}, Facts.at(op), varying) for end in op.range]
            if ends[0] is None or ends[1] is None:
                return False
            hulls[op] = tir.Range(ends[0][0], ends[1][1])
    for op, span in hulls.items():
        guard(op.body.ops, op.range.contains(var(op.var)))
        op.exprs = span
    for op in ops:
        if isinstance(op, tir.ForOp) and op.kind == LoopKind.PARALLEL:
            op.set_kind(LoopKind.SERIAL)
    return True


def _strip_mine(loop: tir.ForOp, target: Target) -> None:
    facts = Facts.at(loop)
    sizes = [dtype_of(op.value_type).bytes for op in find_all(loop, tir.AccessOp)]
    lanes = target.vector_bytes // min(sizes, default=4)
    reductions = [r for r in fixed_reductions(loop, varying_values(loop)) if _can_defer(r, loop)]
    if reductions and loop.extent.constant is not None:
        lanes = min(lanes * _VECTORS_OF_PARTIALS, MAX_LANES)
    elif reductions:
        lanes = min(lanes * 2, MAX_LANES)

    inner = Builder(loop).add(tir.ForOp(f"{loop.name_hint}_lane", 0, lanes, LoopKind.VECTORIZED))
    move(loop.body.ops, inner.body)
    move([inner], loop.body)
    span, offset = loop.range, var(loop.var) * lanes + var(inner.var)
    substitute({loop.var: span.start + offset})
    loop.exprs = ex.const(0), simplify(ex.ceildiv(span.extent, lanes), facts)
    loop.set_kind(LoopKind.SERIAL)
    guard(inner.body.ops, simplify(offset < span.extent, Facts.at(inner).entering(inner.body)))
    for reduction in reductions:
        _keep_partials(reduction, loop, inner, lanes)


def _can_defer(reduction: Reduction, loop: tir.ForOp) -> bool:
    """Whether the update can wait until after `loop`: its cell is known there, and only it reads the buffer."""
    (store,) = reduction.stores
    readers = [
        op for op in accessing_ops(store.buffer) if loop.is_ancestor(op) and not isinstance(op, tir.StoreOp)
    ]
    known = all(is_visible(key, loop) for index in store.indices for key in index.variables)
    return known and readers == list(reduction.loads)


def _keep_partials(reduction: Reduction, outer: tir.ForOp, inner: tir.ForOp, lanes: int) -> None:
    """Accumulate each lane apart, and fold the lanes into the cell after the loop, if any update ran."""
    (store,), (load,) = reduction.stores, reduction.loads
    assert reduction.combiner is not None
    buffer, cell, type = store.buffer, store.indices, store.value_type
    name = tir.name_of(buffer)

    def over_lanes(builder: Builder) -> tir.ForOp:
        return builder.add(tir.ForOp("lane", 0, lanes, LoopKind.VECTORIZED))

    before = Builder(outer)
    partials = before.add(tir.AllocOp(f"{name}_partials", [lanes], tir.buffer_of(buffer).dtype)).result
    updated = before.add(tir.AllocOp(f"{name}_updated", [], DTYPES["bool"])).result
    before.add(tir.StoreOp(before.constant(0, DTYPES["bool"].value_type), updated, []))
    with before.inside((fill := over_lanes(before)).body):
        before.add(
            tir.StoreOp(
                before.constant(identity_of(reduction.combiner, type), type), partials, [var(fill.var)]
            )
        )

    for op in (load, store):
        op.redirect(partials, [var(inner.var)])
    at_update = Builder(store)
    at_update.add(tir.StoreOp(at_update.constant(1, DTYPES["bool"].value_type), updated, []))

    behind = Builder(after(outer), store.location)
    test: Operation = behind.add(tir.IfOp(ex.flag(behind.add(tir.LoadOp(updated, [])).result)))
    behind.place = test.regions[0].block
    behind.place = (fold := over_lanes(behind)).body
    old, part = behind.add(tir.LoadOp(buffer, cell)), behind.add(tir.LoadOp(partials, [var(fold.var)]))
    behind.add(tir.StoreOp(behind.op(reduction.combiner, old.result, part.result), buffer, cell))
