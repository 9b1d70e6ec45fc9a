"""What a move sees of the schedule as it is now, and how it names loops and blocks in a step."""

from functools import cached_property, lru_cache

from fuzz.values import require
from xtir.analysis.regions import block_regions
from xtir.dialects import tir
from xtir.dialects.rewrite import ancestors, enclosing, find_all


class Code(str):
    """An argument that is Python already."""


def loops_around(block):
    """As `get_loops`."""
    scope = enclosing(block, tir.BlockOp)
    return [op for op in ancestors(block) if isinstance(op, tir.ForOp) and scope and scope.is_ancestor(op)][
        ::-1
    ]


# A schedule never edits an op that it has handed out.
_regions = lru_cache(maxsize=64)(block_regions)


def reads(block):
    return [claim.buffer for claim in _regions(block)[0]]


def writes(block):
    return [claim.buffer for claim in _regions(block)[1]]


def is_temporary(buffer):
    return isinstance(buffer.owner, tir.AllocOp)


def reduce_loops(block):
    used = [it.binding for it in block.iters if it.kind == tir.IterKind.REDUCE]
    return [loop for loop in loops_around(block) if any(binding.uses([loop.var]) for binding in used)]


class Scene:
    """`wild` turns every preference off, so that primitives also meet what they must refuse."""

    def __init__(self, root, rng, wild):
        self.root, self.rng, self.wild = root, rng, wild

    @cached_property
    def loops(self):
        return find_all(self.root, tir.ForOp)

    @cached_property
    def blocks(self):
        return [block for block in find_all(self.root, tir.BlockOp) if block is not self.root]

    @cached_property
    def flows(self):
        """Pairs of a producer and a later consumer."""
        made, used = ([set(side(block)) for block in self.blocks] for side in (writes, reads))
        return [
            (a, b)
            for m, a in enumerate(self.blocks)
            for n, b in enumerate(self.blocks)
            if m < n and made[m] & used[n] and not a.is_ancestor(b)
        ]

    def pick(self, items, prefer=None):
        items = list(items)
        items = items if self.wild or prefer is None else list(filter(prefer, items))
        require(items)
        return self.rng.choice(items)

    def chance(self, share):
        return self.rng.random() < share

    def loop(self, prefer=None):
        return self.pick(self.loops, prefer)

    def block(self, prefer=None):
        return self.pick([*self.blocks, *[self.root] * (self.wild and self.chance(0.2))], prefer)

    def flow(self, prefer=None):
        if self.wild and self.chance(0.5):
            return self.block(), self.block()
        return self.pick(self.flows, prefer and (lambda pair: prefer(*pair)))

    def loop_of(self, block, prefer=None):
        return self.loop() if self.wild and self.chance(0.3) else self.pick(loops_around(block), prefer)

    def buffer(self, side, prefer=None):
        """A block, the position of one of its buffers among `side(block)`, and that buffer."""
        found = [(block, n, buffer) for block in self.blocks for n, buffer in enumerate(side(block))]
        return self.pick(found, prefer and (lambda item: prefer(item[0], item[2])))

    def spell(self, value):
        if isinstance(value, tir.ForOp):
            return self._name(value, self.loops)
        if isinstance(value, tir.BlockOp):
            return self._name(value, [self.root, *self.blocks])
        if isinstance(value, list):
            return f"[{', '.join(map(self.spell, value))}]"
        return str(value) if isinstance(value, Code) else repr(value).replace("'", '"')

    def _name(self, op, among):
        same = [other for other in among if other.name_hint == op.name_hint]
        return f'"{op.name_hint}"' if len(same) == 1 else f'"{op.name_hint}:{same.index(op) + 1}"'
