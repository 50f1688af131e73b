"""Data on which plain error formulas fail. The tests and bench/intervals.py share them."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import sacpp


class Case(NamedTuple):
    """`draw(rng)` gives X, y and the weights. One coefficient is judged against `truth`."""

    model: str
    level: float
    draw: object
    truth: float
    least: float  # The coverage that it must reach.
    may_be_infinite: bool = False
    entry: int = -1


def estimator(model, level, **options):
    if model == "quantile":
        return sacpp.QuantileRegression(level, **options)
    return (sacpp.LinearRegression if model == "linear" else sacpp.LogisticRegression)(**options)


def holds(ends, truth):
    """A tie's estimate is exact only to the solver's rounding. An undefined interval misses."""
    return (ends[..., 0] <= truth + 1e-8) & (truth - 1e-8 <= ends[..., 1])


def dummy(rows, ones, level, rng):
    X = np.c_[rng.normal(size=rows), np.arange(rows) < ones]
    return X, X.sum(axis=1) + rng.normal(size=rows) - special.ndtri(level), None


def plain(rows, level, rng):
    return rng.normal(size=(rows, 1)), rng.normal(size=rows) - special.ndtri(level), None


def noise_like_x(rng):
    x = rng.lognormal(size=2000)
    return x[:, None], x * rng.normal(size=2000), None


def two_spreads(rng):
    x = np.arange(2000) % 2.0
    return x[:, None], (1 + 999 * x) * rng.normal(size=2000), None


def counts(rng):
    x = np.arange(4000) % 2.0
    return x[:, None], rng.poisson(3 + 0.66 * x).astype(float), None


def mostly_zero(rng):
    return rng.normal(size=(2000, 1)), (rng.random(2000) > 0.48) * rng.exponential(size=2000), None


def rounded(rng):
    return rng.normal(size=(200, 1)), np.round(rng.normal(size=200) + 0.4), None


def rare_labels(rng):
    return (np.arange(500) < 3)[:, None] * 1.0, (rng.random(500) < 0.2) * 1.0, None


def survey(labels, rng):
    X = rng.normal(size=(2000, 2))
    y = X[:, 1] + (rng.logistic(size=2000) if labels else rng.normal(size=2000))
    return X, (y > 0).astype(float) if labels else y, 300 * rng.lognormal(size=2000)


def _quantile_dummy(rows, ones, level):
    return Case("quantile", level, partial(dummy, rows, ones, level), 1, 0.9)


def _extreme(rows, level):
    return Case("quantile", level, partial(plain, rows, level), 0, 0.9, True, 0)


_STEP = stats.poisson.median(3.66) - stats.poisson.median(3)
CASES = {
    "Least squares, survey weights": Case("linear", 0.5, partial(survey, False), 1, 0.93),
    "Logistic, survey weights": Case("logistic", 0.5, partial(survey, True), 1, 0.93),
    "Median, survey weights": Case("quantile", 0.5, partial(survey, False), 1, 0.9),
    **{
        f"Least squares, a dummy with {ones} ones in 1,000": Case(
            "linear", 0.5, partial(dummy, 1000, ones, 0.5), 1, 0.93
        )
        for ones in (2, 3, 5, 10)
    },
    "Least squares on labels, 3 ones in 500": Case("linear", 0.5, rare_labels, 0, 0.93),
    "Median, a dummy with 5 ones in 1,000": _quantile_dummy(1000, 5, 0.5),
    "Level 0.9, 20 ones in 1,000": _quantile_dummy(1000, 20, 0.9),
    "Level 0.99, 200 rows": _extreme(200, 0.99),
    "Level 0.999, 1,000 rows": _extreme(1000, 0.999),
    "Median, noise in proportion to a lognormal x": Case("quantile", 0.5, noise_like_x, 0, 0.9),
    "Median, spreads that differ 1000-fold": Case("quantile", 0.5, two_spreads, 0, 0.9),
    "Median, Poisson(3) against Poisson(3.66)": Case("quantile", 0.5, counts, _STEP, 0.9),
    "Median, a rounded y and a continuous x": Case("quantile", 0.5, rounded, 0, 0.9),
    "Median, 48% zeros": Case("quantile", 0.5, mostly_zero, np.log(0.52 / 0.5), 0.9, entry=0),
}
LONG_CASES = {"Level 0.95, 1,000 ones in 500,000": _quantile_dummy(500_000, 1000, 0.95)}
