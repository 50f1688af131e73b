"""An average's interval covers, or it is infinite and says why."""

import warnings

import numpy as np
import pytest

import sacpp

SLOPES = np.array([0.5, 1, -0.5, 0.25])


def intervals(kind, n, correlation, seeds, **options):
    ends = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        X = (1 - correlation) ** 0.5 * rng.normal(size=(n, 3)) + correlation**0.5 * rng.normal(
            size=(n, 1)
        )
        y = SLOPES[0] + X @ SLOPES[1:] + rng.logistic(size=n)
        model = kind(method="averaged", **options).fit(
            X, y > 0 if kind is sacpp.LogisticRegression else y
        )
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            ends.append(model.conf_int())
        assert np.isinf(ends[-1]).any() == any(
            "forgotten their start" in str(w.message) for w in caught
        )
    return np.moveaxis(ends, -1, 0)


kinds = pytest.mark.parametrize(
    "kind", [sacpp.LinearRegression, sacpp.LogisticRegression, sacpp.QuantileRegression]
)


@kinds
@pytest.mark.parametrize("step", [None, sacpp.PowerStep(0.5, 0.6), sacpp.PowerStep(0.02, 0.6)])
@pytest.mark.parametrize("correlation", [0, 0.9, 0.9999])
@pytest.mark.parametrize("n", [1000, 10_000])
def test_few_intervals_miss(kind, step, correlation, n):
    low, high = intervals(kind, n, correlation, 50, step=step)
    assert np.mean((low > SLOPES) | (high < SLOPES)) <= 0.1


@kinds
def test_a_long_stream_of_easy_rows_has_them(kind):
    low, high = intervals(kind, 100_000, 0, 20)
    assert np.mean(np.isinf(low)) <= 0.05
    assert np.median(high - low) < 0.05


@pytest.mark.parametrize("step", [None, sacpp.PowerStep(0.004, 0.1)])
def test_too_many_columns_to_check_have_no_errors(step):
    """Two columns are nearly one, so their iterates stand still and look settled."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 200))
    X[:, 1] = X[:, 0] + 0.001 * X[:, 1]
    y = X[:, 0] + rng.normal(size=len(X))
    model = sacpp.LinearRegression(method="averaged", step=step).fit(X, y)
    assert model.score(X, y) > 0.45
    with pytest.warns(sacpp.ConvergenceWarning, match="so many coefficients"):
        assert np.isinf(model.conf_int()).all()
