"""Allocations, and the slow paths of loads and stores.

A parameter is its NumPy array. A temporary is a dictionary of the cells written so far.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation

from xtir.analysis.interpreter._numbers import from_bits, to_bits
from xtir.dialects import tir
from xtir.dialects.dtypes import DType
from xtir.dialects.locations import location_of
from xtir.errors import KernelError, Note

_Index = tuple[int, ...]
_LARGEST_ALLOCATION = 1 << 40


def _listed(numbers: Sequence[int]) -> str:
    return f"[{', '.join(map(str, numbers))}]"


def allocate(op: tir.AllocOp, shape: _Index) -> dict[_Index, Any]:
    size = math.prod(shape) * tir.buffer_of(op.result).dtype.bytes
    if min(shape, default=0) < 0:
        reason = "an extent is negative"
    elif size >= _LARGEST_ALLOCATION:
        reason = f"it would take {size} bytes"
    else:
        return {}
    raise KernelError(
        f"cannot allocate {op.name_hint} with shape {_listed(shape)}: {reason}", location_of(op)
    )


def _view_notes(op: tir.AccessOp, buffer: tir.Buffer) -> list[Note]:
    if op.buffer is buffer.value or not isinstance(view := op.buffer.owner, Operation):
        return []
    return [Note(f"the access is through the view {tir.name_of(op.buffer)}", location_of(view))]


def out_of_bounds(op: tir.AccessOp, buffer: tir.Buffer, index: _Index, shape: _Index) -> KernelError:
    action = "read" if isinstance(op, tir.LoadOp) else "write"
    return KernelError(
        f"the {action} of {buffer.name}{_listed(index)} is out of bounds: "
        f"{buffer.name} has shape {_listed(shape)}",
        location_of(op),
        _view_notes(op, buffer),
    )


def unwritten(op: tir.AccessOp, buffer: tir.Buffer, index: _Index, shape: _Index) -> KernelError:
    allocation = buffer.value.owner
    assert isinstance(allocation, Operation)
    note = Note(f"{buffer.name}, of shape {_listed(shape)}, is allocated here", location_of(allocation))
    return KernelError(
        f"{buffer.name}{_listed(index)} is read before it is written",
        location_of(op),
        [*_view_notes(op, buffer), note],
    )


# NumPy changes a NaN's bits on the way to and from a Python float, and a bitcast would show that.
def load_nan(dtype: DType, array: np.ndarray, index: _Index) -> float:
    return from_bits(array.view(f"i{dtype.bytes}").item(index), dtype)


def store_nan(dtype: DType, array: np.ndarray, index: _Index, value: float) -> None:
    array.view(f"i{dtype.bytes}")[index] = to_bits(value, dtype)
