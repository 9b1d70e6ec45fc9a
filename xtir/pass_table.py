"""The name of every pass of ours. A pass's module is imported when the pass is first asked for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module

from xdsl.passes import ModulePass

_STAGES = {
    "tir-check-bounds": "check_bounds.CheckBoundsPass",
    "tir-attach-alignment": "align_storage.AttachAlignmentPass",
    "tir-lower-blocks": "lower_blocks.LowerBlocksPass",
    "tir-resolve-loop-kinds": "resolve_loop_kinds.ResolveLoopKindsPass",
    "tir-lower-assumptions": "lower_assumptions.LowerAssumptionsPass",
    "tir-simplify": "simplify.SimplifyPass",
    "tir-compact-buffers": "compact_buffers.CompactBuffersPass",
    "tir-align-storage": "align_storage.AlignStoragePass",
    "tir-size-vectors": "size_vectors.SizeVectorsPass",
    "tir-partition-loops": "partition_loops.PartitionLoopsPass",
    "tir-lower-vectors": "lower_vectors.LowerVectorsPass",
    "tir-legalize-arithmetic": "legalize_arithmetic.LegalizeArithmeticPass",
    "tir-to-scf": "to_scf.ToScfPass",
    "tir-lower": "pipeline.LowerPass",
}


def _stage(path: str) -> type[ModulePass]:
    module, name = path.split(".")
    return getattr(import_module(f"xtir.lowering.{module}"), name)


def _primitive(name: str) -> type[ModulePass]:
    from xtir.passes._as_pass import as_pass
    from xtir.passes.catalog import find_primitive

    return as_pass(find_primitive(name))


def all_passes() -> dict[str, Callable[[], type[ModulePass]]]:
    """The passes of the primitives, users' included, and then the stages of the lowering."""
    from xtir.passes.catalog import pass_name, primitive_names

    primitives = {pass_name(name): partial(_primitive, name) for name in primitive_names()}
    return primitives | {name: partial(_stage, path) for name, path in _STAGES.items()}
