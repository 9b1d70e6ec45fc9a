"""Primitives that draw a choice. The trace keeps each decision, so that a replay makes the same one."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

from xtir.dialects import tir
from xtir.errors import ScheduleError
from xtir.passes.primitive import Sampled, primitive, refusal


@primitive(query=True)
def sample_categorical(
    rng: random.Random, candidates: Sequence[int], probs: Sequence[float], decision: int | None = None
) -> Sampled:
    """Draw one of the candidates. The decision is its index."""
    if not candidates or len(candidates) != len(probs):
        raise ScheduleError(
            f"sample_categorical has {len(candidates)} candidates and {len(probs)} probabilities"
        )
    if not (all(0 <= p < math.inf for p in probs) and sum(probs) > 0):
        raise ScheduleError("sample_categorical needs probabilities that are not negative, and not all zero")
    if decision is None:
        decision = rng.choices(range(len(candidates)), probs)[0]
    if not 0 <= decision < len(candidates):
        raise ScheduleError(
            f"the decision is an index into the {len(candidates)} candidates, so it cannot be {decision}"
        )
    return Sampled(candidates[decision], decision)


@primitive(query=True)
def sample_perfect_tile(
    rng: random.Random,
    loop: tir.ForOp,
    n: int,
    max_innermost_factor: int = 16,
    decision: Sequence[int] | None = None,
) -> Sampled:
    """Draw `n` factors whose product is a loop's extent, the last at most `max_innermost_factor` (-1: any).

    A symbolic extent gives -1, which `split` takes for "the rest", and then ones. A decision that does not fit the
    extent, as when a trace is replayed on another size, keeps what it can of its inner factors.
    """
    if n < 1 or (decision is not None and len(decision) != n):
        raise refusal(
            f"cannot tile loop {loop.name_hint}: n must be at least 1, and the decision must have n factors",
            loop,
        )
    if decision is not None and any(factor < 1 for factor in decision[1:]):
        raise refusal(
            f"cannot tile loop {loop.name_hint}: the factors {list(decision)} must be positive", loop
        )
    if max_innermost_factor < 1 and max_innermost_factor != -1:
        raise refusal(
            f"cannot tile loop {loop.name_hint}: max_innermost_factor must be positive, or -1", loop
        )
    extent = loop.extent.constant
    if extent is None or extent < 1:
        factors = [-1, *([1] * (n - 1) if decision is None else decision[1:])]
    elif decision is None:
        factors = _draw_factors(
            rng, extent, n, extent if max_innermost_factor == -1 else max_innermost_factor
        )
    else:
        factors = []
        for wanted in reversed(decision[1:]):
            factors.insert(0, math.gcd(wanted, extent // math.prod(factors)))
        factors.insert(0, extent // math.prod(factors))
    return Sampled(factors, factors)


def _prime_factors(number: int) -> list[int]:
    found, prime = [], 2
    while prime * prime <= number:
        if number % prime:
            prime += 1
        else:
            found.append(prime)
            number //= prime
    return found + [number] * (number > 1)


def _draw_factors(rng: random.Random, extent: int, n: int, limit: int) -> list[int]:
    if n == 1:
        return [extent]
    divisors = {1}
    for prime in _prime_factors(extent):
        divisors |= {divisor * prime for divisor in divisors if divisor * prime <= limit}
    innermost = rng.choice(sorted(divisors))
    factors = [1] * (n - 1)
    primes = _prime_factors(extent // innermost)
    for prime in sorted(set(primes)):
        # Stars and bars: every way to share out this prime's power is equally likely.
        count = primes.count(prime)
        bars = [-1, *sorted(rng.sample(range(count + n - 2), n - 2)), count + n - 2]
        factors = [factor * prime ** (bars[k + 1] - bars[k] - 1) for k, factor in enumerate(factors)]
    return [*factors, innermost]
