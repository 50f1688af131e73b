"""Schedules and bounds, and the conversion of shared options for the core."""

from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sacpp import _core
from sacpp._common.arrays import as_floats
from sacpp._common.public import public

_MOST_JOBS = 2**16  # More than any machine has cores, and within a C int.


def real(value: Any, name: str) -> float:
    if not isinstance(value, Real) or isinstance(value, bool | np.timedelta64):
        raise TypeError(f"{name} must be a number, got {value!r}")
    return float(value)


def whole(value: Any, name: str, minimum: int = 0) -> int:
    """An integer of at least `minimum`. A float such as 1e6 counts."""
    if not real(value, name).is_integer() or not minimum <= value < 2**62:
        raise ValueError(f"{name} must be a whole number from {minimum} to 2**62, got {value!r}")
    return int(value)


def choice(value: Any, name: str, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, got {value!r}")
    return value


@public
@dataclass(frozen=True)
class PowerStep:
    """The step size ``scale * t**-exponent`` for t = 1, 2, ...

    Parameters
    ----------
    scale : float
        The first step.
    exponent : float
        From 0, for a constant step, to 1.

    Examples
    --------
    >>> print(PowerStep(1, 0.5)(4))
    0.5
    """

    scale: float
    exponent: float

    def __post_init__(self) -> None:
        self._native()

    def __call__(self, t: ArrayLike) -> Any:
        return np.vectorize(self._native(), otypes=[float])(t)[()]

    def _native(self) -> _core.PowerStep:
        return _core.PowerStep(real(self.scale, "scale"), real(self.exponent, "exponent"))


@public
@dataclass(frozen=True)
class PowerGrowth:
    """The whole number ``floor(scale * t**exponent)`` for t = 1, 2, ...

    Parameters
    ----------
    scale, exponent : float

    Examples
    --------
    >>> print(PowerGrowth(2, 0.5)(10))
    6
    """

    scale: float
    exponent: float

    def __post_init__(self) -> None:
        self._native()

    def __call__(self, t: ArrayLike) -> Any:
        return np.vectorize(self._native(), otypes=[np.int64])(t)[()]

    def _native(self) -> _core.PowerGrowth:
        return _core.PowerGrowth(real(self.scale, "scale"), real(self.exponent, "exponent"))


@public
@dataclass(frozen=True)
class Box:
    """The bounds ``low <= theta <= high``.

    Parameters
    ----------
    low, high : float or array-like
        One bound for all coordinates, or one for each.
    """

    low: ArrayLike
    high: ArrayLike

    def __post_init__(self) -> None:
        self._native()

    def _native(self) -> _core.Box:
        return _core.Box(as_floats(self.low, "low").ravel(), as_floats(self.high, "high").ravel())


@public
@dataclass(frozen=True)
class Ball:
    """The bound ``norm(theta) <= radius``.

    Parameters
    ----------
    radius : float
    """

    radius: float

    def __post_init__(self) -> None:
        self._native()

    def _native(self) -> _core.Ball:
        return _core.Ball(real(self.radius, "radius"))


def native_jobs(n_jobs: int | None) -> int:
    """As in joblib, None is 1, -1 is every core, and -2 all but one. The core counts the cores."""
    if n_jobs is None:
        return 1
    if not real(n_jobs, "n_jobs").is_integer() or n_jobs == 0:
        raise ValueError(f"n_jobs must be a whole number other than 0, got {n_jobs!r}")
    return int(min(max(n_jobs, -_MOST_JOBS), _MOST_JOBS))


def native_method(method: str) -> _core.Method:
    return _core.Method.__members__[choice(method, "method", _core.Method.__members__)]


def native_step(step: PowerStep | float | None) -> _core.PowerStep | None:
    if step is None:
        return None
    return (step if isinstance(step, PowerStep) else PowerStep(real(step, "step"), 0))._native()


def native_growth(growth: PowerGrowth | int, name: str, minimum: int = 0) -> _core.PowerGrowth:
    if not isinstance(growth, PowerGrowth):
        growth = PowerGrowth(whole(growth, name, minimum), 0)
    if growth.scale < minimum:
        raise ValueError(f"{name} must start at {minimum} or more, got {growth!r}")
    return growth._native()


def native_bounds(bounds: Box | Ball | None) -> _core.Unbounded | _core.Box | _core.Ball:
    if bounds is None:
        return _core.Unbounded()
    if not isinstance(bounds, Box | Ball):
        raise TypeError(f"bounds must be a sacpp.Box or a sacpp.Ball, got {bounds!r}")
    return bounds._native()


def native_seed(seed: int | np.random.Generator | None) -> int:
    """Sixty-four bits from an int, a generator (which advances) or, for None, the system."""
    if not (seed is None or isinstance(seed, Integral | np.random.Generator)):
        raise TypeError(f"seed must be an int or a NumPy Generator, got {seed!r}")
    if isinstance(seed, Integral) and int(seed) < 0:
        raise ValueError(f"seed must not be negative, got {seed!r}")
    return int(np.random.default_rng(seed).integers(2**64, dtype=np.uint64))
