"""`Schedule`: one typed method for each primitive. Each is defined, and documented, in `xtir.passes`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from xtir.schedule.handles import BlockHandle, LoopHandle, Sample
from xtir.schedule.state import ScheduleBase

Block: TypeAlias = BlockHandle | str
Loop: TypeAlias = LoopHandle | str
Buffer: TypeAlias = str | tuple[str, int]
Map: TypeAlias = Callable[..., Any] | str


class Schedule(ScheduleBase):
    """Reshapes a program's loops without changing its result.

    Each step applies, or raises `ScheduleError` and leaves the program, the handles and the trace as they were.
    """

    def get_block(self, name: str, func_name: str | None = None) -> BlockHandle:
        return self.apply("get_block", name, func_name=func_name)

    get_sblock = get_block

    def get_loops(self, block: Block) -> list[LoopHandle]:
        return self.apply("get_loops", block)

    def get_child_blocks(self, block_or_loop: Block | Loop) -> list[BlockHandle]:
        return self.apply("get_child_blocks", block_or_loop)

    def get_producers(self, block: Block) -> list[BlockHandle]:
        return self.apply("get_producers", block)

    def get_consumers(self, block: Block) -> list[BlockHandle]:
        return self.apply("get_consumers", block)

    def sample_categorical(
        self, candidates: Sequence[int], probs: Sequence[float], decision: int | None = None
    ) -> Sample:
        return self.apply("sample_categorical", candidates, probs, decision)

    def sample_perfect_tile(
        self, loop: Loop, n: int, max_innermost_factor: int = 16, decision: Sequence[int] | None = None
    ) -> list[Sample]:
        return self.apply("sample_perfect_tile", loop, n, max_innermost_factor, decision)

    def split(
        self,
        loop: Loop,
        factors: Sequence[int | None],
        preserve_unit_iters: bool = True,
        disable_predication: bool = False,
    ) -> list[LoopHandle]:
        return self.apply("split", loop, factors, preserve_unit_iters, disable_predication)

    def fuse(self, *loops: Loop, preserve_unit_iters: bool = True) -> LoopHandle:
        return self.apply("fuse", *loops, preserve_unit_iters=preserve_unit_iters)

    def reorder(self, *ordered_loops: Loop) -> None:
        self.apply("reorder", *ordered_loops)

    def parallel(self, loop: Loop) -> None:
        self.apply("parallel", loop)

    def vectorize(self, loop: Loop) -> None:
        self.apply("vectorize", loop)

    def unroll(self, loop: Loop) -> None:
        self.apply("unroll", loop)

    def bind(self, loop: Loop, thread_axis: str) -> None:
        self.apply("bind", loop, thread_axis)

    def annotate(self, block_or_loop: Block | Loop, ann_key: str, ann_val: Any) -> None:
        self.apply("annotate", block_or_loop, ann_key, ann_val)

    def unannotate(self, block_or_loop: Block | Loop, ann_key: str) -> None:
        self.apply("unannotate", block_or_loop, ann_key)

    def cache_read(
        self,
        block: Block,
        read_buffer_index: int,
        storage_scope: str,
        consumer_blocks: Sequence[Block] | None = None,
    ) -> BlockHandle:
        return self.apply("cache_read", block, read_buffer_index, storage_scope, consumer_blocks)

    def cache_write(
        self,
        block: Block,
        write_buffer_index: int,
        storage_scope: str,
        consumer_blocks: Sequence[Block] | None = None,
    ) -> BlockHandle:
        return self.apply("cache_write", block, write_buffer_index, storage_scope, consumer_blocks)

    def compute_at(
        self, block: Block, loop: Loop, preserve_unit_loops: bool = False, index: int = -1
    ) -> None:
        self.apply("compute_at", block, loop, preserve_unit_loops, index)

    def reverse_compute_at(
        self, block: Block, loop: Loop, preserve_unit_loops: bool = False, index: int = -1
    ) -> None:
        self.apply("reverse_compute_at", block, loop, preserve_unit_loops, index)

    def decompose_reduction(self, block: Block, loop: Loop) -> BlockHandle:
        return self.apply("decompose_reduction", block, loop)

    def transform_layout(
        self,
        block: Block,
        buffer: Buffer,
        index_map: Map,
        pad_value: float | Map | None = None,
        *,
        assume_injective_transform: bool = False,
    ) -> None:
        self.apply(
            "transform_layout",
            block,
            buffer,
            index_map,
            pad_value,
            assume_injective_transform=assume_injective_transform,
        )
