"""Traces as `sched` ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntAttr, ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Attribute, SSAValue

from xtir.dialects import sched
from xtir.dialects.annotations import from_attribute
from xtir.dialects.locations import location_of
from xtir.dialects.mlir import parse_module
from xtir.errors import ParseError
from xtir.schedule._plain import Names, plain_steps, read_step
from xtir.schedule.instruction import Instruction
from xtir.script import IRModule

_TYPES = {"b": sched.BlockType(), "l": sched.LoopType(), "v": sched.SampleType()}
_PREFIXES: dict[Attribute, str] = {type: prefix for prefix, type in _TYPES.items()}


def mlir_text(steps: Sequence[Instruction]) -> str:
    values: dict[str, SSAValue] = {}
    return f"{IRModule(ModuleOp([_op(step, values) for step in plain_steps(steps)]))}\n"


def _op(step: dict[str, Any], values: dict[str, SSAValue]) -> sched.ApplyOp:
    handles: list[SSAValue] = []
    results: list[str] = []

    def attribute(value: Any) -> Attribute:
        match value:
            case list():
                return ArrayAttr(map(attribute, value))
            case {"ref": name}:
                handles.append(values[name])
                return sched.SlotAttr.of(len(handles) - 1)
            case {"lambda": text}:
                return sched.MapAttr(StringAttr(text))
            case {"float": text}:
                return sched.literal(float(text))
            case {"dict": items}:
                return DictionaryAttr({key: attribute(item) for key, item in items.items()})
            case dict():
                ((sign, sides),) = value.items()
                return sched.FormulaAttr(StringAttr(sign), *map(attribute, sides))
            case _:
                return sched.literal(value)

    def shape(result: Any) -> Attribute:
        if not isinstance(result, str):
            return UnitAttr() if result is None else ArrayAttr(map(shape, result))
        results.append(result)
        return sched.SlotAttr.of(len(results) - 1)

    arguments = {key: attribute(value) for key, value in step["arguments"].items()}
    grouping = shape(step.get("results"))
    types = [_TYPES[name[0]] for name in results]
    op = sched.ApplyOp(step["primitive"], arguments, handles, grouping, types, step.get("function"))
    for name, result in zip(results, op.results):
        result.name_hint, values[name] = name, result
    return op


def read_mlir(text: str, name: str) -> tuple[Instruction, ...]:
    module = parse_module(text, name)
    ops = [op for op in module.walk() if isinstance(op, sched.ApplyOp)]
    if not ops and (other := module.body.block.first_op) is not None:
        raise ParseError("this is a program, and the file holds no sched.apply", location_of(other))
    results = (result for op in ops for result in op.results)
    labels: dict[SSAValue, str] = {value: f"{_PREFIXES[value.type]}{n}" for n, value in enumerate(results)}
    names, steps = Names(), []
    for op in ops:
        step = {
            "primitive": op.primitive.data,
            "arguments": _plain(op.arguments, [{"ref": labels.get(value, "?")} for value in op.handles])[
                "dict"
            ],
            "results": _plain(op.shape, [labels[value] for value in op.results]),
            "function": None if op.function is None else op.function.data,
        }
        steps.append(read_step(step, names, location_of(op)))
    return tuple(steps)


def _plain(value: Attribute, slots: Sequence[Any]) -> Any:
    match value:
        case sched.SlotAttr():
            return slots[value.index]
        case sched.MapAttr():
            return {"lambda": value.text.data}
        case sched.FormulaAttr():
            return {value.sign.data: [_plain(value.left, slots), _plain(value.right, slots)]}
        case ArrayAttr():
            return [_plain(item, slots) for item in value.data]
        case DictionaryAttr():
            return {"dict": {key: _plain(item, slots) for key, item in value.data.items()}}
        case UnitAttr():
            return None
        case _:
            return value.data if isinstance(value, IntAttr) else from_attribute(value)
