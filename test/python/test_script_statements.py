"""Statements, blocks and buffers, in the spellings of every era."""

import numpy as np
import pytest
from script_fixtures import kernel, parse, reparse, run

from xtir.dialects import rewrite, tir
from xtir.dialects.annotations import annotations_of
from xtir.dialects.locations import location_of
from xtir.errors import KernelError

VECTORS = 'A: T.Buffer((8,), "int32"), Y: T.Buffer((8,), "int32")'
ROWS = 'A: T.Buffer((4, 3), "int32"), Y: T.Buffer((4,), "int32")'


def on_vectors(body):
    return run(kernel(VECTORS, body), np.arange(8, dtype="int32"), np.zeros(8, "int32"))[1].tolist()


def on_rows(func):
    return run(func, np.arange(12, dtype="int32").reshape(4, 3), np.full(4, -1, "int32"))[1].tolist()


@pytest.mark.parametrize(
    "header",
    [
        """
for i, k in T.grid(4, 3):
    with T.sblock("sum"):
        vi = T.axis.S(4, i)
        vk = T.axis.reduce((0, 3), k)
""",
        """
for i in T.serial(0, 4):
  for k in T.unroll(3):
    with T.block([4, T.reduce_axis(0, 3)], "sum") as [vi, vk]:
        T.bind(vk, k)
        T.bind(vi, i)
""",
        """
for i, k in T.grid(4, 3):
    with tir.block([4, tir.reduce_axis(0, 3)], "sum") as [vi, vk]:
""",
        """
with T.block([4, T.reduce_axis(0, 3)], "sum") as [vi, vk]:
""",
    ],
)
def test_every_way_to_write_a_block(header):
    func = kernel(ROWS, header + "        Y[vi] += A[vi, vk]\n        with T.init():\n            Y[vi] = 0")
    assert on_rows(func) == [3, 12, 21, 30]
    block = rewrite.find_all(func.op, tir.BlockOp)[1]
    assert [(it.name, it.kind) for it in block.iters] == [("vi", "spatial"), ("vk", "reduce")]
    assert block.body.first_op is block.init


def test_init_may_use_a_local_that_precedes_it():
    body = """
    for i, k in T.grid(4, 3):
        with T.block("sum"):
            vi, vk = T.axis.remap("SR", [i, k])
            old = Y[vi]
            first = A[vi, 0]
            with T.init():
                Y[vi] = first
            Y[vi] = old + 1
    """
    assert on_rows(kernel(ROWS, body)) == [3, 6, 9, 12]


@pytest.mark.parametrize("predicate", ["i < 8", "i < 8 and A[i] >= 0"])
def test_a_binding_reads_memory_only_under_the_predicate(predicate):
    body = f"""
    for i in range(10):
        with T.block("scatter"):
            vi = T.axis.spatial(10, i)
            vj = T.axis.opaque(8, 7 - A[vi])
            T.where({predicate})
            Y[vj] = vi
    """
    assert on_vectors(body) == [7, 6, 5, 4, 3, 2, 1, 0]


def test_an_explicit_root_takes_in_earlier_allocations():
    body = """
    P = T.alloc_buffer((8,), "int32")
    with T.block("root"):
        T.block_attr({"meta_schedule.parallel": 64})
        P[0] = 1
    """
    func = kernel(VECTORS, body)
    assert rewrite.find_all(func.op, tir.BlockOp) == [func.op.root]
    assert isinstance(func.op.root.body.first_op, tir.AllocOp)
    assert str(reparse(func)) == str(func)


@pytest.mark.parametrize(
    ("claims", "kept"),
    [
        ("T.reads([A[A[vi]], ]); T.writes(Y[vi : vi + 1])", []),
        ("T.reads(A[:]); T.writes(Y)", ["tir.writes(%Y[0 to 8])"]),
        ("T.reads(A[vi]); T.reads(Y[vi])", ["tir.reads(%A[%vi], %Y[%vi])"]),
        ("T.reads()", ["tir.reads()"]),
    ],
)
def test_claims_are_kept_only_where_inference_differs(claims, kept):
    body = f"""
    for i in range(8):
        with T.block("b"):
            vi = T.axis.spatial(8, i)
            {claims}
            Y[vi] = A[A[vi]]
    """
    func = kernel(VECTORS, body)
    lines = [line.strip() for line in str(func).splitlines()]
    assert [line for line in lines if line.startswith(("tir.reads", "tir.writes"))] == kept
    assert len(rewrite.find_all(func.op, tir.LoadOp)) == 2
    assert str(reparse(func)) == str(func)


def test_a_local_assigned_again_is_a_cell():
    body = """
    total: T.int32 = 0
    for i in range(8):
        step = A[i] * 2
        total += step
        k = 0
        while k < i and A[k] < 3:
            k = k + 1
        Y[i] = total * 10 + k
    """
    assert on_vectors(body) == [0, 21, 62, 123, 203, 303, 423, 563]
    assert [op.name_hint for op in rewrite.find_all(kernel(VECTORS, body).op, tir.AllocOp)] == ["total", "k"]


def test_a_local_keeps_its_value_across_a_store():
    assert on_vectors("Y[0] = 5\nY[0], Y[1] = A[7], Y[0]")[:2] == [7, 5]


def test_let_in_its_spellings():
    body = """
    x = T.var("int32")
    with T.let(x, A[3]):
        Y[0] = x
    Y[1] = T.let(x, A[4], x * x)
    y: T.let[T.int8] = A[2] * 100
    with T.LetStmt(y + 1) as z:
        Y[2] = z
    """
    assert on_vectors(body)[:3] == [3, 16, -55]


def test_steps_and_branches():
    body = """
    for i in range(7, 0, -3):
        if A[i] > 5:
            Y[i] = 1
        elif A[i] > 2:
            Y[i] = 2
        else:
            Y[i] = 3
    for j in T.serial(0, 3, step=2):
        Y[j] = 9
    """
    assert on_vectors(body) == [9, 3, 9, 0, 2, 0, 0, 1]


def test_assert():
    with pytest.raises(KernelError, match="too big: 8"):
        on_vectors('assert A[7] < 7, f"too big: {A.shape[0]}"')


def test_thread_launches_are_loops():
    body = """
    bx = T.env_thread("blockIdx.x")
    T.launch_thread(bx, 2)
    with T.launch_thread("threadIdx.x", 4) as tx:
        Y[bx * 4 + tx] = bx
    """
    assert on_vectors(body) == [0] * 4 + [1] * 4
    loops = rewrite.find_all(kernel(VECTORS, body).op, tir.ForOp)
    assert [(loop.name_hint, loop.thread) for loop in loops] == [("bx", "blockIdx.x"), ("tx", "threadIdx.x")]


def test_flat_access():
    body = """
    P = T.allocate([2, 6], "int32", "local")
    Flat = T.decl_buffer((12,), "int32", data=A.data)
    Tail = T.Buffer((2, 2), "int32", data=P, elem_offset=8)
    for i in range(12):
        P[i] = Flat[11 - i]
    for i in range(5):
        T.store(Y.data, i, Tail[i // 2, i % 2] * 100 + T.load("int32", A.data, A[i, 1] + 2, i < 3), i < 4)
    """
    assert on_rows(kernel(ROWS, body)) == [303, 206, 109, 0]
    with pytest.raises(KernelError):
        on_rows(kernel(ROWS, 'Y[0] = T.load("int32", A.data, 12)'))


def test_a_view_binds_its_new_variables():
    body = """
    m, s, offset = T.int32(), T.int32(), T.int32()
    for i in range(4):
        with T.block("row"):
            vi = T.axis.spatial(4, i)
            V = T.match_buffer(A[vi, 1:3], (m,), "int32", strides=[s], elem_offset=offset, offset_factor=1)
            Y[vi] = V[m - 1] * 100 + s * offset
    """
    func = kernel(ROWS, body)
    assert on_rows(func) == [201, 504, 807, 1110]
    assert func.op.sizes == []


def test_symbolic_shapes():
    func = kernel(
        'A: T.Buffer((k, "n * 2"), "int32"), y: ty.handle, k: T.int32',
        """
        n, s, offset = T.int32(), T.var("int64"), T.int32()
        Y = T.match_buffer(y, [n], dtype="int32", strides=[s], elem_offset=offset, align=128)
        for i in range(n):
            Y[i + offset] = A[k - 1, 2 * i]
        """,
    )
    assert [(size.name, size.dtype.name) for size in func.op.sizes] == [("n", "int32"), ("s", "int64")]
    a = np.arange(12, dtype="int32").reshape(3, 4)
    assert run(func, a, np.zeros(2, "int32"), 3)[1].tolist() == [8, 10]


def test_annotations_and_locations():
    func = parse("""\
def f(A: T.Buffer[(4,), "float32"]):
    T.func_attr({"tir.noalias": T.bool(True), "tiles": [T.int64(4), 0.5, {"a": "b"}]})
    for i in T.vectorized(4, annotations={"pragma_unroll": 1}):
        A[i] = 1 + T.exp(A[i])
""")
    for version in (func, reparse(func)):
        assert annotations_of(version.op) == {"tir.noalias": True, "tiles": [4, 0.5, {"a": "b"}]}
        assert annotations_of(rewrite.find_all(version.op, tir.ForOp)[0]) == {"pragma_unroll": 1}
    places = {op.name: str(location_of(op)) for op in rewrite.descendants(func.op)}
    assert [places[name] for name in ("tir.for", "math.exp", "tir.load")] == [
        "<source>:3:5",
        "<source>:4:20",
        "<source>:4:26",
    ]


def test_a_long_sum():
    assert on_vectors("Y[0] = " + " + ".join(["A[1]"] * 400))[0] == 400


def test_a_chain_of_locals_does_not_multiply_out():
    steps = "".join(f"    x{n + 1} = x{n} // 3 + x{n} % 5 + 2\n" for n in range(30))
    want = list(range(8))
    for _ in range(30):
        want = [x // 3 + x % 5 + 2 for x in want]
    assert on_vectors(f"for x0 in range(8):\n{steps}    Y[x0] = A[x30]") == want
