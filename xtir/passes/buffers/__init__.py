"""Primitives that stage buffers and change how they are stored."""
