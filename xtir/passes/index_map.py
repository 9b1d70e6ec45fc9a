"""Functions from indices to indices, as data that a trace can print."""

from __future__ import annotations

import ast
import inspect
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xtir.dialects.expr import Expr, as_expr, var
from xtir.errors import ScheduleError

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


@dataclass(repr=False)
class IndexMap:
    """`results` are expressions of `names`. A map from `lambda *indices: ...` gets both when it is first used."""

    names: tuple[str, ...]
    results: tuple[Expr, ...]
    _variadic: Callable[..., Any] | None = None

    @staticmethod
    def from_func(function: Callable[..., Any], ndim: int | None = None) -> IndexMap:
        parameters = inspect.signature(function).parameters.values()
        names = [p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
        if rest := next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), None):
            if ndim is None:
                return IndexMap((), (), function)
            names += [f"{rest}_{n}" for n in range(ndim - len(names))]
        try:
            results = function(*map(var, names))
            return IndexMap(
                tuple(names), tuple(map(as_expr, results if isinstance(results, list | tuple) else [results]))
            )
        except (TypeError, IndexError) as error:
            notes = ["it returns integer expressions of its arguments, made with +, -, *, // and %"]
            raise ScheduleError(f"cannot evaluate the index map: {error}", notes=notes) from None

    @staticmethod
    def parse(text: str) -> IndexMap:
        """From `"lambda i, j: (j // 16, i, j % 16)"`, which is read and not executed."""
        problem = ScheduleError(
            f"cannot read the index map {text!r}",
            notes=['an index map is like "lambda i, j: (j // 16, i, j % 16)"'],
        )
        try:
            tree = ast.parse(text.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError):
            raise problem from None
        if not isinstance(tree, ast.Lambda):
            raise problem
        names = tuple(arg.arg for arg in tree.args.args)

        def read(node: ast.expr) -> Expr:
            match node:
                case ast.Name(id=name) if name in names:
                    return var(name)
                case ast.Constant(value=int(number)):
                    return as_expr(number)
                case ast.UnaryOp(op=ast.USub()):
                    return -read(node.operand)
                case ast.BinOp() if type(node.op) in _OPERATORS:
                    return _OPERATORS[type(node.op)](read(node.left), read(node.right))
                case _:
                    raise problem

        results = tree.body.elts if isinstance(tree.body, ast.Tuple | ast.List) else [tree.body]
        return IndexMap(names, tuple(map(read, results)))

    def for_rank(self, rank: int) -> IndexMap:
        if self._variadic is not None:
            fixed = IndexMap.from_func(self._variadic, rank)
            self.names, self.results, self._variadic = fixed.names, fixed.results, None
        return self

    def __call__(self, *indices: Expr) -> tuple[Expr, ...]:
        values = dict(zip(self.names, indices, strict=True))
        return tuple(result.substitute(values) for result in self.results)

    def __repr__(self) -> str:
        results = ", ".join(map(str, self.results)) + "," * (len(self.results) == 1)
        return f"lambda {', '.join(self.names)}: ({results})"
