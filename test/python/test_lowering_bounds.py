"""`build` rejects what provably leaves a buffer, and nothing that may be valid."""

import textwrap

import pytest

import xtir
from xtir.analysis.bounds import check_bounds
from xtir.script import from_source

HEAD = 'def f(A: T.Buffer((10,)), N: T.Buffer(("n",)), X: T.Buffer((20,), "int32"), k: T.int32):\n'


def function(body):
    """Each ` / ` in `body` starts a line that is indented one step more, and each `; ` one that is not."""
    lines = [
        textwrap.indent(part.replace("; ", "\n"), "    " * (n + 1))
        for n, part in enumerate(body.split(" / "))
    ]
    return from_source(HEAD + "\n".join(lines))


@pytest.mark.parametrize(
    "body",
    [
        "A[10] = 0.0",
        "A[0] = A[-1]",
        "N[n] = 0.0",
        "N[-1] = 0.0",
        "for i in range(11): / A[i] = 0.0",
        "for i in range(10): / if i > 3: / A[i + 1] = 0.0",
        "for i, j in T.grid(3, 4): / if i * 4 + j <= 10: / A[i * 4 + j] = 0.0",
        "for i in range(10): / A[i] = T.Select(i > 0, A[i - 1], 0.0)",
        "for i in range(4): / A[i * i + 1] = 0.0",
        "for i in range(n): / N[i + 1] = 0.0",
        "for i in range(n + 1): / N[i] = 0.0",
        "for i in range(n): / N[i] = N[i - 1]",
        "for i in range(n): / A[10] = 0.0",
        "for i in range(11): / A[i] = N[X[i]]",
        "for i in range(21): / A[X[i]] = 0.0",
        "if k >= 10: / A[k] = 0.0",
        "V = T.match_buffer(A[2:6], (4,)); V[4] = 0.0",
        'assert n > 0, "empty"; A[10] = 0.0',
        'assert X[0] > 0, "sign"; A[10] = 0.0',
        'A[10] = 0.0; assert n > 0, "empty"',
        'assert k > 9, "small"; A[k] = 0.0',
        'for i in range(20): / assert i < 15, "late"; A[i] = 0.0',
        'for i in range(11): / assert n > 0, "empty"; A[i] = 0.0',
    ],
)
def test_rejected(body):
    with pytest.raises(xtir.CompileError, match="out of bounds"):
        xtir.build(function(body))


@pytest.mark.parametrize(
    "body",
    [
        "A[k] = 0.0",
        "N[5] = 0.0",
        "N[n - 1] = 0.0",
        "A[X[0] + 10] = 0.0",
        "for i in range(0): / A[10] = 0.0",
        "for i in range(n): / A[i] = 0.0",
        "for i in range(10): / N[i] = 0.0",
        "for i in range(X[0]): / A[i + 5] = 0.0",
        "for i in range(20): / if i % 2 == 0: / A[i // 2] = 0.0",
        "for i in range(20): / if i < 10 or i == 30: / A[i] = 0.0",
        "for i in range(20): / if i * i < 100: / A[i] = 0.0",
        "for i in range(20): / if X[i] > 0: / A[i] = 0.0",
        'for i in range(20): / if T.Cast("float32", i) < 9.5: / A[i] = 0.0',
        "for i in range(10): / A[i] = T.if_then_else(i > 0, A[i - 1], 0.0)",
        "for i in range(20): / if i < 10 and A[i] > 0.0: / X[i] = 0",
        "for i in range(20): / A[T.min(i, 9)] = 0.0",
        "for i in range(20): / A[i % k] = 0.0",
        "for i in range(20): / while X[i] > 0: / X[i] -= 1; A[i] = 0.0",
        "for i in range(n * k): / N[i // k] = 0.0",
        "for i in range(n): / if n > 1: / N[(i + 1) % n] = 0.0",
        'for i in range(20): / assert i < 10, "large"; A[i] = 0.0',
        'for i in range(20): / A[i] = 0.0; assert i < 9, "large"',
        'for i in range(20): / assert i < X[0], "large"; A[i] = 0.0',
        'assert n < 0, "always"; A[10] = 0.0',
    ],
)
def test_accepted(body):
    check_bounds(function(body).op)


def test_the_error_names_the_iteration():
    with pytest.raises(xtir.CompileError) as caught:
        xtir.build(function("for i in range(11): / A[i] = 0.0"))
    assert caught.value.location.line == 3
    assert "iteration (i=10) accesses A[10]" in str(caught.value)


def test_what_depends_on_sizes_is_left_to_a_checked_run():
    xtir.build(function("for i in range(n): / N[i + 1] = 0.0"), check_bounds=True)
