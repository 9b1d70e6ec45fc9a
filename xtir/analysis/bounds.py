"""Accesses that provably leave their buffers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xtir.analysis.accesses import Access, accesses
from xtir.analysis.dependences import Instance
from xtir.analysis.polyhedra import Solution, Space, TooComplex, solve
from xtir.dialects import expr as ex
from xtir.dialects import tir
from xtir.dialects.expr import Cond, Expr
from xtir.dialects.locations import location_of
from xtir.errors import CompileError


@dataclass(frozen=True)
class _Window:
    """An access as seen from one of the views that it goes through, or from its buffer."""

    buffer: tir.Buffer
    indices: tuple[Expr, ...]


def check_bounds(func: tir.FuncOp, for_all_sizes: bool = True) -> None:
    """Raise a `CompileError` for an access that is out of bounds whatever the data.

    One that depends on sizes counts only with `for_all_sizes`, and only if no size lets it run and stay inside.
    """
    guarded = any(isinstance(op, tir.AssertOp) for op in func.walk())
    for access in accesses(func):
        if not isinstance(access.op, tir.AccessOp) or not access.is_exact(0):
            continue
        for window in _windows(access):
            shape = map(access.place.resolve, window.buffer.shape)
            for axis, (index, extent) in enumerate(zip(window.indices, shape)):
                for inside in (index >= 0, index < extent):
                    if not guarded and (solution := _violation(func, access, inside, for_all_sizes)):
                        raise _error(access, window, axis, extent, solution)


def _windows(access: Access) -> Iterator[_Window]:
    assert isinstance(access.op, tir.AccessOp)
    buffer, indices = access.op.buffer, access.op.indices
    while isinstance(view := buffer.owner, tir.ViewOp):
        yield _Window(tir.buffer_of(buffer), tuple(map(access.place.resolve, indices)))
        buffer, indices = view.source, view.source_indices(indices)
    yield _Window(tir.buffer_of(buffer), access.indices)


def _violation(func: tir.FuncOp, access: Access, inside: Cond, for_all_sizes: bool) -> Solution | None:
    place = access.place
    if place.facts.proves(inside):
        return None
    runs = Instance(access, "", len(place.axes)).runs
    outer = [key for key in (runs & ~inside).variables if key not in place.keys]
    if not all(key in func.body.args for key in outer) or (outer and not for_all_sizes):
        return None
    try:
        solution = solve(runs & ~inside, place.outside)
        if solution is None or not solution.certain:
            return None
        if outer:
            space = Space(place.outside, outer.__contains__)
            always = (
                space.set((), runs).intersect(space.background()).is_subset(space.set((), runs & ~inside))
            )
            sized = any(key in outer for key in runs.variables)
            return solution if always and sized and space.exact else None
    except TooComplex:
        return None
    return solution


def _error(access: Access, window: _Window, axis: int, extent: Expr, solution: Solution) -> CompileError:
    name = window.buffer.name
    cell = ", ".join(str(solution.evaluate(index)) for index in window.indices)
    sizes = [f"{tir.name_of(key)}={solution.evaluate(ex.var(key))}" for key in extent.variables]
    where = Instance(access, "", len(access.place.axes)).describe(solution)
    return CompileError(
        f"this {'write' if access.write else 'read'} is out of bounds of {name}, "
        f"whose dimension {axis} has extent {extent}",
        location_of(access.op),
        [f"{where} accesses {name}[{cell}]" + (f" when {', '.join(sizes)}" if sizes else "")],
    )
