"""One pass over shuffled rows with gross outliers, very unequal scales or a long thin tail."""

import numpy as np
import pytest
from scipy.optimize import linprog

import sacpp
from streams import distance

SENTINEL = 9_999_999


def one_pass_and_exact(kind, *data, **options):
    return kind(**options).partial_fit(*data), kind(**options).fit(*data)


def with_a_small_reservoir(kind, X, y, rows=8192):
    """HC0, since the default error is infinite for a coefficient that one row decides."""
    return one_pass_and_exact(kind, X, y, reservoir_size=rows, cov_type="HC0")


def regression_rows(kind, seed, n=200_000):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    y = 0.3 + X @ [1, -0.5, 0.25] + rng.logistic(size=n)
    return X, (y > 0).astype(float) if kind is sacpp.LogisticRegression else y


def mostly_zeros(seed, n):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    return X, np.where(rng.random(n) < 0.005, rng.lognormal(5, 1.5, n), 0)


@pytest.mark.parametrize("scales", [(1e6, 1), (1e3, 1, 1), (1, 1e2, 1e6, 1e4)])
def test_geometric_median_of_very_unequal_columns(scales):
    for seed in range(3):
        X = np.random.default_rng(seed).normal(size=(600_000, len(scales))) * scales
        streamed, exact = one_pass_and_exact(sacpp.GeometricMedian, X)
        assert distance(streamed, exact) < 0.1
        np.testing.assert_allclose(streamed.std_error_, exact.std_error_, rtol=0.15)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("seed", [0, 1, 48])
def test_an_extreme_quantile_of_a_response_that_is_mostly_zero(seed, sign):
    X, y = mostly_zeros(seed, 300_000)
    level = 0.999 if sign > 0 else 0.001
    streamed, exact = one_pass_and_exact(sacpp.QuantileRegression, X, sign * y, level=level)
    assert distance(streamed, exact) < 1
    assert np.all(np.abs(np.log(streamed.std_error_ / exact.std_error_)) < np.log(2))


@pytest.mark.parametrize("level", [0.999, 0.001])
def test_the_exact_fit_reaches_an_extreme_quantile_of_a_heavy_tail(level):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 2))
    y = np.sign(level - 0.5) * rng.lognormal(0, 2, len(X))
    model = sacpp.QuantileRegression(level=level).fit(X, y)
    design = np.column_stack([np.ones(len(X)), X])
    dual = linprog(-y, A_eq=design.T, b_eq=np.zeros(3), bounds=(level - 1, level))
    np.testing.assert_allclose(model.estimate_, -dual.eqlin.marginals, rtol=1e-6)


@pytest.mark.parametrize(
    "kind", [sacpp.LinearRegression, sacpp.LogisticRegression, sacpp.QuantileRegression]
)
def test_an_early_sentinel_in_a_column_does_no_harm(kind):
    X, y = regression_rows(kind, 0)
    X[100, 0] = SENTINEL
    streamed, exact = with_a_small_reservoir(kind, X, y)
    assert distance(streamed, exact) < 0.5
    np.testing.assert_allclose(streamed.std_error_, exact.std_error_, rtol=0.15)


@pytest.mark.parametrize("kind", [sacpp.LinearRegression, sacpp.QuantileRegression])
def test_a_late_sentinel_in_the_response_does_no_harm(kind):
    X, y = regression_rows(kind, 0)
    y[-1000] = SENTINEL
    streamed, exact = with_a_small_reservoir(kind, X, y)
    assert distance(streamed, exact) < 0.5
    np.testing.assert_allclose(streamed.std_error_, exact.std_error_, rtol=0.15)


@pytest.mark.filterwarnings("ignore:.*streaming")
def test_a_late_sentinel_in_a_column_leaves_no_more_error_than_the_sample_has():
    """It turns the plane far from where rows were dropped. The control variate cannot help there,
    and must not harm: a plain sample of half the reservoir errs by sqrt(rows / sample) errors."""
    X, y = regression_rows(sacpp.QuantileRegression, 0)
    X[-1000, 0] = SENTINEL
    streamed, exact = with_a_small_reservoir(sacpp.QuantileRegression, X, y, 16_384)
    assert distance(streamed, exact, unit=streamed) < 3
    assert streamed.std_error_[0] < np.sqrt(len(X) / 8192) * exact.std_error_[0]
