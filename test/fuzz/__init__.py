"""A differential fuzzer: random programs, random schedules, and the interpreter as the oracle.

PYTHONPATH=test python -m fuzz --count 1000 -j 2
"""
