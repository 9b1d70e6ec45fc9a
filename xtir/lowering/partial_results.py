"""Reductions in vectorized loops that keep one partial result a lane, and combine the lanes once."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from xtir.analysis.accesses import accessing_ops
from xtir.analysis.facts import Facts
from xtir.analysis.reducers import Reduction, find_reductions, identity_of
from xtir.dialects import expr as ex
from xtir.dialects import tir
from xtir.dialects.arithmetic import Builder
from xtir.dialects.dtypes import DTYPES, DType
from xtir.dialects.expr import Cond, Expr, var
from xtir.dialects.rewrite import after, ancestors, descendants, is_visible
from xtir.dialects.tir import LoopKind
from xtir.lowering.varying import varying_values

_BOOL = DTYPES["bool"]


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


def keep_partial_results(loop: tir.ForOp) -> None:
    """For a vectorized loop of constant extent, across as many of the serial loops around it as allow it."""
    cells: dict[tuple[SSAValue, tuple[Expr, ...], str | None], list[Reduction]] = {}
    for reduction in fixed_reductions(loop, varying_values(loop)):
        store = reduction.stores[0]
        cells.setdefault((store.buffer, store.indices, reduction.combiner), []).append(reduction)
    for reductions in cells.values():
        scope = _widest_scope(reductions, loop)
        # With one update a lane, the partial results would be the values themselves.
        if scope is not None and any(len(_loops_around(r.stores[0], scope)) > 1 for r in reductions):
            _defer(reductions, loop, scope)


def _widest_scope(reductions: Sequence[Reduction], lanes: tir.ForOp) -> tir.ForOp | None:
    scope = None
    for outer in (lanes, *ancestors(lanes)):
        if isinstance(outer, tir.IfOp):
            continue
        if not isinstance(outer, tir.ForOp) or outer.kind == LoopKind.PARALLEL:
            break
        if not _can_defer(reductions, lanes, outer):
            break
        scope = outer
    return scope


def _loops_around(op: Operation, scope: tir.ForOp) -> list[tir.ForOp]:
    return [outer for outer in ancestors(op) if isinstance(outer, tir.ForOp) and scope.is_ancestor(outer)]


def _can_defer(reductions: Sequence[Reduction], lanes: tir.ForOp, scope: tir.ForOp) -> bool:
    """Whether the updates of one cell can wait until after `scope`, which may hold an `init` too."""
    updates = [reduction.stores[0] for reduction in reductions]
    buffer, cell = updates[0].buffer, updates[0].indices
    if not all(is_visible(key, scope) for key in (buffer, *(key for i in cell for key in i.variables))):
        return False
    own = {op for reduction in reductions for op in (*reduction.loads, *reduction.stores)}
    order = {op: position for position, op in enumerate(descendants(scope))}

    def comes_first(op: Operation, update: tir.StoreOp) -> bool:
        # Between lanes, that an `init` comes first is part of the loop's independence.
        shared = [loop for loop in _loops_around(op, scope) if loop.is_ancestor(update)]
        at_start = ex.all_of(var(loop.var) <= loop.start for loop in shared if loop is not lanes)
        return order[op] < order[update] and Facts.at(op).proves(at_start)

    def is_elsewhere(op: Operation) -> bool:
        return isinstance(op, tir.AccessOp) and any((a - b).constant for a, b in zip(op.indices, cell))

    return all(
        is_elsewhere(op) or (isinstance(op, tir.StoreOp) and all(comes_first(op, u) for u in updates))
        for op in accessing_ops(buffer)
        if op in order and op not in own
    )


def _ever_runs(op: Operation, scope: tir.ForOp) -> Cond | None:
    """That `op` runs at all in `scope`, where that is the same as running in the first iteration."""
    conditions: list[Cond] = []
    inner = op
    while inner is not scope and (outer := inner.parent_op()) is not None:
        if isinstance(outer, tir.IfOp):
            conditions += (outer.condition if inner.parent is outer.then_body else ~outer.condition).conjuncts
        elif isinstance(outer, tir.ForOp):
            for part in conditions:
                slope = part.expr.coefficient(outer.var) if isinstance(part, ex.NonNegative) else None
                if part.uses([outer.var]) and (slope is None or slope > 0):
                    return None
            conditions = [part.substitute({outer.var: outer.start}) for part in conditions]
            conditions.append(outer.extent > 0)
        inner = outer
    runs = ex.all_of(conditions)
    return runs if all(is_visible(key, scope) for key in runs.variables) else None


def _defer(reductions: Sequence[Reduction], lanes: tir.ForOp, scope: tir.ForOp) -> None:
    """Accumulate each lane apart, and fold the lanes into the cell after `scope`."""
    model, combiner = reductions[0].stores[0], reductions[0].combiner
    assert combiner is not None
    buffer, cell = model.buffer, model.indices
    count, lane = lanes.extent, var(lanes.var) - lanes.start

    def by_lane(suffix: str, dtype: DType, value: int | float) -> SSAValue:
        b = Builder(scope)
        made = b.add(tir.AllocOp(f"{tir.name_of(buffer)}_{suffix}", [count], dtype)).result
        b.place = (fill := b.add(tir.ForOp("lane", 0, count, LoopKind.VECTORIZED))).body
        b.add(tir.StoreOp(b.constant(value, dtype.value_type), made, [var(fill.var)]))
        return made

    partials = by_lane("partials", tir.buffer_of(buffer).dtype, identity_of(combiner, model.value_type))
    # If no update runs, the cell may not exist, or be another thread's.
    runs = [_ever_runs(reduction.stores[0], scope) for reduction in reductions]
    updated = by_lane("updated", _BOOL, 0) if any(when is None for when in runs) else None
    for reduction in reductions:
        for op in (*reduction.loads, *reduction.stores):
            op.redirect(partials, [lane])
        if updated is not None:
            b = Builder(reduction.stores[0])
            b.add(tir.StoreOp(b.constant(1, _BOOL.value_type), updated, [lane]))

    b = Builder(after(scope), model.location)
    b.place = (fold := b.add(tir.ForOp("lane", 0, count, LoopKind.VECTORIZED))).body
    if updated is None:
        needed = ex.any_of(when for when in runs if when is not None)
    else:
        needed = ex.flag(b.add(tir.LoadOp(updated, [var(fold.var)])).result)
    if needed != ex.TRUE:
        b.place = b.add(tir.IfOp(needed)).then_body
    old, part = b.add(tir.LoadOp(buffer, cell)), b.add(tir.LoadOp(partials, [var(fold.var)]))
    b.add(tir.StoreOp(b.op(combiner, old.result, part.result), buffer, cell))
