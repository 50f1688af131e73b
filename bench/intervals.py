"""How often 95% intervals hold the truth: python bench/intervals.py [runs] [rows] [case] [method]

The streams are longer than every reservoir. Noise is uneven, tails are as heavy as each estimator's
theory allows, and the columns' scales run from 1e-4 to 1e5.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

import sacpp
from harness import print_header, print_row

SCALES = np.array([1e-4, 1.0, 1e5])
SLOPES = np.array([1.0, -0.5, 0.25])
COEFFICIENTS = np.r_[0.5, SLOPES / SCALES]
LEVELS = np.array([0.1, 0.5, 0.99])
Rows = tuple[Any, ...]


def tailed(rng: Generator, size: Any, index: float) -> Any:
    """Symmetric about 0, with moments below `index` only: P(|x| > t) = (1 + t)**-index."""
    uniform = rng.uniform(-1, 1, size)
    return np.copysign(np.abs(uniform) ** (-1 / index) - 1, uniform)


def columns(index: float, scales: Any, rng: Generator, n: int) -> Rows:
    return ((tailed(rng, (n, 3), index) + 2) * scales,)


def regression(noise: Callable[[Generator, int], Any], rng: Generator, n: int) -> Rows:
    Z = 4 * tailed(rng, (n, 3), 6)
    return Z * SCALES, 0.5 + Z @ SLOPES + noise(rng, n) * (0.5 + np.abs(Z[:, 0]))


def labels(rng: Generator, n: int) -> Rows:
    Z = 2 * tailed(rng, (n, 3), 3)
    return Z * SCALES, rng.logistic(size=n) < 0.5 + Z @ SLOPES


def cauchy_from(level: float, rng: Generator, n: int) -> Any:
    return np.tan(np.pi * (rng.random(n) - 0.5)) - np.tan(np.pi * (level - 0.5))


QUANTILES = np.sign(LEVELS - 0.5) * (0.5 / np.minimum(LEVELS, 1 - LEVELS) - 1)
CASES: dict[str, tuple[Callable[..., Any], Callable[[Generator, int], Rows], Any]] = {
    "Mean": (sacpp.Mean, partial(columns, 3, SCALES), 2 * SCALES),
    "Covariance": (
        partial(sacpp.Covariance, True), partial(columns, 6, SCALES), np.diag(SCALES**2) / 10,
    ),
    "Quantile": (
        partial(sacpp.Quantile, LEVELS),
        partial(columns, 1, SCALES),
        np.outer(QUANTILES + 2, SCALES),
    ),
    "GeometricMedian, one scale": (sacpp.GeometricMedian, partial(columns, 1, 1e5), 2e5),
    "GeometricMedian": (sacpp.GeometricMedian, partial(columns, 1, SCALES), 2 * SCALES),
    "LinearRegression": (
        sacpp.LinearRegression, partial(regression, partial(tailed, index=3)), COEFFICIENTS,
    ),
    "LogisticRegression": (sacpp.LogisticRegression, labels, COEFFICIENTS),
    "QuantileRegression": (
        partial(sacpp.QuantileRegression, 0.8),
        partial(regression, partial(cauchy_from, 0.8)),
        COEFFICIENTS,
    ),
}  # fmt: skip


def main(runs: str = "1000", rows: str = "400000", only: str = "", *methods: str) -> None:
    methods = methods or ("newton", "averaged")
    print_header("Estimator", *methods)
    for name, (make, draw, truth) in CASES.items():
        if only not in name:
            continue
        held: dict[str, list[Any]] = {method: [] for method in methods}
        for run in range(int(runs)):
            data = draw(np.random.default_rng(run), int(rows))
            for method in methods:
                low, high = np.moveaxis(make(method=method).partial_fit(*data).conf_int(), -1, 0)
                held[method].append((low <= truth) & (truth <= high))
        print_row(name, *(f"{np.mean(held[method]):.1%}" for method in methods))


if __name__ == "__main__":
    main(*sys.argv[1:])
