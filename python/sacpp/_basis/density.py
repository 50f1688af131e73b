"""The distribution function of a law, by integrating its density.

SciPy has a formula for nearly every density, while its distribution functions and their inverses
often take a quadrature or a search for each point, and lose the far tails.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

from sacpp._basis.refinement import (
    ERROR,
    HIGH,
    LARGEST_VALUE,
    LEAST_TAIL,
    LOW,
    MASS,
    refine,
)
from sacpp._common.arrays import Floats

_NODES, _WEIGHTS = legendre.leggauss(16)
_TO_SERIES = legendre.legvander(_NODES, 15) * _WEIGHTS[:, None] * (np.arange(16) + 0.5)
# Beside the ends of a panel the density is checked against its series, to see a jump there.
_PLACES = np.r_[_NODES, -1 + 2.0**-30, 1 - 2.0**-30]
_AT_ENDS = legendre.legvander(_PLACES[-2:], 15).T
# A density that needs more panels has many jumps, and its distribution function serves better.
_MOST_PANELS = 4000
# A shortfall of the total mass up to the first is rounding. Up to the second it may be the error
# of the quadrature, if that is estimated within a factor of 10. More is mass that the panels did
# not see: an atom, or a narrow mode.
_ROUNDING = 1e-12
_LARGEST_SHORTFALL = 1e-6
_SEARCHED = 12  # In u, or 80,000 scales: within it a density of 0 may be a gap before a mode.
_NEAR_END = 16  # In scales: the first panels from such an end still see the centre.


class IntegratedDensity:
    """Gauss-Legendre panels in u, where w = origin + scale * sinh(u) tames a heavy tail.

    Each first panel is cut into `parts`. `is_whole` says whether the panels found all the mass,
    and `is_usable` whether `error`, which counts what they missed, is small all the same.
    """

    def __init__(
        self,
        density: Callable[[Floats], Floats],
        support: tuple[float, float],
        centre: float,
        scale: float,
        floors: tuple[float, float],
        parts: int = 1,
    ) -> None:
        self._density = density
        # From an end that is near, so that the values beside it keep their digits.
        end = min(support, key=lambda w: abs(w - centre))
        self._origin = end if abs(end - centre) <= _NEAR_END * scale else centre
        self._scale = scale
        ends = self._variable(np.clip(support, -LARGEST_VALUE, LARGEST_VALUE))
        edges = np.r_[self._ladder(ends[0])[::-1], self._ladder(ends[1])]
        edges = np.unique(np.linspace(edges[:-1], edges[1:], parts + 1))
        most = len(edges) + _MOST_PANELS
        self._panels = refine(edges, self._measure, floors, most)
        masses = self._panels[:, MASS]
        self.total = masses.sum()
        self._below = np.r_[0, np.cumsum(masses)[:-1]]
        self._above = np.r_[np.cumsum(masses[::-1])[-2::-1], 0]
        self._integrals = legendre.legint(self._panels[:, 4:].T, lbnd=-1)
        shortfall, own = abs(self.total - 1), self._panels[:, ERROR].sum()
        self.error = shortfall + own
        self.is_usable = bool(self.error <= _LARGEST_SHORTFALL)
        self.is_whole = self.is_usable and shortfall <= _ROUNDING + 10 * own and len(masses) <= most

    def tails(self, w: Floats) -> tuple[Floats, Floats]:
        """P(W <= w) and P(W > w)."""
        u = self._variable(w)
        k = np.searchsorted(self._panels[:-1, HIGH], u)
        low, high, mass = (self._panels[k, column] for column in (LOW, HIGH, MASS))
        t = np.clip(2 * (u - low) / (high - low) - 1, -1, 1)
        part = np.clip(legendre.legval(t, self._integrals[:, k], tensor=False), 0, mass)
        part = np.where(t == 1, mass, np.where(t == -1, 0, part))
        return (self._below[k] + part) / self.total, (self._above[k] + (mass - part)) / self.total

    def _variable(self, w: Floats) -> Floats:
        return np.arcsinh((w - self._origin) / self._scale)

    def _in_variable(self, u: Floats) -> Floats:
        values = self._density(self._origin + self._scale * np.sinh(u.ravel())).reshape(u.shape)
        return np.where(np.isfinite(values) & (values > 0), values, 0) * self._scale * np.cosh(u)

    def _ladder(self, end: float) -> Floats:
        """Edges from 0 towards `end`, ever wider, until the density has died out."""
        edges = [0.0]
        while edges[-1] != end:
            edges.append(np.sign(end) * min(1 + 1.5 * abs(edges[-1]), abs(end)))
            if abs(edges[-1]) > _SEARCHED and self._in_variable(np.array(edges[-1:])) < LEAST_TAIL:
                break
        return np.array(edges)

    def _measure(self, low: Floats, high: Floats) -> Floats:
        """The last two Legendre coefficients of the density bound the error of its integral."""
        radius = (high - low)[:, None] / 2
        values = radius * self._in_variable(low[:, None] + radius * (_PLACES + 1))
        series = values[:, :-2] @ _TO_SERIES
        unseen = (1 + _NODES[0]) * np.abs(values[:, -2:] - series @ _AT_ENDS)
        error = np.maximum(np.abs(series[:, -2:]) / len(_NODES), unseen).sum(axis=1)
        return np.column_stack([low, high, 2 * series[:, 0], error, series])
