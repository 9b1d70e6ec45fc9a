# RUN: not tir-opt %s -p 'tir-get-loops{block=i}' 2>&1 | filecheck %s
# RUN: not tir-opt %s -p 'tir-get-producers{block=i}' 2>&1 | filecheck %s
# RUN: not tir-opt %s -p 'tir-get-consumers{block=i}' 2>&1 | filecheck %s
# RUN: not tir-opt %s -p 'tir-get-output-blocks{block=i}' 2>&1 | filecheck %s
# RUN: not tir-opt %s -p 'tir-sample-compute-location{block=i}' 2>&1 | filecheck %s
# RUN: not tir-opt %s -p 'tir-can-decompose-padding{block=i loop=i}' 2>&1 | filecheck %s
# RUN: not tir-opt %s -p 'tir-get-child-blocks{block=j}' 2>&1 | filecheck %s --check-prefix NAME
# RUN: not tir-opt %s -p 'tir-sample-partitioned-tile{loop=i n=0}' 2>&1 | filecheck %s --check-prefix TILE
# RUN: not tir-opt %s -p 'tir-annotate{loop=i key="" value=1}' 2>&1 | filecheck %s --check-prefix KEY
# RUN: not tir-opt %s -p 'tir-enter-postproc{loop=i}' 2>&1 | filecheck %s --check-prefix OPTION


def clear(A: T.Buffer((8,))):
    for i in range(8):
        with T.block("A"):
            vi = T.axis.spatial(8, i)
            A[vi] = 0.0


# CHECK: refused_queries.py:13:1: error: no block is named "i"
# NAME: error: no block or loop is named "j"
# TILE: error: cannot tile loop i
# KEY: error: an annotation needs a key
# OPTION: error: tir-enter-postproc has no option "loop"
