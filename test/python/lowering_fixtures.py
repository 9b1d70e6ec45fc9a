"""What tests of the lowering share: arrays between guard pages, and comparison with the interpreter."""

import ctypes
import mmap
import platform

import ml_dtypes  # noqa: F401  (teaches NumPy the name bfloat16)
import numpy as np
from scheduling import random_arguments

import xtir
from xtir.script import from_source

# The host, and on x86 the oldest CPU too, which has no masks, no FMA and no float16.
TARGETS = ["llvm", *(["llvm -mcpu=x86-64"] if platform.machine().lower() in ("x86_64", "amd64") else [])]


def fenced(array, at_end):
    """A copy of `array` that starts or ends at a page which may not be touched."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for offset in (0, page + room):
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + (room - array.nbytes) * at_end
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def assert_identical(got, want, message=""):
    """The same values, where all NaNs are one value."""
    if got.dtype.kind not in "iub":
        with np.errstate(invalid="ignore"):
            got, want = got.astype("f8"), want.astype("f8")
    np.testing.assert_array_equal(got, want, message)


def assert_runs_as_interpreted(func, kernel, arguments):
    want = [a.copy() if isinstance(a, np.ndarray) else a for a in arguments]
    xtir.interpret(func, *want)
    for at_end in (False, True):
        got = [fenced(a, at_end) if isinstance(a, np.ndarray) else a for a in arguments]
        kernel(*got)
        for position, (ours, right) in enumerate(zip(got, want)):
            if isinstance(ours, np.ndarray):
                assert_identical(ours, right, f"argument {position}")


def check(source, *all_sizes, target="llvm", check_bounds=False):
    """Build once, and run at each dictionary of sizes."""
    func = from_source(source)
    kernel = xtir.build(func, target, check_bounds=check_bounds)
    for sizes in all_sizes or [{}]:
        assert_runs_as_interpreted(func, kernel, random_arguments(func, **sizes))
