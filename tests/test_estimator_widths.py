"""Wide rows take other paths than narrow ones: whole registers, single precision, quasi-Newton."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import sacpp
from reference import estimators as reference
from streams import LOG_LINKS, REGRESSIONS, assert_same, distance, make, part, rows_for, stream

pytestmark = pytest.mark.both_builds
staged = pytest.mark.parametrize("kind", [*REGRESSIONS, sacpp.GeometricMedian])


@pytest.mark.parametrize("d", [1, 4, 7, 8, 9, 16, 21])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("penalty", [0, 3])
def test_textbook_steps_at_any_width(d, intercept, penalty):
    X, y = rows_for(sacpp.LogisticRegression, 600, d=d)
    design = reference.with_intercept(X) if intercept else X
    ridge = penalty * (np.arange(design.shape[1]) >= intercept)
    field = reference.FIELDS["LogisticRegression"]
    path = reference.iterates(field, np.zeros(design.shape[1]), 0.2, 0.6, design, y, ridge)
    for method, expected in (("sgd", path), ("averaged", reference.running_means(path))):
        whole, pieces = (
            make(sacpp.LogisticRegression, method, fit_intercept=intercept, penalty=penalty)
            for _ in range(2)
        )
        assert_allclose(whole.fit(X, y).estimate_, expected[-1], rtol=0, atol=1e-12)
        for row in range(100):
            pieces.update(X[row], y[row])
        assert_same(stream(pieces, (np.asfortranarray(X[100:]), y[100:]), 137), whole)


def test_late_steps_and_extreme_log_odds_equal_their_formulas():
    X, y = rows_for(sacpp.LogisticRegression, 20_000, d=2)
    X *= np.geomspace(1e-2, 300, len(X))[:, None]
    field = reference.FIELDS["LogisticRegression"]
    with np.errstate(over="ignore"):
        path = reference.iterates(field, [1.0, -0.5], 1e-4, 0.6, X, y)
    step = sacpp.PowerStep(1e-4, 0.6)
    model = sacpp.LogisticRegression(False, method="sgd", step=step, theta0=[1, -0.5])
    assert_allclose(model.fit(X, y).coef_, path[-1], rtol=1e-13)


def wide_rows(kind, n, d, twins=None):
    """`twins` is how little the last column differs from the first."""
    X, *y = rows_for(kind, n, d=d)
    if kind is sacpp.LogisticRegression:
        y = [np.random.default_rng(1).logistic(size=n) < 1 + X @ np.linspace(2, -2, d) / d**0.5]
    if twins:
        X[:, -1] = X[:, 0] + twins * X[:, -1]
    return X, *y


@pytest.mark.parametrize(("n", "d"), [(1500, 45), (30_000, 12), (30_000, 45)])
@pytest.mark.parametrize("twins", [None, 1e-4])
def test_the_exact_logistic_fit_keeps_its_digits(n, d, twins):
    X, y = wide_rows(sacpp.LogisticRegression, n, d, twins)
    fit = make(sacpp.LogisticRegression, cov_type="HC0").fit(X, y)
    expected = sm.Logit(y, reference.with_intercept(X)).fit(cov_type="HC0", disp=0)
    assert_allclose((fit.estimate_ - expected.params) / expected.bse, 0, atol=1e-8)
    assert_allclose(fit.std_error_, expected.bse, rtol=1e-6)


@staged
@pytest.mark.parametrize("twins", [None, 1e-2, 1e-4])
def test_one_pass_over_wide_rows_is_near_the_exact_fit(kind, twins):
    data = wide_rows(kind, 120_000, 12, twins)
    model, exact = kind().partial_fit(*data), kind().fit(*data)
    assert distance(model, exact) <= (0.3 if kind is sacpp.QuantileRegression else 0.05)
    assert_allclose(model.std_error_, exact.std_error_, rtol=0.1)


@staged
@pytest.mark.parametrize("twins", [None, 0.1, 1e-2])
def test_a_change_of_unit_changes_only_the_unit(kind, twins):
    X, *y = wide_rows(kind, 150_000, 12, twins)
    model, scaled = kind().partial_fit(X, *y), kind().partial_fit(3.7 * X, *y)
    units = np.r_[1, np.full(12, 1 / 3.7)] if y else 3.7
    assert_allclose((scaled.estimate_ / units - model.estimate_) / model.std_error_, 0, atol=1e-4)
    assert_allclose(scaled.std_error_ / units, model.std_error_, rtol=1e-5)


@staged
def test_chunks_threads_and_storage_change_nothing(kind):
    data = wide_rows(kind, 50_000, 42)
    options = {"reservoir_size": 8192}
    whole = kind(**options).partial_fit(*data)
    early = pickle.loads(pickle.dumps(stream(kind(**options), part(data, slice(20_000)), 137)))
    assert_same(early.partial_fit(*part(data, slice(20_000, None))), whole)
    assert_same(kind(n_jobs=2, **options).partial_fit(*data), whole)


@staged
@pytest.mark.parametrize("size", [1e12, 1e25])
def test_a_vast_late_value_of_tiny_weight_does_no_harm(kind, size):
    if kind in LOG_LINKS:
        pytest.skip("under a log link its loss is vast at any weight")
    data = wide_rows(kind, 20_000, 12)
    clean = make(kind).fit(*data)
    data[0][15_000, 3] = size
    weights = np.where(np.arange(20_000) == 15_000, 1e-70, 1)
    assert distance(make(kind).partial_fit(*data, sample_weight=weights), clean) <= 2


def test_separation_is_found_among_many_columns():
    X, y = wide_rows(sacpp.LogisticRegression, 5000, 45)
    X[:, 7] = y & (np.arange(5000) % 50 == 0)
    with pytest.warns(sacpp.IdentifiabilityWarning, match="^'x7': the classes are separated"):
        errors = sacpp.LogisticRegression().fit(X, y).std_error_
    assert np.isinf(errors).nonzero()[0].tolist() == [8]
