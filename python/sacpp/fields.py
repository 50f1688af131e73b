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
        """A row of H for each draw, at one theta or at one for each draw."""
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
    """``theta - x``."""

    def _native(self) -> _core.Callbacks:
        return _core.Callbacks.mean()


@dataclass(frozen=True)
class Quantile(Field):
    """``(x <= theta) - level``, in each coordinate.

    A list of levels takes scalar draws, and gives theta an entry for each. They never cross.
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
    """For scalar draws; theta is the value at risk and the mean of the tail above `level`."""

    level: float

    @property
    def _entries(self) -> tuple[str, ...]:
        return "VaR", "ES"

    def _native(self) -> _core.Callbacks:
        return _core.Callbacks.expected_shortfall(real(self.level, "level"))


@dataclass(frozen=True)
class GeometricMedian(Field):
    """``(theta - x) / norm(theta - x)``, and 0 where they are equal."""

    def _native(self) -> _core.Callbacks:
        return _core.Callbacks.geometric_median()
