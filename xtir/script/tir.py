"""The `T` of TVMScript. A kernel is read, never run, so every name but `prim_func` is only a symbol."""

from __future__ import annotations

import sys as _sys
import typing as _typing

from xtir.script import _capture
from xtir.script import function as _function
from xtir.script._frontend.symbols import Symbol as _Symbol

_Definition: _typing.TypeAlias = _typing.Callable[..., _typing.Any]


@_typing.overload
def prim_func(func: _Definition, /) -> _function.PrimFunc: ...
@_typing.overload
def prim_func(
    *, private: bool = False, s_tir: bool = True, check_well_formed: bool = True
) -> _typing.Callable[[_Definition], _function.PrimFunc]: ...
def prim_func(
    func: _Definition | None = None,
    /,
    *,
    private: bool = False,
    s_tir: bool = True,
    check_well_formed: bool = True,
) -> _typing.Any:
    """Turn a `def` into a `PrimFunc`. The keywords are TVM's, and change nothing."""
    if func is None:
        return lambda func: _capture.read_function(func, _sys._getframe(1))
    return _capture.read_function(func, _sys._getframe(1))


def __getattr__(name: str) -> _typing.Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return _Symbol(name)
