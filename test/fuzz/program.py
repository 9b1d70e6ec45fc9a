"""A generated program as data: it renders as TVMScript, draws its arguments and can be made smaller."""

import re
from dataclasses import dataclass, replace

import ml_dtypes  # noqa: F401  (teaches NumPy the name bfloat16)
import numpy as np

INPUT_BOUND = 4


def fill_in(text, values):
    """`text` with each word that is a key of `values` replaced."""
    return re.sub(r"\b[a-z]\w*", lambda word: str(values.get(word[0], word[0])), text)


def evaluate(extent, sizes):
    return eval(extent, {}, dict(sizes))


@dataclass(frozen=True)
class Buffer:
    name: str
    shape: tuple[str, ...]
    """Python expressions of the program's sizes."""
    dtype: str
    temporary: bool = False
    indexes: str | None = None
    """For a buffer of indices, the extent that they stay below."""
    ascending: bool = False

    def draw(self, rng, sizes):
        shape = [evaluate(extent, sizes) for extent in self.shape]
        if self.indexes is not None:
            values = rng.integers(0, max(evaluate(self.indexes, sizes), 1), shape)
            values = np.sort(values) if self.ascending else values
        elif self.dtype == "bool":
            values = rng.integers(0, 2, shape)
        else:
            values = rng.integers(0 if self.dtype[0] == "u" else -INPUT_BOUND, INPUT_BOUND + 1, shape)
        return np.array(values).astype(self.dtype)


@dataclass(frozen=True)
class Stage:
    text: str
    makes: tuple[str, ...]
    """The buffers that it is the first to write."""
    false_mark: bool = False
    """Whether it marks as concurrent a loop that carries a dependence."""


@dataclass(frozen=True)
class Program:
    buffers: tuple[Buffer, ...]
    stages: tuple[Stage, ...]
    fixed: dict[str, int]
    runs: tuple[dict[str, int], ...]
    """The values of the symbolic sizes, for each run."""
    seed: int
    assumptions: tuple[str, ...] = ()
    """Conditions on the symbolic sizes that every run meets."""
    shares_values: bool = False
    """Whether `cse` runs on the parsed program."""

    @property
    def false_marks(self):
        return any(stage.false_mark for stage in self.stages)

    @property
    def parameters(self):
        return [buffer for buffer in self._used_buffers() if not buffer.temporary]

    def _used_buffers(self):
        words = set(re.findall(r"\w+", "\n".join(stage.text for stage in self.stages)))
        return [buffer for buffer in self.buffers if buffer.name in words]

    def _scalars(self):
        """The symbolic sizes that no parameter's shape gives away."""
        return [size for size in self.runs[0] if not any(size in p.shape for p in self.parameters)]

    def _type(self, buffer):
        shape = [
            extent
            if set(re.findall(r"\w+", extent)) & set(self.runs[0])
            else str(evaluate(extent, self.fixed))
            for extent in buffer.shape
        ]
        return f'({", ".join(shape)}{"," * (len(shape) == 1)}), "{buffer.dtype}"'

    def source(self):
        scalars, symbolic = self._scalars(), self.runs[0]
        lines = [f"{size} = T.int32()" for size in symbolic if size not in scalars]
        if symbolic:
            signature = [f"{p.name.lower()}_: T.handle" for p in self.parameters]
            lines += [
                f"{p.name} = T.match_buffer({p.name.lower()}_, {self._type(p)})" for p in self.parameters
            ]
        else:
            signature = [f"{p.name}: T.Buffer({self._type(p)})" for p in self.parameters]
        signature += [f"{size}: T.int32" for size in scalars]
        lines += [f"{b.name} = T.alloc_buffer({self._type(b)})" for b in self._used_buffers() if b.temporary]
        lines += [f"T.assume({condition})" for condition in self.assumptions]
        lines += [line for stage in self.stages for line in stage.text.splitlines()]
        body = "".join(f"    {line}\n" for line in lines)
        return fill_in(f"@T.prim_func\ndef main({', '.join(signature)}):\n{body}", self.fixed)

    def arguments(self, run):
        sizes = self.fixed | run
        arrays = [
            p.draw(np.random.default_rng([self.seed, *p.name.encode()]), sizes) for p in self.parameters
        ]
        return [*arrays, *(run[size] for size in self._scalars())]

    def smaller(self):
        """Simpler programs, the boldest first. Some may be invalid."""
        for position in reversed(range(len(self.stages)) if len(self.stages) > 1 else ()):
            yield self._without_stage(position)
        if self.assumptions:
            yield replace(self, assumptions=())
        if self.shares_values:
            yield replace(self, shares_values=False)
        if len(self.runs) > 1:
            yield from (replace(self, runs=(run,)) for run in self.runs)
            return
        run = {} if self.assumptions else self.runs[0]
        for size, value in run.items():
            rest = {other: number for other, number in run.items() if other != size}
            yield replace(self, fixed=self.fixed | {size: value}, runs=(rest,))
            yield from (replace(self, runs=(run | {size: less},)) for less in _below(value))
        for size, value in self.fixed.items():
            yield from (replace(self, fixed=self.fixed | {size: less}) for less in _below(value))

    def _without_stage(self, position):
        stages = self.stages[:position] + self.stages[position + 1 :]
        # What the stage made becomes an input, and what is now made last becomes an output.
        exposed = (*self.stages[position].makes, *stages[-1].makes)
        buffers = tuple(replace(b, temporary=False) if b.name in exposed else b for b in self.buffers)
        return replace(self, stages=stages, buffers=buffers)


def _below(value):
    return sorted({less for less in (1, 2, value // 2, value - 1) if 0 < less < value})
