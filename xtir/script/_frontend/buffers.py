"""Buffers as a kernel names them, and the loads and stores on them, flat ones included."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from xtir.analysis.simplify import simplify
from xtir.dialects import expr as ex
from xtir.dialects import tir
from xtir.dialects.dtypes import DType
from xtir.dialects.expr import Expr
from xtir.errors import ParseError
from xtir.script._frontend.emitter import Emitter
from xtir.script._frontend.exact import is_representable
from xtir.script._frontend.values import INT32, INT64, Data, Declaration, Exact, KernelObject
from xtir.script._frontend.vocabulary import suggestion, unsupported

_ZERO = ex.const(0)


@dataclass(eq=False)
class Buffer(Declaration):
    """A parameter, a temporary, a view, or an alias.

    A view or an alias is `offset` elements into the memory of `base`. An alias has no `value` of its own in
    the IR: an access to it becomes one to `base`. An allocation that `is_pointer` also takes one flat index.
    """

    noun = "a buffer"

    value: SSAValue | None
    shape: tuple[Exact, ...]
    dtype: DType
    scope: str = "global"
    strides: tuple[Expr, ...] | None = None
    base: Buffer | None = None
    offset: Expr = _ZERO
    is_pointer: bool = False
    name: str = ""

    def rename(self, name: str) -> None:
        self.name = name
        if self.value is not None and isinstance(op := self.value.owner, tir.AllocOp | tir.ViewOp):
            op.name_hint = name

    @property
    def extents(self) -> tuple[Expr, ...]:
        return tuple(extent.expr for extent in self.shape)

    @property
    def compact_strides(self) -> tuple[Expr, ...]:
        strides = [ex.const(1)]
        for extent in reversed(self.extents):
            strides.insert(0, strides[0] * extent)
        return tuple(strides[1:])

    @property
    def element_strides(self) -> tuple[Expr, ...]:
        return self.strides or self.compact_strides

    def offset_of(self, indices: Sequence[Expr]) -> Expr:
        return sum((index * stride for index, stride in zip(indices, self.element_strides)), self.offset)

    def attribute(self, name: str) -> Any:
        dtype = INT64 if any(extent.dtype == INT64 for extent in self.shape) else INT32

        def number(expr: Expr) -> Exact | int:
            return Exact(expr, dtype) if expr.constant is None else expr.constant

        attributes = {
            "data": lambda: Pointer(self.base or self),
            "shape": lambda: tuple(
                n if n.dtype == INT64 or n.expr.terms else int(n.expr) for n in self.shape
            ),
            "strides": lambda: tuple(map(number, self.element_strides)),
            "elem_offset": lambda: number(self.offset),
            "dtype": lambda: self.dtype.name,
            "name": lambda: self.name,
            "scope": lambda: lambda: self.scope,
        }
        if name in ("access_ptr", "vload", "vstore", "offset_of"):
            raise unsupported(f"a buffer's {name}")
        if name not in attributes:
            raise ParseError(f"a buffer has no attribute '{name}'" + suggestion(name, attributes))
        return attributes[name]()

    def flat(self) -> Buffer:
        """An alias that takes one index over all the elements."""
        size = math.prod(self.extents, start=ex.const(1))
        return Buffer(None, (Exact(size, INT64),), self.dtype, self.scope, base=self, name=self.name)

    def check_rank(self, count: int) -> None:
        if count != (rank := len(self.shape)):
            dimensions = f"{rank} dimension{'s' * (rank != 1)}"
            raise ParseError(f"{self.name or 'the buffer'} has {dimensions}, but is indexed with {count}")

    def locate(self, emit: Emitter, indices: Sequence[Expr]) -> tuple[SSAValue, Sequence[Expr]]:
        """The buffer in the IR, and the indices into it."""
        if self.is_pointer and len(indices) == 1 != len(self.shape):
            return self.locate_flat(emit, indices[0])
        self.check_rank(len(indices))
        if self.value is not None:
            return self.value, indices
        assert self.base is not None
        return self.base.locate_flat(emit, self.offset_of(indices))

    def locate_flat(self, emit: Emitter, offset: Expr) -> tuple[SSAValue, Sequence[Expr]]:
        assert self.value is not None
        if self.element_strides != self.compact_strides:
            raise unsupported(f"flat access to a buffer with strides, such as {self.name},")
        if not self.shape and simplify(offset, emit.facts()) != 0:
            raise ParseError(f"{self.name} has one element, so a flat index into it must be 0")
        # The outermost index is not reduced, so that an offset past the end is still out of bounds.
        indices = [
            offset // stride % extent if axis else offset // stride
            for axis, (stride, extent) in enumerate(zip(self.compact_strides, self.extents))
        ]
        if len(indices) > 1:
            indices = [simplify(index, emit.facts()) for index in indices]
        if not all(map(is_representable, indices)):
            raise ParseError("this index does not fit in int64")
        return self.value, indices

    def load(self, emit: Emitter, indices: Sequence[Expr]) -> Data:
        return Data(emit.add(tir.LoadOp(*self.locate(emit, indices))).result, self.dtype)

    def store(self, emit: Emitter, indices: Sequence[Expr], value: Any) -> None:
        place = self.locate(emit, indices)
        emit.add(tir.StoreOp(emit.value(emit.convert(value, self.dtype)), *place))


@dataclass(eq=False)
class Pointer(KernelObject):
    """`A.data`."""

    noun = "a pointer"

    buffer: Buffer


@dataclass(eq=False)
class Handle(KernelObject):
    """A parameter that becomes a buffer at its `T.match_buffer`."""

    noun = "a handle"

    position: int


@dataclass(eq=False)
class Cell(KernelObject):
    """A local that is assigned more than once."""

    buffer: Buffer
    annotated: bool
