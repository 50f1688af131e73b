"""Adaptive bisection of a law's support, and how closely a table must follow the law."""

from collections.abc import Callable

import numpy as np

from sacpp._common.arrays import Floats

# An error d in the distribution function, where the nearer tail has mass t, moves the mean of a
# function by about d / sqrt(t) of its standard deviation. That ratio is held under TOLERANCE.
TOLERANCE = 1e-11
# Far out that allows anything, so d / t is held under this as well.
TAIL_TOLERANCE = 1e-6
# An infinite tail is followed nearly to underflow, because polynomials of high degree live there.
LEAST_TAIL = 1e-280
# The error that is always allowed towards an infinite end, and towards a finite one or in a tail
# computed as 1 - cdf, where a probability has no more digits than one near 1.
OPEN_FLOOR = TAIL_TOLERANCE * LEAST_TAIL
ROUNDING_FLOOR = 4 * float(np.finfo(float).eps)
# Values beyond this are left out, so that their squares and cubes stay finite.
LARGEST_VALUE = 1e100
# By Hölder's inequality a function is about t**-0.25 standard deviations on a set of mass t, which
# turns misplaced mass into the error of a mean. Its parts may add up, so it is reported times this.
MARGIN = 10

# Halving a smooth cell cuts its error 16-fold or more, and a kink spoils one half only. If both
# halves keep over a quarter of an error that is already small, it is the law's own rounding noise.
_NOISE_RATIO = 0.25
_LARGEST_NOISE = 1e-7
_LARGEST_RELATIVE_NOISE = 1e-3
# Enough to go from a cell of any size down to neighbouring floating-point numbers.
_MOST_ROUNDS = 128

# Columns of a table of cells. What follows them is the caller's.
LOW, HIGH, MASS, ERROR = range(4)


def allowed_error(tail: Floats) -> Floats:
    """In the distribution function, where the nearer tail has this mass."""
    return np.minimum(TOLERANCE * np.sqrt(tail), TAIL_TOLERANCE * tail)


def tails_of(masses: Floats) -> Floats:
    """The mass from each cell, itself included, to the nearer end."""
    return np.minimum(np.cumsum(masses), np.cumsum(masses[::-1])[::-1])


def refine(
    edges: Floats,
    measure: Callable[[Floats, Floats], Floats],
    floors: tuple[float, float],
    most_cells: int,
) -> Floats:
    """Halves the cells between `edges` until each one's error is allowed; returns a row a cell.

    `measure(low, high)` gives such rows. `floors` are errors that are always allowed, in the lower
    half of the law and in the upper.
    """
    cells = measure(edges[:-1], edges[1:])
    noisy = np.zeros(len(cells), dtype=bool)
    for _ in range(_MOST_ROUNDS):
        low, high, mass, error = cells[:, :4].T
        middle = low + (high - low) / 2
        floor = np.where(np.cumsum(mass) < mass.sum() / 2, *floors)
        split = (error > np.maximum(allowed_error(tails_of(mass)), floor)) & ~noisy
        split &= (low < middle) & (middle < high)
        if not split.any() or len(cells) > most_cells:
            break
        halves = measure(np.r_[low[split], middle[split]], np.r_[middle[split], high[split]])
        left, right = np.split(halves, 2)
        small = np.minimum(_LARGEST_NOISE, _LARGEST_RELATIVE_NOISE * mass[split])
        stalled = np.minimum(left[:, ERROR], right[:, ERROR]) > _NOISE_RATIO * error[split]
        stalled &= np.maximum(left[:, ERROR], right[:, ERROR]) < small
        places = np.flatnonzero(split)
        cells[places], noisy[places] = left, stalled
        cells = np.insert(cells, places + 1, right, axis=0)
        noisy = np.insert(noisy, places + 1, stalled)
    return cells
