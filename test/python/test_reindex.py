import pytest
from scheduling import assert_same, refused, start

CONV = """
def f(a: T.handle, W: T.Buffer((3,)), b: T.handle):
    n = T.int32()
    B = T.match_buffer(b, (n, 4))
    A = T.match_buffer(a, (n + 2, 4))
    for i, j, k in T.grid(n, 4, 3):
        with T.block("B"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                B[vi, 3 - vj] = 1.0
            B[vi, 3 - vj] += A[vi + vk, vj] * W[vk]
"""


def one_block(statement, before="pass", after="pass", domain="8"):
    return start(f"""
def f(A: T.Buffer((20,), "int32"), B: T.Buffer((20,), "int32"), K: T.Buffer((8,), "int32")):
    P = T.alloc_buffer((20,), "int32")
    for i in range(8):
        {before}
    for i in range(8):
        with T.block("B"):
            vi = T.axis.spatial({domain}, i)
            {statement}
    for i in range(8):
        {after}
""")


@pytest.mark.parametrize("factors", [None, [None, 4], [4, None]])
@pytest.mark.parametrize("n", [0, 7])
def test_both_sides_of_a_reduction(factors, n):
    func, sch = start(CONV)
    if factors:
        sch.split(sch.get_loops("B")[0], factors)
    assert sch.get(sch.reindex("B", ("read", 0))).name_hint == "A_reindex"
    assert sch.get(sch.reindex("B", "B")).name_hint == "B_reindex"
    assert "B_reindex[vi, vj] + A_reindex[vi, vj, vk] * W[vk]" in sch.mod.script()
    assert_same(func, sch, n=n)


def test_a_cache_follows_the_map_and_can_be_placed():
    func, sch = start(CONV)
    outer, _ = sch.split(sch.get_loops("B")[0], [None, 4])
    read = sch.reindex_cache_read("B", 0, "shared", lambda i, j, k: (j // 2, i + k, j % 2))
    write = sch.reindex_cache_write("B", 0, "local", lambda i, j, k: (-j, i))
    assert "A_shared[vj // 2, vi + vk, vj % 2]" in sch.mod.script()
    assert "B_local[3 - vj, vi]" in sch.mod.script()
    assert "_fill" not in sch.mod.script()
    sch.compute_at(read, outer)
    sch.reverse_compute_at(write, outer)
    assert_same(func, sch, n=7)


@pytest.mark.parametrize(
    ("statement", "fills"),
    [
        ("B[2 * vi] = A[vi]", False),
        ("B[2 * vi] += A[vi]", True),
        ("if vi % 3 == 0: B[vi] = A[vi]", False),
        ("if K[vi] > 0: B[vi] = A[vi]", True),
        ("B[vi + 1] = B[vi] + A[vi]", False),
    ],
)
def test_only_what_was_written_goes_back(statement, fills):
    func, sch = one_block(statement)
    sch.reindex("B", ("write", 0))
    assert ("B_reindex_fill" in sch.mod.script()) == fills
    assert_same(func, sch)


@pytest.mark.parametrize(
    ("statement", "buffer"),
    [
        ("B[vi] = T.if_then_else(vi >= 2, A[vi - 2], 0)", "A"),
        ("B[vi] = T.if_then_else(K[vi] > 4, A[vi - 2], 0)", "A"),
        ("B[vi] = A[K[vi] + 4]", "A"),
        ("B[vi] = A[vi * vi // 3]", "A"),
        ("B[vi + 1] = B[vi] + 1", "B"),
    ],
)
def test_a_read_copies_only_valid_and_current_cells(statement, buffer):
    func, sch = one_block(statement)
    reads = [line for line in sch.mod.script().splitlines() if "T.reads" in line][-1]
    sch.reindex("B", ("read", reads[: reads.index(f"{buffer}[")].count("], ")))
    assert f"{buffer}_reindex[vi]" in sch.mod.script()
    assert_same(func, sch)


@pytest.mark.parametrize("domain", ["3", "1000000000"])
def test_a_false_or_wasteful_domain_does_not_size_the_cache(domain):
    func, sch = one_block("B[vi] = A[vi + 1]", domain=domain)
    sch.reindex("B", "A")
    assert "A_reindex = T.alloc_buffer((8,)" in sch.mod.script()
    assert_same(func, sch)


def test_a_temporary_that_is_partly_unwritten():
    guarded = "if K[vi] > 0: B[vi] = P[vi]"
    func, sch = one_block(guarded, before="if K[i] > 0: P[i] = 1")
    sch.reindex("B", "P")
    assert_same(func, sch)
    func, sch = one_block("if K[vi] > 0: P[vi] = 1", after="if K[i] > 0: B[i] = P[i]")
    sch.reindex("B", "P")
    assert_same(func, sch)


def test_declared_regions_follow():
    func, sch = one_block("T.reads(A[0:20], K[vi]); T.writes(B[vi]); B[vi] = A[vi + 1] + K[vi]")
    sch.reindex("B", "A")
    assert "T.reads(A_reindex[vi], K[vi])" in sch.mod.script()
    assert_same(func, sch)


@pytest.mark.parametrize(
    ("statement", "buffer", "reason"),
    [
        ("B[vi] = A[vi] + A[vi + 1]", "A", "one instance reads more than one cell"),
        ("for x in range(2): B[vi * 2 + x] = 0", "B", "one instance writes more than one cell"),
        ("B[vi // 2] += A[vi]", "B", "one cell would be kept in two places"),
        ("B[K[vi] + 4] += 1", "B", "the cell is chosen by data"),
        ("T.reads(A[vi]); B[vi] = 0", "A", "it only claims to read it"),
        ("K[vi] = A[K[vi] + 4]", "A", "cannot be read in advance"),
    ],
)
def test_refusals(statement, buffer, reason):
    _, sch = one_block(statement)
    with refused(sch, reason):
        sch.reindex("B", buffer)


def test_bad_maps():
    _, sch = start(CONV)
    with refused(sch, "the map is not one to one"):
        sch.reindex_cache_read("B", 0, "local", lambda i, j, k: (i, j))
    with refused(sch, "one cell would be kept in two places"):
        sch.reindex_cache_write("B", 0, "local", lambda i, j, k: (i, j, k))
    with refused(sch, "the block has 3 iterators, and the map takes 2"):
        sch.reindex_cache_write("B", 0, "local", lambda i, j: (i, j))
    with refused(sch, "gives a range where an index is needed"):
        sch.reindex_cache_write("B", 0, "local", lambda i, j, k: ((i, j), k))
