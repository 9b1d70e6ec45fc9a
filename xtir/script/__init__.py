"""TVMScript in and out."""

from xtir.script import ir, tir
from xtir.script._text import from_source
from xtir.script.function import IRModule, PrimFunc, as_module, parse_mlir

tirx = tir

__all__ = ["IRModule", "PrimFunc", "as_module", "from_source", "ir", "parse_mlir", "tir", "tirx"]
