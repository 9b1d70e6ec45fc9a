"""The kinds of stage that random programs are made of. Each reads `x`, the result of the stage before."""

from dataclasses import replace

from fuzz.nests import Axis, indent
from fuzz.pipeline import Pipeline, cell
from fuzz.values import EXACT_UP_TO, INTEGERS, UnsuitableError, Value, choose, constant, require

KINDS = {}


def random_program(rng):
    p = Pipeline(rng)
    wanted = rng.choice([1, 2, 2, 2, 3, 3, 4])
    # Some programs are mostly traps, and the rest mostly what can be scheduled.
    boost = rng.choice([1, 1, 5])
    weights = [weight * (boost if trap else 1) for weight, trap in KINDS.values()]
    for _ in range(40):
        if len(p.stages) >= wanted:
            break
        before = p.snapshot()
        try:
            rng.choices(list(KINDS), weights)[0](p, p.last)
        except UnsuitableError:
            vars(p).update(before)
    return p.finish() if p.stages else random_program(rng)


def _kind(weight, trap=False):
    def register(function):
        KINDS[function] = weight, trap
        return function

    return register


def _pick(p, x):
    """The axes of `x`, and the position of one."""
    require(x.shape)
    return p.axes(x.shape), p.rng.randrange(len(x.shape))


def _with(items, position, item):
    return [*items[:position], item, *items[position + 1 :]]


def _unary(p, a):
    rng = p.rng
    if a.dtype in INTEGERS and rng.random() < 0.2:
        return a.combine(rng.choice(["//", "%", "^", "&", ">>", "<<"]), rng.choice([1, 2, 3, 5]))
    return a.combine(rng.choice(["+", "+", "-", "*", "*", "max", "min"]), rng.choice([1, 2, 3, -1]))


def _binary(p, a, b):
    operator = p.rng.choice(["+", "+", "-", "-", "*", "max", "min", "select"])
    return choose(f"{a} < {b}", a + 1, b, "Select") if operator == "select" else a.combine(operator, b)


def _condition(p, axes):
    a, b = p.rng.choice(axes), p.rng.choice(axes)
    forms = [f"{a.name} % 2 == 0", f"{a.name} < 3", f"{a.name} >= 1", f"{a.name} + {b.name} < {a.extent}"]
    return p.rng.choice(forms + [f"{a.name} <= {b.name}", f"{a.name} != {b.name}"] * (a is not b))


def _map(p, axes, value, order=None):
    out = p.output([axis.extent for axis in axes], value.dtype)
    p.nest(out, order or axes, [p.store(out, axes, value)])


@_kind(10)
def elementwise(p, x):
    axes = p.axes(x.shape)
    value = p.load(x, axes)
    if p.rng.random() < 0.5:
        value = _binary(p, value, p.load(p.operand(x.shape, x.dtype), axes))
    elif axes and p.rng.random() < 0.2:
        value += Value(f'T.Cast("{x.dtype}", {axes[0].name})', x.dtype, p.most(axes[0].extent))
    _map(p, axes, _unary(p, value))


@_kind(2)
def convert(p, x):
    axes = p.axes(x.shape)
    value, dtype = _unary(p, p.load(x, axes)), p.any_dtype()
    if x.dtype in INTEGERS and dtype in INTEGERS:
        # The store itself casts.
        _map(p, axes, replace(value * 37, dtype=dtype))
    else:
        _map(p, axes, value.cast(dtype))


@_kind(3)
def broadcast(p, x):
    if len(x.shape) < 2 or p.rng.random() < 0.2:
        shape = list(x.shape)
        shape.insert(new := p.rng.randint(0, len(shape)), p.size(small=len(shape) > 1))
        axes = p.axes(shape)
        ours, theirs = axes[:new] + axes[new + 1 :], [axes[new]]
    else:
        axes = ours = p.axes(x.shape)
        theirs = [p.rng.choice(axes)]
    other = p.operand([axis.extent for axis in theirs], x.dtype)
    _map(p, axes, _binary(p, p.load(x, ours), p.load(other, theirs)))


@_kind(3)
def transpose(p, x):
    require(len(x.shape) > 1)
    axes = p.axes(x.shape)
    _map(p, p.rng.sample(axes, len(axes)), _unary(p, p.load(x, axes)), p.rng.sample(axes, len(axes)))


@_kind(10)
def stencil(p, x):
    axes, _ = _pick(p, x)
    reach = [p.rng.choice([0, 1, 2]) for _ in axes]
    require(any(reach) and all(p.least(e) >= r + (p.least(e) == p.most(e)) for e, r in zip(x.shape, reach)))
    axes = [replace(a, extent=f"({a.extent} - {r})") if r else a for a, r in zip(axes, reach)]
    taps = [[0] * len(axes), reach, [p.rng.randint(0, r) for r in reach]]
    a, b, c = (p.load(x, [f"{a.name} + {d}" if d else a for a, d in zip(axes, tap)]) for tap in taps)
    _map(p, axes, a - b if p.rng.random() < 0.5 else a + b * 2 - c)


@_kind(4)
def pad(p, x):
    axes, chosen = _pick(p, x)
    indices, inside = list(axes), []
    for n, axis in enumerate(axes):
        if n == chosen or p.rng.random() < 0.4:
            low, high = p.rng.choice([(1, 1), (2, 0), (0, 3), (1, 2)])
            indices[n] = f"{axis.name} - {low}"
            inside += [f"{low} <= {axis.name}"] * (low > 0) + [f"{axis.name} < {axis.extent} + {low}"] * (
                high > 0
            )
            axes[n] = replace(axis, extent=f"({axis.extent} + {low + high})")
    _map(
        p, axes, choose(" and ".join(inside), p.load(x, indices), constant(p.rng.choice([0, 0, 3]), x.dtype))
    )


@_kind(5)
def resample(p, x):
    axes, n = _pick(p, x)
    v, e = axes[n].name, axes[n].extent
    extent, index = p.rng.choice(
        [
            (f"(({e} + 1) // 2)", f"{v} * 2"),
            (f"({e} // 3)", f"{v} * 3 + 1"),
            (e, f"{e} - 1 - {v}"),
            (f"({e} * 2)", f"{v} // 2"),
            (e, f"({v} + 2) % {e}"),
            (e, f"T.min({v} + 1, {e} - 1)"),
            (e, f"T.max({v} - 2, 0)"),
        ]
    )
    require(p.most(extent) > 0)
    _map(p, _with(axes, n, Axis(v, extent)), _unary(p, p.load(x, _with(axes, n, index))))


@_kind(1)
def flatten(p, x):
    require(len(x.shape) == 2)
    rows, columns = x.shape
    _map(p, p.axes([f"({rows} * {columns})"]), p.load(x, [f"vi // {columns}", f"vi % {columns}"]) + 1)


@_kind(2, trap=True)
def spread(p, x):
    """Writes through an index that is not a plain iterator."""
    axes, n = _pick(p, x)
    v, e = axes[n].name, axes[n].extent
    value = _unary(p, p.load(x, axes))
    if p.rng.random() < 0.5:
        out = p.output(x.shape, x.dtype)
        p.nest(out, axes, [p.store(out, _with(axes, n, f"{e} - 1 - {v}"), value)])
    elif p.rng.random() < 0.5:
        out = p.output(_with(x.shape, n, f"({e} * 2)"), x.dtype)
        p.nest(out, axes, [p.store(out, _with(axes, n, f"{v} * 2 + {d}"), value + d) for d in (0, 1)])
    else:
        out = p.output(_with(x.shape, n, f"(({e} + 1) // 2)"), x.dtype)
        last_wins = _with(axes, n, replace(axes[n], free=False))
        p.nest(out, last_wins, [p.store(out, _with(axes, n, f"{v} // 2"), value)], provable=True)


@_kind(2, trap=True)
def scan(p, x):
    axes, n = _pick(p, x)
    axes[n] = replace(axes[n], kind=p.rng.choice(["spatial", "scan", "opaque"]), free=False)
    out, v, term = p.output(x.shape, x.dtype), axes[n].name, p.load(x, axes)
    value = choose(f"{v} > 0", term - p.load(out, _with(axes, n, f"{v} - 1")), term)
    p.nest(out, axes, [p.store(out, axes, value, term.bound * p.most(x.shape[n]) + 4)])


@_kind(4)
def update(p, x):
    axes = p.axes(x.shape)
    value = _binary(p, p.load(x, axes), p.load(p.operand(x.shape, x.dtype), axes))
    where = _condition(p, axes) if axes and p.rng.random() < 0.4 else None
    p.nest(x, axes, [p.store(x, axes, value + 1)], where=where)


@_kind(5, trap=True)
def clobber(p, x):
    """Overwrites something that an earlier stage used, which that stage may therefore not be moved past."""
    earlier = [b for b in p.buffers.values() if b.name != x.name and b.indexes is None]
    require(earlier and len(p.stages) < 3)
    victim = p.rng.choice(earlier)
    axes = p.axes(victim.shape)
    value = p.load(victim, axes) + 1 if p.rng.random() < 0.7 else constant(3, victim.dtype)
    p.nest(victim, axes, [p.store(victim, axes, value)])
    elementwise(p, x)


@_kind(2, trap=True)
def concatenate(p, x):
    """Two stages write one buffer."""
    axes, n = _pick(p, x)
    require(len(p.stages) < 3)
    v, e = axes[n].name, axes[n].extent
    out = p.output(_with(x.shape, n, f"({e} * 2)"), x.dtype)
    for index in p.rng.choice([(v, f"{v} + {e}"), (f"{v} * 2 + 1", f"{v} * 2")]):
        p.nest(out, axes, [p.store(out, _with(axes, n, index), _unary(p, p.load(x, axes)))])


@_kind(1, trap=True)
def mirror(p, x):
    """Reads and writes one buffer through different indices."""
    axes, n = _pick(p, x)
    axes = [replace(axis, free=False) for axis in axes]
    swapped = len(axes) == 2 and x.shape[0] == x.shape[1]
    other = (
        axes[::-1] if swapped else _with(axes, n, p.rng.choice([f"{x.shape[n]} - 1 - {axes[n].name}", "0"]))
    )
    bound = p.bounds[x.name] + p.count(axes)
    p.nest(x, axes, [p.store(x, axes, p.load(x, other) + 1, bound)])


@_kind(4, trap=True)
def wavefront(p, x):
    """An update in place from a neighbour, which may or may not have been updated yet."""
    require(x.shape)
    offsets = [p.rng.choice([-1, -1, 0, 1, 1, -2]) for _ in x.shape]
    if len(offsets) > 1 and p.rng.random() < 0.5:
        offsets[-2:] = p.rng.choice([(-1, 1), (1, -1)])
    require(any(offsets))
    axes = [
        replace(a, start=str(max(-d, 0)), stop=f"{a.extent} - {d}" if d > 0 else None)
        for a, d in zip(p.axes(x.shape, free=False), offsets)
    ]
    value = p.load(x, axes) - p.load(x, [f"{a.name} + {d}" for a, d in zip(axes, offsets)])
    bound = p.bounds[x.name] * (max(map(p.most, x.shape)) + 1)
    p.nest(x, axes, [p.store(x, axes, value, bound)], provable=True)


def _reduce(p, spatial, reduced, term, where=None, reducer=None):
    rng, dtype = p.rng, term.dtype
    reducers = ["+", "+", "+", "*", "min", "max", "horner", *["&", "|", "^"] * (dtype not in EXACT_UP_TO)]
    reducer = reducer or rng.choice(reducers)
    out = p.output([axis.extent for axis in spatial], dtype)
    total = p.load(out, spatial)
    if reducer == "*":
        term = choose(
            f"{term} > {constant(0, dtype)}",
            constant(1 if dtype in EXACT_UP_TO else 3, dtype),
            constant(-1, dtype),
            "Select",
        )
    if reducer == "horner":
        value = total * (-1 if dtype in EXACT_UP_TO else 3) + term
    else:
        value = total.combine(reducer, term) if rng.random() < 0.8 else term.combine(reducer, total)
    first = constant({"*": 1, "&": -1}.get(reducer, 0), dtype)
    if rng.random() < 0.25:
        first = constant(3, dtype) if rng.random() < 0.5 else p.load(p.input(out.shape, dtype), spatial)
    elif (
        reducer in ("min", "max")
        and dtype != "bool"
        and where is None
        and all(p.least(a.extent) for a in reduced)
    ):
        first = Value(f'T.{"max" if reducer == "min" else "min"}_value("{dtype}")', dtype, 0)
        require(all(axis.start == "0" and axis.stop is None for axis in reduced))
    init = [p.store(out, spatial, first)]
    body = [p.store(out, spatial, value, term.bound * p.count(reduced) + 4)]
    axes = [*spatial, *reduced]
    if all(axis.stop is None and axis.start.isdigit() for axis in axes) and rng.random() < 0.15:
        rng.shuffle(axes)
    if rng.random() < 0.12:
        p.nest(out, spatial, init)
        init = []
    p.nest(out, axes, body, init, where)


def _reduced(name, extent, **fields):
    return Axis(name, extent, "reduce", free=False, **fields)


@_kind(8)
def reduction(p, x):
    axes, n = _pick(p, x)
    axes[n] = _reduced("vk", x.shape[n], start=p.rng.choice(["0"] * 9 + ["1"]))
    if len(axes) > 1 and p.rng.random() < 0.3:
        axes[n - 1] = _reduced("vl", x.shape[n - 1])
    spatial, reduced = ([a for a in axes if a.kind == kind] for kind in ("spatial", "reduce"))
    _reduce(p, spatial, reduced, p.load(x, axes), _condition(p, axes) if p.rng.random() < 0.12 else None)
    if p.rng.random() < 0.3:
        _map(p, p.axes(x.shape), p.load(x, p.axes(x.shape)) - p.load(p.last, spatial))


@_kind(2, trap=True)
def false_reduction(p, x):
    """Looks like a sum, but is Horner's rule over two axes, or lets its partial results be seen."""
    require(len(x.shape) > 1)
    spatial = p.axes(x.shape[:-2])
    reduced = [_reduced("vk", x.shape[-2]), _reduced("vl", x.shape[-1])]
    axes = [*spatial, *reduced]
    term = p.load(x, axes)
    if p.rng.random() < 0.5:
        _reduce(p, spatial, reduced, term, reducer="horner")
        return
    total, out = p.output(x.shape[:-2], x.dtype), p.output(x.shape, x.dtype)
    init = [p.store(total, spatial, constant(0, x.dtype))]
    step = p.store(total, spatial, p.load(total, spatial) + term, term.bound * p.count(reduced) + 4)
    p.nest(out, axes, [step, p.store(out, axes, p.load(total, spatial))], init, also=[total])


@_kind(2)
def triangle(p, x):
    require(len(x.shape) == 2)
    rows, columns = x.shape
    bounds = p.rng.choice([{"stop": f"T.min(vi + 1, {columns})"}, {"stop": f"T.min(vi // 2 + 1, {columns})"}])
    if p.rng.random() < 0.5:
        _reduce(p, p.axes([rows]), [_reduced("vk", columns, **bounds)], p.load(x, ["vi", "vk"]))
    else:
        axes = [Axis("vi", rows), Axis("vj", columns, **p.rng.choice([bounds, {"start": "vi"}]))]
        p.nest(x, axes, [p.store(x, axes, _unary(p, p.load(x, axes)))])


@_kind(2)
def convolution(p, x):
    axes, n = _pick(p, x)
    width, stride = p.rng.choice([2, 3]), p.rng.choice([1, 1, 2])
    require(p.least(x.shape[n]) >= width - 1 and p.most(x.shape[n]) >= width)
    axes[n] = replace(axes[n], extent=f"(({x.shape[n]} - {width}) // {stride} + 1)")
    term = p.load(x, _with(axes, n, f"{axes[n].name} * {stride} + vk"))
    _reduce(p, axes, [_reduced("vk", str(width))], term * p.load(p.input([str(width)], x.dtype), ["vk"]))


@_kind(7)
def einsum(p, x):
    require(x.shape)
    columns = p.size(small=len(x.shape) == 3)
    spatial, k = p.axes([*x.shape[:-1], columns]), _reduced("vk", x.shape[-1])
    theirs = p.rng.sample([k, spatial[-1]], 2)
    other = p.operand([axis.extent for axis in theirs], x.dtype)
    _reduce(p, spatial, [k], p.load(x, [*spatial[:-1], k]) * p.load(other, theirs), reducer="+")
    if p.rng.random() < 0.5:
        ours = p.rng.choice([spatial, spatial[-1:]])
        value = p.load(p.last, spatial) + p.load(p.input([a.extent for a in ours], x.dtype), ours)
        relu = value.combine("max", 0)
        _map(p, spatial, p.rng.choice([value, relu, relu.combine("min", 6)]))


@_kind(2)
def argmax(p, x):
    axes, n = _pick(p, x)
    require(x.dtype != "bool")
    axes[n] = _reduced("vk", x.shape[n])
    spatial, term = axes[:n] + axes[n + 1 :], p.load(x, axes)
    shape = [axis.extent for axis in spatial]
    best, where = p.output(shape, x.dtype), p.output(shape, "int32")
    old, at, s = cell(best, spatial), cell(where, spatial), len(p.stages)
    keeps = p.rng.choice(
        [f"{old} > {term} or ({old} == {term} and {at} < vk)", f"{old} >= {term}", f"{old} > {term}"]
    )
    body = [
        f"at{s}: T.int32 = T.Select({keeps}, {at}, vk)",
        f"best{s}: T.{x.dtype} = T.Select({old} > {term}, {old}, {term})",
        f"{at} = at{s}",
        p.store(best, spatial, replace(term, text=f"best{s}")),
    ]
    p.expose(best)
    init = [f"{at} = -1", f'{old} = T.min_value("{x.dtype}")']
    p.nest(where, [*spatial, axes[n]], body, init, also=[best])
    # It may hold the type's lowest value, with which no sum is exact.
    p.bounds[best.name] = 2**64


@_kind(2)
def gather(p, x):
    axes, n = _pick(p, x)
    table = p.input([p.size()], p.rng.choice(["int32", "int64", "uint8"]), indexes=x.shape[n])
    axes[n] = replace(axes[n], extent=table.shape[0])
    _map(p, axes, p.load(x, _with(axes, n, cell(table, [axes[n]]))))


@_kind(2)
def scatter(p, x):
    axes, n = _pick(p, x)
    rows = p.size(small=True)
    table, out = p.input([x.shape[n]], "int32", indexes=rows), p.input(_with(x.shape, n, rows), x.dtype)
    target, term = _with(axes, n, cell(table, [axes[n]])), p.load(x, axes)
    value = p.rng.choice([p.load(out, target) + term, term - p.load(out, target), term])
    axes[n] = replace(axes[n], free=False)
    p.nest(out, axes, [p.store(out, target, value, term.bound * p.most(x.shape[n]) + 4)])


@_kind(2)
def segments(p, x):
    """Loop bounds from data, as in a sparse matrix."""
    axes, n = _pick(p, x)
    axes[n] = row = replace(axes[n], extent=p.size(small=True))
    starts = p.input([f"({row.extent} + 1)"], "int32", indexes=f"({x.shape[n]} + 1)", ascending=True)
    k = _reduced("vk", x.shape[n], start=cell(starts, [row]), stop=cell(starts, [f"{row.name} + 1"]))
    out, term = p.output([axis.extent for axis in axes], x.dtype), p.load(x, _with(axes, n, k))
    step = p.store(out, axes, p.load(out, axes) + term, term.bound * p.most(x.shape[n]) + 4)
    name = p.block_name
    inner = [
        f'with T.block("{name}_entry"):',
        *indent([f"vk = T.axis.reduce({k.extent}, p{name[1:]})", step]),
    ]
    loop = [f"for p{name[1:]} in range({k.start}, {k.stop}):", *indent(inner)]
    p.nest(out, axes, [p.store(out, axes, constant(0, x.dtype)), *loop])


@_kind(2)
def branch(p, x):
    axes, _ = _pick(p, x)
    out, a = p.output(x.shape, x.dtype), p.load(x, axes)
    test = _condition(p, axes) if p.rng.random() < 0.5 else f"{a} > {constant(0, x.dtype)}"
    yes, no = (indent([p.store(out, axes, _unary(p, a))]) for _ in range(2))
    p.nest(out, axes, [f"if {test}:", *yes, "else:", *no])


@_kind(1)
def countdown(p, x):
    axes = p.axes(x.shape)
    require(x.dtype != "bool")
    out = p.output(x.shape, x.dtype)
    first = p.store(out, axes, p.load(x, axes).combine("min", 9))
    step = p.store(out, axes, p.load(out, axes) - 2)
    p.nest(out, axes, [first, f"while {cell(out, axes)} > {constant(2, x.dtype)}:", *indent([step])])


@_kind(2)
def view(p, x):
    require(len(x.shape) == 2)
    (rows, columns), name, s = x.shape, p.block_name, len(p.stages)
    out, skip = p.output(x.shape, x.dtype), p.rng.choice([0, 1])
    require(p.least(columns) > skip or not skip)
    value = _unary(
        p, Value(f"V{s}[T.max(vj - {skip}, 0)]" if skip else f"V{s}[vj]", x.dtype, p.bounds[x.name])
    )
    p.store(out, [], value)
    inner = [
        f'with T.block("{name}"):',
        *indent([f"vj = T.axis.spatial({columns}, j{s})", f"W{s}[vj] = {value}"]),
    ]
    outer = [
        f"vi = T.axis.spatial({rows}, i{s})",
        f'V{s} = T.match_buffer({x.name}[vi, {skip}:{columns}], ({columns} - {skip},), "{x.dtype}")',
        f'W{s} = T.match_buffer({out.name}[vi, 0:{columns}], ({columns},), "{x.dtype}")',
        f"for j{s} in range({columns}):",
        *indent(inner),
    ]
    p.add_stage(
        out, [f"for i{s} in range({rows}):", *indent([f'with T.block("{name}_outer"):', *indent(outer)])]
    )


@_kind(4, trap=True)
def shared_loop(p, x):
    """Two blocks under one loop, through a scratch row that may or may not carry over between iterations."""
    require(len(x.shape) == 2)
    (rows, columns), name, s = x.shape, p.block_name, len(p.stages)
    scratch, out = p.output([columns], x.dtype), p.output(x.shape, x.dtype)
    first = [p.store(scratch, ["vj"], _unary(p, p.load(x, ["vi", "vj"])))]
    if p.rng.random() < 0.5:
        first = [f"if {p.rng.choice(['vi % 2 == 0', 'vi == 0', 'vi <= vj'])}:", *indent(first)]
    index = p.rng.choice(["vj", "vj", f"{columns} - 1 - vj", "T.max(vj - 1, 0)"])
    second = [p.store(out, ["vi", "vj"], p.load(scratch, [index]) - p.load(x, ["vi", "vj"]))]
    lines = [f"for i{s} in range({rows}):"]
    for block, loop, body in ((f"{name}_row", f"r{s}", first), (name, f"j{s}", second)):
        header = f'vi, vj = T.axis.remap("SS", [i{s}, {loop}])'
        lines += indent([f"for {loop} in range({columns}):", f'    with T.block("{block}"):'])
        lines += indent([header, *body], 3)
    p.add_stage(out, lines, also=[scratch])
