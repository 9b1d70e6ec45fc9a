"""A kernel's parameter list."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

from xtir.dialects.dtypes import DTYPES
from xtir.errors import ParseError
from xtir.script._frontend.buffers import Handle
from xtir.script._frontend.memory import Layout, make_parameter
from xtir.script._frontend.python import run
from xtir.script._frontend.scopes import Scopes, scalar_type
from xtir.script._frontend.source import parse_python
from xtir.script._frontend.symbols import Deferred, Symbol


def declare_parameters(cx: Scopes, node: ast.FunctionDef, evaluated: Mapping[str, Any]) -> None:
    args = node.args
    if args.vararg or args.kwarg or args.kwonlyargs or args.defaults:
        raise ParseError("a kernel's parameters are positional, and have no defaults")
    if node.returns is not None and ast.unparse(node.returns) not in ("None", "'None'"):
        raise ParseError(
            "a kernel that returns a value is not supported yet", cx.source.location(node.returns)
        )
    later: list[tuple[ast.arg, Handle, Any]] = []
    for param in (*args.posonlyargs, *args.args):
        if param.arg in cx.scope:
            raise ParseError(f"a second parameter is named {param.arg}", cx.source.location(param))
        cx.scope[param.arg] = handle = cx.signature.add_handle(param)
        annotation = cx.at(param, _annotation, cx, param, evaluated.get(param.arg))
        # Scalars come first, since a shape may use one that follows it.
        if isinstance(annotation, ast.Call | ast.Subscript | Deferred):
            later.append((param, handle, annotation))
        else:
            cx.at(param.annotation, _parameter, cx, param, handle, annotation)
    for param, handle, annotation in later:
        cx.at(param.annotation, _parameter, cx, param, handle, annotation)


def _annotation(cx: Scopes, param: ast.arg, evaluated: Any) -> Any:
    if isinstance(evaluated, Symbol | Deferred):
        return evaluated
    node = param.annotation
    if node is None:
        example = f'{param.arg}: T.Buffer((16,), "float32")'
        raise ParseError(f"the parameter {param.arg} needs a type, such as {example}")
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value not in DTYPES:
        quoted = node
        node = run(parse_python, node.value.strip(), "eval").body
        for part in ast.walk(node):
            ast.copy_location(part, quoted)
    return node


def _parameter(cx: Scopes, param: ast.arg, handle: Handle, annotation: Any) -> None:
    kind = cx.evaluate(annotation)
    if isinstance(kind, Layout):
        cx.scope[param.arg] = buffer = make_parameter(cx, handle, kind)
        buffer.rename(param.arg)
    elif isinstance(kind, Symbol) and kind.path == "Buffer":
        raise ParseError('T.Buffer needs a shape, as in T.Buffer((16,), "float32")')
    elif not isinstance(kind, Handle) and not (isinstance(kind, Symbol) and kind.path == "handle"):
        cx.scope[param.arg] = cx.signature.make_scalar(handle, param.arg, scalar_type(kind))
