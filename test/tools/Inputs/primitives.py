from xtir.dialects import tir
from xtir.passes.primitive import primitive, refusal


@primitive
def unroll_if_short(loop: tir.ForOp, limit: int = 8) -> None:
    """Unroll a loop of at most `limit` iterations."""
    if int(loop.extent) > limit:
        raise refusal(f"loop {loop.name_hint} is longer than {limit}", loop)
    loop.set_kind(tir.LoopKind.UNROLLED)
