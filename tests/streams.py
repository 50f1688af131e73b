"""Data and estimators for the checks that every estimator must pass."""

import numpy as np
import pytest

import sacpp
from sacpp._estimators.base import Estimator
from sacpp._estimators.regressions import Regression

PUBLIC = [getattr(sacpp, name) for name in sacpp.__all__]
ESTIMATORS = [item for item in PUBLIC if isinstance(item, type) and issubclass(item, Estimator)]
REGRESSIONS = [kind for kind in ESTIMATORS if issubclass(kind, Regression)]
LOG_LINKS = [sacpp.PoissonRegression, sacpp.GammaRegression, sacpp.TweedieRegression]
METHODS = {
    "newton": {},
    "self-scaled": {"method": "averaged"},
    "averaged": {"method": "averaged", "step": sacpp.PowerStep(0.2, 0.6)},
    "sgd": {"method": "sgd", "step": sacpp.PowerStep(0.2, 0.6)},
}

# The errors of an average are infinite until its iterates have mixed.
unmixed_errors = pytest.mark.filterwarnings("ignore:.*forgotten their start")
every_estimator = pytest.mark.parametrize("kind", ESTIMATORS)
every_regression = pytest.mark.parametrize("kind", REGRESSIONS)
every_method = pytest.mark.parametrize(
    ("kind", "method"),
    [
        (kind, method)
        for kind in ESTIMATORS
        for method, options in METHODS.items()
        if kind is not sacpp.Covariance or "step" not in options
    ],
)


def make(kind, method="newton", **options):
    """An estimator whose reservoir is small, so that a short stream goes through many stages."""
    offered = kind().get_params()
    usual = {"reservoir_size": 2048, "std_errors": True}
    usual = {name: value for name, value in usual.items() if name in offered}
    return kind(**(usual | METHODS[method] | options))


def rows_for(kind, n, seed=0, d=3):
    """(X,) or (X, y), with correlated columns and uneven noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) + 0.5 * rng.normal(size=(n, 1))
    signal = 0.5 + X @ np.linspace(1, -0.5, d)
    if kind is sacpp.LogisticRegression:
        return X, (rng.logistic(size=n) < signal).astype(float)
    if kind is sacpp.PoissonRegression:
        return X, rng.poisson(np.exp(signal / 2)).astype(float)
    if kind in LOG_LINKS:
        return X, rng.gamma(8, np.exp(signal / 2) / 8)
    if kind in REGRESSIONS:
        return X, signal + rng.normal(size=n) * (0.5 + 0.5 * np.abs(X[:, 0]))
    return (X,)


def part(data, rows):
    return tuple(column[rows] for column in data)


def stream(model, data, size):
    for first in range(0, len(data[0]), size):
        model.partial_fit(*part(data, slice(first, first + size)))
    return model


def assert_same(one, two):
    np.testing.assert_array_equal(one.estimate_, two.estimate_)
    assert one.n_samples_seen_ == two.n_samples_seen_


def distance(model, exact, unit=None):
    """The worst entry's distance from the exact fit, in standard errors."""
    return np.max(np.abs(model.estimate_ - exact.estimate_) / (unit or exact).std_error_)
