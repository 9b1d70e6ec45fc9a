"""Programs that several tests schedule."""

MATMUL_SIZES = [
    ((8, 8, 6), {}),
    ((7, 11, 5), {}),
    (("n", "m", "r"), {"n": 5, "m": 9, "r": 4}),
    (("n", "m", "r"), {"n": 3, "m": 2, "r": 0}),
]
"""Even, ragged, symbolic, and symbolic with an empty reduction."""


def matmul(n, m, r):
    return f"""
def matmul(A: T.Buffer({(n, r)}), B: T.Buffer({(r, m)}), C: T.Buffer({(n, m)})):
    for i, j, k in T.grid({n}, {m}, {r}):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] += A[vi, vk] * B[vk, vj]
"""


PIPELINE = """
def pipeline(a: T.handle, y: T.handle):
    n = T.int32()
    A = T.match_buffer(a, ({n} + 2, 6), "int32")
    Y = T.match_buffer(y, ({n}, 6), "int32")
    P = T.alloc_buffer(({n} + 2, 6), "int32")
    for i, j in T.grid({n} + 2, 6):
        with T.block("P"):
            vi, vj = T.axis.remap("SS", [i, j])
            P[vi, vj] = A[vi, vj] * 3
    for i, j in T.grid({n}, 6):
        with T.block("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            Y[vi, vj] = P[vi, vj] - P[vi + 2, 5 - vj]
"""
