"""Schedule a matrix product by hand, check it, and time it beside NumPy's on one thread."""

# pyright: reportInvalidTypeForm=false
import os
import time
from collections.abc import Callable

# Both libraries read these as they load.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
for slowing in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(slowing, None)

import numpy as np  # noqa: E402

import xtir  # noqa: E402
from xtir.script import tir as T  # noqa: E402
from xtir.target import host  # noqa: E402


def matmul(n: int) -> xtir.PrimFunc:
    @T.prim_func
    def main(A: T.Buffer((n, n)), B: T.Buffer((n, n)), C: T.Buffer((n, n))):
        for i, j, k in T.grid(n, n, n):
            with T.block("C"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    C[vi, vj] = 0.0
                C[vi, vj] += A[vi, vk] * B[vk, vj]

    return main


def schedule(func: xtir.PrimFunc) -> xtir.Schedule:
    """Pack B into panels that stream through the cache, and keep a tile of C in registers."""
    rows, columns = 4, 64 if host().vector_bytes == 64 else 16
    sch = xtir.Schedule(func)
    product = sch.get_block("C")

    pack = sch.cache_read(product, 1, "global")
    sch.transform_layout(product, ("read", 1), lambda k, j: (j // columns, k, j % columns))
    k, j = sch.get_loops(pack)
    panel, lane = sch.split(j, [None, columns])
    sch.reorder(panel, k, lane)
    sch.parallel(panel)
    sch.vectorize(lane)

    write_back = sch.cache_write(product, 0, "global")
    i, j, k = sch.get_loops(product)
    tile, row = sch.split(i, [None, rows])
    panel, lane = sch.split(j, [None, columns])
    sch.reorder(panel, tile, k, row, lane)
    sch.reverse_compute_at(write_back, tile)
    sch.parallel(panel)
    for block in (product, write_back):
        row, lane = sch.get_loops(block)[-2:]
        sch.unroll(row)
        sch.vectorize(lane)
    sch.decompose_reduction(product, k)
    return sch


def operands(n: int) -> list[np.ndarray]:
    """A, B and C, each starting on a cache line, which both libraries like."""
    arrays = []
    for seed in range(3):
        memory = np.empty(n * n + 16, np.float32)
        array = memory[-memory.ctypes.data % 64 // 4 :][: n * n].reshape(n, n)
        array[...] = np.random.default_rng(seed).standard_normal((n, n))
        arrays.append(array)
    return arrays


def best_gflops(n: int, *calls: Callable[[], object], rounds: int = 12) -> list[float]:
    """The calls take turns, so that a noisy machine treats them alike. A turn is four runs."""
    best = [float("inf")] * len(calls)
    for _ in range(rounds):
        for position, call in (turn for turn in enumerate(calls) for _ in range(4)):
            start = time.perf_counter()
            call()
            best[position] = min(best[position], time.perf_counter() - start)
    return [2 * n**3 / seconds / 1e9 for seconds in best]


def main(n: int = 1024) -> None:
    xtir.set_num_threads(1)
    sch = schedule(matmul(n))
    sch.show()
    kernel = xtir.build(sch.mod)

    a, b, c = operands(n)
    kernel(a, b, c)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b, rtol=1e-4, atol=1e-3)
    print(f"\n{n} x {n} x {n} in float32: the result agrees with NumPy's in float64")
    ours, numpy = best_gflops(n, lambda: kernel(a, b, c), lambda: np.matmul(a, b, out=c))
    print(f"one thread: xtir {ours:.1f} GFLOP/s, NumPy {numpy:.1f} GFLOP/s ({ours / numpy:.2f}x)")


if __name__ == "__main__":
    main()
