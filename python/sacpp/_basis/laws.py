"""From SciPy laws and observed values to bases."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from sacpp import _core
from sacpp._basis.continuous import has_formula, quantile_table
from sacpp._basis.discrete import mass_table
from sacpp._basis.families import Basis, Hermite, LawBasis, Legendre
from sacpp._common.arrays import Floats, as_floats
from sacpp._common.public import public

_tabulated: WeakKeyDictionary[Any, Basis] = WeakKeyDictionary()


def is_law(candidate: Any) -> bool:
    return hasattr(candidate, "ppf") or hasattr(candidate, "icdf")


def quantile_function(law: Any) -> Any:
    """The law's own, unless SciPy would search for each value: then its table's."""
    if has_formula(law, "ppf") or _is_discrete(law):
        return law.ppf if hasattr(law, "ppf") else law.icdf
    if law not in _tabulated:
        _tabulated[law] = basis_for(law)
    return _tabulated[law].quantile


def _is_discrete(law: Any) -> bool:
    """Each of SciPy's newer laws has a `pmf`, which cannot be called on all of them."""
    if hasattr(law, "ppf"):
        return hasattr(law, "pmf") and not hasattr(getattr(law, "dist", law), "pdf")
    return any(kind.__name__ == "DiscreteDistribution" for kind in type(law).__mro__)


@public
def basis_for(law: Any) -> Basis:
    """The orthonormal basis of a frozen SciPy law, or of an array of observed values.

    It is the law's own polynomials, unless its tails are too heavy for them or it spans many
    decades; it is then polynomials in a transform of w.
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
        if _is_discrete(law):
            return LawBasis(name, "discrete", mass_table(law, low, high))
        return LawBasis(name, "tabulated", quantile_table(law, low, high))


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

    def own_code(self) -> dict[str, Any]:
        """The `basis` argument of `sacpp.load`, where a user's own basis calls for one."""
        built_in = all(type(basis).__module__ == "sacpp" for basis in self.bases)
        return {} if built_in else {"basis": list(self.bases)}

    def native(self) -> _core.Inputs:
        if self.normal is not None:
            return _core.Inputs.normal(*self.normal)
        return _core.Inputs.product([basis._native() for basis in self.bases])
