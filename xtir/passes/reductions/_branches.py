"""Giving the conditions of a reduction the forms in which it can be regrouped."""

from __future__ import annotations

from functools import reduce

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue

from xtir.analysis.accesses import place_of
from xtir.analysis.reducers import find_reductions
from xtir.dialects import expr as ex
from xtir.dialects import tir
from xtir.dialects.arithmetic import Builder
from xtir.dialects.expr import Cond
from xtir.dialects.rewrite import erase, guard, is_pure, move, replace
from xtir.passes.nests import loops_around
from xtir.passes.reductions._first_update import always, spelled_out


def branches_to_selects(block: tir.BlockOp) -> None:
    """Rewrite `if x > best: best = x` as a select, if it touches only cells that `block` touches anyway."""
    reductions = find_reductions(block, in_order=True)
    inits = block.init.body.ops if block.init else ()
    known = {(op.buffer, op.indices) for op in inits if isinstance(op, tir.StoreOp)}

    def is_harmless(op: Operation) -> bool:
        if isinstance(op, tir.AccessOp):
            return (op.buffer, op.indices) in known and op not in reductions
        return is_pure(op) or isinstance(op, tir.YieldOp)

    for op in list(block.body.ops):
        if isinstance(op, tir.LoadOp):
            known.add((op.buffer, op.indices))
        elif isinstance(op, tir.IfOp) and all(is_harmless(x) for arm in op.regions for x in arm.ops):
            _flatten(op)


def predicate_to_branch(block: tir.BlockOp) -> bool:
    """Let `block` run, and do nothing, in the reduce iterations that it skipped. False if it cannot."""
    reducing = [it.binding for it in block.iters if it.kind == tir.IterKind.REDUCE]
    starts: dict[SSAValue, ex.Expr] = {}
    for loop in loops_around(block):
        if any(binding.uses([loop.var]) for binding in reducing):
            starts[loop.var] = loop.start.substitute(starts)
    moved = ex.all_of(part for part in block.predicate.conjuncts if part.uses(starts))
    ops = [op for op in block.body.ops if not isinstance(op, tir.RegionsOp)]
    if moved == ex.TRUE or not ops or block.init not in (None, ops[0]):
        return False
    block.predicate = ex.all_of(part for part in block.predicate.conjuncts if not part.uses(starts))
    guard([op for op in ops if op is not block.init], moved)
    if block.init is not None:
        place = place_of(block).entering(block.body)
        runs = block.init_condition.substitute(dict(zip(block.vars, block.bindings)))
        # An `init` with no branch is taken as proof that the cell exists.
        sets_every_cell = always(place, runs.substitute(starts))
        if not (sets_every_cell and always(place, moved, spelled_out(place.resolve(runs), place.facts))):
            guard(block.init.body.ops, moved)
    return True


def _flatten(branch: tir.IfOp) -> None:
    builder = Builder(branch)
    test = _value_of(branch.condition, builder)
    yielded: list[list[SSAValue]] = [[], []]
    for arm, body in enumerate((branch.then_body, branch.else_body)):
        for op in list(body.ops):
            if isinstance(op, tir.YieldOp):
                yielded[arm] = list(op.values)
                erase(op)
                continue
            move([op], branch)
            if isinstance(op, tir.StoreOp):
                before = Builder(op)
                old = before.add(tir.LoadOp(op.buffer, op.indices)).result
                op.operands[1] = before.select(test, *((old, op.value) if arm else (op.value, old)))
    replace(branch, *(builder.select(test, a, b) for a, b in zip(*yielded)))


def _value_of(condition: Cond, builder: Builder) -> SSAValue:
    """`condition` as an `i1`, made from the comparisons that it names where it can be."""
    if isinstance(condition, ex.And | ex.Or) and condition.args:
        name = "arith.andi" if isinstance(condition, ex.And) else "arith.ori"
        return reduce(lambda a, b: builder.op(name, a, b), [_value_of(c, builder) for c in condition.args])
    for key in condition.variables:
        if key.type == i1 and condition == ex.flag(key):
            return key
        if key.type == i1 and condition == ~ex.flag(key):
            return builder.op("arith.xori", key, builder.constant(1, i1))
    return builder.add(tir.ApplyOp(condition)).result
