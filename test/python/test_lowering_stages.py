"""Each stage's output prints, parses and can be finished, and the last is upstream MLIR."""

import shutil
import subprocess

import pytest
from lowering_fixtures import assert_runs_as_interpreted
from scheduling import random_arguments
from test_lowering_vectors import ELEMENTWISE, REDUCTIONS, kernel_of
from xdsl.context import Context

import xtir
from xtir.compile import emit
from xtir.dialects.mlir import parse_module
from xtir.lowering.pipeline import cpu_stages
from xtir.script import from_source

CONTROL = """
    P = T.alloc_buffer((n,), "bool")
    for i in T.parallel(n):
        assert A[0, i] < 100.0, "large"
        P[i] = A[0, i] > 0.0
    for i in T.unroll(2):
        for j in T.vectorized(n):
            x = T.Cast("int16", A[i, j])
            B[i, j] = T.Cast("bfloat16", T.clz(x) // x) + T.floor(T.Cast("float16", P[n - 1 - j]))
        while S[i] < 3.0:
            S[i] += 1.0"""
PROGRAMS = {
    "control": CONTROL,
    **{name: ELEMENTWISE[name] for name in ("private temporary", "padding under a mask", "triangular")},
    **{name: REDUCTIONS[name] for name in ("split, with init", "guarded by data")},
}


def outputs(func):
    """The text after each stage that changes it, where each stage reads what the last one printed."""
    text = str(func)
    for stage in cpu_stages():
        module = parse_module(text)
        stage.apply(Context(), module)
        if str(module) != text:
            text = str(module)
            yield text


@pytest.mark.parametrize("name", PROGRAMS)
def test_any_stage_can_be_finished(name):
    func = from_source(kernel_of(PROGRAMS[name]))
    *earlier, last = outputs(func)
    for text in earlier:
        assert_runs_as_interpreted(func, xtir.build(xtir.parse(text)), random_arguments(func, n=19))
    assert "@f.entry" in emit(parse_module(last), "llvm-ir")


@pytest.mark.skipif(shutil.which("mlir-opt") is None, reason="mlir-opt is not on PATH")
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_last_stage_is_upstream_mlir(name):
    *_, last = outputs(from_source(kernel_of(PROGRAMS[name])))
    done = subprocess.run(["mlir-opt"], input=last, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
