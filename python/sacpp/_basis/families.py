"""Orthonormal bases of one input."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sacpp import _core
from sacpp._common.arrays import Floats, as_floats
from sacpp._common.options import native_seed, real, whole
from sacpp._common.public import public

Seed = int | np.random.Generator | None


@public
class Basis:
    """Functions B_0 = 1, B_1, ... that are orthonormal under the law of an input.

    A subclass defines `evaluate`, and `sample` or `quantile`. With `quantile`, a learner spreads
    its points evenly, and stays stable on an unbounded support if `bounded` is False.

    Attributes
    ----------
    bounded : bool
        Whether the functions are bounded on the law's support.
    max_terms : int
        How many functions there are.
    """

    bounded: bool = True
    max_terms: int = 100_000

    def evaluate(self, w: ArrayLike, n_terms: int) -> Floats:
        """The first `n_terms` functions at each w.

        Parameters
        ----------
        w : array_like of shape (n,)
            Values of the input.
        n_terms : int
            At most `max_terms`.

        Returns
        -------
        ndarray of shape (n, n_terms)
        """
        raise NotImplementedError(f"{type(self).__name__} must define evaluate(w, n_terms)")

    def quantile(self, levels: ArrayLike) -> Floats:
        """The inverse distribution function of the input's law.

        Parameters
        ----------
        levels : array_like
            Strictly between 0 and 1.

        Returns
        -------
        ndarray
            Of the same shape.
        """
        raise NotImplementedError(f"{type(self).__name__} must define sample or quantile")

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """Independent draws of the input.

        Parameters
        ----------
        n : int
            How many.
        seed : int or numpy.random.Generator, optional
            The same seed gives the same draws.

        Returns
        -------
        ndarray of shape (n,)
        """
        return self.quantile(np.random.default_rng(seed).random(whole(n, "n")))

    def quadrature(self, n: int) -> tuple[Floats, Floats]:
        """A quadrature rule for the input's law.

        Parameters
        ----------
        n : int
            The number of nodes.

        Returns
        -------
        nodes, weights : ndarray
            The weights sum to 1.
        """
        return self._native().quadrature(whole(n, "n", 1))

    def _native(self) -> _core.Inputs:
        return _core.Inputs.own(_Adapter(self))


class _Adapter:
    """Shows a user's basis to the core, and checks what it returns."""

    def __init__(self, basis: Basis) -> None:
        self.basis = basis
        self.bounded = bool(basis.bounded)
        self.max_terms = min(whole(basis.max_terms, "max_terms", 1), Basis.max_terms)
        self.has_quantile = type(basis).quantile is not Basis.quantile

    def _checked(self, values: Any, shape: tuple[int, ...], method: str) -> Floats:
        name = f"{type(self.basis).__name__}.{method}"
        array = as_floats(values, f"the result of {name}")
        if array.shape != shape:
            raise ValueError(f"{name} must return shape {shape}, got {array.shape}")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} must return finite values, got NaN or infinity")
        return array

    def evaluate(self, w: Floats, n_terms: int) -> Floats:
        return self._checked(self.basis.evaluate(w, n_terms), (len(w), n_terms), "evaluate")

    def quantile(self, levels: Floats) -> Floats:
        if self.has_quantile:
            return self._checked(self.basis.quantile(levels), levels.shape, "quantile")
        # Fresh draws stand in. The levels are random, so they can seed them.
        seed = int(levels[:4].view(np.uint64).sum()) % 2**32
        return self._checked(self.basis.sample(len(levels), seed), levels.shape, "sample")


class _CoreBasis(Basis):
    """A basis that the core implements."""

    def _build(self) -> _core.Inputs:
        raise NotImplementedError

    def __post_init__(self) -> None:
        built = self._build()
        vars(self).update(_built=built, bounded=built.bounded, max_terms=built.max_terms)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_built"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def _native(self) -> _core.Inputs:
        kind = type(self)
        if kind.evaluate is _CoreBasis.evaluate and kind.quantile is _CoreBasis.quantile:
            return vars(self)["_built"]
        return super()._native()

    def evaluate(self, w: ArrayLike, n_terms: int) -> Floats:
        points = np.atleast_1d(as_floats(w, "w"))
        if points.ndim != 1:
            raise ValueError(f"w must have shape (n,), got {points.shape}")
        return vars(self)["_built"].evaluate(points, whole(n_terms, "n_terms", 1))

    def quantile(self, levels: ArrayLike) -> Floats:
        array = as_floats(levels, "levels")
        if not ((array > 0) & (array < 1)).all():
            raise ValueError("levels must be strictly between 0 and 1")
        return vars(self)["_built"].quantile(array.ravel()).reshape(array.shape)

    def sample(self, n: int, seed: Seed = None) -> Floats:
        return vars(self)["_built"].sample(whole(n, "n"), native_seed(seed))

    def quadrature(self, n: int) -> tuple[Floats, Floats]:
        return vars(self)["_built"].quadrature(whole(n, "n", 1))


@public
@dataclass(frozen=True)
class Trigonometric(_CoreBasis):
    """1, √2 cos t, √2 sin t, √2 cos 2t, ..., where t is a uniform w mapped onto [-π, π].

    Parameters
    ----------
    low, high : float, default -π and π
        The ends of the uniform law of w.
    """

    low: float = -math.pi
    high: float = math.pi

    def _build(self) -> _core.Inputs:
        return _core.Inputs.trigonometric(real(self.low, "low"), real(self.high, "high"))


@public
@dataclass(frozen=True)
class Legendre(_CoreBasis):
    """The polynomials of the uniform law on [low, high].

    Parameters
    ----------
    low, high : float, default -1 and 1
        The ends of the law.
    """

    low: float = -1.0
    high: float = 1.0

    def _build(self) -> _core.Inputs:
        return _core.Inputs.legendre(real(self.low, "low"), real(self.high, "high"))


@public
@dataclass(frozen=True)
class Hermite(_CoreBasis):
    """The polynomials of a normal law.

    Parameters
    ----------
    mean, std : float, default 0 and 1
        Its mean and standard deviation.
    """

    mean: float = 0.0
    std: float = 1.0

    def _build(self) -> _core.Inputs:
        return _core.Inputs.hermite(real(self.mean, "mean"), real(self.std, "std"))


@public
@dataclass(frozen=True, eq=False, repr=False)
class LawBasis(_CoreBasis):
    """What `basis_for` makes of a law that has no family of its own.

    Attributes
    ----------
    law : str
        The law's name.
    kind : str
        How the basis is built.
    arguments : tuple
        The parameters or the table that it is built from.
    """

    law: str
    kind: str
    arguments: tuple[Any, ...]

    def _build(self) -> _core.Inputs:
        return getattr(_core.Inputs, self.kind)(*self.arguments)

    def __repr__(self) -> str:
        return f"basis_for({self.law})"
