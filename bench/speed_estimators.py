"""The estimators' jobs, each beside the peers that do the same work."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import datasketches
import glum
import numpy as np
import polars as pl
import statsmodels.api as sm
from river import linear_model as river_models
from river import stats as river_stats
from sklearn import linear_model

import sacpp
from harness import Job

STEP = sacpp.PowerStep(0.01, 0.6)


@cache
def table(n: int, d: int) -> tuple[Any, Any, Any]:
    """Standard columns, which suit the peers best, with a real response and a label."""
    if table.cache_info().currsize > 2:
        table.cache_clear()
    rng = np.random.default_rng(d)
    X = rng.standard_normal((n, d))
    signal = X @ rng.standard_normal(d) / np.sqrt(d)
    return X, signal + rng.standard_normal(n), (rng.logistic(size=n) < signal).astype(float)


def usual_rows(d: int) -> int:
    return 2_000_000 if d <= 25 else 40_000_000 // d


def with_gram(columns: int) -> tuple[int, int]:
    """The least work for a row: reading it, and one Gram update."""
    return columns, columns * (columns + 1) // 2


def one_pass(kind: Any, *data: Any, read: str = "std_error_", **options: Any) -> Callable[[], Any]:
    return lambda: getattr(kind(**options).partial_fit(*data), read)


def sgd_pass(kind: Any, X: Any, y: Any, average: bool = False, **fit: Any) -> dict[str, Any]:
    options = {"penalty": None, "shuffle": False, "average": average}
    if kind is sacpp.LogisticRegression:
        model = partial(linear_model.SGDClassifier, "log_loss", **options)
        return {"SGDClassifier": lambda: model().partial_fit(X, y, classes=[0, 1], **fit)}
    model = partial(linear_model.SGDRegressor, eta0=1e-4, **options)
    return {"SGDRegressor": lambda: model().partial_fit(X, y, **fit)}


def lbfgs(X: Any, y: Any) -> dict[str, Any]:
    return {"scikit-learn lbfgs": lambda: linear_model.LogisticRegression(C=np.inf).fit(X, y)}


def regressions(n: int, d: int) -> Iterator[tuple[str, Any, Any, Any]]:
    X, y, label = table(n, d)
    yield "linear", sacpp.LinearRegression, X, y
    yield "logistic", sacpp.LogisticRegression, X, label


def numpy_weiszfeld(X: Any) -> Any:
    theta = X.mean(axis=0)
    while True:
        offsets = X - theta
        inverse = 1 / np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        step = inverse @ offsets / inverse.sum()
        theta += step
        if np.abs(step).max() < 1e-6:
            return theta


def quantile_job(name: str, x: Any) -> Job:
    def kll() -> float:
        sketch = datasketches.kll_doubles_sketch(200)
        sketch.update(x)
        return sketch.get_quantile(0.9)

    ours = one_pass(sacpp.Quantile, x, level=0.9)
    return Job(f"streaming quantile, {name}", len(x), ours, {"KLL": kll}, doubles=1)


def column_jobs(n: int, target: float = 1) -> Iterator[Job]:
    x = np.random.default_rng(0).standard_normal(n)
    series = pl.Series(x)
    peers = {"polars": lambda: (series.mean(), series.var()), "NumPy": lambda: (x.mean(), x.var())}
    yield Job(f"mean and variance, n = {n:,}", n, one_pass(sacpp.Mean, x), peers, target, 1)
    yield quantile_job(f"n = {n:,}", x)


def covariance_job(n: int, d: int, target: float = 1) -> Job:
    X = table(n, d)[0]
    ours = one_pass(sacpp.Covariance, X, read="covariance_")
    return Job(
        f"covariance, d = {d}", n, ours, {"np.cov": lambda: np.cov(X.T)}, target, *with_gram(d)
    )


def first_order_jobs(n: int, d: int, target: float = 1) -> Iterator[Job]:
    for name, kind, X, y in regressions(n, d):
        for method, step in (("sgd", STEP), ("averaged", STEP), ("averaged", None)):
            step = step and sacpp.PowerStep(min(step.scale, 0.5 / d), step.exponent)
            ours = one_pass(kind, X, y, read="coef_", method=method, step=step)
            title = f"{method if step else 'self-scaled'} {name}, d = {d}"
            peer = sgd_pass(kind, X, y, method == "averaged")
            yield Job(title, n, ours, peer, min(target, 2) if method == "sgd" else target, d + 1)


def exact_jobs(n: int, d: int) -> Iterator[Job]:
    X, y, label = table(n, d)
    design = sm.add_constant(X)

    def by_glum(family: str, response: Any) -> Any:
        return glum.GeneralizedLinearRegressor(family=family, alpha=0).fit(X, response)

    peers = {
        "scikit-learn": lambda: linear_model.LinearRegression().fit(X, y),
        "statsmodels": lambda: sm.OLS(y, design).fit(),
        "glum": partial(by_glum, "normal", y),
    }
    yield Job(
        f"exact linear, d = {d}",
        n,
        lambda: sacpp.LinearRegression().fit(X, y),
        peers,
        2,
        *with_gram(d + 1),
    )
    peers = lbfgs(X, label) | {
        "statsmodels": lambda: sm.Logit(label, design).fit(disp=0),
        "glum": partial(by_glum, "binomial", label),
    }
    yield Job(
        f"exact logistic, d = {d}",
        n,
        lambda: sacpp.LogisticRegression().fit(X, label),
        peers,
        2,
        *with_gram(d + 1),
    )
    X, y, design = X[:100_000], y[:100_000], design[:100_000]
    peers = {"statsmodels": lambda: sm.QuantReg(y, design).fit(0.5)}
    ours = partial(sacpp.QuantileRegression().fit, X, y)
    yield Job(f"exact quantile regression, d = {d}", len(y), ours, peers, 2, *with_gram(d + 1))


def update_jobs(n: int = 100_000) -> Iterator[Job]:
    def feed(make: Callable[[], Any], verb: str, rows: list[Any], read: str) -> Callable[[], Any]:
        def run() -> Any:
            take = getattr(model := make(), verb)
            for x, y in rows:
                take(x, y)
            return getattr(model, read)

        return run

    peers = {"linear": river_models.LinearRegression, "logistic": river_models.LogisticRegression}
    for name, kind, X, y in regressions(n, 20):
        rows = list(zip(X, y.tolist(), strict=True))
        dicts = [(dict(enumerate(x.tolist())), response) for x, response in rows]
        peer = {"river": feed(peers[name], "learn_one", dicts, "intercept")}
        for method, step in (("newton", None), ("sgd", STEP)):
            ours = feed(partial(kind, method=method, step=step), "update", rows, "coef_")
            yield Job(f"update, {name}, {method}, d = 20", n, ours, peer, 10)
    values = table(n, 20)[1].tolist()

    def each(make: Callable[[], Any]) -> None:
        take = make().update
        for value in values:
            take(value)

    peer = {"river": partial(each, river_stats.Var)}
    yield Job("update, mean and variance", n, partial(each, sacpp.Mean), peer)


def headline_jobs() -> Iterator[Job]:
    yield from column_jobs(20_000_000, 2)
    targets = {5: (3, 2, 5), 20: (3, 3, 5), 100: (2, 3, 3), 500: (1, 3, None)}
    for d, (covariance, first_order, against_lbfgs) in targets.items():
        n = usual_rows(d)
        yield covariance_job(n, d, covariance)
        yield from first_order_jobs(n, d, first_order)
        for name, kind, X, y in regressions(n, d):
            if d <= 25:
                yield Job(
                    f"default {name}, d = {d}",
                    n,
                    one_pass(kind, X, y),
                    sgd_pass(kind, X, y),
                    2,
                    *with_gram(d + 1),
                )
        X, _, label = table(n, d)
        if against_lbfgs:
            ours = one_pass(sacpp.LogisticRegression, X, label)
            yield Job(
                f"default logistic, d = {d}",
                n,
                ours,
                lbfgs(X, label),
                against_lbfgs,
                *with_gram(d + 1),
            )
            yield from exact_jobs(n // 2, d)
    X = table(usual_rows(20), 20)[0]
    peer = {"NumPy Weiszfeld": lambda: numpy_weiszfeld(X)}
    yield Job(
        "geometric median, d = 20",
        len(X),
        one_pass(sacpp.GeometricMedian, X),
        peer,
        10,
        *with_gram(20),
    )
    yield from update_jobs()
