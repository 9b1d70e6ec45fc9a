"""Passes as a user would write them, right and wrong."""

from dataclasses import dataclass
from typing import Literal

from xdsl.dialects.builtin import StringAttr
from xdsl.passes import ModulePass

from xtir.dialects import tir
from xtir.dialects.arithmetic import Builder
from xtir.dialects.rewrite import find_all, replace


@dataclass(frozen=True)
class Record(ModulePass):
    """Note the options on the module."""

    name = "record"

    label: str
    sizes: tuple[int | None, ...] = ()
    scale: float = 1.0
    dry_run: bool = False
    mode: Literal["up", "down"] | None = None

    def apply(self, ctx, op):
        earlier = op.attributes.get("record", StringAttr("")).data
        options = (self.label, self.sizes, self.scale, self.dry_run, self.mode)
        op.attributes["record"] = StringAttr(earlier + repr(options))


class Crash(ModulePass):
    name = "crash"

    def apply(self, ctx, op):
        return {}["missing"]


class Corrupt(ModulePass):
    name = "corrupt"

    def apply(self, ctx, op):
        find_all(op, tir.StoreOp)[0].indices = ()


class DropLastIteration(ModulePass):
    name = "drop-last-iteration"

    def apply(self, ctx, op):
        loop = find_all(op, tir.ForOp)[-1]
        loop.exprs = (loop.start, loop.stop - 1)


class Subtract(ModulePass):
    name = "subtract"

    def apply(self, ctx, op):
        for add in [x for x in op.walk() if x.name in ("arith.addi", "arith.addf")]:
            replace(add, Builder(add).op(add.name.replace("add", "sub"), *add.operands))


class DropLastParameter(ModulePass):
    name = "drop-last-parameter"

    def apply(self, ctx, op):
        (func,) = op.ops
        *kept, last = func.params
        sizes = func.sizes
        func.body.erase_arg(last.value)
        func.set_signature(kept, sizes)
