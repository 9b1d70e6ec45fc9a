"""The cheap way to an exact set of cells: most loop nests visit a box, cut at most by a ragged edge."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from xtir.analysis.accesses import Access, Place
from xtir.analysis.scan import Scan, Side, coordinate
from xtir.dialects import expr as ex
from xtir.dialects.expr import Cond, Expr, var
from xtir.dialects.tir import Range


def cells_box(found: Iterable[Access], outer: Place, is_fixed: Callable[[Any], bool]) -> Scan | None:
    """Exactly the cells that these accesses touch in one iteration of `outer`, if all visit the same box."""
    boxes = {image_box(access.indices, access.place, outer, is_fixed) for access in found}
    return boxes.pop() if len(boxes) == 1 else None


def image_box(
    point: Sequence[Expr], place: Place, outer: Place, is_fixed: Callable[[Any], bool]
) -> Scan | None:
    """Exactly the values that `point` takes at `place` in one iteration of `outer`, or None if that needs
    isl.

    `is_fixed` picks the variables that the result may use.
    """
    level = len(outer.axes)
    if place.shared_depth(outer) < level:
        return None
    ranges = {axis.key: axis.range for axis in place.axes[level:]}
    conditions = [part for c in place.conditions if c not in outer.conditions for part in c.conjuncts]
    if not all(is_fixed(key) for span in ranges.values() for end in span for key in end.variables):
        return None
    if not all(key in ranges or is_fixed(key) for node in (*point, *conditions) for key in node.variables):
        return None
    moving = [value.partition(ranges)[0] for value in point]
    used = [key for part in moving for key in part.variables]
    sides = [_side(value, ranges) for value in point]
    if len(set(used)) < len(used) or None in sides:
        return None

    # An axis that the point does not use only has to run once, so try its first iteration.
    firsts = {key: span.start for key, span in ranges.items() if key not in used}
    guard = ex.all_of(ranges[key].extent > 0 for key in firsts)
    for condition in conditions:
        if condition.uses(firsts):
            if condition.uses(used) or not outer.facts.assuming(guard).proves(condition.substitute(firsts)):
                return None
        elif (cut := _over_coordinates(condition, point, moving, ranges)) is not None:
            guard &= cut
        else:
            return None
    actual = {axis.key: axis.value for axis in outer.axes}
    placed = [Side(s.start.substitute(actual), s.step, s.count.substitute(actual)) for s in sides if s]
    return Scan(tuple(placed), guard.substitute(actual))


def _side(value: Expr, ranges: dict[Any, Range]) -> Side | None:
    """The values of a number whose digits leave no gaps. Only the top digit may have a symbolic extent."""
    moving, start = value.partition(ranges)
    step, count = 0, ex.const(1)
    for atom, k in sorted(moving.terms.items(), key=lambda term: term[1]):
        if not isinstance(atom, ex.Var) or k < 0:
            return None
        span = ranges[atom.key]
        start += span.start * k
        if span.extent == 1:
            continue
        step = step or k
        if count.constant is None or count.constant < 1 or k != step * count.constant:
            return None
        count *= span.extent
    return Side(start, step or 1, count)


def _over_coordinates(
    condition: Cond, point: Sequence[Expr], moving: Sequence[Expr], ranges: dict[Any, Range]
) -> Cond | None:
    if not condition.uses(ranges):
        return condition
    if not isinstance(condition, ex.Comparison):
        return None
    own = condition.expr.partition(ranges)[0]
    for position, part in enumerate(moving):
        for sign in (1, -1):
            if own == part * sign:
                return condition.build(condition.expr + (var(coordinate(position)) - point[position]) * sign)
    return None
