"""From SciPy laws and observed values to bases."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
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

    Parameters
    ----------
    law : SciPy law, array_like or Basis
        A law of one scalar, continuous or discrete, or observed values of it. A `Basis` is returned
        as it is.

    Returns
    -------
    Basis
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


def _one_basis_each(laws: Iterable[Any], make: Callable[[Any], Any]) -> tuple[Any, ...]:
    """A law that is given twice is tabulated once."""
    laws = list(laws)
    if not 1 <= len(laws) <= _core.most_inputs:
        raise ValueError(f"basis must have 1 to {_core.most_inputs} inputs, got {len(laws)}")
    made = {key: make(law) for key, law in {id(law): law for law in laws}.items()}
    return tuple(made[id(law)] for law in laws)


@public
class GaussianCopula:
    """Dependent inputs: each has its marginal law, and their normal scores are jointly normal.

    It stands for all the inputs, or in a list or dict beside independent ones.

    Parameters
    ----------
    marginals : list or dict
        Continuous SciPy laws, or arrays of many observed values. A dict names the inputs.
    correlation : array_like of shape (d, d), or float for two inputs
        Of the normal scores. A frame is matched to a dict by name. Spearman's rank correlation r
        gives ``2 * sin(pi * r / 6)``.

    Attributes
    ----------
    marginals : tuple of Basis
    correlation : ndarray of shape (d, d)
    names : tuple of str or None

    Raises
    ------
    ValueError
        If `correlation` is not a positive definite correlation matrix, or a marginal has an atom.
    """

    def __init__(self, marginals: Sequence[Any] | Mapping[Any, Any], correlation: Any) -> None:
        if not isinstance(marginals, list | tuple | Mapping):
            raise TypeError(f"marginals must be a list or a dict of laws, got {marginals!r}")
        named = isinstance(marginals, Mapping)
        self.names = tuple(map(str, marginals)) if named else None
        laws = marginals.values() if isinstance(marginals, Mapping) else marginals
        self.marginals: tuple[Basis, ...] = _one_basis_each(laws, basis_for)
        self.correlation = as_floats(self._in_order(correlation), "correlation")
        if self.correlation.ndim == 0 and len(self.marginals) == 2:
            self.correlation = np.where(np.eye(2), 1, self.correlation)
        if self.correlation.ndim != 2:
            raise ValueError(f"correlation must be a matrix, got shape {self.correlation.shape}")
        self.correlation = self.correlation.copy()
        self._native()

    def _in_order(self, correlation: Any) -> Any:
        """A frame's rows are in the order of its index, or else of its columns."""
        if self.names is None or not hasattr(correlation, "columns"):
            return correlation
        matrix = as_floats(np.asarray(correlation), "correlation")
        places = []
        for labels in (getattr(correlation, "index", correlation.columns), correlation.columns):
            if sorted(given := list(map(str, labels))) != sorted(self.names):
                raise ValueError(f"correlation must have the names {list(self.names)}, got {given}")
            places.append([given.index(name) for name in self.names])
        return matrix[np.ix_(*places)]

    def _native(self) -> _core.Inputs:
        marginals = _core.Inputs.product([basis._native() for basis in self.marginals])
        return marginals.with_copula(self.correlation)

    def __repr__(self) -> str:
        laws = dict(zip(self.names, self.marginals, strict=True)) if self.names else self.marginals
        return f"GaussianCopula({laws}, {self.correlation.tolist()})"


@dataclass(frozen=True, eq=False)
class _Normal:
    """A multivariate normal law."""

    mean: Floats
    covariance: Floats

    def _native(self) -> _core.Inputs:
        return _core.Inputs.normal(self.mean, self.covariance)


Group = Basis | GaussianCopula | _Normal


def _is_normal_vector(law: Any) -> bool:
    return type(law).__name__ == "multivariate_normal_frozen"


def _group_of(law: Any) -> Group:
    """An item of a list of inputs. A number is a law with that one value."""
    if isinstance(law, GaussianCopula | _Normal):
        return law
    if _is_normal_vector(law):
        return _Normal(as_floats(law.mean, "mean"), as_floats(law.cov, "cov"))
    if isinstance(law, Real) and not isinstance(law, bool):
        if not math.isfinite(law):
            raise ValueError(f"a fixed input must be finite, got {law}")
        return LawBasis(str(law), "discrete", (np.array([float(law)]), np.ones(1)))
    return basis_for(law)


def _names_of(groups: Sequence[Group], keys: Sequence[str] | None) -> tuple[str, ...] | None:
    """A copula's own names hold. Otherwise a key names its input, or key[i] those of its group."""
    own = [group.names if isinstance(group, GaussianCopula) else None for group in groups]
    if keys is None and not any(own):
        return None
    names: list[str] = []
    for k, group in enumerate(groups):
        size = group._native().size
        if keys is None:
            names += own[k] or [f"w[{len(names) + i}]" for i in range(size)]
        else:
            names += own[k] or [keys[k] + f"[{i}]" * (size > 1) for i in range(size)]
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(f"the inputs must have distinct names, got {twice} twice")
    return tuple(names)


@dataclass(frozen=True)
class InputSpec:
    """The `basis` argument of a learner, understood: independent groups of inputs."""

    bases: tuple[Group, ...] = ()
    flat: bool = False
    names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, basis: Any) -> "InputSpec":
        keys = None
        if isinstance(basis, Mapping):
            keys, basis = list(map(str, basis)), basis.values()
        elif isinstance(basis, GaussianCopula) or _is_normal_vector(basis):
            basis = [basis]
        elif not isinstance(basis, list | tuple) or (basis and all(map(np.isscalar, basis))):
            return cls((basis_for(basis),), flat=True)
        groups = _one_basis_each(basis, _group_of)
        return cls(groups, names=_names_of(groups, keys))

    def own_code(self) -> dict[str, Any]:
        """The `basis` argument of `sacpp.load`, where a user's own basis calls for one."""
        built_in = all(type(basis).__module__ in ("sacpp", __name__) for basis in self.bases)
        return {} if built_in else {"basis": list(self.bases)}

    def native(self) -> _core.Inputs:
        return _core.Inputs.product([basis._native() for basis in self.bases])
