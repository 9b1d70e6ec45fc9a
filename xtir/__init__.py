"""xtir: TensorIR as an xDSL dialect, scheduled by passes and lowered to LLVM."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from xtir.errors import (
    ArgumentError,
    CompileError,
    CompileWarning,
    Error,
    KernelError,
    ParseError,
    ScheduleError,
)

__version__ = "0.1.0"

from xtir.driver import build, interpret
from xtir.runtime.threads import get_num_threads, set_num_threads
from xtir.schedule import Schedule
from xtir.script import IRModule, PrimFunc
from xtir.script import parse_mlir as parse
