"""The sufficient conditions for the textbook chaos learner to converge."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from sacpp import _core
from sacpp._basis.families import Legendre, Trigonometric
from sacpp._basis.laws import basis_for
from sacpp._common.options import real
from sacpp._common.public import public_in_theory


@public_in_theory
class Condition(NamedTuple):
    """One condition of `check_schedule`.

    Attributes
    ----------
    name, formula : str
    holds : bool
    reason : str
        What it ensures or, if it fails, what to change.
    """

    name: str
    formula: str
    holds: bool
    reason: str


@public_in_theory
@dataclass(frozen=True, repr=False)
class ScheduleCheck:
    """Which conditions hold. It is true if all do; they are sufficient, not necessary.

    Attributes
    ----------
    conditions : tuple of Condition
    a_range : tuple or None
        The a, above its first end and up to its second, for which some b exists.
    b_range : tuple or None
        The open range of b that this a and p allow.
    q : float
        The growth of the basis.
    """

    conditions: tuple[Condition, ...]
    a_range: tuple[float, float] | None
    b_range: tuple[float, float] | None
    q: float

    @property
    def failed(self) -> tuple[Condition, ...]:
        """The conditions that do not hold."""
        return tuple(condition for condition in self.conditions if not condition.holds)

    @property
    def holds(self) -> bool:
        """Whether all of them hold."""
        return not self.failed

    def __bool__(self) -> bool:
        return self.holds

    def __repr__(self) -> str:
        lines = [
            f"{'holds' if one.holds else 'FAILS'}  {one.formula:<22} {one.reason}"
            for one in self.conditions
        ]
        b = "no b" if self.b_range is None else "{:.4g} < b < {:.4g}".format(*self.b_range)
        a = "no a" if self.a_range is None else "{:.4g} < a <= {:.4g}".format(*self.a_range)
        return "\n".join([*lines, f"With q = {self.q:g}, this a admits {b}; some b suits {a}."])


def _growth_of(basis: Any) -> float:
    if isinstance(basis, Real):
        return real(basis, "basis")
    basis = basis_for(basis)
    if not basis.bounded:
        return math.inf
    if not isinstance(basis, Trigonometric | Legendre):
        raise ValueError(f"the growth q of {basis!r} is not known: give it as basis, a number")
    return 1 if isinstance(basis, Trigonometric) else 2


@public_in_theory
def check_schedule(
    a: float, b: float, p: float = 0.0, *, basis: Any, decay: float, weighted: bool = False
) -> ScheduleCheck:
    """Check steps ``t**-a``, truncation ``t**b`` and batches ``t**p`` for a learner of one input.

    Parameters
    ----------
    a, b, p : float
        The three exponents.
    basis
        A basis, a law, or the number q such that the squares of the first L functions sum to
        ``O(L**q)``: 1 for `Trigonometric`, 2 for `Legendre`, and infinite for `Hermite`.
    decay
        The squares of the true coefficients past L sum to ``O(L**-decay)``. It is about 3 for a
        function with a kink, and infinite for an analytic one.
    weighted
        Whether w is drawn where the basis is large, and weighted back, which makes q = 1.
        `ChaosLearner` does that on an unbounded support.

    Returns
    -------
    ScheduleCheck

    Examples
    --------
    >>> check = check_schedule(0.875, 0.45, basis=Legendre(), decay=3)
    >>> [condition.name for condition in check.failed], check.b_range[1]
    (['variance'], 0.375)
    """
    q = 1 if weighted else _growth_of(basis)
    numbers = real(a, "a"), real(b, "b"), real(p, "p"), real(decay, "decay")
    found, a_low, b_low, b_high = _core.check_schedule(*numbers, q)
    return ScheduleCheck(
        tuple(Condition(*condition) for condition in found),
        (a_low, 1.0) if a_low < 1 else None,
        (b_low, b_high) if 0.5 < a <= 1 and b_low < b_high else None,
        q,
    )
