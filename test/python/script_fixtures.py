"""What the TVMScript tests share."""

import textwrap

import numpy as np

import xtir
from xtir.dialects.mlir import verify
from xtir.script import from_source


def parse(text, **values):
    func = from_source(text, values=values)
    verify(func.op)
    return func


def kernel(params, body, **values):
    return parse(f"def f({params}):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n", **values)


def reparse(func):
    """`func` after a trip through its script, which must print the same again."""
    script = func.script()
    again = parse(script)
    assert again.script() == script
    return again


def run(func, *args):
    """The arguments after a call of `func`, which its printed script must reproduce."""
    results = []
    for version in (func, reparse(func)):
        copies = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
        xtir.interpret(version, *copies)
        results.append(copies)
    np.testing.assert_equal(*results)
    return results[0]
