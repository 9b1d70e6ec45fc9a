#!/usr/bin/env python3
"""The fixed costs of using xtir, beside their goals. Exits with 1 if any is missed."""

import argparse
import gc
import os
import subprocess
import sys
import time
import timeit

import numpy as np

import xtir
from xtir.script import from_source

SOURCE = """
@T.prim_func
def add(A: T.Buffer(({n},), "float32"), B: T.Buffer(({n},), "float32"), C: T.Buffer(({n},), "float32")):
    for i in range({n}):
        with T.block("C"):
            vi = T.axis.spatial({n}, i)
            C[vi] = A[vi] + B[vi]
"""
BUILDS = 1000


def import_and_parse_seconds() -> float:
    """The whole life of a fresh process, the interpreter's own start included. Best of five."""
    code = f"import xtir; from xtir.script import from_source; from_source({SOURCE.format(n=8)!r})"

    def once() -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], check=True)
        return time.perf_counter() - start

    return min(once() for _ in range(5))


def call_microseconds() -> float:
    """With every check, and the GIL released and retaken. Best of 200 runs of 5,000 calls."""
    kernel = xtir.build(from_source(SOURCE.format(n=8)))
    a, b, c = (np.full(8, value, np.float32) for value in (1, 2, 0))
    scope = {"kernel": kernel, "a": a, "b": b, "c": c}
    seconds = min(timeit.repeat("kernel(a, b, c)", globals=scope, number=5000, repeat=200)) / 5000
    assert (c == 3).all()
    return seconds * 1e6


def growth_megabytes() -> float:
    """Each kernel is different, and is parsed, built, called and dropped."""

    def build_and_call(n: int) -> None:
        kernel = xtir.build(from_source(SOURCE.format(n=n)))
        kernel(*np.zeros((3, n), np.float32))

    # The first builds page in LLVM's own code, which is not growth.
    for n in range(1, 21):
        build_and_call(n)
    before = resident_megabytes()
    for n in range(21, 21 + BUILDS):
        build_and_call(n)
    return resident_megabytes() - before


def resident_megabytes() -> float:
    gc.collect()
    if os.path.exists("/proc/self/statm"):
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])) * 1024 / 1e6


FIGURES = {
    "import": ("import and parse in a fresh process", import_and_parse_seconds, 0.7, "s"),
    "call": ("a call with three arrays", call_microseconds, 0.5, "us"),
    "growth": (f"memory growth over {BUILDS:,} builds", growth_megabytes, 30, "MB"),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=FIGURES, help="measure just this")
    only = parser.parse_args().only
    missed = False
    for label, measure, goal, unit in [FIGURES[only]] if only else FIGURES.values():
        value = measure()
        missed |= value > goal
        verdict = "MISSED" if value > goal else "ok"
        print(f"{label:<38}{value:6.2f} {unit:<3} goal {goal:>3} {unit:<3} {verdict}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
