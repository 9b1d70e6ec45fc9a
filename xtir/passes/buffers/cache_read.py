"""Reading through a copy."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from xtir.analysis.accesses import Access, accesses, place_of
from xtir.analysis.dependences import Conflict, find_ordered_conflict
from xtir.analysis.scan import Scan
from xtir.dialects import tir
from xtir.dialects.rewrite import ancestor_in, body_of, is_visible
from xtir.passes.buffers._staging import (
    Cells,
    add_copy,
    allocate_like,
    holders,
    redirect,
    require_scope,
    require_whole_buffer,
)
from xtir.passes.legality import keeping_loop_kinds, scope_of
from xtir.passes.names import find_buffer
from xtir.passes.nests import child_blocks
from xtir.passes.primitive import primitive, refusal


@primitive
def cache_read(
    block: tir.BlockOp,
    read_buffer_index: int | str,
    storage_scope: str,
    consumer_blocks: Sequence[tir.BlockOp] | None = None,
) -> tir.BlockOp:
    """Copy what a block reads of a buffer to a new one, `BUFFER_SCOPE`, and read that. Returns the copying
    block.

        for i in range(8):                  for ax0 in range(8): A_local[ax0] = A[ax0]
            B[i] = A[i] * 2         ->      for i in range(8): B[i] = A_local[i] * 2

    The copy is made as early as the writes to the buffer allow. It serves `consumer_blocks`; by default, this
    block and every other of its scope that would find the same values there.
    """
    buffer = find_buffer(block, ("read", read_buffer_index))
    action = f'cache {tir.name_of(buffer)} for block "{block.name_hint}"'
    require_scope(storage_scope, block)
    require_whole_buffer(buffer, block, action)
    scope = scope_of(block, action)
    uses = [access for access in accesses(scope, scope) if access.buffer is buffer]
    readers = {
        child: reads
        for child in child_blocks(scope)
        if (reads := [a for a in uses if not a.write and child.is_ancestor(a.op)])
    }
    required = list(consumer_blocks or [block])
    for consumer in required:
        if consumer not in readers:
            raise refusal(
                f'cannot {action}: block "{consumer.name_hint}" does not read it in this scope', consumer
            )

    start, served = _choose_place(buffer, scope, uses, readers, required, bool(consumer_blocks), action)
    with keeping_loop_kinds(action, *served):
        cells = _cells(
            buffer, start, scope, [read for consumer in served for read in readers[consumer]], uses
        )
        cache = allocate_like(buffer, f"{tir.name_of(buffer)}_{storage_scope}", storage_scope, scope, start)
        redirect(served, buffer, cache, reads=True, writes=False, action=action)
        return add_copy(tir.name_of(cache), buffer, cache, cells, start, action)


def _choose_place(
    buffer: SSAValue,
    scope: tir.BlockOp,
    uses: list[Access],
    readers: dict[tir.BlockOp, list[Access]],
    required: list[tir.BlockOp],
    only_required: bool,
    action: str,
) -> tuple[Operation, list[tir.BlockOp]]:
    """The statement before which to copy, and the blocks that the copy serves."""
    conflict: Conflict | None = None
    for holder in holders(required[0], scope, buffer):
        body, level = body_of(holder), len(place_of(holder, scope).axes)
        statements = list(body.ops)
        positions = {r: statements.index(top) for r in readers if (top := ancestor_in(body, r)) is not None}
        if not all(consumer in positions for consumer in required):
            break
        writes = [
            (w, statements.index(top))
            for w in uses
            if w.write and (top := ancestor_in(body, w.op)) is not None
        ]

        def overwritten(
            reader: tir.BlockOp, start: int, writes: list[tuple[Access, int]] = writes, level: int = level
        ) -> Conflict | None:
            pairs = ((write, read) for write, at in writes if at >= start for read in readers[reader])
            return next(
                filter(None, (find_ordered_conflict(write, read, level) for write, read in pairs)), None
            )

        latest = min(positions[consumer] for consumer in required)
        for start in sorted({latest} if only_required else {at for at in positions.values() if at <= latest}):
            conflict = next(filter(None, (overwritten(consumer, start) for consumer in required)), None)
            if conflict is None and is_visible(buffer, statements[start]):
                others = (
                    []
                    if only_required
                    else [r for r, at in positions.items() if at >= start and r not in required]
                )
                served = required + [reader for reader in others if not overwritten(reader, start)]
                return statements[min(positions[reader] for reader in served)], served
    where = conflict.second.access.op if conflict else required[0]
    raise refusal(
        f"cannot {action}: it changes between any copy and this read",
        where,
        *(conflict.notes() if conflict else ()),
    )


def _cells(
    buffer: SSAValue, start: Operation, scope: tir.BlockOp, reads: list[Access], uses: list[Access]
) -> Scan:
    cells = Cells(buffer, start, scope)
    if (box := cells.box(reads)) is not None:
        return box
    wanted = cells.of(reads)
    if not isinstance(buffer.owner, tir.AllocOp):
        # Every cell of a parameter has a value, and a whole box copies faster than a guarded one.
        return cells.scan(wanted, guarded=cells.level > 0)
    writes = [access for access in uses if access.write]
    if cells.level == 0 and scope.is_ancestor(buffer.owner):
        wanted = wanted.intersect(cells.of(writes))
    return cells.scan(wanted)
