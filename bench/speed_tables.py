"""Exact fits with their errors, beside the peers that give the same."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import glum
import numpy as np
import polars as pl
import pyfixest
import statsmodels.api as sm
from scipy import sparse
from sklearn import linear_model

import sacpp
from factor_tables import KINDS, dummies, flights, policies
from harness import Job
from speed_estimators import one_pass, sgd_pass, table, with_gram

FAMILIES = {"linear": "normal", "logistic": "binomial", "Poisson": "poisson", "gamma": "gamma"}


def fit(kind: Any, *data: Any, verb: str = "fit", **options: Any) -> Callable[[], Any]:
    return lambda: getattr(kind(**options), verb)(*data).std_error_


def by_glum(family: str, X: Any, y: Any) -> Any:
    model = glum.GeneralizedLinearRegressor(family=FAMILIES[family], alpha=0, drop_first=True)
    return model.fit(X, y).std_errors(X, y, robust=True)


def by_pyfixest(family: str, X: Any, y: Any) -> dict[str, Any]:
    """It absorbs the factors, which is its fastest way, and gives their levels no errors."""
    factors = X.select_dtypes("category").columns
    formula = f"y ~ {' + '.join(X.columns.difference(factors))} | {' + '.join(factors)}"
    verbs = {
        "linear": pyfixest.feols,
        "logistic": partial(pyfixest.feglm, family="logit"),
        "Poisson": pyfixest.fepois,
    }
    if family not in verbs:
        return {}
    return {"pyfixest": partial(verbs[family], formula, X.assign(y=y), vcov="hetero")}


def factor_jobs() -> Iterator[Job]:
    tables = {"flights": partial(flights, 4), "policies": partial(policies, 10**6, (300, 40, 8))}
    for name, make in tables.items():
        X, responses = make()
        for family, y in responses.items():
            peers = {"glum": partial(by_glum, family, X, y)} | by_pyfixest(family, X, y)
            yield Job(f"factors, {family}, {name}", len(y), fit(KINDS[family], X, y), peers, 4)
    X, responses = flights(4)
    data = sacpp.PoissonRegression, X, responses["Poisson"]
    yield Job("factors, n_jobs=2", len(X), fit(*data, n_jobs=2), {"n_jobs=1": fit(*data)}, 1.6)
    frames = [X.assign(y=data[2])[first : first + 2**17] for first in range(0, len(X), 2**17)]
    data = sacpp.PoissonRegression, frames, "y"
    yield Job("frames, n_jobs=2", len(X), fit(*data, n_jobs=2), {"n_jobs=1": fit(*data)}, 1.6)


def file_jobs() -> Iterator[Job]:
    X, responses = flights(15)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "flights.parquet"
        X.astype({"month": str}).astype({"month": "category"}).assign(
            y=responses["logistic"]
        ).to_parquet(path)

        def peer() -> Any:
            frame = pl.read_parquet(path).to_pandas()
            return by_glum("logistic", frame.drop(columns="y"), frame.y)

        data = sacpp.LogisticRegression, pl.scan_parquet(path), "y"
        # polars reads ahead on a thread of its own, whose time must count.
        peers = {"polars and glum": peer}
        yield Job("Parquet, logistic", len(X), fit(*data), peers, 4, clock=time.process_time)
        yield Job("Parquet, n_jobs=2", len(X), fit(*data, n_jobs=2), {"n_jobs=1": fit(*data)}, 1.6)


def dummy_jobs() -> Iterator[Job]:
    frame, responses = flights()
    X = dummies(frame)
    for family, y in responses.items():
        peer = {"glum": partial(by_glum, family, X, y)}
        yield Job(f"dummies, {family}", len(y), fit(KINDS[family], X, y), peer, 2)
    logistic = {"our logistic fit": fit(sacpp.LogisticRegression, X, responses["logistic"])}
    for verb in ("fit", "partial_fit"):
        ours = fit(sacpp.QuantileRegression, X, responses["linear"], verb=verb)
        yield Job(f"dummies, quantile, {verb}", len(X), ours, logistic, 0.1)


def dense_jobs() -> Iterator[Job]:
    rng = np.random.default_rng(0)
    for d, n in ((5, 10**6), (20, 500_000), (100, 200_000)):
        X, signal, label = table(n, d)
        design, mean = sm.add_constant(X), np.exp(signal / 4)
        responses = {
            "logistic": label,
            "Poisson": rng.poisson(mean) * 1.0,
            "gamma": rng.gamma(2, mean),
        }
        for family, y in responses.items():
            peer = {"glum": partial(by_glum, family, X, y)}
            yield Job(
                f"dense {family}, d = {d}", n, fit(KINDS[family], X, y), peer, 3, *with_gram(d)
            )
        y = np.digitize(signal, [-1, 0, 1])
        newton = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky")
        peers = {"scikit-learn's Newton": partial(newton.fit, X, y)}
        if d <= 20:
            peers["statsmodels"] = partial(sm.MNLogit(y, design).fit, disp=0)
        yield Job(f"dense multinomial, d = {d}", n, fit(sacpp.LogisticRegression, X, y), peers, 3)
    for d, n in ((500, 60_000), (2000, 40_000)):
        X, _, y = table(n, d)
        peer = {"glum": partial(by_glum, "logistic", X, y)}
        yield Job(
            f"dense logistic, d = {d}",
            n,
            fit(sacpp.LogisticRegression, X, y),
            peer,
            3,
            *with_gram(d),
        )


def shape_jobs() -> Iterator[Job]:
    X, y, _ = table(1_500_000, 3)
    order, tail = np.argsort(y), partial(fit, sacpp.QuantileRegression, level=0.999)
    yield Job(
        "level 0.999, sorted by y",
        len(y),
        tail(X[order], y[order]),
        {"shuffled": tail(X, y)},
        1 / 3,
    )
    X, y, _ = table(200, 2000)
    peer = {"Gram and Cholesky": lambda: np.linalg.cholesky(X.T @ X + np.eye(2000))}
    yield Job("200 rows of 2,000 columns", 200, fit(sacpp.LinearRegression, X, y), peer, 0.1)


def sparse_jobs() -> Iterator[Job]:
    rng = np.random.default_rng(0)
    n, entries = 10**6, 10
    for d in (1000, 100_000):
        places = rng.integers(d, size=n * entries, dtype=np.int32)
        starts = entries * np.arange(n + 1, dtype=np.int32)
        X = sparse.csr_array((rng.uniform(0.5, 1.5, len(places)), places, starts), (n, d))
        X.sum_duplicates()
        y = (rng.logistic(size=n) < X @ rng.normal(0, 0.3, d)) * 1.0
        peer = sgd_pass(sacpp.LogisticRegression, X, y, average=True)
        for name, step in (("self-scaled", None), ("averaged", sacpp.PowerStep(0.3, 0.2))):
            ours = one_pass(
                sacpp.LogisticRegression, X, y, read="coef_", method="averaged", step=step
            )
            yield Job(f"sparse, {name}, d = {d:,}", n, ours, peer)


def tenfold_jobs() -> Iterator[Job]:
    """Each beside a tenth of its size. The covariance of K classes or levels has K^2 entries."""

    def poisson(rows: int, levels: int, clusters: int = 0) -> Callable[[], Any]:
        X, responses = policies(rows, (levels, 40, 8))
        ids = np.random.default_rng(0).integers(clusters, size=rows) if clusters else None
        return lambda: sacpp.PoissonRegression().fit(X, responses["Poisson"], clusters=ids)

    def multinomial(classes: int) -> Callable[[], Any]:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(200_000, 10))
        utilities = X @ rng.normal(0, 0.3, (10, classes)) + rng.gumbel(size=(len(X), classes))
        return fit(sacpp.LogisticRegression, X, utilities.argmax(axis=1))

    usual = {"a tenth": poisson(10**6, 300)}
    yield Job("tenfold rows", 10**7, poisson(10**7, 300), usual, 0.1)
    yield Job("tenfold levels", 10**6, poisson(10**6, 3000), usual, 0.01)
    fewer = {"a tenth": poisson(10**6, 300, 10**4)}
    yield Job("tenfold clusters", 10**6, poisson(10**6, 300, 10**5), fewer, 0.1)
    yield Job("tenfold classes", 200_000, multinomial(31), {"a tenth": multinomial(4)}, 0.01)


def table_jobs() -> Iterator[Job]:
    groups = factor_jobs, file_jobs, dummy_jobs, dense_jobs, shape_jobs, sparse_jobs, tenfold_jobs
    for jobs in groups:
        yield from jobs()
