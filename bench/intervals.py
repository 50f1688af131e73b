"""How often 95% intervals hold the truth: python bench/intervals.py [study] [runs]

The studies are `hard` (data on which plain formulas fail), `grid` (designs drawn at random),
`widths`, and `streams` (one pass over streams longer than every reservoir).
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from harness import print_header, print_row  # isort: skip

import numpy as np
import statsmodels.api as sm
from numpy.random import Generator
from scipy import special, stats

import sacpp

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import error_cases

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
STREAMS: dict[str, tuple[Callable[..., Any], Callable[[Generator, int], Rows], Any]] = {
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


def streams(runs: int = 1000, rows: int = 400_000) -> None:
    """Noise is uneven, tails are as heavy as the theory allows, and scales run from 1e-4 to 1e5."""
    methods = ("newton", "averaged")
    print_header("Estimator", *methods)
    for name, (make, draw, truth) in STREAMS.items():
        held: dict[str, list[Any]] = {method: [] for method in methods}
        for run in range(runs):
            data = draw(np.random.default_rng(run), rows)
            for method in methods:
                low, high = np.moveaxis(make(method=method).partial_fit(*data).conf_int(), -1, 0)
                held[method].append((low <= truth) & (truth <= high))
        print_row(name, *(f"{np.mean(held[method]):.1%}" for method in methods))


def ours(model: str, level: float, X: Any, y: Any, weights: Any, **options: Any) -> Any:
    return error_cases.estimator(model, level, **options).fit(X, y, weights).conf_int()


def theirs(model: str, level: float, X: Any, y: Any, weights: Any) -> Any:
    """statsmodels with its sandwich. Its quantile regression takes weights only as scaled rows."""
    Z = sm.add_constant(X, has_constant="add")
    weights = np.ones(len(y)) if weights is None else weights
    if model == "linear":
        return sm.WLS(y, Z, weights).fit(cov_type="HC0").conf_int()
    if model == "logistic":
        glm = sm.GLM(y, Z, sm.families.Binomial(), var_weights=weights)
        return glm.fit(cov_type="HC0").conf_int()
    return sm.QuantReg(y * weights, Z * weights[:, None]).fit(level).conf_int()


def hard(runs: int = 400) -> None:
    print_header("Data", "sacpp", "Infinite", "statsmodels")
    for name, case in (error_cases.CASES | error_cases.LONG_CASES).items():
        ends = []
        for run in range(runs):
            data = case.draw(np.random.default_rng(run))
            peers = (ours,) if name in error_cases.LONG_CASES else (ours, theirs)
            ends.append([fit(case.model, case.level, *data)[case.entry] for fit in peers])
        held = error_cases.holds(np.array(ends), case.truth).mean(axis=0)
        infinite = np.isinf(np.array(ends)[:, 0, 0]).mean()
        peer = f"{held[1]:.0%}" if len(held) > 1 else "not run"
        print_row(name, f"{held[0]:.0%}", f"{infinite:.0%}", peer)


def draw_cell(rng: Generator) -> dict[str, Any]:
    """Rows and columns are log-uniform, with ten rows a column and 3e6 values at most."""
    rows = round(np.exp(rng.uniform(np.log(50), np.log(1e6))))
    most = min(100, rows / 10, 3e6 / rows)
    return {
        "rows": rows,
        "columns": round(np.exp(rng.uniform(0, np.log(most)))),
        "ones": int(rng.choice([rows // 2, rng.integers(5, 26)])),
        "uneven": bool(rng.integers(2)),
        "weighted": bool(rng.integers(2)),
        "level": float(rng.choice([0.5, 0.25, 0.9])),
    }


def cell_rows(model: str, cell: dict[str, Any], rng: Generator) -> tuple[Rows, Any]:
    """The last column is a dummy. Uneven noise grows with the first column and with that one."""
    rows, count = cell["rows"], cell["columns"]
    X = np.c_[rng.normal(size=(rows, count - 1)), np.arange(rows) < cell["ones"]]
    truth = np.r_[0.3, np.full(count, 0.7 / np.sqrt(count))]
    signal = truth[0] + X @ truth[1:]
    weights = rng.lognormal(sigma=0.75, size=rows) if cell["weighted"] else None
    if model == "logistic":
        return (X, (rng.logistic(size=rows) < signal).astype(float), weights), truth
    noise = rng.normal(size=rows) - (special.ndtri(cell["level"]) if model == "quantile" else 0)
    spread = (0.5 + np.abs(X[:, 0])) * (1 + X[:, -1]) if cell["uneven"] else 1
    return (X, signal + spread * noise, weights), truth


def grid(runs: int = 400, cells: int = 30, values: float = 4e7) -> None:
    """Each cell judges the intercept, the first slope and the dummy's, on `values` at most."""
    print_header("Regression", "Worst cell", "Median cell", "statsmodels: worst", "median")
    for seed, model in enumerate(("linear", "logistic", "quantile")):
        shares: dict[Any, list[float]] = {ours: [], theirs: []}
        for number in range(cells):
            cell = draw_cell(np.random.default_rng([seed, number]))
            size = cell["rows"] * cell["columns"]
            held: dict[Any, list[Any]] = {ours: []} | ({theirs: []} if size < 5000 else {})
            for run in range(max(min(runs, int(values / size)), 40)):
                data, truth = cell_rows(model, cell, np.random.default_rng([seed, number, run]))
                for fit, found in held.items():
                    ends = fit(model, cell["level"], *data)
                    found.append(error_cases.holds(ends, truth)[[0, 1, -1]])
            for fit, found in held.items():
                shares[fit].append(float(np.mean(found)))
        figures = (pick(shares[fit]) for fit in shares for pick in (min, np.median))
        print_row(model, *(f"{figure:.1%}" for figure in figures))


def widths(runs: int = 10) -> None:
    """On 200,000 normal rows: over HC0's, or for a quantile over the asymptotic width."""
    cell = {"rows": 200_000, "columns": 10, "ones": 100_000, "uneven": False, "weighted": False}
    print_header("Regression", "Least ratio", "Greatest")
    for model, level in (("linear", 0.5), ("logistic", 0.5), ("quantile", 0.5), ("quantile", 0.95)):
        ratios = []
        for run in range(runs):
            data, _ = cell_rows(model, cell | {"level": level}, np.random.default_rng(run))
            if model == "quantile":
                Z = sm.add_constant(data[0])
                error = np.sqrt(level * (1 - level) * np.diag(np.linalg.inv(Z.T @ Z)))
                plain = 2 * special.ndtri(0.975) * error / stats.norm.pdf(special.ndtri(level))
            else:
                plain = np.diff(ours(model, level, *data, cov_type="HC0")).ravel()
            ratios.append(np.diff(ours(model, level, *data)).ravel() / plain)
        print_row(
            f"{model} {level}" if model == "quantile" else model, *np.quantile(ratios, [0, 1])
        )


def main(only: str = "", *runs: str) -> None:
    warnings.simplefilter("ignore")
    for study in (hard, grid, widths, streams):
        if only in study.__name__:
            study(*map(int, runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
