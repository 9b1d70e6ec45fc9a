"""Where each of our primitives is defined, so that only those in use are imported."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from xtir.errors import ScheduleError
from xtir.passes.primitive import PRIMITIVES, Primitive

_MODULES = {
    "queries": ("get_block", "get_loops", "get_child_blocks", "get_producers", "get_consumers"),
    "sampling": ("sample_categorical", "sample_perfect_tile"),
    "split": ("split",),
    "fuse": ("fuse",),
    "reorder": ("reorder",),
    "loop_kinds": ("parallel", "vectorize", "unroll", "bind"),
    "annotate": ("annotate", "unannotate"),
    "cache_read": ("cache_read",),
    "cache_write": ("cache_write",),
    "compute_at": ("compute_at",),
    "reverse_compute_at": ("reverse_compute_at",),
    "decompose_reduction": ("decompose_reduction",),
    "transform_layout": ("transform_layout",),
}
BUILT_IN = {name: f"xtir.passes.{module}" for module, names in _MODULES.items() for name in names}


def pass_name(primitive: str) -> str:
    return "tir-" + primitive.replace("_", "-")


def primitive_names() -> list[str]:
    """Ours, and those that users have defined so far."""
    return list(BUILT_IN | PRIMITIVES)


def find_primitive(name: str) -> Primitive[..., Any]:
    if name in BUILT_IN:
        import_module(BUILT_IN[name])
    if name not in PRIMITIVES:
        raise ScheduleError(
            f'no primitive is named "{name}"', notes=[f"the primitives are: {', '.join(primitive_names())}"]
        )
    return PRIMITIVES[name]
