"""The values that `arith` and `math` do not compute: expressions, lane numbers and intrinsics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import StringAttr, VectorType, i1, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from xtir.dialects.dtypes import INDEX, find_dtype, lanes_of, scalar_type, with_lanes
from xtir.dialects.expr import Cond, Expr, flag
from xtir.dialects.tir import syntax
from xtir.dialects.tir.base import ExprOp, is_integer


@irdl_op_definition
class ApplyOp(ExprOp):
    """Computes an expression exactly and wraps it to the result's width; or a condition, as `i1`.

    %x = tir.apply %i * 4 + %j : i32
    %inside = tir.apply %i < %n : i1
    """

    name = "tir.apply"

    symbols = var_operand_def()
    result = result_def()

    traits = traits_def(Pure())

    def __init__(self, expr: Expr | Cond, type: Attribute | None = None) -> None:
        self._build((expr,), result_types=[type or (i1 if isinstance(expr, Cond) else INDEX)])

    @property
    def expr(self) -> Expr | Cond:
        return self.exprs[0]

    def verify_(self) -> None:
        type, lanes = scalar_type(self.result.type), lanes_of(self.result.type)
        self._verify_exprs((Cond if type == i1 else Expr,), vectors=lanes is not None)
        if not is_integer(type):
            raise VerifyException(f"the result is an index or a signless integer, not {type}")
        if any(lanes_of(symbol.type) not in (None, lanes) for symbol in self.symbols):
            raise VerifyException("the operands and the result have different numbers of lanes")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        syntax.print_expr(printer, self.expr)
        syntax.print_type(printer, self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        node, type = syntax.ExprParser(parser).node(), syntax.parse_type(parser)
        if scalar_type(type) == i1 and isinstance(node, Expr) and node.variable is not None:
            node = flag(node.variable)
        return cls(node, type)


@irdl_op_definition
class LanesOp(IRDLOperation):
    """The vector 0, 1, 2, ...: what a vectorized loop's variable becomes.

    %lane = tir.lanes : vector<8xindex>
    """

    name = "tir.lanes"

    result = result_def(VectorType)

    traits = traits_def(Pure())

    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, lanes: int) -> None:
        Operation.__init__(self, result_types=[with_lanes(INDEX, lanes)])

    def verify_(self) -> None:
        if scalar_type(self.result.type) != INDEX:
            raise VerifyException("lane numbers have type index")


INTRINSICS: dict[str, tuple[int, str]] = {
    "floormod": (2, "int"),
    "sigmoid": (1, "float"),
    "q_multiply_shift": (4, "int"),
}
"""The number and the kind of each intrinsic's arguments. All have the type of the result."""


@irdl_op_definition
class CallOp(IRDLOperation):
    """A pure intrinsic, one of `INTRINSICS`.

    %y = tir.call "sigmoid"(%x) : f32
    """

    name = "tir.call"

    arguments = var_operand_def()
    callee = prop_def(StringAttr)
    result = result_def()

    traits = traits_def(Pure())

    def __init__(self, callee: str, arguments: Sequence[SSAValue], type: Attribute) -> None:
        Operation.__init__(
            self, operands=arguments, result_types=[type], properties={"callee": StringAttr(callee)}
        )

    def verify_(self) -> None:
        name, type = self.callee.data, self.result.type
        if name not in INTRINSICS:
            raise VerifyException(f'unknown intrinsic "{name}"; the intrinsics are {", ".join(INTRINSICS)}')
        count, kind = INTRINSICS[name]
        dtype = find_dtype(type)
        if tuple(self.operand_types) != (type,) * count or dtype is None or dtype.kind != kind:
            raise VerifyException(f'"{name}" takes {count} {kind} arguments of the type of its result')
        if name == "q_multiply_shift" and scalar_type(type) != i32:
            raise VerifyException(f'"{name}" works on i32')

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_string_literal(self.callee.data)
        printer.print_operands(self.arguments)
        syntax.print_type(printer, self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        callee = parser.parse_str_literal()
        arguments = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: syntax.parse_value(parser)
        )
        return cls(callee, arguments, syntax.parse_type(parser))
