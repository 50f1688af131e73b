"""Quantile problems with known answers, for the accuracy study of the learner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

Array = np.ndarray


@dataclass(frozen=True)
class Problem:
    """The loss `model(z, w)` grows with the noise z, so its quantile is that of z, mapped."""

    name: str
    laws: list[Any]
    level: float
    noise: Any
    model: Callable[[Array, Array], Array]

    def sample(self, rng: np.random.Generator, w: Array) -> Array:
        return self.model(self.noise.rvs(len(w), random_state=rng), w)

    def exact(self, w: Array) -> Array:
        return self.model(np.full(len(w), self.noise.ppf(self.level)), w)

    def points(self, rng: np.random.Generator, n: int) -> Array:
        return np.column_stack([law.rvs(n, random_state=rng) for law in self.laws])


def _portfolio(z: Array, w: Array) -> Array:
    return w[:, :3].sum(axis=1) + np.sqrt((w[:, 3:] ** 2).sum(axis=1)) * z


_UNIT = stats.uniform(-1, 2)

PROBLEMS = [
    Problem(
        "lognormal loss",
        [stats.uniform(0.1, 0.5)],
        0.99,
        stats.norm(),
        lambda z, w: np.exp(w[:, 0] * z),
    ),
    Problem("linear shift", [stats.norm()], 0.9, stats.norm(), lambda z, w: 2 * w[:, 0] + z),
    Problem("wave, Student noise", [_UNIT], 0.95, stats.t(3), lambda z, w: np.sin(4 * w[:, 0]) + z),
    Problem(
        "normal log-scale",
        [stats.norm(0, 0.5)],
        0.95,
        stats.expon(),
        lambda z, w: np.exp(w[:, 0]) * z,
    ),
    Problem(
        "Pareto tail",
        [stats.uniform(2, 2), stats.gamma(9, scale=1 / 9)],
        0.99,
        stats.expon(),
        lambda z, w: w[:, 1] * np.exp(z / w[:, 0]),
    ),
    Problem(
        "drift and volatility",
        [stats.norm(0, 0.1), stats.beta(3, 3, 0.1, 0.4), stats.uniform(0.5, 1.5)],
        0.95,
        stats.norm(),
        lambda z, w: np.exp(w[:, 0] * w[:, 2] + w[:, 1] * np.sqrt(w[:, 2]) * z),
    ),
    Problem(
        "ridge",
        [_UNIT] * 4,
        0.5,
        stats.logistic(),
        lambda z, w: 1 / (1 + (w.sum(axis=1) / 3) ** 2) + z / 2,
    ),
    Problem(
        "portfolio",
        [stats.norm(0, 0.3)] * 3 + [stats.uniform(0.5, 1)] * 3,
        0.975,
        stats.norm(),
        _portfolio,
    ),
    Problem(
        "exponential of a sum",
        [_UNIT] * 6,
        0.99,
        stats.norm(),
        lambda z, w: np.exp(w @ (0.4 / np.arange(1, 7)) + 0.3 * z),
    ),
]
