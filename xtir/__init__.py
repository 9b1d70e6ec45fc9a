"""xtir: TensorIR as an xDSL dialect, scheduled by passes and lowered to LLVM."""

from xtir.errors import (
    ArgumentError,
    CompileError,
    CompileWarning,
    Error,
    KernelError,
    ParseError,
    ScheduleError,
)
