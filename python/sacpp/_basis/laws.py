"""From SciPy laws and observed values to bases."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sacpp import _core
from sacpp._basis.families import Basis, Hermite, LawBasis, Legendre
from sacpp._common.arrays import Floats, as_floats

_SPACING = 1 / 64  # Of the normal scores at which a continuous law is tabulated.
_MOST_VALUES = 2**20  # Of a discrete law that are listed one by one.


def is_law(candidate: Any) -> bool:
    return hasattr(candidate, "ppf") or hasattr(candidate, "icdf")


def quantile_function(law: Any) -> Any:
    """SciPy's two families of distributions name it differently."""
    return law.ppf if hasattr(law, "ppf") else law.icdf


def basis_for(law: Any) -> Basis:
    """The orthonormal basis of a frozen SciPy law, or of an array of observed values.

    It is the law's own polynomials, unless its tails are too heavy for them; it is then
    polynomials in a transform of w.
    """
    if isinstance(law, Basis):
        return law
    if not is_law(law):
        return _observed_basis(law)
    if callable(law) and hasattr(law, "freeze") and not hasattr(law, "xk"):
        if law.numargs:
            raise TypeError(f"the law {law.name} must be frozen: call it with its parameters")
        law = law()
    ends = np.asarray(law.support(), dtype=float)
    if ends.shape != (2,) or np.isnan(ends).any():
        raise ValueError("the law must be of one scalar input, with valid parameters")
    family = getattr(law, "dist", law)
    name = getattr(family, "name", type(family).__name__)
    low, high = map(float, ends)
    kind = type(family).__name__
    if kind in ("norm_gen", "Normal", "StandardNormal"):
        spread = law.std() if hasattr(law, "std") else law.standard_deviation()
        return Hermite(float(law.mean()), float(spread))
    if kind in ("uniform_gen", "Uniform"):
        return Legendre(low, high)
    if kind == "lognorm_gen":
        given = {
            "scale": 1.0,
            **dict(zip(("s", "loc", "scale"), law.args, strict=False)),
            **law.kwds,
        }
        return LawBasis(name, "log_hermite", (math.log(given["scale"]), given["s"], low))
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The far tails are probed, and dropped where they fail.
        if hasattr(law, "pmf") and (hasattr(law, "ppf") or law.pmf(law.median()) > 0):
            return LawBasis(name, "discrete", _atoms(law, low, high))
        return LawBasis(name, "continuous", _quantile_table(law, low, high))


def _observed_basis(observed: Any) -> Basis:
    if not hasattr(observed, "__len__") or isinstance(observed, str | Mapping):
        raise TypeError(
            "basis must be a sacpp.Basis, a frozen SciPy law of one variable or observed values, "
            f"got {observed!r}"
        )
    values = as_floats(observed, "the observed values")
    if values.ndim != 1 or not values.size:
        raise ValueError(f"the observed values must have shape (n,), got {values.shape}")
    if not np.isfinite(values).all():
        row = np.flatnonzero(~np.isfinite(values))[0]
        raise ValueError(f"the observed values must be finite, got {values[row]} in row {row}")
    distinct, counts = np.unique(values, return_counts=True)
    return LawBasis(f"{values.size} observed values", "discrete", (distinct, counts.astype(float)))


def _atoms(law: Any, low: float, high: float) -> tuple[Floats, Floats]:
    """A discrete law's values with their masses; evenly spread quantiles if they are too many."""
    family = getattr(law, "dist", law)
    if hasattr(family, "xk"):
        return (family.xk + low - family.xk[0])[family.pk > 0], family.pk[family.pk > 0]
    reach, centre = 64, float(law.median())
    while True:
        values = centre + np.arange(
            max(-reach, round(low - centre) if low > -np.inf else -reach), reach + 1
        )
        values = values[values <= high]
        masses = law.pmf(values)
        edges = masses[[0, -1]][[values[0] > low, values[-1] < high]]
        if not (edges > 1e-100).any() or 2 * reach >= _MOST_VALUES:
            break
        reach *= 2
    if masses.sum() > 1 - 1e-4:
        return values[masses > 1e-100].astype(np.float64), masses[masses > 1e-100]
    levels = (np.arange(2**16) + 0.5) / 2**16
    values, counts = np.unique(quantile_function(law)(levels), return_counts=True)
    return values.astype(float), counts.astype(float)


def _tail(inverse: Any, mass: Any, closed: bool, sign: int) -> Floats:
    """Quantiles at growing normal scores, as far out as the law computes them reliably."""
    from scipy.special import ndtr

    found = np.empty(0)
    for first in range(0, 9 if closed else 36, 3):
        levels = ndtr(-np.arange(first, first + 3, _SPACING))
        try:
            values = np.asarray(inverse(levels), dtype=float)
        except (ArithmeticError, RuntimeError, ValueError):
            if not first:
                raise
            break
        sound = np.abs(values) < 1e100
        if first and not closed:
            sound &= np.abs(mass(values) / levels - 1) < 1e-2
        found = np.concatenate([found, values[: np.append(sound, False).argmin()]])
        if not sound.all():
            break
    return sign * np.maximum.accumulate(sign * found)


def _quantile_table(law: Any, low: float, high: float) -> tuple[Any, ...]:
    upper = (law.isf, law.sf) if hasattr(law, "isf") else (law.iccdf, law.ccdf)
    below = _tail(quantile_function(law), law.cdf, low > -np.inf, -1)
    above = _tail(*upper, high < np.inf, 1)
    table = np.maximum.accumulate(np.concatenate([below[:0:-1], above]))
    return table, -_SPACING * (len(below) - 1), _SPACING, low == -np.inf, high == np.inf


@dataclass(frozen=True)
class InputSpec:
    """The `basis` argument of a learner, understood."""

    bases: tuple[Basis, ...] = ()
    normal: tuple[Floats, Floats] | None = None
    flat: bool = False
    names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, basis: Any) -> "InputSpec":
        if type(basis).__name__ == "multivariate_normal_frozen":
            return cls(normal=(as_floats(basis.mean, "mean"), as_floats(basis.cov, "cov")))
        if isinstance(basis, Mapping):
            return cls(cls._each(basis.values()), names=tuple(map(str, basis)))
        if isinstance(basis, list | tuple) and not (basis and all(map(np.isscalar, basis))):
            return cls(cls._each(basis))
        return cls((basis_for(basis),), flat=True)

    @staticmethod
    def _each(laws: Any) -> tuple[Basis, ...]:
        if not 1 <= len(laws) <= _core.most_inputs:
            raise ValueError(f"basis must have 1 to {_core.most_inputs} inputs, got {len(laws)}")
        made = {key: basis_for(law) for key, law in {id(law): law for law in laws}.items()}
        return tuple(made[id(law)] for law in laws)

    def native(self) -> _core.Inputs:
        if self.normal is not None:
            return _core.Inputs.normal(*self.normal)
        return _core.Inputs.product([basis._native() for basis in self.bases])
