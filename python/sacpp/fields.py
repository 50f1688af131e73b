"""The built-in fields H(theta, x), for `find_root` and `ChaosLearner`. They run in C++."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from sacpp import _core
from sacpp._common.arrays import Floats, as_floats
from sacpp._common.options import real

__all__ = ["ExpectedShortfall", "Field", "GeometricMedian", "Mean", "Quantile"]


class Field:
    """A built-in field. It takes the dimension of theta from the draws."""

    def _native(self) -> _core.Callbacks:
        raise NotImplementedError

    def __post_init__(self) -> None:
        self._native()

    def __call__(self, theta: ArrayLike, x: ArrayLike, w: object = None) -> Floats:
        """A row of H for each draw, at one theta or at one for each draw."""
        draws, point = as_floats(x, "x"), as_floats(theta, "theta")
        if draws.ndim not in (1, 2) or not len(draws):
            raise ValueError(f"x must have shape (n,) or (n, d), got {draws.shape}")
        flat = draws.ndim == 1 and not isinstance(self, ExpectedShortfall)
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
    """``(x <= theta) - level``, in each coordinate."""

    level: float = 0.5

    def _native(self) -> _core.Callbacks:
        return _core.Callbacks.quantile(real(self.level, "level"))


@dataclass(frozen=True)
class ExpectedShortfall(Field):
    """For scalar draws; theta is the value at risk and the mean of the tail above `level`."""

    level: float

    def _native(self) -> _core.Callbacks:
        return _core.Callbacks.expected_shortfall(real(self.level, "level"))


@dataclass(frozen=True)
class GeometricMedian(Field):
    """``(theta - x) / norm(theta - x)``, and 0 where they are equal."""

    def _native(self) -> _core.Callbacks:
        return _core.Callbacks.geometric_median()
