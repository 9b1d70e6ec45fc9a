// RUN: %{roundtrip} | filecheck %s
// RUN: xdsl-opt %s | filecheck %s

%b = sched.apply "get_block"(name = "C") in "main" -> !sched.block
%i, %j = sched.apply "get_loops"(block = %b) -> [!sched.loop, none, !sched.loop]
%v = sched.apply "sample_categorical"(candidates = [4, 1180591620717411303424], probs = [1.0, 0]) -> !sched.sample
sched.apply "split"(loop = %i, factors = [none, mul(%v, sub(%v, -1))], preserve_unit_iters = false)
sched.apply "transform_block_layout"(block = %b, index_map = map "lambda i, j: (j, i)")
sched.apply "annotate"(block_or_loop = %j, ann_key = "k", ann_val = {"a b" = [], c = 0x7FF0000000000000 : f64})
sched.apply "enter_postproc"()

// CHECK:      %b = sched.apply "get_block"(name = "C") in "main" -> !sched.block
// CHECK-NEXT: %i, %j = sched.apply "get_loops"(block = %b) -> [!sched.loop, none, !sched.loop]
// CHECK-NEXT: %v = sched.apply "sample_categorical"(candidates = [4, 1180591620717411303424], probs = [1.000000e+00 : f64, 0]) -> !sched.sample
// CHECK-NEXT: sched.apply "split"(loop = %i, factors = [none, mul(%v, sub(%v, -1))], preserve_unit_iters = false)
// CHECK-NEXT: sched.apply "transform_block_layout"(block = %b, index_map = map "lambda i, j: (j, i)")
// CHECK-NEXT: sched.apply "annotate"(block_or_loop = %j, ann_key = "k", ann_val = {"a b" = [], c = 0x7{{[fF]+}}0000000000000 : f64})
// CHECK-NEXT: sched.apply "enter_postproc"()
