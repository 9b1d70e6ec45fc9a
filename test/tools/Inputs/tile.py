def tile(sch):
    i, j = sch.get_loops(sch.get_block("B"))
    outer, _ = sch.split(i, [None, 4])
    sch.parallel(outer)
    sch.vectorize(j)
