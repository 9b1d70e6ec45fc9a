"""The entry point through which `xdsl-opt` finds xtir. Every xDSL tool imports it, so it loads nothing."""

from __future__ import annotations

from xdsl.ir import Dialect
from xdsl.universe import Universe

from xtir.pass_table import all_passes


def _tir() -> Dialect:
    from xtir.dialects.tir import TIR

    return TIR


def _sched() -> Dialect:
    from xtir.dialects.sched import SCHED

    return SCHED


UNIVERSE = Universe(all_dialects={"tir": _tir, "sched": _sched}, all_passes=all_passes())
