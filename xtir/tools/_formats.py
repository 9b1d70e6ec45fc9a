"""The output formats of `tir-opt`."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

from xtir.errors import CompileError

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from xtir.schedule import Trace

COMMENT_SIGNS = {"mlir": "//", "tvmscript": "#", "loops": "#", "llvm-ir": ";", "asm": "#"}
TRACE_SIGNS = {"trace": "#", "trace-mlir": "//", "trace-json": "//"}
COMMENT_SIGNS |= TRACE_SIGNS
PLANNED = ("ptx", "opencl", "hivm", "ascendc")


def require_supported(format: str) -> None:
    if format in PLANNED:
        formats = f"the formats are: {', '.join(COMMENT_SIGNS)}"
        raise CompileError(f'the format "{format}" is not supported yet', notes=[formats])


def mlir_text(module: ModuleOp, generic: bool = False) -> str:
    from xdsl.printer import Printer

    stream = io.StringIO()
    Printer(stream, print_generic_format=generic).print_op(module)
    return stream.getvalue() + "\n"


def render_trace(trace: Trace, format: str) -> str:
    if format == "trace":
        return "".join(f"{line}\n" for line in trace.as_python())
    return trace.to_json() if format == "trace-json" else trace.to_mlir()


def render(module: ModuleOp, format: str, target: str, check_bounds: bool, generic: bool) -> str:
    match format:
        case "mlir":
            text = mlir_text(module, generic)
        case "tvmscript":
            from xtir.script.printer import print_module

            text = print_module(module)
        case "loops":
            from xtir.script.outline import outline

            text = outline(module)
        case _:
            from xtir.compile import emit

            text = emit(module, format, target=target, check_bounds=check_bounds)  # pyright: ignore
    return text.rstrip("\n") + "\n"
