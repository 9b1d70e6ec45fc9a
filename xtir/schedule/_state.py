"""The machinery under `Schedule`: its state, and how one step changes that."""

from __future__ import annotations

import copy
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self, overload

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtir.dialects import tir
from xtir.dialects.locations import location_of
from xtir.dialects.rewrite import descendants
from xtir.errors import Location, ScheduleError
from xtir.passes._parameters import map_leaves, map_operations
from xtir.passes.catalog import find_primitive
from xtir.passes.index_map import IndexMap
from xtir.passes.names import find_function, find_named
from xtir.passes.primitive import Outcome, Primitive, Sampled, ensure_root, owner_of
from xtir.schedule.handles import BlockHandle, BlockView, Handle, LoopHandle, LoopView, Sample
from xtir.schedule.trace import Instruction, Trace
from xtir.script import IRModule, PrimFunc
from xtir.script.function import as_module


@dataclass(frozen=True)
class _Gone:
    """What is left of a handle whose loop or block a step took away."""

    reason: str
    location: Location | None


@dataclass(frozen=True)
class _State:
    """Never edited, nor are its ops: a step makes a new state, so undoing one is keeping the old."""

    funcs: tuple[tir.FuncOp, ...]
    handles: Mapping[Handle, Operation | _Gone] = field(default_factory=dict)
    trace: Trace = field(default_factory=Trace)
    working_on: str | None = None


class ScheduleBase:
    def __init__(
        self,
        mod: PrimFunc | IRModule,
        *,
        seed: int | None = None,
        debug_mask: str | int = "none",
        error_render_level: str = "detail",
        enable_check: bool = True,
    ) -> None:
        """Start from a copy of `mod`. Any `debug_mask` but "none" verifies the IR after every step.

        `error_render_level` and `enable_check` are accepted and change nothing: legality is always checked.
        """
        if not isinstance(mod, PrimFunc | IRModule | tir.FuncOp | ModuleOp):
            raise ScheduleError(
                f"a Schedule starts from a PrimFunc or an IRModule, not from {type(mod).__name__}"
            )
        self._module = as_module(mod)
        funcs = tuple(op for op in self._module.ops if isinstance(op, tir.FuncOp))
        for func in funcs:
            func.detach()
            ensure_root(func)
        self._state = _State(funcs)
        self._verify = debug_mask not in ("none", 0)
        self._random = random.Random(None if seed == -1 else seed)
        self._built: tuple[object, IRModule] | None = None

    @property
    def mod(self) -> IRModule:
        """The program as it is now. Later steps do not change it."""
        if self._built is None or self._built[0] is not self._state.funcs:
            module = self._module.clone()
            module.body.block.add_ops(func.clone() for func in self._state.funcs)
            self._built = self._state.funcs, IRModule(module)
        return self._built[1]

    @property
    def trace(self) -> Trace:
        return self._state.trace

    def work_on(self, func_name: str) -> None:
        """Look for blocks by name in this function from now on."""
        self._state = replace(self._state, working_on=find_function(self._state.funcs, func_name).name_hint)

    def copy(self) -> Self:
        """An independent schedule in the same state, on which the handles so far work too."""
        other = copy.copy(self)
        other._random, other._built = random.Random(self.fork_seed()), None
        return other

    def seed(self, seed: int) -> None:
        self._random.seed(seed)

    def fork_seed(self) -> int:
        return self._random.randrange(1, 2**31)

    def show(self) -> None:
        """Print an outline of the loops and blocks."""
        from xtir.script.outline import outline

        print(outline(self.mod.op), end="")

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Undo every step inside the `with` if anything is raised there. The exception goes on."""
        state, draws = self._state, self._random.getstate()
        try:
            yield
        except BaseException:
            self._state = state
            self._random.setstate(draws)
            raise

    @overload
    def get(self, handle: LoopHandle) -> LoopView: ...
    @overload
    def get(self, handle: BlockHandle) -> BlockView: ...
    @overload
    def get(self, handle: int) -> int: ...
    def get(self, handle: LoopHandle | BlockHandle | int) -> LoopView | BlockView | int:
        """What a handle stands for now."""
        if isinstance(handle, int):
            return int(handle)
        op = self._resolve(handle)
        return LoopView(op) if isinstance(op, tir.ForOp) else BlockView(op)  # pyright: ignore[reportArgumentType]

    def apply(
        self, primitive: str | Primitive[..., Any], /, *args: Any, func_name: str | None = None, **kwargs: Any
    ) -> Any:
        """Take a step with any primitive, a user's own included."""
        found = primitive if isinstance(primitive, Primitive) else find_primitive(primitive)
        try:
            bound = found.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise ScheduleError(f"{found.name}: {error}") from None
        bound.apply_defaults()
        return self._step(found.name, bound.arguments, func_name).result

    def _resolve(self, handle: Any) -> Operation:
        if not isinstance(handle, Handle):
            raise ScheduleError(f"expected a handle to a loop or a block, not {handle!r}")
        op = self._state.handles.get(handle)
        if op is None:
            raise ScheduleError(f"{handle} is from another schedule, or from a step that was undone")
        if isinstance(op, _Gone):
            raise ScheduleError(op.reason, op.location)
        return op

    def _step(self, name: str, given: Mapping[str, Any], func_name: str | None) -> Instruction:
        primitive, state = find_primitive(name), self._state
        func_name = state.working_on if func_name is None else func_name
        searched = state.funcs if func_name is None else [find_function(state.funcs, func_name)]
        named: list[str] = []

        def lookup(text: str, kinds: tuple[type, ...]) -> Operation:
            named.append(text)
            return find_named(searched, text, kinds)

        resolved = map_leaves(given, Handle, self._resolve)
        parameters = [p for p in primitive.parameters if not p.supplied]
        arguments = {p.name: p.convert(resolved[p.name], lookup, name) for p in parameters}
        func = owner_of(arguments)
        wants_function = func is None and any(p.type is tir.FuncOp for p in primitive.parameters)
        if wants_function:
            func = _only_function(searched, name, arguments)
        with self.attempt():
            outcome = primitive.run(func, arguments, self._random, self._verify)
        recorded = {key: _recorded(value, arguments[key]) for key, value in given.items()}
        return self._commit(name, func, outcome, recorded, func_name if named or wants_function else None)

    def _commit(
        self,
        name: str,
        func: tir.FuncOp | None,
        outcome: Outcome,
        arguments: dict[str, Any],
        func_name: str | None,
    ) -> Instruction:
        state, result = self._state, outcome.result
        funcs, handles = state.funcs, dict(state.handles)
        if func is not None and outcome.func is not None and outcome.func is not func:
            funcs = tuple(outcome.func if old is func else old for old in funcs)
            replaced = set(descendants(func))
            for handle, op in state.handles.items():
                if isinstance(op, tir.ForOp | tir.BlockOp) and op in replaced:
                    what = f"loop {op.name_hint}" if isinstance(op, tir.ForOp) else f'block "{op.name_hint}"'
                    reason = f"{what} is gone: step {len(state.trace) + 1}, {name}, took it away"
                    handles[handle] = outcome.ops.get(op) or _Gone(reason, location_of(op))

        def new_handle(op: tir.ForOp | tir.BlockOp) -> Handle:
            handle = (LoopHandle if isinstance(op, tir.ForOp) else BlockHandle)(op.name_hint)
            handles[handle] = op
            return handle

        if isinstance(result, Sampled):
            arguments["decision"] = copy.deepcopy(result.decision)
            result = map_leaves(result.value, int, Sample)
        result = map_operations(result, new_handle)
        # The caller may edit the list that it gets.
        step = Instruction(
            name, arguments, copy.copy(result) if isinstance(result, list) else result, func_name
        )
        self._state = replace(state, funcs=funcs, handles=handles, trace=Trace((*state.trace, step)))
        return replace(step, result=result)


def _only_function(funcs: Any, name: str, arguments: Mapping[str, Any]) -> tir.FuncOp:
    if len(funcs) == 1:
        return funcs[0]
    if name == "get_block":
        op = find_named(funcs, arguments["name"], (tir.BlockOp,))
        return next(func for func in funcs if func.is_ancestor(op))
    raise ScheduleError(f"{name}: there are {len(funcs)} functions; choose one with func_name or work_on")


def _recorded(given: Any, converted: Any) -> Any:
    """An argument as the trace keeps it: handles, samples and names as given, and all else as plain data."""
    if isinstance(given, Handle | Sample) or isinstance(converted, Operation):
        return given
    if isinstance(given, list | tuple) and isinstance(converted, list | tuple):
        return tuple(_recorded(a, b) for a, b in zip(given, converted))
    return converted if isinstance(converted, IndexMap) else copy.deepcopy(converted)
