"""Schedule primitives. Each is one function, from which its `Schedule` step and its `tir-...` pass are made."""

from xtir.passes.index_map import IndexMap
from xtir.passes.primitive import Primitive, Sampled, primitive, refusal

__all__ = ["IndexMap", "Primitive", "Sampled", "primitive", "refusal"]
