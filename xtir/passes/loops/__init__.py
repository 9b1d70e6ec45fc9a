"""Primitives that reshape loops."""
