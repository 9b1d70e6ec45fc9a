"""Bounds, checked while compiling and, on request, while running."""

from __future__ import annotations

from dataclasses import dataclass

from xtir.analysis.bounds import check_bounds
from xtir.analysis.facts import Facts
from xtir.analysis.regions import whole
from xtir.dialects import tir
from xtir.dialects.arithmetic import Builder
from xtir.dialects.dtypes import lanes_of
from xtir.dialects.rewrite import find_all
from xtir.lowering.stage import Stage


@dataclass(frozen=True)
class CheckBoundsPass(Stage):
    """Reject an access that provably leaves its buffer. With `dynamic`, assert the bounds of all others."""

    name = "tir-check-bounds"

    dynamic: bool = False

    def lower(self, func: tir.FuncOp) -> None:
        check_bounds(func, for_all_sizes=not self.dynamic)
        for op in find_all(func, tir.AccessOp) if self.dynamic else ():
            if lanes_of(op.value_type) is None:
                _assert_bounds(op)


def _assert_bounds(op: tir.AccessOp) -> None:
    facts, buffer, indices = Facts.at(op), op.buffer, op.indices
    while True:
        for axis, (index, span) in enumerate(zip(indices, whole(buffer))):
            if not facts.proves(inside := span.contains(index)):
                message = (
                    f"this {'write' if isinstance(op, tir.StoreOp) else 'read'} is out of bounds of "
                    f"{tir.name_of(buffer)}, whose dimension {axis} has extent {span.stop}"
                )
                Builder(op).add(tir.AssertOp(inside, message))
        if not isinstance(view := buffer.owner, tir.ViewOp):
            return
        buffer, indices = view.source, view.source_indices(indices)
