"""The objects behind tests/fixtures. Stored pickles name `sample`, and rest on `rows`."""

import numpy as np
import pandas as pd
from scipy import stats

import sacpp
from streams import ESTIMATORS, LOG_LINKS, METHODS, make

FIELD = sacpp.fields.Quantile(0.8)


def sample(rng, w):
    return w.sum(axis=1) + rng.standard_normal(len(w))


def rows(kind, first, count):
    """Rows from a formula, which no change of NumPy's generators can alter."""
    index = np.arange(first, first + count)
    X = pd.DataFrame({"a": index * 37 % 101, "b": index * 53 % 97 / 8})
    y = X["a"] / 32 - X["b"] / 4 + (index * 71 % 89 - 44) / 16
    if kind in LOG_LINKS:
        return X, np.exp(y / 4)
    return X, np.where(y > 0, "yes", "no") if kind is sacpp.LogisticRegression else y


def ids(count):
    return np.arange(count) % 23


def examples():
    for kind in ESTIMATORS:
        small = {"reservoir_size": 1024} if "reservoir_size" in kind().get_params() else {}
        for method, options in METHODS.items():
            if kind is sacpp.Covariance and "step" in options:
                continue
            step = {"step": sacpp.PowerStep(1e-4, 0.6)} if "step" in options else {}
            model = make(kind, method, **small, **step)
            yield f"{kind.__name__}-{method}", model.partial_fit(*rows(kind, 0, 4000))
        yield f"{kind.__name__}-serial", make(kind, cov_type="serial").fit(*rows(kind, 0, 1500))
    yield "Quantile-condensed", sacpp.Quantile([0.1, 0.9]).fit(*rows(sacpp.Quantile, 0, 530_000))
    kind = sacpp.PoissonRegression
    yield "PoissonRegression-newton-factor", make(kind, categorical=["a"]).fit(*rows(kind, 0, 4000))
    for kind in (sacpp.Mean, sacpp.LinearRegression):
        yield (
            f"{kind.__name__}-newton-clusters",
            make(kind).fit(*rows(kind, 0, 4000), clusters=ids(4000)),
        )
    laws = {"u": stats.uniform(), "g": stats.gamma(4)}
    for method, options in METHODS.items():
        learner = sacpp.ChaosLearner(FIELD, sample, laws, seed=0, **options)
        yield f"ChaosExpansion-{method}", learner.run(20_000)
        yield f"ChaosLearner-{method}", learner


def readings(item):
    """What an object says now, and after more work. This advances it."""
    if isinstance(item, sacpp.ChaosLearner):
        return {"now": readings(item.run(0))["now"], "later": readings(item.run(5000))["now"]}
    if isinstance(item, sacpp.ChaosExpansion):
        w = [[0.3, 4.0]]
        return {"now": [item.mean, item.variance, *item(w), *item.std_error(w), item.n_draws]}

    def read():
        errors = getattr(item, "std_error_", np.empty(0))
        return [item.n_samples_seen_, *item.estimate_.ravel(), *errors.ravel()]

    now = read()
    X, y = rows(type(item), 4000, 1500)
    item.partial_fit(
        X[["b", "a"]], y, clusters=ids(1500) if "cluster-" in str(item.summary()) else None
    )
    return {"now": now, "later": read()}
