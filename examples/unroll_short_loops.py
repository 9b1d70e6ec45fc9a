"""A pass of your own, in Python.

tir-opt kernel.py --load examples/unroll_short_loops.py -p 'unroll-short-loops{limit=4}' -t tvmscript
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from xtir.dialects import tir
from xtir.dialects.rewrite import find_all


@dataclass(frozen=True)
class UnrollShortLoops(ModulePass):
    """Unroll each nest of innermost serial loops that runs at most `limit` times in all."""

    name = "unroll-short-loops"

    limit: int = 16

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        copies: dict[tir.ForOp, int] = {}
        # Inner loops come first, so that a loop knows how much its body has grown.
        for loop in reversed(find_all(op, tir.ForOp)):
            inner = find_all(loop, tir.ForOp)[1:]
            extent = loop.extent.constant
            if loop.kind != tir.LoopKind.SERIAL or extent is None or any(x not in copies for x in inner):
                continue
            total = extent * max((copies[x] for x in inner), default=1)
            if total <= self.limit:
                copies[loop] = total
                loop.set_kind(tir.LoopKind.UNROLLED)
