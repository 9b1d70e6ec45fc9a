"""A kernel's statements, and the scopes of its names."""

from __future__ import annotations

import ast
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from xdsl.ir import Block, OpResult

from xtir.dialects import rewrite, tir
from xtir.dialects.dtypes import DTYPES, DType
from xtir.errors import Note, ParseError
from xtir.script._frontend.blocks import BlockBuilder, Header, Init
from xtir.script._frontend.buffers import Buffer, Cell, Handle
from xtir.script._frontend.expressions import Evaluator
from xtir.script._frontend.loops import Grid, Launch, Loop
from xtir.script._frontend.memory import Layout, allocate, make_parameter
from xtir.script._frontend.python import run
from xtir.script._frontend.signature import Signature
from xtir.script._frontend.source import Source, parse_python
from xtir.script._frontend.symbols import Deferred, Symbol
from xtir.script._frontend.values import (
    INT32,
    INT64,
    Data,
    Declaration,
    Exact,
    KernelObject,
    Scalar,
    Truth,
    Variable,
    as_dtype,
    as_scalar,
    describe,
)
from xtir.script._frontend.vocabulary import builtin, find_builtin, unsupported

_STATEMENT_NAMES: dict[type[ast.stmt], str] = {
    ast.Return: "return",
    ast.Break: "break",
    ast.Continue: "continue",
    ast.FunctionDef: "a function inside a kernel",
}


@dataclass
class _Suite:
    """The statements of one scope that are still to come, and what to undo at its end."""

    pending: deque[ast.stmt] = field(default_factory=deque)
    rebound: list[tuple[Variable, Any, Any]] = field(default_factory=list)


@dataclass(eq=False)
class _Scoped(KernelObject):
    """A call that takes effect for the body of a `with`."""

    noun = "a with statement's header"

    enter: Callable[[], Any]


class Translator(Evaluator):
    def __init__(
        self, source: Source, node: ast.FunctionDef, names: Mapping[str, Any], trusted: bool
    ) -> None:
        super().__init__(source, node, names, trusted)
        self.statement: ast.stmt = node
        self.signature = Signature(self.emit, self.body)
        self.attributes: dict[str, Any] = {}
        self.root = BlockBuilder(self, "root")
        self.implicit_root: BlockBuilder | None = self.root
        self.blocks = [self.root]
        self._all_blocks = [self.root]
        self._loops: list[Variable] = []
        self._suites = [_Suite()]
        self._definition = node
        self._named_sizes: dict[str, Variable] = {}
        self._in_signature = True
        self._ended: dict[str, Any] = {}
        self._assigned: dict[ast.stmt, set[str]] = {}
        self.emit.place = self.root.op.body

    def function(self, node: ast.FunctionDef, evaluated: Mapping[str, Any]) -> tir.FuncOp:
        self.at(node, self._parameters, node, evaluated)
        self._in_signature = False
        with self._scope():
            self._run(node.body)
        self.at(node, self.root.finish)
        if self.body.first_op is not self.root.op:
            # The bindings of an explicit root read memory.
            outer = tir.BlockOp("root")
            rewrite.move(self.body.ops, outer.body)
            with self.emit.inside(self.body):
                self.emit.add(outer)
        _erase_unused_values(self.body)
        func = self.signature.finish(node.name)
        func.location = self.emit.location_here()
        func.attributes.update(self.attributes)
        for block in self._all_blocks:
            block.declare_regions()
        return func

    def _parameters(self, node: ast.FunctionDef, evaluated: Mapping[str, Any]) -> None:
        args = node.args
        if args.vararg or args.kwarg or args.kwonlyargs or args.defaults:
            raise ParseError("a kernel's parameters are positional, and have no defaults")
        if node.returns is not None and ast.unparse(node.returns) not in ("None", "'None'"):
            raise ParseError(
                "a kernel that returns a value is not supported yet", self.source.location(node.returns)
            )
        later: list[tuple[ast.arg, Handle, Any]] = []
        for param in (*args.posonlyargs, *args.args):
            if param.arg in self.scope:
                raise ParseError(f"a second parameter is named {param.arg}", self.source.location(param))
            self.scope[param.arg] = handle = self.signature.add_handle(param)
            annotation = self.at(param, self._annotation, param, evaluated.get(param.arg))
            # Scalars come first, since a shape may use one that follows it.
            if isinstance(annotation, ast.Call | ast.Subscript | Deferred):
                later.append((param, handle, annotation))
            else:
                self.at(param.annotation, self._parameter, param, handle, annotation)
        for param, handle, annotation in later:
            self.at(param.annotation, self._parameter, param, handle, annotation)

    def _annotation(self, param: ast.arg, evaluated: Any) -> Any:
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

    def _parameter(self, param: ast.arg, handle: Handle, annotation: Any) -> None:
        kind = self.evaluate(annotation)
        if isinstance(kind, Layout):
            self.scope[param.arg] = buffer = make_parameter(self, handle, kind)
            buffer.rename(param.arg)
        elif isinstance(kind, Symbol) and kind.path == "Buffer":
            raise ParseError('T.Buffer needs a shape, as in T.Buffer((16,), "float32")')
        elif not isinstance(kind, Handle) and not (isinstance(kind, Symbol) and kind.path == "handle"):
            self.scope[param.arg] = self.signature.make_scalar(handle, param.arg, _scalar_type(kind))

    def lookup(self, name: str) -> Any:
        if self._in_signature and name not in self.scope and name not in self.names and self._size_type(name):
            self.declare_named_size(name)
        return super().lookup(name)

    def unknown_name(self, name: str) -> ParseError:
        if name not in self._ended:
            return super().unknown_name(name)
        note = Note("it is defined here, for that body only", self.source.location(self._ended[name]))
        return ParseError(f"'{name}' is out of scope", notes=[note])

    def declare_named_size(self, name: str) -> None:
        """A size that a shape names before, or without, a statement such as `n = T.int32()`."""
        variable = self.signature.declare(self._size_type(name) or INT64, name)
        self.scope.maps[-1][name] = self._named_sizes[name] = variable

    def _size_type(self, name: str) -> DType | None:
        """The type that the function's body declares `name` with."""
        for statement in self._definition.body:
            if isinstance(statement, ast.Assign):
                sides = [
                    s.elts if isinstance(s, ast.Tuple) else [s]
                    for s in (statement.targets[0], statement.value)
                ]
                for target, value in zip(*sides):
                    match target, value:
                        case ast.Name(), ast.Call(
                            func=ast.Attribute(attr="int32" | "int64" as word), args=[]
                        ):
                            if target.id == name:
                                return DTYPES[word]
                        case ast.Name(), ast.Call(
                            func=ast.Attribute(attr="var"), args=[ast.Constant(value=word)]
                        ):
                            if target.id == name and word in ("int32", "int64"):
                                return DTYPES[str(word)]
        return None

    def within(self, bindings: list[_Scoped], node: Any) -> Scalar:
        with self._scope():
            for binding in bindings:
                binding.enter()
            return self.evaluate(node, as_scalar)

    def bind(self, variable: Variable, value: Scalar | None, span: tir.Range | None = None) -> None:
        """Give a declared variable a value, to the end of the current scope."""
        self._suites[-1].rebound.append((variable, variable.value, variable.span))
        variable.value, variable.span = value, span

    @contextmanager
    def _scope(self, body: Block | None = None) -> Iterator[None]:
        place, loops = self.emit.place, self._loops
        self.emit.place, self._loops = body or place, list(loops)
        self.scope = self.scope.new_child()
        self._suites.append(suite := _Suite())
        yield
        for variable, value, span in reversed(suite.rebound):
            variable.value, variable.span = value, span
        self._suites.pop()
        self.scope = self.scope.parents
        self.emit.place, self._loops = place, loops

    def _run(self, statements: list[ast.stmt]) -> None:
        pending = self._suites[-1].pending
        pending.extend(statements)
        while pending:
            self.statement = statement = pending.popleft()
            if not _describes_block(statement):
                self.blocks[-1].commit()
            self.at(statement, self._statement, statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign():
                value = self.evaluate(node.value)
                for target in node.targets:
                    for simple, part in list(self.unpack(target, value)):
                        self.at(simple, self._assign, simple, part)
            case ast.For():
                self._for(node)
            case ast.With():
                self._with(node.items, node.body)
            case ast.Expr(value=ast.Constant()) | ast.Pass():
                pass
            case ast.Expr():
                self._discard(self.evaluate(node.value))
            case ast.AugAssign():
                self._update(node)
            case ast.AnnAssign():
                self._annotated(node)
            case ast.If():
                self._if(node)
            case ast.While():
                self._while(node)
            case ast.Assert():
                message = ast.unparse(node.test) if node.msg is None else self.evaluate(node.msg)
                self.emit.add(
                    tir.AssertOp(self.truth(node.test).cond, self.text(message, "an assert's message"))
                )
            case _:
                raise unsupported(_STATEMENT_NAMES.get(type(node), "this kind of statement"))

    def _discard(self, value: Any) -> None:
        if isinstance(value, Launch):
            value.enter(self, None)
        elif isinstance(value, _Scoped):
            value.enter()
        elif isinstance(value, Header | Init | Loop | Grid):
            raise ParseError(
                f"{describe(value)} needs a {'for' if isinstance(value, Loop | Grid) else 'with'} statement"
            )
        elif isinstance(value, Symbol):
            find_builtin(value.path)
            raise ParseError(f"{value} does nothing unless it is called")
        elif isinstance(value, Scalar):
            raise ParseError("this value is not used; assign it, or discard it with T.evaluate")

    def _name(self, target: ast.expr) -> str:
        if not isinstance(target, ast.Name):
            raise ParseError("expected a name", self.source.location(target))
        self._ended[target.id] = target
        return target.id

    def _assign(self, target: ast.expr, value: Any, dtype: DType | None = None) -> None:
        if isinstance(target, ast.Subscript):
            self.evaluate(target.value, self.buffer).store(self.emit, self.indices(target.slice), value)
            return
        name = self._name(target)
        current = self.scope.get(name)
        if isinstance(value, Launch):
            self.scope[name] = value.enter(self, name)
        elif isinstance(value, Layout):
            self._assign(target, allocate(self, value.buffer(), value.annotations))
        elif isinstance(value, Declaration) and not value.name:
            value.rename(name)
            if isinstance(value, Variable) and value.span is None and name in self._named_sizes:
                value = self._named_sizes.pop(name)
            self.scope[name] = value
        elif isinstance(current, Cell) and dtype in (None, current.buffer.dtype):
            self._store_local(name, current, value)
        elif isinstance(current, Variable | Buffer | Handle) and not isinstance(value, Buffer):
            self._refuse_assignment(name, current)
        elif isinstance(value, Scalar | Variable | int | float):
            self._define_local(
                name, value if dtype is None else self.emit.convert(value, dtype), dtype is not None
            )
        elif name in self.scope and name not in self.scope.maps[0] and not isinstance(value, Buffer):
            raise ParseError(f"{name} is fixed while parsing, so an inner body cannot assign it again")
        else:
            self.scope[name] = value

    def _refuse_assignment(self, name: str, current: Any) -> None:
        if isinstance(current, Variable):
            raise ParseError(f"cannot assign to the variable {name}; copy it to a local with another name")
        raise ParseError(f"cannot assign to {name}, which is {describe(current)}; store to an element of it")

    def _define_local(self, name: str, value: Any, annotated: bool) -> None:
        if name in self.scope and name not in self.scope.maps[0] and not annotated:
            raise ParseError(f"{name} is fixed while parsing, so an inner body cannot assign it again")
        if any(name in self._assigned_in(statement) for statement in self._suites[-1].pending):
            self._store_local(name, self._make_cell(name, as_scalar(value).dtype, annotated), value)
            return
        if isinstance(value, Truth) and not value.exact:
            value = Data(self.emit.value(value), value.dtype)
        if isinstance(value, Data) and isinstance(value.value, OpResult) and value.value.name_hint is None:
            tir.hint_name(value.value, name)
        self.scope[name] = value

    def _make_cell(self, name: str, dtype: DType, annotated: bool) -> Cell:
        buffer = allocate(self, Buffer(None, (), dtype))
        buffer.rename(name)
        self.scope[name] = cell = Cell(buffer, annotated)
        return cell

    def _store_local(self, name: str, cell: Cell, value: Any) -> None:
        dtype = as_scalar(value).dtype
        if not cell.annotated and dtype.kind == "float" != cell.buffer.dtype.kind:
            raise ParseError(
                f"{name} is {cell.buffer.dtype} because of its first value, and cannot hold a {dtype}",
                notes=[f"declare it with a type: {name}: T.{dtype} = ..."],
            )
        cell.buffer.store(self.emit, [], value)

    def _assigned_in(self, statement: ast.stmt) -> set[str]:
        if statement not in self._assigned:
            names = self._assigned[statement] = set()
            match statement:
                case ast.Assign(targets=targets):
                    pass
                case ast.AugAssign(target=target) | ast.AnnAssign(target=target):
                    targets = [target]
                case _:
                    targets = []
            for node in (part for target in targets for part in ast.walk(target)):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    names.add(node.id)
            for inner in (*getattr(statement, "body", ()), *getattr(statement, "orelse", ())):
                names |= self._assigned_in(inner)
        return self._assigned[statement]

    def _update(self, node: ast.AugAssign) -> None:
        if not isinstance(target := node.target, ast.Subscript):
            self._assign(target, self.binary(node.op, self.evaluate(target), self.evaluate(node.value)))
            return
        buffer, indices = self.evaluate(target.value, self.buffer), self.indices(target.slice)
        old = buffer.load(self.emit, indices)
        buffer.store(self.emit, indices, self.binary(node.op, old, self.evaluate(node.value)))

    def _annotated(self, node: ast.AnnAssign) -> None:
        name, annotation = self._name(node.target), node.annotation
        head = self.evaluate(annotation.value if isinstance(annotation, ast.Subscript) else annotation)
        if isinstance(head, Symbol) and head.path == "let":
            dtype = (
                self.evaluate(annotation.slice, _scalar_type)
                if isinstance(annotation, ast.Subscript)
                else None
            )
        elif isinstance(head, Layout) or (isinstance(head, Symbol) and head.path == "Buffer"):
            dtype = None
        else:
            dtype = self.evaluate(annotation, _scalar_type)
        if node.value is not None:
            self._assign(node.target, self.evaluate(node.value), dtype)
        elif dtype is None:
            raise ParseError(f"{name} needs a value")
        else:
            self._make_cell(name, dtype, annotated=True)

    def _if(self, node: ast.If) -> None:
        test = self.evaluate(node.test, self.decided)
        if not isinstance(test, KernelObject):
            taken = node.body if self.at(node.test, run, bool, test) else node.orelse
            self._suites[-1].pending.extendleft(reversed(taken))
            return
        op = self.emit.add(tir.IfOp(self.at(node.test, self.emit.truth, test).cond))
        for body, statements in ((op.then_body, node.body), (op.else_body, node.orelse)):
            with self._scope(body):
                self._run(statements)

    def _while(self, node: ast.While) -> None:
        if node.orelse:
            raise unsupported("else on a loop")
        op = self.emit.add(tir.WhileOp())
        with self._scope(op.test):
            self.emit.add(tir.YieldOp(self.emit.value(self.truth(node.test))))
        with self._scope(op.body):
            self._run(node.body)

    def is_loop_header(self, node: ast.Call) -> bool:
        return isinstance(self.statement, ast.For) and self.statement.iter is node

    def _for(self, node: ast.For) -> None:
        if node.orelse:
            raise unsupported("else on a loop")
        loops = self.evaluate(node.iter, self._loops_of)
        targets = node.target.elts if isinstance(node.target, ast.Tuple | ast.List) else [node.target]
        if len(targets) != len(loops):
            message = f"there are {len(loops)} loops, but {len(targets)} loop variables"
            raise ParseError(message, self.source.location(node.target))
        with self._scope():
            for target, loop in zip(targets, loops):
                name = self._name(target)
                if name in self.scope.maps[0] and name != "_":
                    raise ParseError(f"a second loop variable is named {name}", self.source.location(target))
                self.scope[name] = variable = loop.enter(self, name)
                self._loops.append(variable)
            self._run(node.body)

    def _loops_of(self, value: Any) -> list[Loop]:
        if isinstance(value, range):
            return [
                Loop(self.index(value.start), self.index(value.stop), step=int(self.index(value.step).expr))
            ]
        if not isinstance(value, Loop | Grid):
            ranges = "range, T.grid, T.serial, T.parallel, T.vectorized, T.unroll or T.thread_binding"
            raise ParseError(f"a loop runs over {ranges}, not over {describe(value)}")
        return value.loops if isinstance(value, Grid) else [value]

    def _with(self, items: list[ast.withitem], body: list[ast.stmt]) -> None:
        target, value = items[0].optional_vars, self.evaluate(items[0].context_expr)
        if len(items) > 1:
            body = [ast.copy_location(ast.With(items[1:], body), items[1].context_expr)]
        if isinstance(value, Header):
            self._block(value, target, body)
            return
        with self._scope(self.emit.add(tir.InitOp()).body if isinstance(value, Init) else None):
            if isinstance(value, _Scoped):
                value = value.enter()
            elif isinstance(value, Launch) and target is None:
                value.enter(self, None)
            elif not isinstance(value, Init | Launch | Buffer):
                raise ParseError(f"expected T.block or T.init after with, not {describe(value)}")
            if target is not None:
                self._assign(target, value)
            self._run(body)

    def _block(self, header: Header, target: ast.expr | None, body: list[ast.stmt]) -> None:
        has_binds = any(
            _called_name(statement) == "bind" and isinstance(statement, ast.Expr) for statement in body
        )
        automatic = bool(header.domains) and not has_binds
        is_root = header.name == "root" and not automatic and self._is_whole_body()
        with self._scope():
            loops = self._loops_for(header) if automatic else [None] * len(header.domains)
            if is_root:
                block, self.implicit_root = self.root, None
                block.op.location = self.emit.location_here()
            else:
                block = BlockBuilder(self, header.name)
                self._all_blocks.append(block)
            self.blocks.append(block)
            self.emit.place, self._loops = block.op.body, []
            iterators = [
                block.add_iterator(domain, None if loop is None else self.emit.index(loop).expr, domain.dtype)
                for domain, loop in zip(header.domains, loops)
            ]
            if target is not None:
                alone = isinstance(target, ast.Name) and len(iterators) == 1
                for simple, part in self.unpack(target, iterators[0] if alone else iterators):
                    self._assign(simple, part)
            self._run(body)
            self.blocks.pop()
            if not is_root:
                block.finish()

    def _is_whole_body(self) -> bool:
        """Whether the statement at hand ends the function, and only declarations came before it."""
        if self.implicit_root is None or len(self._suites) > 2 or self._suites[-1].pending:
            return False
        body = self.root.op.body
        return self.emit.place is body and all(
            isinstance(op, tir.AllocOp | tir.ViewOp | tir.LoadOp) or rewrite.is_pure(op) for op in body.ops
        )

    def _loops_for(self, header: Header) -> list[Variable]:
        """The loops that the iterators of a 2021 block take when nothing binds them."""
        if not self._loops:
            bounds = ([Exact(bound, domain.dtype) for bound in domain.span] for domain in header.domains)
            return [Loop(start, stop).enter(self, f"i{n}") for n, (start, stop) in enumerate(bounds)]
        if len(self._loops) != len(header.domains):
            raise ParseError(
                f"the block has {len(header.domains)} iterators, but {len(self._loops)} loops around it",
                notes=["bind each iterator with T.bind"],
            )
        return self._loops


def _scalar_type(annotation: Any) -> DType:
    if isinstance(annotation, Variable):
        return annotation.dtype
    if isinstance(annotation, Symbol) and annotation.path not in (*DTYPES, "handle"):
        find_builtin(annotation.path)
    return INT32 if annotation is int else as_dtype("float32" if annotation is float else annotation)


def _called_name(statement: ast.stmt) -> str | None:
    call = statement.value if isinstance(statement, ast.Expr | ast.Assign) else None
    return getattr(call.func, "attr", getattr(call.func, "id", None)) if isinstance(call, ast.Call) else None


def _describes_block(statement: ast.stmt) -> bool:
    """A guess that only saves time: such a statement needs no facts about the block's iterators."""
    return _called_name(statement) in ("spatial", "reduce", "S", "R", "remap", "bind", "where")


def _erase_unused_values(body: Block) -> None:
    for op in reversed([inner for outer in body.ops for inner in rewrite.descendants(outer)]):
        computes = op.results and not isinstance(op, tir.AllocOp | tir.ViewOp)
        if computes and all(result.first_use is None for result in op.results):
            rewrite.erase(op)


@builtin("func_attr")
def _func_attr(cx: Translator, attrs: Any) -> None:
    cx.attributes.update(cx.annotations(attrs))


@builtin("Assert")
def _assert(cx: Translator, condition: Any, message: Any = "assertion failed") -> _Scoped:
    cx.emit.add(tir.AssertOp(cx.emit.truth(condition).cond, cx.text(message, "an assert's message")))
    return _Scoped(lambda: None)


@builtin("let", lazy=True)
def _let(cx: Translator, v: Any, value: Any, body: Any = None) -> Any:
    scoped = _let_statement(cx, cx.evaluate(value), var=cx.evaluate(v))
    return scoped if body is None else cx.within([scoped], body)


@builtin("Let", lazy=True)
def _let_expression(cx: Translator, expr: Any, where: Any) -> Any:
    if not isinstance(bindings := cx.evaluate(where), dict):
        raise ParseError(f"where is a dictionary from variables to values, not {describe(bindings)}")
    return cx.within([_let_statement(cx, value, var=var) for var, value in bindings.items()], expr)


@builtin("LetStmt")
def _let_statement(cx: Translator, value: Any, type_annotation: Any = None, *, var: Any = None) -> _Scoped:
    if var is None:
        typed = (
            as_scalar(value)
            if type_annotation is None
            else cx.emit.convert(value, _scalar_type(type_annotation))
        )
        return _Scoped(lambda: typed)
    if not isinstance(var, Variable) or var.span is not None:
        raise ParseError(f"expected a variable declared with T.var, not {describe(var)}")
    bound = cx.emit.convert(value, var.dtype)
    return _Scoped(lambda: cx.bind(var, bound))
