"""The quantile function of a law with a density, as a table of cubics in the normal score.

The table is made from the distribution function alone. There a gap is a flat stretch and an atom a
jump, and no mode can hide between two points.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sacpp._basis.density import IntegratedDensity
from sacpp._basis.refinement import (
    ERROR,
    HIGH,
    LARGEST_VALUE,
    LEAST_TAIL,
    LOW,
    MARGIN,
    MASS,
    OPEN_FLOOR,
    ROUNDING_FLOOR,
    TAIL_TOLERANCE,
    TOLERANCE,
    allowed_error,
    refine,
    tails_of,
)
from sacpp._common.arrays import Floats

Tails = Callable[[Floats], tuple[Floats, Floats]]

# Where a cell is sampled. The cubic passes through four of these points and the others check it;
# those next to the ends show a gap that the cell overhangs.
_PLACES = np.array([0, 1 / 256, 1 / 6, 1 / 3, 1 / 2, 2 / 3, 5 / 6, 255 / 256, 1])
_FITTED, _CHECKED = [0, 3, 5, 8], [1, 2, 4, 6, 7]
_THIRDS = np.arange(4) / 3
_FIRST_SCORE, _LAST_SCORE, _VALUES = 4, 5, slice(6, 10)  # Further columns of a table of cells.
_LEAST_MASS = 30  # In allowed errors. A cell with less might reach into a gap unseen.
_MOST_CELLS = 100_000  # About a second's work.
_LARGEST_SCORE = 37.0  # The normal tail beyond it is near underflow.
_SEARCH_PARTS = 2048  # Of each first panel, to find a mode a thousandth as wide as it is far.


def quantile_table(law: Any, low: float, high: float) -> tuple[Any, ...]:
    """The arguments of `Inputs.tabulated`."""
    cdf, sf, ppf = (
        (law.cdf, law.sf, law.ppf) if hasattr(law, "ppf") else (law.cdf, law.ccdf, law.icdf)
    )
    first, centre, third = np.asarray(ppf(np.array([0.25, 0.5, 0.75])), dtype=float)
    if not np.isfinite([first, centre, third]).all():
        raise ValueError(f"the law's quartiles must be finite, got {first}, {centre} and {third}")
    scale = (third - first) / 2 or abs(centre) or 1.0
    low_floor, high_floor = (OPEN_FLOOR if np.isinf(end) else ROUNDING_FLOOR for end in (low, high))
    integrated = _integrated(law, (low, high), centre, scale, (low_floor, high_floor))
    tails = integrated.tails if integrated else partial(_own_tails, cdf, sf, centre)

    edges = _first_edges(low, high, centre, scale)
    below, above = tails(edges)
    middle = np.searchsorted(edges, centre)
    start, low_floor = _sound_part(below[middle::-1], low_floor)
    stop, high_floor = _sound_part(above[middle:], high_floor)
    edges = edges[middle - start : middle + stop + 1]
    cells = refine(edges, partial(_measure, tails), (low_floor, high_floor), _MOST_CELLS)
    scores, values, error = _joined(cells)
    error += integrated.error if integrated else 0
    return scores, np.clip(values, low, high).T, low == -np.inf, high == np.inf, MARGIN * error


def has_formula(law: Any, function: str) -> bool:
    """Whether a law defines `cdf` or `ppf`. If not, SciPy integrates or searches at each point."""
    from scipy.stats import rv_continuous

    hook = f"_{function}"
    return getattr(type(getattr(law, "dist", law)), hook, None) is not getattr(rv_continuous, hook)


def _integrated(law: Any, *arguments: Any) -> IntegratedDensity | None:
    """None if the density misses mass that the law's distribution function can show."""
    if not hasattr(law, "pdf"):
        return None
    found = IntegratedDensity(law.pdf, *arguments)
    if has_formula(law, "cdf"):
        return found if found.is_whole else None
    if not found.is_usable:
        found = IntegratedDensity(law.pdf, *arguments, _SEARCH_PARTS)  # type: ignore[call-arg]
    if not found.is_usable:
        raise ValueError(
            f"the law's density must integrate to 1, got {found.total:.9g}. If it has an atom, a "
            "pole or a very narrow mode, define its cdf too"
        )
    return found


def _own_tails(cdf: Any, sf: Any, centre: float, w: Floats) -> tuple[Floats, Floats]:
    """Each side of the centre from the function that keeps its digits there."""
    lower = w < centre
    nearer = np.empty(w.shape)
    nearer[lower], nearer[~lower] = cdf(w[lower]), sf(w[~lower])
    nearer = np.clip(nearer, 0, 1)
    return np.where(lower, nearer, 1 - nearer), np.where(lower, 1 - nearer, nearer)


def _first_edges(low: float, high: float, centre: float, scale: float) -> Floats:
    """Ladders away from the centre, and towards each finite end and 0, where scales may vanish."""
    outwards = scale * 2.0 ** np.arange(-2, 1000)
    inwards = scale * 16.0 ** -np.arange(250)
    marks = np.array([low, high, 0, centre])
    edges = np.r_[centre - outwards, centre + outwards, low + inwards, high - inwards]
    edges = np.r_[edges, -inwards[::8], inwards[::8], marks, np.nextafter(marks, -np.inf)]
    inside = (edges >= np.nextafter(low, -np.inf)) & (edges <= high)
    return np.unique(edges[inside & (np.abs(edges - centre) <= LARGEST_VALUE)])


def _sound_part(tail: Floats, floor: float) -> tuple[int, float]:
    """How many steps outwards a tail's masses can be used, and the error always allowed there."""
    falling = np.diff(tail) <= TAIL_TOLERANCE * tail[:-1]
    steps = int(np.r_[falling & (tail[:-1] > LEAST_TAIL), False].argmin())
    small = tail[: steps + 1][tail[: steps + 1] < TAIL_TOLERANCE]
    is_complement = (small * 2.0**55 % 1 == 0).all()  # A difference of numbers above 1/4.
    return steps, ROUNDING_FLOOR if is_complement else floor


def _cubic(knots: Floats, values: Floats, at: Floats) -> Floats:
    """Through four points a row, in Newton's form."""
    differences = values.copy()
    for order in range(1, 4):
        steps = knots[:, order:] - knots[:, :-order]
        differences[:, order:] = np.diff(differences[:, order - 1 :]) / steps
    found = differences[:, 3:]
    for k in (2, 1, 0):
        found = differences[:, k, None] + (at - knots[:, k, None]) * found
    return found


def _measure(tails: Tails, low: Floats, high: Floats) -> Floats:
    """Fits each cell's cubic. Where none fits, the values are NaN and all the mass is in error."""
    from scipy.special import ndtri

    width = (high - low)[:, None]
    w = low[:, None] + width * _PLACES
    w[:, -1] = high
    below, above = (tail.reshape(w.shape) for tail in tails(w.ravel()))
    z = np.where(below < above, ndtri(below), -ndtri(above)).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
    mass = np.where(z[:, 0] < 0, below[:, -1] - below[:, 0], above[:, 0] - above[:, -1]).clip(0)
    across = (w - low[:, None]) / width
    found = _cubic(z[:, _FITTED], across[:, _FITTED], z[:, _CHECKED])
    miss = np.abs(found - across[:, _CHECKED]).max(axis=1)
    miss -= 2 * np.spacing(np.maximum(np.abs(low), np.abs(high))) / width[:, 0]
    thirds = z[:, :1] + (z[:, -1:] - z[:, :1]) * _THIRDS
    values = low[:, None] + width * _cubic(z[:, _FITTED], across[:, _FITTED], thirds)
    values[:, 0], values[:, -1] = low, high
    fits = (np.diff(z) > 0).all(axis=1) & (np.diff(values) > 0).all(axis=1)
    values[~fits] = np.nan
    error = mass * np.where(fits, miss.clip(0, 1), 1)
    return np.column_stack([low, high, mass, error, z[:, 0], z[:, -1], values])


def _joined(cells: Floats) -> tuple[Floats, Floats, float]:
    """The scores between the cells, their values, and the table's error."""
    from scipy.special import ndtr

    # A cell between neighbouring numbers is an atom, and exact.
    atoms = cells[:, HIGH] <= np.nextafter(cells[:, LOW], np.inf)
    cells[atoms, _VALUES], cells[atoms, ERROR] = cells[atoms, HIGH, None], 0
    tails = tails_of(cells[:, MASS])
    least = np.where(atoms, 0, _LEAST_MASS * allowed_error(tails))
    known = ~np.isnan(cells[:, _VALUES][:, 0]) & (cells[:, MASS] > least)
    error = np.nanmax(np.where(known, cells[:, ERROR], cells[:, MASS]) / tails**0.25)
    if not known.any():
        raise ValueError("the law's distribution function must rise from 0 to 1")
    first, last = np.flatnonzero(known)[[0, -1]]
    cells, known = cells[first : last + 1], known[first : last + 1]
    # The little mass of the other cells goes to the nearest value known to be in the support.
    ends = cells[known, _VALUES][:, [0, -1]].ravel()
    nearest = ends[np.searchsorted((ends[:-1] + ends[1:]) / 2, cells[:, HIGH])]
    values = np.where(known[:, None], cells[:, _VALUES], nearest[:, None])
    scores = np.maximum.accumulate(np.r_[cells[0, _FIRST_SCORE], cells[:, _LAST_SCORE]])
    kept = np.diff(scores) > 0
    left_out = ndtr(scores[0]) + ndtr(-scores[-1])
    return np.r_[scores[0], scores[1:][kept]], values[kept], error + TOLERANCE + left_out**0.75
