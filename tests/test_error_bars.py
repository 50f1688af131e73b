"""The default errors: small groups, extreme levels, ties, and the error due to streaming."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import sacpp
from error_cases import CASES, dummy, estimator, holds, plain
from streams import make, rows_for


@pytest.mark.parametrize("name", CASES)
def test_intervals_cover_on_hard_data(name):
    case, ends = CASES[name], []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sacpp.IdentifiabilityWarning)
        for seed in range(400):
            data = case.draw(np.random.default_rng(seed))
            ends.append(estimator(case.model, case.level).fit(*data).conf_int()[case.entry])
    assert case.may_be_infinite or np.isfinite(ends).all()
    assert holds(np.array(ends), case.truth).mean() >= case.least


def test_least_squares_gives_hc2_on_satterthwaites_degrees_of_freedom():
    X, y, _ = dummy(80, 4, 0.5, np.random.default_rng(0))
    Z = sm.add_constant(X)
    reference = sm.OLS(y, Z).fit(cov_type="HC2")
    moves = Z @ np.linalg.inv(Z.T @ Z)
    free = 1 - (moves * Z).sum(axis=1, keepdims=True)
    terms = moves**2 * reference.resid[:, None] ** 2 / free
    dof = np.minimum(
        (moves**2).sum(0) ** 2 / (moves**4 / free).sum(0),
        3 * terms.sum(0) ** 2 / (terms**2).sum(0) - 2,
    )
    model = sacpp.LinearRegression().fit(X, y)
    np.testing.assert_allclose(model.std_error_, reference.bse)
    np.testing.assert_allclose(
        model.conf_int()[:, 1], reference.params + stats.t.ppf(0.975, dof) * reference.bse
    )
    plain_model = sacpp.LinearRegression(cov_type="HC0").fit(X, y)
    np.testing.assert_allclose(plain_model.conf_int(), sm.OLS(y, Z).fit(cov_type="HC0").conf_int())


@pytest.mark.parametrize("rare", ["level", "reference level"])
@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_a_rare_level_in_a_long_stream_is_corrected(rare, call):
    rng = np.random.default_rng(1)
    level = rng.integers(1, 6, 200_000)
    level[rng.choice(200_000, 3)] = 0
    X = (level[:, None] == (np.arange(5) if rare == "level" else np.arange(1, 6))).astype(float)
    y = rng.normal(size=200_000)
    model = getattr(sacpp.LinearRegression(), call)(X, y)
    error = y[level == 0].std(ddof=1) / np.sqrt(3)
    assert model.std_error_[1] == pytest.approx(error, rel=0.01)
    assert np.diff(model.conf_int()[1]) / 2 == pytest.approx(
        stats.t.ppf(0.975, 2) * error, rel=0.02
    )


@pytest.mark.parametrize("model", ["linear", "quantile"])
@pytest.mark.parametrize("rows", [50, 100_000])
def test_a_group_of_one_row_has_no_finite_error(model, rows):
    with pytest.warns(sacpp.IdentifiabilityWarning, match="'x1': too few rows"):
        fitted = estimator(model, 0.5).fit(*dummy(rows, 1, 0.5, np.random.default_rng(0)))
    assert np.isinf(fitted.std_error_).tolist() == [False, False, True]
    assert "too few rows" in str(fitted.summary())


def test_a_small_penalty_does_not_hide_a_group_of_one_row():
    data = dummy(200, 1, 0.5, np.random.default_rng(0))
    fitted = sacpp.LinearRegression(penalty=0.01).fit(*data)
    assert fitted.std_error_[2] > 0.5 * abs(fitted.coef_[1])


def test_a_level_beyond_the_rows_says_so():
    with pytest.warns(sacpp.IdentifiabilityWarning, match="too few rows"):
        model = sacpp.QuantileRegression(0.999).fit(*plain(1000, 0.999, np.random.default_rng(0)))
    assert np.isinf(model.conf_int()).all()


def test_a_group_that_lies_wholly_on_a_tie_says_so():
    rng = np.random.default_rng(0)
    y = np.where(rng.random(500) < 0.8, 0, rng.lognormal(size=500))
    y[:5] = 0
    with pytest.warns(sacpp.IdentifiabilityWarning, match="^'x0': too few rows"):
        errors = sacpp.QuantileRegression().fit((np.arange(500) < 5)[:, None], y).std_error_
    assert errors[1] == np.inf


def test_a_heavy_row_keeps_its_leverage_among_equal_rows():
    rng = np.random.default_rng(0)
    X, y, weights = (np.arange(60_000) < 6)[:, None], rng.integers(2, size=60_000), np.ones(60_000)
    y[:6], weights[0] = [0, 1, 0, 1, 1, 0], 20
    joined, whole = (
        sacpp.LinearRegression(reservoir_size=size).fit(X, y, weights) for size in (None, 100_000)
    )
    np.testing.assert_allclose(joined.conf_int(), whole.conf_int(), rtol=1e-3)


def test_a_small_penalty_does_not_make_a_separated_group_certain():
    y = np.random.default_rng(0).random(500) < 0.2
    y[:5] = False
    low, high = (
        sacpp.LogisticRegression(penalty=0.01).fit((np.arange(500) < 5)[:, None], y).conf_int()[1]
    )
    assert low < 0 < high


@pytest.mark.parametrize("level", [0.1, 0.9])
def test_a_quantile_covers_under_skewed_weights(level):
    ends = [
        sacpp.Quantile(level).fit(rng.normal(size=300), None, rng.lognormal(0, 1.5, 300)).conf_int()
        for rng in map(np.random.default_rng, range(400))
    ]
    assert holds(np.array(ends), stats.norm.ppf(level)).mean() >= 0.93


@pytest.mark.parametrize("sentinel", [1e5, 9_999_999])
def test_a_sentinel_leaves_the_other_errors_of_a_quantile_regression_finite(sentinel):
    X, y = rows_for(sacpp.QuantileRegression, 100_000)
    X[7, 0] = sentinel
    with pytest.warns(sacpp.IdentifiabilityWarning, match="^'x0': too few rows"):
        errors = sacpp.QuantileRegression().fit(X, y).std_error_
    rest = sacpp.QuantileRegression().fit(X[:, 1:], y).std_error_
    np.testing.assert_allclose(errors[[0, 2, 3]], rest, rtol=0.1)


def test_a_tie_that_holds_the_plane_gives_a_small_error():
    x = np.arange(4000) % 2.0
    y = np.random.default_rng(0).poisson(3 + 2 * x).astype(float)
    model = sacpp.QuantileRegression().fit(x[:, None], y)
    np.testing.assert_allclose(model.conf_int(), [[3, 3], [2, 2]], atol=1e-3)


@pytest.mark.parametrize("kind", [sacpp.LinearRegression, sacpp.LogisticRegression])
def test_large_data_are_as_wide_as_hc0(kind):
    data = rows_for(kind, 50_000)
    widths = [np.diff(kind(cov_type=name).fit(*data).conf_int()) for name in ("robust", "HC0")]
    np.testing.assert_allclose(*widths, rtol=0.01)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_large_quantile_regressions_have_the_asymptotic_error(level):
    X, y, _ = plain(300_000, level, np.random.default_rng(0))
    expected = np.sqrt(level * (1 - level) / 300_000) / stats.norm.pdf(stats.norm.ppf(level))
    errors = sacpp.QuantileRegression(level).fit(X, y).std_error_
    np.testing.assert_allclose(errors, expected, rtol=0.1)


def test_a_large_error_due_to_streaming_is_named():
    X, y = rows_for(sacpp.LogisticRegression, 400_000)
    order = np.argsort(y, kind="stable")
    model = make(sacpp.LogisticRegression).partial_fit(X[order], y[order])
    with pytest.warns(sacpp.ConvergenceWarning, match="due to streaming.*`fit` gives the exact"):
        errors = model.std_error_
    assert "due to streaming" in str(model.summary())
    exact = make(sacpp.LogisticRegression).fit(X[order], y[order])
    assert "due to streaming" not in str(exact.summary())
    assert (errors > np.sqrt(2) * exact.std_error_).any()
