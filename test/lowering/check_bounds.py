# RUN: tir-opt %s --split-input-file --verify-diagnostics -p tir-check-bounds > /dev/null
# RUN: tir-opt %s --split-input-file --verify-diagnostics -p 'tir-check-bounds{dynamic=true}' | filecheck %s


def one_too_far(A: T.Buffer((10,))):
    for i in range(10):
        # expected-error @+1 {{this write is out of bounds of A, whose dimension 0 has extent 10}}
        A[i + 1] = 0.0


# -----


def by_data(A: T.Buffer((10,)), P: T.Buffer((10,), "int32")):
    for i in range(12):
        if i < 10:
            A[P[i]] = 0.0


# Only the access that is in doubt is checked.
# CHECK-LABEL: @by_data
# CHECK-NOT:   tir.assert
# CHECK:       tir.load %P[%i]
# CHECK:       tir.assert {{.*}}this write is out of bounds of A
# CHECK-NEXT:  tir.store
