"""Other sizes, layouts and operations. The target of each is not to be slower than its peer."""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
from sklearn import linear_model

import real_data
import sacpp
from harness import Job
from speed_estimators import (
    STEP,
    column_jobs,
    covariance_job,
    lbfgs,
    one_pass,
    quantile_job,
    regressions,
    sgd_pass,
    table,
    usual_rows,
)

Logistic = sacpp.LogisticRegression


def least_squares(X: Any, y: Any, **fit: Any) -> dict[str, Any]:
    return {"scikit-learn": lambda: linear_model.LinearRegression().fit(X, y, **fit)}


def size_jobs() -> Iterator[Job]:
    yield from column_jobs(100)
    yield from column_jobs(10**8)
    for n, d in [
        (100, 5),
        *((usual_rows(d) // 2, d) for d in (3, 11, 37, 250, 2000)),
        (2 * 10**7, 5),
    ]:
        job = covariance_job(n, d)
        yield Job(f"{job.name}, n = {n:,}", n, job.ours, job.peers)
        X, y, label = table(n, d)
        size = f"d = {d}, n = {n:,}"
        ours = one_pass(Logistic, X, label, read="coef_", method="sgd", step=STEP)
        yield Job(f"sgd logistic, {size}", n, ours, sgd_pass(Logistic, X, label))
        yield Job(
            f"default linear, {size}",
            n,
            one_pass(sacpp.LinearRegression, X, y),
            least_squares(X, y),
        )
        yield Job(f"default logistic, {size}", n, one_pass(Logistic, X, label), lbfgs(X, label))


def law_jobs() -> Iterator[Job]:
    rng, n = np.random.default_rng(0), 10**7
    laws = {
        "lognormal": partial(rng.lognormal, size=n),
        "uniform": partial(rng.random, n),
        "Cauchy": partial(rng.standard_cauchy, n),
        "tied": lambda: rng.poisson(5, n).astype(float),
        "sorted": lambda: np.sort(rng.standard_normal(n)),
    }
    for name, draw in laws.items():
        yield quantile_job(f"{name} values", draw())
    X, _, label = table(usual_rows(100), 100)
    # The same model, on columns whose neighbours have a correlation of 0.9.
    X = X @ np.linalg.cholesky(0.9 ** np.abs(np.subtract.outer(range(100), range(100)))).T
    ours = one_pass(Logistic, X, label)
    yield Job("default logistic, d = 100, correlated", len(X), ours, lbfgs(X, label))


def chunk_jobs() -> Iterator[Job]:
    X, _, label = table(10**6, 20)

    def feed(make: Callable[[], Any], size: int, rows: int, **fit: Any) -> Any:
        model = make()
        for first in range(0, rows, size):
            model.partial_fit(X[first : first + size], label[first : first + size], **fit)
        return model.coef_

    theirs = partial(linear_model.SGDClassifier, "log_loss", penalty=None, shuffle=False)
    for size, rows in ((1, 2000), (100, 200_000), (10_000, 10**6)):
        peer = {"SGDClassifier": partial(feed, theirs, size, rows, classes=[0, 1])}
        yield Job(
            f"default logistic, chunks of {size:,}", rows, partial(feed, Logistic, size, rows), peer
        )


def frame_chunk_jobs() -> Iterator[Job]:
    X, y, _ = table(10**6, 20)

    def feed(make: Callable[[], Any], chunks: list[Any]) -> Any:
        model = make()
        for chunk in chunks:
            model.partial_fit(*chunk)
        return model.coef_

    theirs = partial(linear_model.SGDRegressor, eta0=1e-4, penalty=None, shuffle=False)
    for name, frame in (("pandas", pd.DataFrame), ("polars", pl.DataFrame)):
        for size in (100, 10_000):
            starts = range(0, 100 * size, size)
            chunks = [(frame(X[first : first + size]), y[first : first + size]) for first in starts]
            ours = partial(feed, sacpp.LinearRegression, chunks)
            peer = {"SGDRegressor": partial(feed, theirs, chunks)}
            yield Job(f"default linear, {name} chunks of {size:,}", 100 * size, ours, peer)


def layout_jobs() -> Iterator[Job]:
    X, _, label = table(10**6, 20)
    layouts = {
        "float32": partial(np.asarray, dtype=np.float32),
        "Fortran order": np.asfortranarray,
        "pandas": pd.DataFrame,
        "polars": pl.DataFrame,
        "nullable pandas": lambda X: pd.DataFrame(X).astype("Float64"),
        "polars in pieces": lambda X: pl.concat(map(pl.DataFrame, np.split(X, 25)), rechunk=False),
    }
    for name, convert in layouts.items():
        held = convert(X)
        peer = sgd_pass(Logistic, held, label)
        yield Job(f"default logistic, {name}", len(X), one_pass(Logistic, held, label), peer)
        ours = one_pass(Logistic, held, label, read="coef_", method="sgd", step=STEP)
        yield Job(f"sgd logistic, {name}", len(X), ours, peer)
    weights = np.random.default_rng(0).uniform(0.5, 1, len(X))
    peer = sgd_pass(Logistic, X, label, sample_weight=weights)
    yield Job("default logistic, weights", len(X), one_pass(Logistic, X, label, weights), peer)


def real_file_jobs() -> Iterator[Job]:
    for name in ("nycflights13/flights", "openintro/military", "mosaicData/Birthdays"):
        file = real_data.load(name)
        X, n = file.X, len(file.X)
        ours = one_pass(sacpp.LinearRegression, X, file.y)
        yield Job(f"default linear, {name}", n, ours, least_squares(X, file.y))
        exact = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky")
        peers = lbfgs(X, file.event) | {"scikit-learn newton": partial(exact.fit, X, file.event)}
        yield Job(f"default logistic, {name}", n, one_pass(Logistic, X, file.event), peers)


def operation_jobs() -> Iterator[Job]:
    for name, kind, X, y in regressions(10**6, 20):
        ours, theirs = (
            kind().fit(X, y),
            getattr(linear_model, kind.__name__)().fit(X[:999], y[:999]),
        )
        verb = "predict_proba" if kind is Logistic else "predict"
        for rows in (X[:1], X):
            peer = {"scikit-learn": partial(getattr(theirs, verb), rows)}
            yield Job(
                f"{verb}, {name}, n = {len(rows):,}",
                len(rows),
                partial(getattr(ours, verb), rows),
                peer,
            )
    X, y, _ = table(10**6, 20)
    ours, theirs = sacpp.LinearRegression().fit(X, y), sm.OLS(y, X).fit()
    yield Job(
        "summary", 1, lambda: str(ours.summary()), {"statsmodels": lambda: str(theirs.summary())}
    )
    peer = {"statsmodels": lambda: pickle.loads(pickle.dumps(theirs))}
    yield Job("pickle and unpickle", 1, lambda: pickle.loads(pickle.dumps(ours)), peer)
    peer = {"sacpp on the rows again": partial(sacpp.LinearRegression().partial_fit, X, y)}
    yield Job("merge", 1, lambda: sacpp.LinearRegression().merge(ours).merge(ours), peer)

    def start(code: str) -> Callable[[], Any]:
        return partial(subprocess.run, [sys.executable, "-c", code], check=True)

    yield Job("import sacpp", 1, start("import sacpp"), {"import sklearn": start("import sklearn")})
    peer = {"scikit-learn": start("from sklearn.linear_model import SGDRegressor")}
    yield Job("import an estimator", 1, start("from sacpp import LinearRegression"), peer)


def thread_jobs() -> Iterator[Job]:
    cases = [
        (sacpp.Covariance, 100),
        (sacpp.Covariance, 500),
        (sacpp.LinearRegression, 100),
        (Logistic, 100),
    ]
    for kind, d in cases:
        X, y, label = table(2 * usual_rows(d), d)
        run = partial(one_pass, kind, X, label if kind is Logistic else y, read="estimate_")
        yield Job(
            f"n_jobs=2, {kind.__name__}, d = {d}", len(X), run(n_jobs=2), {"n_jobs=1": run()}, 1.6
        )


def surface_jobs() -> Iterator[Job]:
    sizes = thread_jobs, size_jobs, law_jobs, chunk_jobs, frame_chunk_jobs
    for jobs in (*sizes, layout_jobs, real_file_jobs, operation_jobs):
        yield from jobs()
