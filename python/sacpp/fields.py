"""The built-in fields H(theta, x), for `find_root` and `ChaosLearner`. They run in C++."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sacpp import _core
from sacpp._common.arrays import Floats, as_floats
from sacpp._common.options import real
from sacpp._input.indexes import require_same_rows
from sacpp._simulation.names import (
    columns_of,
    entries_of,
    matched,
    stack,
    unnamed,
)

__all__ = ["ExpectedShortfall", "Field", "GeometricMedian", "Mean", "Quantile"]


class Field:
    """A built-in field. It takes the dimension of theta from the draws."""

    @property
    def _entries(self) -> tuple[str, ...]:
        """The names of theta's entries, unless they are x's."""
        return ()

    def _native(self) -> _core.Callbacks:
        raise NotImplementedError

    def __post_init__(self) -> None:
        self._native()

    def __call__(self, theta: ArrayLike, x: ArrayLike, w: object = None) -> Floats:
        """A row of H for each draw, at one theta or at one for each draw.

        Parameters
        ----------
        theta : array_like
            One point, or a row for each draw.
        x : array_like of shape (n,) or (n, d)
            The draws.
        w : optional
            Ignored, so that the field can stand in a learner's own.

        Returns
        -------
        ndarray of shape (n,) or (n, q)
        """
        columns = columns_of(x, "x")
        draws = as_floats(x, "x") if columns is None else stack(columns, list(columns), "x")
        names = self._entries or list(columns or ())
        flat = draws.ndim == 1 and not self._entries
        if names and (named := entries_of(theta, "theta")) is not None:
            point = matched(named, names, "theta")
        else:
            point = as_floats(theta, "theta") if flat else unnamed(theta, "theta")
        require_same_rows({"x": x, "theta": theta if point.ndim == draws.ndim else None})
        if draws.ndim not in (1, 2) or not len(draws):
            raise ValueError(f"x must have shape (n,) or (n, d), got {draws.shape}")
        thetas = point.reshape(-1, 1) if flat else point.reshape(-1, *point.shape[-1:] or (1,))
        h = self._native().evaluate(thetas, draws.reshape(len(draws), -1))
        return h[:, 0] if flat else h


@dataclass(frozen=True)
class Mean(Field):
    """The field ``theta - x``, whose root is the mean of the draws."""

    def _native(self) -> _core.Callbacks:
        return _core.Callbacks.mean()


@dataclass(frozen=True)
class Quantile(Field):
    """The field ``(x <= theta) - level``, whose root is a quantile of each coordinate.

    Parameters
    ----------
    level : float or sequence of float, default 0.5
        Strictly between 0 and 1. Several levels take scalar draws, and give theta an entry for
        each. The estimates never cross.
    """

    level: float | Sequence[float] = 0.5

    def __post_init__(self) -> None:
        if np.ndim(self.level) > 0:
            levels = as_floats(self.level, "level")
            if levels.ndim > 1:
                raise ValueError(f"level must be a number or have shape (q,), got {levels.shape}")
            object.__setattr__(self, "level", tuple(levels.tolist()))
        super().__post_init__()

    @property
    def _entries(self) -> tuple[str, ...]:
        return tuple(map(str, self.level)) if isinstance(self.level, tuple) else ()

    def _native(self) -> _core.Callbacks:
        if isinstance(self.level, tuple):
            return _core.Callbacks.quantiles(self.level)
        return _core.Callbacks.quantile(real(self.level, "level"))


@dataclass(frozen=True)
class ExpectedShortfall(Field):
    """The field of scalar losses whose root is (value at risk, expected shortfall).

    At theta = (v, s) it is ``((x <= v) - level, s - v - max(x - v, 0) / (1 - level))``.

    Parameters
    ----------
    level : float
        Strictly between 0 and 1. The shortfall is the mean of the upper ``1 - level`` of the law.
    """

    level: float

    @property
    def _entries(self) -> tuple[str, ...]:
        return "VaR", "ES"

    def _native(self) -> _core.Callbacks:
        return _core.Callbacks.expected_shortfall(real(self.level, "level"))


@dataclass(frozen=True)
class GeometricMedian(Field):
    """The field ``(theta - x) / norm(theta - x)``, whose root has the least mean distance to x.

    It is 0 where theta equals x.
    """

    def _native(self) -> _core.Callbacks:
        return _core.Callbacks.geometric_median()
