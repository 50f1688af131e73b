"""The values and masses of a discrete SciPy law."""

from typing import Any

import numpy as np

from sacpp._basis.refinement import MARGIN
from sacpp._common.arrays import Floats

_LEAST_MASS = 1e-100  # Rarer values are left out: polynomials of degree 64 hardly feel them.
_FIRST_REACH, _LAST_REACH = 64, 2**18  # From the median, of the values listed one by one.
_ROUNDING = 1e-12  # Of the sum of the masses.
# A wider law is thinned to values that lie this share of their distance from the median apart. The
# trapezoid rule on them errs by its square. It ends where whole numbers stop being exact.
_STRIDE = 2.0**-12
_LARGEST_WHOLE = 2.0**53
_LEVELS = 2**16  # Of the last resort, evenly spread quantiles.


def mass_table(law: Any, low: float, high: float) -> tuple[Floats, Floats, float]:
    """The arguments of `Inputs.discrete`: values, masses, and the error of tabulating them."""
    family = getattr(law, "dist", law)
    if hasattr(family, "xk"):
        return (family.xk + low - family.xk[0])[family.pk > 0], family.pk[family.pk > 0], 0.0
    centre = float(law.median())
    first, last = np.round([low - centre, high - centre])
    reach = _FIRST_REACH
    while reach <= _LAST_REACH:
        steps = np.arange(max(-reach, first), min(reach, last) + 1)
        masses = law.pmf(centre + steps)
        cut = masses[[0, -1]][[steps[0] > first, steps[-1] < last]]
        error = abs(masses.sum() - 1)
        # Mass that is missing may be a far mode, so it is looked for as long as can be.
        allowed = _ROUNDING if reach < _LAST_REACH else 1 / _LEVELS
        if error < allowed and not (cut > _LEAST_MASS).any():
            return _positive(centre + steps, masses, error)
        reach *= 4

    growth = np.exp(np.arange(0, np.log(_LARGEST_WHOLE * _STRIDE), _STRIDE)) / _STRIDE
    outwards = np.r_[np.arange(1 / _STRIDE), growth.round()]
    steps = np.unique(np.clip(np.r_[-outwards, outwards], first, last))
    padded = np.r_[steps[0] - 1, steps, steps[-1] + 1]
    widths = (padded[2:] - padded[:-2]) / 2
    masses = np.nan_to_num(law.pmf(centre + steps)) * widths
    error = abs(masses.sum() - 1) + _STRIDE**2 * masses[widths > 1].sum()
    if error < 1 / _LEVELS:
        return _positive(centre + steps, masses, error)

    inverse = law.ppf if hasattr(law, "ppf") else law.icdf
    values, counts = np.unique(inverse((np.arange(_LEVELS) + 0.5) / _LEVELS), return_counts=True)
    return _positive(values.astype(float), counts.astype(float), 1 / _LEVELS)


def _positive(values: Floats, masses: Floats, misplaced: float) -> tuple[Floats, Floats, float]:
    """The values that have mass, and the error that so much misplaced mass makes."""
    kept = masses > _LEAST_MASS
    return values[kept], masses[kept], MARGIN * misplaced**0.75
