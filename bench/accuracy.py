"""How far one pass ends from the exact fit on real files: python bench/accuracy.py [file]"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sacpp
from harness import print_header, print_row
from real_data import Problem, problems

LEVELS = [0.01, 0.25, 0.5, 0.9, 0.99, 0.999]


def streamed(make: Callable[[], Any], order: Any, *data: NDArray[Any]) -> Any:
    model = make()
    rows = np.arange(len(data[0]))[order]
    for chunk in np.array_split(rows, len(rows) // 10_000 + 1):
        model.partial_fit(*(column[chunk] for column in data))
    return model


def distance(model: Any, exact: Any, unit: Any = None) -> float:
    """The worst settled coefficient's distance from the exact fit, in standard errors."""
    errors = (unit or exact).std_error_
    gaps = np.abs(model.estimate_ - exact.estimate_)
    settled = np.isfinite(errors) & (gaps > 1e-9 * np.abs(exact.estimate_).max())
    return float(np.max(gaps[settled] / errors[settled], initial=0))


def error_gap(model: Any, exact: Any) -> str:
    with np.errstate(invalid="ignore"):
        gaps = model.std_error_ / exact.std_error_ - 1
    return f"{gaps[np.nanargmax(np.abs(gaps))]:+.1%}"


def rank_error(values: NDArray[Any], estimate: float, level: float) -> float:
    """How far the level is from the ranks that the estimate holds, in standard errors."""
    miss = max(np.mean(values < estimate) - level, level - np.mean(values <= estimate), 0)
    return float(miss / np.sqrt(level * (1 - level) / len(values)))


def logistic_cells(problem: Problem) -> list[Any]:
    X, event = problem.X, problem.event
    exact = sacpp.LogisticRegression().fit(X, event)
    run = partial(streamed, sacpp.LogisticRegression)
    shuffled = run(np.random.default_rng(0).permutation(len(X)), X, event)
    in_order = run(slice(None), X, event)
    by_column = [run(np.argsort(column, kind="stable"), X, event) for column in X.T[:4]]
    by_label = run(np.argsort(event == (event.mean() < 0.5), kind="stable"), X, event)
    return [
        distance(shuffled, exact),
        distance(in_order, exact),
        max(distance(model, exact) for model in by_column),
        distance(by_label, exact, by_label),
        error_gap(in_order, exact),
    ]


def other_cells(problem: Problem) -> list[Any]:
    X, y = problem.X, problem.y
    points = np.column_stack([y, X])

    def in_order(make: Callable[[], Any], *data: NDArray[Any]) -> tuple[Any, Any]:
        return streamed(make, slice(None), *data), make().fit(*data)

    quantiles = streamed(partial(sacpp.Quantile, LEVELS), slice(None), points).quantile_
    return [
        error_gap(*in_order(sacpp.LinearRegression, X, y)),
        max(distance(*in_order(partial(sacpp.QuantileRegression, p), X, y)) for p in (0.5, 0.9)),
        distance(*in_order(sacpp.GeometricMedian, points)),
        max(
            rank_error(column, estimate, level)
            for level, row in zip(LEVELS, quantiles, strict=True)
            for column, estimate in zip(points.T, row, strict=True)
        ),
    ]


def main(only: str = "") -> None:
    warnings.simplefilter("ignore", sacpp.IdentifiabilityWarning)
    print_header(
        "File", "Rows", "Logistic: shuffled", "file order", "by a regressor", "by label",
        "its errors", "Linear errors", "Quantile regression", "Geometric median", "Quantile ranks",
    )  # fmt: skip
    for problem in problems(only):
        cells = logistic_cells(problem) + other_cells(problem)
        rounded = (f"{cell:.2f}" if isinstance(cell, float) else cell for cell in cells)
        print_row(problem.name, len(problem.X), *rounded)


if __name__ == "__main__":
    main(*sys.argv[1:])
