"""Where a command's time goes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter


class Timer:
    """Steps of the same name add up."""

    def __init__(self) -> None:
        self._start = perf_counter()
        self._seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        start = perf_counter()
        try:
            yield
        finally:
            self._seconds[name] += perf_counter() - start

    def report(self) -> str:
        rows = [*self._seconds.items(), ("total", perf_counter() - self._start)]
        return "\n".join(f"{seconds * 1e3:9.1f} ms  {name}" for name, seconds in rows)
