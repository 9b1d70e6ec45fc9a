"""What tests of primitives share: running a schedule's result beside the interpreter on the original."""

import re
import warnings
from contextlib import contextmanager

import ml_dtypes  # noqa: F401  (teaches NumPy the name bfloat16)
import numpy as np
import pytest

import xtir
from xtir.dialects import tir
from xtir.dialects.expr import const
from xtir.script import from_source


def start(source):
    """A function and a schedule on it that verifies the IR after every step."""
    func = from_source(source)
    return func, xtir.Schedule(func, debug_mask="all", seed=0)


def random_arguments(func, seed=0, **sizes):
    """Small whole numbers in every dtype, so that regrouping a sum of floats changes nothing."""
    rng = np.random.default_rng(seed)
    scalars = [arg for arg in (*func.params, *func.op.sizes) if isinstance(arg, tir.Scalar)]
    known = {arg.value: const(sizes[arg.name]) for arg in scalars}
    return [
        rng.integers(
            0 if p.dtype.kind in ("uint", "bool") else -4, 5, [int(e.substitute(known)) for e in p.shape]
        ).astype(p.dtype.name)
        if isinstance(p, tir.Buffer)
        else sizes[p.name]
        for p in func.params
    ]


def results(run, arguments):
    copies = [a.copy() if isinstance(a, np.ndarray) else a for a in arguments]
    run(*copies)
    return [a for a in copies if isinstance(a, np.ndarray)]


def assert_same(func, sch, arguments=None, **sizes):
    """The scheduled program, interpreted, built and reparsed, leaves what `func` does in every array."""
    arguments = random_arguments(func, **sizes) if arguments is None else arguments
    want = results(lambda *a: xtir.interpret(func, *a), arguments)
    mod = sch.mod
    assert str(xtir.parse(str(mod))) == str(mod)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        kernel = xtir.build(mod)
    reparsed = from_source(mod.script())
    for run in (lambda *a: xtir.interpret(mod, *a), lambda *a: xtir.interpret(reparsed, *a), kernel):
        for got, right in zip(results(run, arguments), want):
            if got.dtype.kind in "iub":
                np.testing.assert_array_equal(got, right)
            else:
                np.testing.assert_allclose(got.astype("f8"), right.astype("f8"), rtol=1e-5, atol=1e-5)


@contextmanager
def refused(sch, text):
    """The enclosed step raises a `ScheduleError` that says `text`, and leaves no mark."""
    before = str(sch.mod), str(sch.trace)
    with pytest.raises(xtir.ScheduleError, match=re.escape(text)) as caught:
        yield caught
    assert (str(sch.mod), str(sch.trace)) == before
