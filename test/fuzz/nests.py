"""The ways to spell a loop nest: with one block, nested blocks or none; shifted, reversed or tiled."""

from dataclasses import dataclass

from fuzz.program import fill_in

_MARKS = ("parallel", "vectorized", "unroll")


@dataclass(frozen=True)
class Axis:
    name: str
    extent: str
    kind: str = "spatial"
    start: str = "0"
    stop: str | None = None
    """With `start`, the part of the extent that runs. Both may use outer axes."""
    free: bool = True
    """Whether its iterations are independent."""


def indent(lines, depth=1):
    return ["    " * depth + line for line in lines]


def spell_nest(rng, name, axes, body, init=(), where=None, false_mark=False):
    """Lines of TVMScript. With `false_mark`, an axis that is not free may be marked as concurrent."""
    style = rng.choices(["block", "nested", "plain"], [16, 2, 2])[0]
    if style == "nested" and len(axes) > 1 and axes[0].kind == "spatial":
        loops, bindings, guards = _loops(rng, name, axes[:1], false_mark)
        inner = _block(rng, name, axes[1:], body, init, where, false_mark)
        header = _header(f"{name}_outer", axes[:1], bindings, guards)
        return loops + indent(header + indent(inner), len(loops))
    if style == "plain":
        return _plain(rng, name, axes, body, init, where, false_mark)
    return _block(rng, name, axes, body, init, where, false_mark)


def _loops(rng, name, axes, false_mark):
    lines, bindings, guards = [], {}, []
    for axis in axes:
        loop = f"{axis.name[1:]}{name[1:]}"
        start, stop = (fill_in(bound, bindings) for bound in (axis.start, axis.stop or axis.extent))
        whole = start == "0" and axis.stop is None
        form = rng.choices(["plain", "shifted", "reversed", "tiled"], [30, 1, 1, 1])[0] if whole else "plain"
        marked = rng.random() < (0.04 if axis.free else 0.6 * false_mark)
        function = f"T.{rng.choice(_MARKS)}" if marked else "range"
        binding = loop
        if form == "shifted":
            shift = rng.choice([-2, 1, 3])
            start, stop, binding = str(shift), f"{stop} + {shift}", f"({loop} - {shift})"
        elif form == "reversed" and axis.kind == "spatial":
            binding = f"({stop} - 1 - {loop})"
        elif form == "tiled":
            tile = rng.choice([2, 3, 4])
            lines += indent([f"for {loop}t in range(({stop} + {tile - 1}) // {tile}):"], len(lines))
            binding = f"({loop}t * {tile} + {loop})"
            guards.append(f"{binding} < {stop}")
            stop = str(tile)
        bounds = stop if start == "0" else f"{start}, {stop}"
        lines += indent([f"for {loop} in {function}({bounds}):"], len(lines))
        bindings[axis.name] = binding
    return lines, bindings, guards


def _header(name, axes, bindings, guards, lie=False):
    lines = []
    for axis in axes:
        from_start = axis.kind == "reduce" and axis.start.isdigit() and axis.start != "0"
        domain = f"({axis.start}, {axis.extent})" if from_start else axis.extent
        kind = {"spatial": "reduce", "reduce": "spatial"}.get(axis.kind, "spatial") if lie else axis.kind
        lines.append(f"{axis.name} = T.axis.{kind}({domain}, {bindings[axis.name]})")
    lines += [f"T.where({' and '.join(guards)})"] if guards else []
    return [f'with T.block("{name}"):', *indent(lines)]


def _block(rng, name, axes, body, init, where, false_mark):
    loops, bindings, guards = _loops(rng, name, axes, false_mark)
    if where and rng.random() < 0.6:
        guards.append(fill_in(where, bindings))
    elif where:
        body = [f"if {where}:", *indent(body)]
    header = _header(name, axes, bindings, guards, lie=rng.random() < 0.04)
    inside = ["with T.init():", *indent(init)] if init else []
    return loops + indent(header + indent([*inside, *body]), len(loops))


def _plain(rng, name, axes, body, init, where, false_mark):
    first = next((n for n, axis in enumerate(axes) if axis.kind == "reduce"), len(axes))
    if init and all(axis.kind == "reduce" for axis in axes[first:]) and rng.random() < 0.7:
        inner = _plain(rng, name, axes[first:], body, (), where, false_mark)
        return _plain(rng, name, axes[:first], [*init, *inner], (), None, false_mark)
    loops, bindings, guards = _loops(rng, name, axes, false_mark)
    body = [f"if {where}:", *indent(body)] if where else list(body)
    if init:
        starts = [f"{axis.name} == {axis.start}" for axis in axes if axis.kind == "reduce"]
        body = [f"if {' and '.join(starts)}:", *indent(init), *body] if starts else [*init, *body]
    body = [f"if {' and '.join(guards)}:", *indent(body)] if guards else body
    return loops + indent([fill_in(line, bindings) for line in body], len(loops))
