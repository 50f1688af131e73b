"""Accuracy and memory on very long streams: python bench/long_streams.py [ranks|memory|count]"""

import multiprocessing
import pickle
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

import sacpp
from harness import print_header, print_row

CHUNK = 10**6
LEVELS = np.array([0.001, 0.1, 0.5, 0.99])
SHAPES: dict[str, Callable[[Any, Any], Any]] = {
    "sorted": lambda place, noise: ndtri(place),
    "reversed": lambda place, noise: -ndtri(place),
    "drifting": lambda place, noise: noise + 10 * place,
    "widening": lambda place, noise: np.exp(noise * (1 + 3 * place)),
}


def ranks(rows: int = 10**8) -> None:
    def chunks(shape: Callable[[Any, Any], Any]) -> Iterator[Any]:
        rng = np.random.default_rng(0)
        for first in range(0, rows, CHUNK):
            yield shape((np.arange(first, first + CHUNK) + 0.5) / rows, rng.standard_normal(CHUNK))

    print_header(f"{rows:,} values", "Worst rank error")
    for name, shape in SHAPES.items():
        model = sacpp.Quantile(LEVELS)
        for chunk in chunks(shape):
            model.partial_fit(chunk)
        below = sum(np.mean(chunk <= model.quantile_[:, None], axis=1) for chunk in chunks(shape))
        print_row(name, f"{np.abs(below * CHUNK / rows - LEVELS).max():.1e}")


def resident(field: str) -> float:
    """A figure of this process's resident memory in MB, on Linux."""
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def footprints(name: str, d: int, drift: float, marks: list[int]) -> list[str]:
    """The stored size and the process's peak growth, in MB, with the result read at each mark."""
    rng = np.random.default_rng(0)
    model = getattr(sacpp, name)()
    X, y = rng.standard_normal((10**5, d)), rng.standard_normal(10**5)
    y = y > 0 if name == "LogisticRegression" else y
    before, states = resident("VmHWM"), []
    for mark in marks:
        while model.n_samples_seen_ < mark:
            X[:, 0] = rng.standard_normal(len(X)) + drift * model.n_samples_seen_
            model.partial_fit(X, y)
        assert np.isfinite(model.estimate_).all()
        states.append(resident("VmHWM") - before)
    return [*(f"{size:.0f}" for size in states), f"{len(pickle.dumps(model)) / 2**20:.1f}"]


def memory() -> None:
    print_header("Estimator", "d", "Rows", "Peak MB at 10⁶", "at the end", "Stored MB")
    names = ["Mean", "Covariance", "Quantile", "GeometricMedian"]
    names += ["LinearRegression", "LogisticRegression", "QuantileRegression"]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in names:
            for d, rows, drift in ((5, 10**8, 0), (5, 10**7, 1e-6), (100, 3 * 10**6, 1e-6)):
                cells = pool.apply(footprints, (name, d, drift, [10**6, rows]))
                print_row(name, d, f"{rows:,}{', drifting' if drift else ''}", *cells)


def count(rows: int = 2**32 + 2**24) -> None:
    """The same 2^22 rows again and again, so that the exact answer is theirs."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2**22, 1)) + 1000
    y = X[:, 0] + rng.standard_normal(len(X))
    label = rng.random(len(X)) < ndtr(X[:, 0] - 1000)
    print_header("Estimator", "Rows counted", "From the exact fit, in its own errors", "Stored MB")
    cases = [(sacpp.Mean, y), (sacpp.Covariance, y), (sacpp.Quantile, y)]
    for kind, response in [*cases, (sacpp.LinearRegression, y), (sacpp.LogisticRegression, label)]:
        model = kind(True) if kind is sacpp.Covariance else kind()
        for _ in range(rows // len(X)):
            model.partial_fit(X, response)
        exact = kind().fit(X, response, sample_weight=rows // len(X))
        gap = np.max(np.abs(model.estimate_ - exact.estimate_) / model.std_error_)
        size = len(pickle.dumps(model)) / 2**20
        print_row(kind.__name__, model.n_samples_seen_, f"{gap:.2f}", f"{size:.2f}")


if __name__ == "__main__":
    for study in (ranks, memory, count):
        if study.__name__ in (sys.argv[1:] or [study.__name__]):
            study()
