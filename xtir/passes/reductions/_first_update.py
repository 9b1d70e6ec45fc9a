"""Reasoning about the instances in which a reduction starts."""

from __future__ import annotations

from xtir.analysis.accesses import Place
from xtir.analysis.facts import Facts
from xtir.analysis.polyhedra import solve
from xtir.dialects import expr as ex
from xtir.dialects.expr import Cond


def always(place: Place, claim: Cond, given: Cond = ex.TRUE) -> bool:
    """Whether `claim`, a condition of the IR, holds wherever `given`, over the axes of `place`, does."""
    facts = place.facts.assuming(given)
    return all(
        part in place.domain.conjuncts
        or facts.proves(part)
        or solve(place.domain & given & ~part, place.outside) is None
        for part in place.resolve(claim).conjuncts
    )


def spelled_out(condition: Cond, facts: Facts) -> Cond:
    """`condition`, with what isl would not see in equations such as `i * n + j == 0`."""
    zeros = [part.expr for part in condition.conjuncts if isinstance(part, ex.IsZero)]
    for zero in zeros:
        terms = [atom.expr * k for atom, k in zero.terms.items()]
        found = terms if zero.offset == 0 and all(map(facts.is_nonnegative, terms)) else []
        if isinstance(zero.atom, ex.Product):
            found = [factor for factor in zero.atom.args if not facts.is_nonnegative(factor - 1)]
            found = found if len(found) == 1 else []
        for digit in (atom for other in zeros if isinstance(atom := other.atom, ex.Mod)):
            whole, base = digit.args
            if whole // base in zeros and facts.is_nonnegative(base - 1):
                found.append(whole)
        for value in found:
            if isinstance(equation := value.eq(0), ex.IsZero) and equation.expr not in zeros:
                zeros.append(equation.expr)
    return condition & ex.all_of(zero.eq(0) for zero in zeros)
