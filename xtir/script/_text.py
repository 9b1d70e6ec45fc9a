"""TVMScript from text, which is never executed: find the kernels, and the constants that they may use."""

from __future__ import annotations

import ast
import math
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from xtir.dialects import tir
from xtir.dialects.locations import location_of
from xtir.errors import ArgumentError, Location, Note, ParseError
from xtir.script._frontend import translate
from xtir.script._frontend.python import PythonEvaluator, Unavailable, Unsupported
from xtir.script._frontend.source import Source
from xtir.script._frontend.symbols import ROOT, Symbol
from xtir.script.function import IRModule, PrimFunc

_KERNEL_MARKS = ("prim_func", "ir_module", "tir")
_MATH_NAMES = "pi e tau inf nan sqrt exp log log2 log10 sin cos tan tanh erf floor ceil pow gcd"
_MODULES = {
    "math": SimpleNamespace(**{name: getattr(math, name) for name in _MATH_NAMES.split()}),
    "numpy": SimpleNamespace(pi=math.pi, e=math.e, inf=math.inf, nan=math.nan),
    "tvm": ROOT,
    "xtir": ROOT,
}
_PREDEFINED: dict[str, Any] = {
    **dict.fromkeys(("T", "I", "tir", "tirx", "ty"), ROOT),
    **_MODULES,
    **{f.__name__: f for f in (range, len, min, max, abs, int, float, bool, str, tuple, list)},
}


def from_source(
    text: str, name: str = "<source>", *, values: Mapping[str, Any] | None = None
) -> PrimFunc | IRModule:
    """Parse TVMScript. Several functions, or a class of them, give a module.

    `name` is the file's name in errors. The kernels see `values`, which win over the text's own constants.
    """
    if not isinstance(text, str):
        raise ArgumentError(f"expected TVMScript text, not a value of type {type(text).__name__}")
    if not isinstance(values, Mapping | None):
        raise ArgumentError(f"values is a dictionary, not a value of type {type(values).__name__}")
    reader = _Reader(Source(str(name), text), values or {})
    reader.read()
    functions = list(reader.functions.values())
    return (
        PrimFunc(functions[0])
        if len(functions) == 1 and not reader.has_class
        else IRModule(ModuleOp(functions))
    )


class _Reader:
    def __init__(self, source: Source, values: Mapping[str, Any]) -> None:
        self.source = source
        self.constants: dict[str, Any] = {}
        self.names = ChainMap(dict(values), self.constants, _PREDEFINED)
        self.functions: dict[str, tir.FuncOp] = {}
        self.has_class = False

    def read(self) -> None:
        statements = self.source.statements
        for statement in statements:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                self._import(statement)
        decorated = next((node for node in _definitions(statements) if self._is_marked(node)), None)
        for node in statements:
            if not isinstance(node, ast.FunctionDef | ast.ClassDef) or node.name in self.names:
                continue
            if decorated is None or self._is_marked(node):
                self.constants[node.name] = Unsupported("a call of one kernel from another")
        self._read_suite(statements, every_def=decorated is None)
        if self.functions or self.has_class:
            return
        if decorated is None:
            raise ParseError("there is no kernel here: expected a def", Location(self.source.file, 1, 1))
        raise ParseError(
            "a kernel in text must be at the top level, or in a class there",
            self.source.location(decorated),
            ["the text is never executed; import the file to run the code around this kernel"],
        )

    def _read_suite(self, statements: list[ast.stmt], every_def: bool) -> None:
        for statement in statements:
            match statement:
                case ast.FunctionDef() if every_def or self._is_marked(statement):
                    self._add(statement)
                case ast.FunctionDef() if self._is_marked(statement, ("macro", "inline")):
                    self.constants[statement.name] = Unsupported("T.macro")
                case ast.ClassDef():
                    self._read_class(statement)
                case ast.Import() | ast.ImportFrom():
                    self._import(statement)
                case _:
                    self._define(statement)

    def _read_class(self, node: ast.ClassDef) -> None:
        has_kernels = any(isinstance(s, ast.FunctionDef) and self._is_marked(s) for s in node.body)
        if has_kernels or self._is_marked(node):
            self.has_class = True
            outer = dict(self.constants)
            self._read_suite(node.body, every_def=not has_kernels)
            self.constants.clear()
            self.constants.update(outer)

    def _add(self, node: ast.FunctionDef) -> None:
        if first := self.functions.get(node.name):
            note = Note("the first is here", location_of(first))
            raise ParseError(f"a second function is named {node.name}", self.source.location(node), [note])
        self.functions[node.name] = translate(self.source, node, self.names)

    def _is_marked(self, node: ast.FunctionDef | ast.ClassDef, marks: Sequence[str] = _KERNEL_MARKS) -> bool:
        for decorator in node.decorator_list:
            match decorator.func if isinstance(decorator, ast.Call) else decorator:
                case ast.Attribute(attr=word):
                    pass
                case ast.Name(id=word):
                    word = alias.path if isinstance(alias := self.names.get(word), Symbol) else word
                case _:
                    continue
            if word in marks:
                return True
        return False

    def _import(self, statement: ast.Import | ast.ImportFrom) -> None:
        for alias in statement.names:
            if isinstance(statement, ast.ImportFrom):
                path, name = [*(statement.module or "").split("."), alias.name], alias.asname or alias.name
            else:
                path = alias.name.split(".")[: None if alias.asname else 1]
                name = alias.asname or path[0]
            value = _MODULES.get(path[0])
            for word in path[1:]:
                value = None if value is None or word.startswith("_") else getattr(value, word, None)
            if value is not None:
                self.constants[name] = value
            elif name not in _PREDEFINED:
                self.constants[name] = Unavailable(
                    Note("it is imported here", self.source.location(statement))
                )

    def _define(self, statement: ast.stmt) -> None:
        """Follow a simple assignment. Whatever any other statement might change is no longer a constant."""
        evaluator = PythonEvaluator(self.source, self.names, trusted=False)
        note = Note("it is set here", self.source.location(statement))
        try:
            match statement:
                case ast.Assign(targets=targets, value=node):
                    value = evaluator.evaluate(node)
                case ast.AnnAssign(target=target, value=ast.expr() as node):
                    targets, value = [target], evaluator.evaluate(node)
                case ast.AugAssign(target=ast.Name() as target):
                    old, operand = evaluator.evaluate(target), evaluator.evaluate(statement.value)
                    targets, value = [target], evaluator.binary(statement.op, old, operand)
                case _:
                    targets = value = None
            if targets is not None:
                pairs = [pair for target in targets for pair in evaluator.unpack(target, value)]
                if all(isinstance(target, ast.Name) for target, _ in pairs):
                    self.constants.update((ast.unparse(target), value) for target, value in pairs)
                    return
        except ParseError as error:
            note = Note(error.message, error.location or note.location)
        except RecursionError:
            pass
        self.constants.update(dict.fromkeys(self._changed_names(statement), Unavailable(note)))

    def _changed_names(self, statement: ast.stmt) -> Iterator[str]:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
            yield statement.name
            return
        for node in ast.walk(statement):
            match node:
                case ast.Name(ctx=ast.Store() | ast.Del()) if node.id not in _PREDEFINED:
                    yield node.id
                case (
                    ast.Subscript(value=ast.Name(id=name), ctx=ast.Store() | ast.Del())
                    | ast.Call(func=ast.Attribute(value=ast.Name(id=name)))
                ) if isinstance(self.constants.get(name), list | dict):
                    yield name


def _definitions(statements: list[ast.stmt]) -> Iterator[ast.FunctionDef | ast.ClassDef]:
    for statement in statements:
        yield from (node for node in ast.walk(statement) if isinstance(node, ast.FunctionDef | ast.ClassDef))
