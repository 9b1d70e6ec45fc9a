# RUN: tir-opt %s --split-input-file --verify-diagnostics | filecheck %s

# -----


@T.prim_func
def unknown_name(A: T.Buffer((4,), "float32")):
    # expected-error @+1 {{missing}}
    A[0] = missing


# -----


# CHECK: tir.func @after_the_error
@T.prim_func
def after_the_error(A: T.Buffer((4,), "float32")):
    A[0] = 1.0
