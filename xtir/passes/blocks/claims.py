"""Editing what a block claims to access. No result depends on that: legality rests on real accesses."""

from __future__ import annotations

from collections.abc import Sequence

from xtir.analysis.regions import block_regions
from xtir.dialects import tir
from xtir.dialects.expr import var
from xtir.dialects.rewrite import after, erase, move, start_of
from xtir.passes.index_map import IndexMap
from xtir.passes.names import find_buffer
from xtir.passes.primitive import primitive, refusal


@primitive
def unsafe_hide_buffer_access(block: tir.BlockOp, buf_type: str, buf_index_array: Sequence[int]) -> None:
    """Drop regions, by position, from the block's declared reads or writes. `buf_type` is "read" or "write".

        T.reads(A[B[vi]], B[vi])      ->      T.reads(A[B[vi]])

    Later steps count buffers in the shorter list. They still see every real access when they check legality.
    """
    claims = _claims(block, buf_type, buf_index_array)
    _declare(block, buf_type, [claim for n, claim in enumerate(claims) if n not in buf_index_array])


@primitive
def annotate_buffer_access(
    block: tir.BlockOp, buffer_index: int, buf_type: str, gen_new_ranges: IndexMap
) -> None:
    """Declare another region for one of the block's reads or writes. `buf_type` is "read" or "write".

        T.reads(A[vi, vj])      ->      T.reads(A[vi - 1 : vi + 2, vj])

    `gen_new_ranges` takes the block's iterators, and gives a `(start, stop)` pair or one index for each
    dimension: here `lambda i, j: ((i - 1, i + 2), j)`. A flat list of every start and stop will do too.
    """
    claims = _claims(block, buf_type, [buffer_index])
    buffer = claims[buffer_index].buffer
    problem = f'cannot declare a region of {tir.name_of(buffer)} in block "{block.name_hint}"'
    ranges = gen_new_ranges.for_rank(len(block.vars), ranges=True)
    if len(ranges.names) != len(block.vars):
        reason = f"the block has {len(block.vars)} iterators, and the function takes {len(ranges.names)}"
        raise refusal(f"{problem}: {reason}", block)
    bounds, rank = ranges(*map(var, block.vars)), tir.rank_of(buffer)
    groups = ranges.grouped(bounds)
    if len(groups) == len(bounds) == 2 * rank:
        groups = list(zip(bounds[::2], bounds[1::2]))
    if len(groups) != rank:
        raise refusal(f"{problem}: it has {rank} dimensions, and the function gives {len(groups)}", block)
    region = tuple(tir.Range(group[0], group[1] if len(group) > 1 else group[0] + 1) for group in groups)
    for span in region:
        if (span.extent.constant or 0) < 0:
            raise refusal(f"{problem}: the range from {span.start} to {span.stop} runs backwards", block)
    claims[buffer_index] = tir.BufferRegion(buffer, region)
    _declare(block, buf_type, claims)


def _claims(block: tir.BlockOp, side: str, positions: Sequence[int]) -> list[tir.BufferRegion]:
    """The block's reads or writes, which must have these positions."""
    if side not in ("read", "write"):
        raise refusal(f'buf_type is "read" or "write", not "{side}"', block)
    for position in positions:
        find_buffer(block, (side, position))
    return block_regions(block)[side == "write"]


def _declare(block: tir.BlockOp, side: str, claims: Sequence[tir.BufferRegion]) -> None:
    kind = tir.ReadsOp if side == "read" else tir.WritesOp
    old, reads = block.child(kind), block.child(tir.ReadsOp)
    move([kind(claims)], old or (start_of(block.body) if reads is None else after(reads)))
    if old is not None:
        erase(old)
