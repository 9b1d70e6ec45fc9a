"""The steps that a schedule took, as data."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from xtir.passes._parameters import map_leaves
from xtir.passes.catalog import BUILT_IN, find_primitive
from xtir.schedule.handles import BlockHandle, Handle, LoopHandle, Sample

if TYPE_CHECKING:
    from xtir.schedule.schedule import Schedule


@dataclass(frozen=True, eq=False)
class Instruction:
    """One step. `arguments` hold handles, samples and plain values; `result` is what the step returned."""

    name: str
    arguments: Mapping[str, Any]
    result: Any
    function: str | None = None
    """The function that the step was told to look in, if it was."""

    @property
    def outputs(self) -> list[Any]:
        found: list[Any] = []
        map_leaves(self.result, Handle | Sample, found.append)
        return found


@dataclass(frozen=True, eq=False)
class Trace:
    """Immutable. It prints as Python that takes the same steps on a `Schedule` named `sch`."""

    instructions: tuple[Instruction, ...] = ()

    def __len__(self) -> int:
        return len(self.instructions)

    def __iter__(self) -> Iterator[Instruction]:
        return iter(self.instructions)

    def __str__(self) -> str:
        return "\n".join(self.as_python())

    def show(self) -> None:
        print(self)

    def as_python(self) -> list[str]:
        names: dict[int, str] = {}
        return [_python_line(instruction, names) for instruction in self]

    def apply_to_schedule(self, sch: Schedule) -> None:
        """Take the same steps, with the same decisions. If one is refused, all are undone."""
        values: dict[int, Any] = {}
        with sch.attempt():
            for step in self:
                arguments = map_leaves(step.arguments, Handle | Sample, lambda old: values.get(id(old), old))
                replayed = sch._step(step.name, arguments, step.function)
                values.update((id(old), new) for old, new in zip(step.outputs, replayed.outputs))


def _python_line(step: Instruction, names: dict[int, str]) -> str:
    def spell(value: Any) -> str:
        if id(value) in names:
            return names[id(value)]
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(spell, value))}]"
        if isinstance(value, Mapping):
            return f"{{{', '.join(f'{spell(key)}: {spell(item)}' for key, item in value.items())}}}"
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)

    words = [] if step.name in BUILT_IN else [spell(step.name)]
    parameters = [p for p in find_primitive(step.name).parameters if not p.supplied]
    last_positional = max((n for n, p in enumerate(parameters) if p.variadic), default=-1)
    for position, parameter in enumerate(parameters):
        value = step.arguments[parameter.name]
        if position <= last_positional:
            words += map(spell, value if parameter.variadic else [value])
        elif parameter.required or type(value) is not type(parameter.default) or value != parameter.default:
            words.append(f"{parameter.name}={spell(value)}")
    words += [] if step.function is None else [f"func_name={spell(step.function)}"]
    call = f"sch.{step.name if step.name in BUILT_IN else 'apply'}({', '.join(words)})"
    for output in step.outputs:
        prefix = "l" if isinstance(output, LoopHandle) else "b" if isinstance(output, BlockHandle) else "v"
        names[id(output)] = f"{prefix}{len(names)}"
    if not step.outputs:
        return call
    if not isinstance(step.result, list | tuple):
        return f"{spell(step.result)} = {call}"
    targets = ", ".join(_targets(item, names) for item in step.result)
    return f"({targets},) = {call}" if len(step.result) == 1 else f"{targets} = {call}"


def _targets(result: Any, names: dict[int, str]) -> str:
    if isinstance(result, list | tuple):
        return f"[{', '.join(_targets(item, names) for item in result)}]"
    return names.get(id(result), "_")
