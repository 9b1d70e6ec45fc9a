"""Handles, which stand for loops, blocks and sampled values across rewrites; and what `Schedule.get` shows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from xtir.analysis.regions import block_regions
from xtir.dialects import tir
from xtir.dialects.annotations import annotations_of
from xtir.dialects.expr import Expr


class Handle:
    """Handles compare by identity. A copy of a schedule accepts the handles that the original had."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._name}>"


class LoopHandle(Handle):
    pass


class BlockHandle(Handle):
    pass


class Sample(int):
    """A sampled integer. The trace refers to it by name, so a replay with another decision carries through."""


@dataclass(frozen=True)
class LoopView:
    """A loop as it is now. `op` belongs to the schedule: read it, and do not edit it."""

    op: tir.ForOp

    @property
    def name_hint(self) -> str:
        return self.op.name_hint

    @property
    def min(self) -> Expr:
        return self.op.start

    @property
    def extent(self) -> Expr:
        """An `Expr`. A constant one equals its int, and `int()` converts it."""
        return self.op.extent

    @property
    def kind(self) -> tir.LoopKind:
        return self.op.kind

    @property
    def thread(self) -> str | None:
        return self.op.thread

    @property
    def annotations(self) -> dict[str, Any]:
        return annotations_of(self.op)


class RegionView(NamedTuple):
    buffer: tir.Buffer
    region: tuple[tir.Range, ...]


@dataclass(frozen=True)
class BlockView:
    """A block as it is now. `op` belongs to the schedule: read it, and do not edit it."""

    op: tir.BlockOp

    @property
    def name_hint(self) -> str:
        return self.op.name_hint

    @property
    def iter_vars(self) -> tuple[tir.IterVar, ...]:
        return self.op.iters

    @property
    def reads(self) -> list[RegionView]:
        return [RegionView(tir.buffer_of(buffer), region) for buffer, region in block_regions(self.op)[0]]

    @property
    def writes(self) -> list[RegionView]:
        return [RegionView(tir.buffer_of(buffer), region) for buffer, region in block_regions(self.op)[1]]

    @property
    def annotations(self) -> dict[str, Any]:
        return annotations_of(self.op)
