"""Primitives that move, merge and reshape blocks."""
