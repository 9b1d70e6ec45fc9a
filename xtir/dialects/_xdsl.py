"""Every use of xDSL's private names, so that an upgrade has one file to check."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from xdsl.ir import Dialect, Operation, SSAValue
from xdsl.printer import Printer


def set_printed_name(printer: Printer, value: SSAValue, name: str) -> None:
    """Name hints lose a suffix such as `_0`, which is how split loops are named."""
    printer._ssa_values[value] = name


def operands_of(op: Operation) -> tuple[SSAValue, ...]:
    """An immutable sequence that is replaced whenever an operand changes, so its identity is a cache key."""
    return op._operands  # pyright: ignore[reportReturnType]


def with_operations(dialect: Dialect, operations: Iterable[type[Operation]]) -> Dialect:
    return replace(dialect, _operations=list(operations))
