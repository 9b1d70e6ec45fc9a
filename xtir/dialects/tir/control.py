"""Loops, conditions and assertions."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from typing import Self

from xdsl.dialects.builtin import StringAttr, i1
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    lazy_traits_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, NoTerminator, Pure, RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException

from xtir.dialects.dtypes import INDEX
from xtir.dialects.expr import Cond, Expr, ExprLike, as_expr
from xtir.dialects.tir import syntax
from xtir.dialects.tir.base import ExprOp, Range, hint_name


class LoopKind(StrEnum):
    """A kind changes speed only: the meaning of a loop is always the serial one."""

    SERIAL = "serial"
    PARALLEL = "parallel"
    VECTORIZED = "vectorized"
    UNROLLED = "unrolled"
    THREAD = "thread"


THREAD_AXES = (
    *(f"{level}.{axis}" for level in ("blockIdx", "threadIdx", "vthread") for axis in "xyz"),
    "vthread",
)


@irdl_op_definition
class ForOp(ExprOp):
    """A counted loop. Its attributes are its annotations.

    tir.for %i = 0 to 128 { ... }
    tir.for parallel %i_0 = 0 to (%n + 31) floordiv 32 { ... }
    tir.for thread "threadIdx.x" %t = 0 to 256 { ... }
    """

    name = "tir.for"

    symbols = var_operand_def()
    var_name = prop_def(StringAttr)
    loop_kind = prop_def(StringAttr)
    thread_axis = opt_prop_def(StringAttr)
    region = region_def("single_block")

    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    def __init__(
        self,
        name: str,
        start: ExprLike,
        stop: ExprLike,
        kind: LoopKind = LoopKind.SERIAL,
        thread: str | None = None,
        body: Block | None = None,
    ) -> None:
        self._build((as_expr(start), as_expr(stop)), bodies=[body or Block(arg_types=[INDEX])])
        self.name_hint = name
        self.set_kind(kind, thread)

    @property
    def body(self) -> Block:
        return self.regions[0].block

    @property
    def var(self) -> BlockArgument:
        return self.body.args[0]

    @property
    def name_hint(self) -> str:
        return self.var_name.data

    @name_hint.setter
    def name_hint(self, name: str) -> None:
        self.var_name = StringAttr(name)
        hint_name(self.var, name)

    @property
    def range(self) -> Range:
        return Range(*self.exprs)

    @property
    def start(self) -> Expr:
        return self.exprs[0]

    @property
    def stop(self) -> Expr:
        return self.exprs[1]

    @property
    def extent(self) -> Expr:
        return self.range.extent

    @property
    def kind(self) -> LoopKind:
        return LoopKind(self.loop_kind.data)

    @property
    def thread(self) -> str | None:
        return None if self.thread_axis is None else self.thread_axis.data

    def set_kind(self, kind: LoopKind, thread: str | None = None) -> None:
        self.loop_kind = StringAttr(kind.value)
        self.thread_axis = None if thread is None else StringAttr(thread)

    def verify_(self) -> None:
        self._verify_exprs((Expr, Expr))
        if self.body.arg_types != (INDEX,):
            raise VerifyException("a loop has one variable, of type index")
        if self.loop_kind.data not in tuple(LoopKind):
            raise VerifyException(f"unknown loop kind; the kinds are {', '.join(LoopKind)}")
        if (self.kind == LoopKind.THREAD) != (self.thread is not None):
            raise VerifyException("a loop has a thread axis exactly when its kind is thread")
        if self.thread not in (None, *THREAD_AXES):
            raise VerifyException(
                f'unknown thread axis "{self.thread}"; the axes are {", ".join(THREAD_AXES)}'
            )

    def print(self, printer: Printer) -> None:
        printer.print_string(" " if self.kind == LoopKind.SERIAL else f" {self.kind} ")
        if self.thread is not None:
            printer.print_string_literal(self.thread)
            printer.print_string(" ")
        syntax.print_definition(printer, self.var, self.name_hint)
        printer.print_string(" = ")
        syntax.print_range(printer, *self.range)
        syntax.print_annotations(printer, self)
        syntax.print_body(printer, self.region)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        at = parser.pos
        word = parser.parse_optional_identifier() or "serial"
        if word not in tuple(LoopKind):
            parser.raise_error(f"unknown loop kind '{word}'; the kinds are {', '.join(LoopKind)}", at)
        thread = parser.parse_str_literal() if word == LoopKind.THREAD else None
        argument, name = syntax.parse_definition(parser)
        parser.parse_punctuation("=")
        start, stop = syntax.ExprParser(parser).range()
        annotations = syntax.parse_annotations(parser)
        op = cls(
            name, start, stop, LoopKind(word), thread, syntax.parse_body(parser, [argument.resolve(INDEX)])
        )
        op.attributes.update(annotations)
        return op


@irdl_op_definition
class YieldOp(IRDLOperation):
    """Ends an arm of a `tir.if` that has results, or the test of a `tir.while`."""

    name = "tir.yield"

    values = var_operand_def()

    traits = lazy_traits_def(lambda: (IsTerminator(), Pure(), HasParent(IfOp, WhileOp)))

    def __init__(self, *values: SSAValue) -> None:
        Operation.__init__(self, operands=values)

    def print(self, printer: Printer) -> None:
        printer.print_string(" " * bool(self.values))
        printer.print_list(self.values, printer.print_ssa_value)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        values = parser.parse_optional_undelimited_comma_separated_list(
            lambda: syntax.parse_optional_value(parser), lambda: syntax.parse_value(parser)
        )
        return cls(*values or ())


def _verify_yield(body: Block, types: Sequence[Attribute]) -> None:
    last = body.last_op
    if body.args:
        raise VerifyException("this body takes no arguments")
    if not types and isinstance(last, YieldOp):
        raise VerifyException("a body that gives no value does not end in tir.yield")
    if types and not (isinstance(last, YieldOp) and tuple(last.operand_types) == tuple(types)):
        raise VerifyException(f"the body must end in a tir.yield of ({', '.join(map(str, types))})")


@irdl_op_definition
class IfOp(ExprOp):
    """Runs one arm. With results it is `T.if_then_else`.

    tir.if %i < 100 and %flag { ... } else { ... }
    %x = tir.if 1 <= %i : f32 { ... tir.yield %a } else { ... tir.yield %b }
    """

    name = "tir.if"

    symbols = var_operand_def()
    outputs = var_result_def()
    then_region = region_def("single_block")
    else_region = region_def("single_block")

    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    def __init__(
        self,
        condition: Cond,
        result_types: Sequence[Attribute] = (),
        then_body: Block | None = None,
        else_body: Block | None = None,
    ) -> None:
        self._build((condition,), (), result_types, (then_body or Block(), else_body or Block()))

    @property
    def condition(self) -> Cond:
        return self.exprs[0]

    @property
    def then_body(self) -> Block:
        return self.regions[0].block

    @property
    def else_body(self) -> Block:
        return self.regions[1].block

    def verify_(self) -> None:
        self._verify_exprs((Cond,))
        _verify_yield(self.then_body, self.result_types)
        _verify_yield(self.else_body, self.result_types)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        syntax.print_expr(printer, self.condition)
        if self.results:
            printer.print_string(" : ")
            printer.print_list(self.result_types, printer.print_attribute)
        syntax.print_annotations(printer, self)
        syntax.print_body(printer, self.then_region)
        if self.else_body.first_op is not None:
            printer.print_string(" else")
            syntax.print_body(printer, self.else_region)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = syntax.ExprParser(parser).cond()
        types = []
        if parser.parse_optional_punctuation(":"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        annotations = syntax.parse_annotations(parser)
        then_body = syntax.parse_body(parser)
        op = cls(
            condition,
            types,
            then_body,
            syntax.parse_body(parser) if parser.parse_optional_keyword("else") else None,
        )
        op.attributes.update(annotations)
        return op


@irdl_op_definition
class WhileOp(IRDLOperation):
    """Runs its body for as long as its test yields true.

    tir.while { ... tir.yield %more } do { ... }
    """

    name = "tir.while"

    test_region = region_def("single_block")
    region = region_def("single_block")

    traits = traits_def(NoTerminator())

    def __init__(self, test: Block | None = None, body: Block | None = None) -> None:
        Operation.__init__(self, regions=[Region(test or Block()), Region(body or Block())])

    @property
    def test(self) -> Block:
        return self.regions[0].block

    @property
    def body(self) -> Block:
        return self.regions[1].block

    def verify_(self) -> None:
        _verify_yield(self.test, (i1,))
        _verify_yield(self.body, ())

    def print(self, printer: Printer) -> None:
        syntax.print_body(printer, self.test_region)
        printer.print_string(" do")
        syntax.print_body(printer, self.region)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        test = syntax.parse_body(parser)
        parser.parse_keyword("do")
        return cls(test, syntax.parse_body(parser))


@irdl_op_definition
class AssertOp(ExprOp):
    """Stops the kernel with a `KernelError` unless the condition holds.

    tir.assert 1 <= %n, "n must be positive"
    """

    name = "tir.assert"

    symbols = var_operand_def()
    message = prop_def(StringAttr)

    def __init__(self, condition: Cond, message: str) -> None:
        self._build((condition,), message=StringAttr(message))

    @property
    def condition(self) -> Cond:
        return self.exprs[0]

    def verify_(self) -> None:
        self._verify_exprs((Cond,))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        syntax.print_expr(printer, self.condition)
        printer.print_string(", ")
        printer.print_string_literal(self.message.data)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = syntax.ExprParser(parser).cond()
        parser.parse_punctuation(",")
        return cls(condition, parser.parse_str_literal())


@irdl_op_definition
class AssumeOp(ExprOp):
    """The program's promise that a condition holds. Those that open a body tell the analysis about all of it.

    tir.assume %n mod 16 == 0
    """

    name = "tir.assume"

    symbols = var_operand_def()

    def __init__(self, condition: Cond) -> None:
        self._build((condition,))

    @property
    def condition(self) -> Cond:
        return self.exprs[0]

    @property
    def failure(self) -> str:
        """What a running kernel says when the promise is broken."""
        return "this assumption does not hold"

    def verify_(self) -> None:
        self._verify_exprs((Cond,))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        syntax.print_expr(printer, self.condition)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(syntax.ExprParser(parser).cond())
