"""Making the kinds of loops true, and a CPU's."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

from xtir.analysis.independence import Independence, allows_reductions, check_independence, is_concurrent
from xtir.dialects import tir
from xtir.dialects.locations import location_of
from xtir.dialects.rewrite import find_all, move, start_of
from xtir.dialects.tir import LoopKind
from xtir.errors import CompileWarning
from xtir.lowering.stage import Stage


@dataclass(frozen=True)
class ResolveLoopKindsPass(Stage):
    """Check each concurrent loop, and give it its own copies of private temporaries.

    One with a conflict that can be proved gets a warning and becomes serial. Where there is only a doubt, the
    mark is trusted. `blockIdx` loops become parallel, and other thread-bound loops serial.
    """

    name = "tir-resolve-loop-kinds"

    def lower(self, func: tir.FuncOp) -> None:
        self.require_plain_loops(func)
        for loop in find_all(func, tir.ForOp):
            if not is_concurrent(loop.kind):
                continue
            found = check_independence(loop, allows_reductions(loop.kind, loop.thread))
            if found.disproved:
                _warn(loop, found)
                loop.set_kind(LoopKind.SERIAL)
                continue
            move(
                [buffer.owner for buffer in found.private if isinstance(buffer.owner, tir.AllocOp)],
                start_of(loop.body),
            )
            if loop.thread is not None:
                loop.set_kind(LoopKind.PARALLEL if loop.thread.startswith("blockIdx") else LoopKind.SERIAL)


def _warn(loop: tir.ForOp, found: Independence) -> None:
    marked = f"bound to {loop.thread}" if loop.thread else f"marked {loop.kind}"
    message = f"loop {loop.name_hint} is {marked} but carries a dependence, so it runs serially"
    warning = CompileWarning(message, location_of(loop), found.notes())
    # The warning names its own place in the kernel, so Python need not quote a line of ours.
    warnings.warn_explicit(warning, CompileWarning, "xtir", 0, module="xtir")
