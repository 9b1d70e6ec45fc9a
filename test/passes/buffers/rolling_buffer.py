# RUN: tir-opt %s -p 'tir-split{loop=y factors=4,8},tir-compute-at{block=P loop=y_0},tir-rolling-buffer{block=P write_buffer_index=0}' -t tvmscript | filecheck %s
# RUN: not tir-opt %s -p 'tir-rolling-buffer{block=P write_buffer_index=0}' 2>&1 | filecheck %s --check-prefix APART
# RUN: not tir-opt %s -p 'tir-rolling-buffer{block=Y write_buffer_index=0}' 2>&1 | filecheck %s --check-prefix OUTPUT


def blur(A: T.Buffer((34,)), Y: T.Buffer((32,))):
    P = T.alloc_buffer((34,))
    for p in range(34):
        with T.block("P"):
            vp = T.axis.spatial(34, p)
            P[vp] = A[vp] * 2.0
    for y in range(32):
        with T.block("Y"):
            vy = T.axis.spatial(32, y)
            Y[vy] = P[vy] + P[vy + 2]


# CHECK: P = T.alloc_buffer((10,)
# CHECK: T.where(y_0 < 1 or 2 <= ax0)
# CHECK: P[vp % 10] = A[vp]
# CHECK: Y[vy] = P[vy % 10] + P[(vy + 2) % 10]

# APART: cannot roll P: no loop around the block and its readers has tiles that overlap
# APART: note: compute_at

# OUTPUT: cannot roll Y: it is not a temporary
