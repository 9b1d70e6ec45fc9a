"""Schedule primitives. Each is one function, from which its `Schedule` step and `tir-...` pass are made.

To define one, see `xtir.passes.primitive`.
"""
