"""A program under construction: its sizes, its buffers and the stages so far."""

import math
from dataclasses import replace

from fuzz.nests import Axis, spell_nest
from fuzz.program import INPUT_BOUND, Buffer, Program, Stage, evaluate
from fuzz.values import EXACT_UP_TO, INTEGERS, Value, require

_LARGEST_SYMBOLIC = 9
_MOST_INSTANCES = 400


class Pipeline:
    def __init__(self, rng):
        self.rng = rng
        self.fixed, self.symbolic = {}, []
        self.buffers, self.bounds, self.stages = {}, {}, []
        self._symbolic_share = rng.choice([0, 0, 0, 0.6])
        rank = rng.choice([1, 2, 2, 2, 2, 3])
        shape = [self.size(small=rank == 3) for _ in range(rank)]
        shape = shape[:1] * rank if rng.random() < 0.12 else shape
        # Room for a stencil, even when the symbolic size is 0.
        shape = [f"({e} + 2)" if e in self.symbolic and rng.random() < 0.3 else e for e in shape]
        self.last = self.input(shape, self.any_dtype())

    def any_dtype(self):
        return self.rng.choice([*EXACT_UP_TO, *INTEGERS, "bool", *["float32"] * 8, *["int32"] * 5])

    def size(self, small=False):
        name = f"n{len(self.fixed) + len(self.symbolic)}"
        if len(self.symbolic) < 2 and self.rng.random() < self._symbolic_share:
            self.symbolic.append(name)
        else:
            self.fixed[name] = self.rng.choice(
                [2, 3, 4] if small else [1, 2, 3, 4, 4, 5, 6, 6, 7, 8, 8, 12, 17]
            )
        return name

    def least(self, extent):
        return evaluate(extent, self.fixed | dict.fromkeys(self.symbolic, 0))

    def most(self, extent):
        return evaluate(extent, self.fixed | dict.fromkeys(self.symbolic, _LARGEST_SYMBOLIC))

    def _add(self, prefix, shape, dtype, **fields):
        buffer = Buffer(f"{prefix}{len(self.buffers)}", tuple(shape), dtype, **fields)
        self.buffers[buffer.name], self.bounds[buffer.name] = buffer, INPUT_BOUND
        return buffer

    def input(self, shape, dtype, **fields):
        return self._add("A", shape, dtype, **fields)

    def operand(self, shape, dtype):
        """A new input, or any buffer so far that fits."""
        fitting = [
            b for b in self.buffers.values() if (b.shape, b.dtype, b.indexes) == (tuple(shape), dtype, None)
        ]
        return self.rng.choice(fitting) if fitting and self.rng.random() < 0.5 else self.input(shape, dtype)

    def output(self, shape, dtype):
        return self._add("B", shape, dtype, temporary=self.rng.random() < 0.9)

    def axes(self, shape, free=True):
        require(len(shape) <= 3)
        return [Axis(name, extent, free=free) for name, extent in zip(("vi", "vj", "vh"), shape)]

    def load(self, buffer, indices):
        return Value(cell(buffer, indices), buffer.dtype, self.bounds[buffer.name])

    def store(self, buffer, indices, value, bound=None):
        """A statement. `bound` is for one that feeds on its own results."""
        bound = max(self.bounds[buffer.name], bound or value.bound)
        require(bound <= EXACT_UP_TO.get(buffer.dtype, bound))
        self.bounds[buffer.name] = bound
        return f"{cell(buffer, indices)} = {value}"

    def count(self, axes):
        return math.prod(self.most(axis.extent) for axis in axes)

    @property
    def block_name(self):
        return f"S{len(self.stages)}"

    def nest(self, result, axes, body, init=(), where=None, also=(), provable=False):
        """Add a stage. `provable` says that every dependence in it is one that analysis can exhibit."""
        require(self.count(axes) <= _MOST_INSTANCES)
        false_mark = provable and not self.symbolic and self.rng.random() < 0.15
        lines = spell_nest(self.rng, self.block_name, axes, body, init, where, false_mark)
        self.add_stage(result, lines, also, false_mark)

    def add_stage(self, result, lines, also=(), false_mark=False):
        made = {name for stage in self.stages for name in stage.makes}
        makes = tuple(b.name for b in (result, *also) if b.name not in made)
        self.stages.append(Stage("\n".join(lines), makes, false_mark))
        self.last = result

    def expose(self, buffer):
        self.buffers[buffer.name] = replace(buffer, temporary=False)

    def snapshot(self):
        return {name: value if name == "rng" else _copy(value) for name, value in vars(self).items()}

    def finish(self):
        rng = self.rng
        self.expose(self.last)
        runs = [{size: rng.randint(2, _LARGEST_SYMBOLIC) for size in self.symbolic}]
        if self.symbolic:
            runs.append({size: rng.randint(1, _LARGEST_SYMBOLIC) for size in self.symbolic})
            runs += [runs[0] | {rng.choice(self.symbolic): edge} for edge in (0, 1)]
        assumptions = ()
        if self.symbolic and rng.random() < 0.25:
            size, factor = rng.choice(self.symbolic), rng.choice([2, 4])
            runs = [run | {size: run[size] // factor * factor} for run in runs]
            least, most = (extreme(run[size] for run in runs) for extreme in (min, max))
            known = [f"{size} % {factor} == 0", f"{size} <= {most}", f"{size} >= {least}"]
            assumptions = tuple(rng.sample(known, 2))
        parts = tuple(self.buffers.values()), tuple(self.stages), self.fixed, tuple(runs)
        return Program(*parts, rng.randrange(2**32), assumptions, shares_values=rng.random() < 0.1)


def _copy(value):
    return value.copy() if isinstance(value, dict | list) else value


def cell(buffer, indices):
    return f"{buffer.name}[{', '.join(getattr(index, 'name', index) for index in indices) or '()'}]"
