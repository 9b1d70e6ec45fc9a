"""Folding the statement that starts a reduction into the reduction's block, as its `init`."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

from xtir.analysis.accesses import written_buffers
from xtir.analysis.facts import Facts
from xtir.analysis.independence import is_concurrent
from xtir.analysis.reducers import find_reductions
from xtir.dialects import expr as ex
from xtir.dialects import tir
from xtir.dialects.expr import Cond, var
from xtir.dialects.rewrite import ancestors, erase, find_all, is_visible, move, start_of
from xtir.passes.blocks._statements import read_buffers
from xtir.passes.nests import loops_around


def updates_of(block: tir.BlockOp) -> list[tir.StoreOp]:
    """The block's stores, without those of its `init`."""
    init = block.init
    return [store for store in find_all(block, tir.StoreOp) if init is None or not init.is_ancestor(store)]


def is_reduction(block: tir.BlockOp) -> bool:
    stores, reductions = updates_of(block), find_reductions(block)
    return bool(stores) and all(store in reductions for store in stores)


def fold_initialisers(blocks: Sequence[tir.BlockOp]) -> dict[tir.BlockOp, set[tir.ForOp]]:
    """Fold those of `blocks`, which have no iterators yet, that can be another one's `init`.

    Returns the blocks that remain, each with the loops that must be at their start for its `init` to run.
    """
    reduce_loops: dict[tir.BlockOp, set[tir.ForOp]] = {block: set() for block in blocks}
    written = {block: written_buffers(block) for block in blocks}
    for n, first in reversed(list(enumerate(blocks))):
        later = (block for block in blocks[n + 1 :] if block in reduce_loops)
        update = next((block for block in later if written[first] & written[block]), None)
        if update is None or not _initialises(first, update):
            continue
        loops = _reduce_loops(first, update)
        if not loops or (update.init is not None and loops != reduce_loops[update]):
            continue
        if (init := update.init) is None:
            init = tir.InitOp()
            init.location = first.location
            move([init], start_of(update.body))
        move(first.body.ops, start_of(init.body))
        erase(first)
        del reduce_loops[first]
        reduce_loops[update] = loops
    return reduce_loops


def _initialises(first: tir.BlockOp, update: tir.BlockOp) -> bool:
    """Whether `first` sets cells that `update` reduces into, and nothing in between would see it move."""
    cells = {(store.buffer, store.indices) for store in updates_of(update)}
    stores = find_all(first, tir.StoreOp)
    reads, writes = read_buffers(first), written_buffers(first)
    if first.init is not None or reads & writes or not is_reduction(update):
        return False
    if not stores or any((store.buffer, store.indices) not in cells for store in stores):
        return False
    op: Operation = update
    while op.prev_op is not first:
        if op.prev_op is not None:
            op = op.prev_op
            if written_buffers(op) & (reads | writes) or read_buffers(op) & writes:
                return False
        elif isinstance(loop := op.parent_op(), tir.ForOp) and not is_concurrent(loop.kind):
            op = loop
        else:
            return False
    return True


def _reduce_loops(first: tir.BlockOp, update: tir.BlockOp) -> set[tir.ForOp]:
    """The loops, if any, such that `first` runs exactly when `update` will with them at their start."""
    inner = [op for op in ancestors(update) if isinstance(op, tir.ForOp) and not op.is_ancestor(first)]
    if not all(is_visible(key, first) for loop in inner for key in loop.start.variables):
        return set()
    facts = Facts.at(first)
    pinned = [
        loop
        for loop in loops_around(first)
        if first.predicate.uses([loop.var]) and _implies(facts, first.predicate, _at_start(loop))
    ]
    runs = ex.all_of([*map(_at_start, pinned), *(loop.extent > 0 for loop in inner), update.predicate])
    runs = runs.substitute({loop.var: loop.start for loop in inner})
    keys = [loop.var for loop in (*pinned, *inner)]
    if any(index.uses(keys) for store in updates_of(update) for index in store.indices):
        return set()
    same = _implies(facts, first.predicate, runs) and _implies(facts, runs, first.predicate)
    return {*pinned, *inner} if same else set()


def _at_start(loop: tir.ForOp) -> Cond:
    return var(loop.var).eq(loop.start)


def _implies(facts: Facts, premise: Cond, claim: Cond) -> bool:
    known = facts.assuming(premise)
    return all(part in premise.conjuncts or known.proves(part) for part in claim.conjuncts)
