"""The exact fits agree with NumPy, SciPy, scikit-learn and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, stats
from sklearn import linear_model

import sacpp
from reference.estimators import expit, geometric_median_errors, with_intercept
from streams import make, rows_for

pytestmark = pytest.mark.both_builds
sizes = pytest.mark.parametrize("n", [60, 20_000])
cov_types = pytest.mark.parametrize(
    ("cov_type", "theirs"), [("HC0", "HC0"), ("classical", "nonrobust")]
)


def pinball(X, y, theta, level, weights=1):
    residuals = y - with_intercept(X) @ theta
    return np.sum(weights * residuals * (level - (residuals < 0)))


@sizes
@cov_types
@pytest.mark.parametrize(
    ("kind", "model"), [(sacpp.LinearRegression, sm.OLS), (sacpp.LogisticRegression, sm.Logit)]
)
def test_regressions_match_statsmodels(kind, model, cov_type, theirs, n):
    X, y = rows_for(kind, n)
    X = X * [1e-3, 1, 1e3] + [0, 50, 0]
    fit = make(kind, cov_type=cov_type).fit(X, y)
    expected = model(y, with_intercept(X)).fit(cov_type=theirs, disp=0)
    assert_allclose(fit.estimate_, expected.params, rtol=1e-8)
    assert_allclose(fit.std_error_, expected.bse, rtol=1e-7)
    assert_allclose(fit.conf_int(0.9), expected.conf_int(0.1), rtol=1e-6)


@pytest.mark.parametrize("d", [1, 2, 5, 11, 37, 130, 300])
def test_least_squares_and_covariance_at_any_width(d):
    X, y = rows_for(sacpp.LinearRegression, 3000, d=d)
    expected = np.linalg.lstsq(with_intercept(X), y)[0]
    assert_allclose(sacpp.LinearRegression().fit(X, y).estimate_, expected, atol=1e-11)
    assert_allclose(sacpp.Covariance().fit(X).covariance_, np.atleast_2d(np.cov(X.T)), atol=1e-12)


@pytest.mark.parametrize("intercept", [True, False])
def test_penalty_matches_scikit_learn(intercept):
    X, y = rows_for(sacpp.LinearRegression, 300)
    X = X * [0.1, 1, 30] + 2
    ours = sacpp.LinearRegression(intercept, penalty=7).fit(X, y)
    ridge = linear_model.Ridge(7, fit_intercept=intercept).fit(X, y)
    assert_allclose(ours.predict(X), ridge.predict(X), atol=1e-10)
    ours = sacpp.LogisticRegression(intercept, penalty=7).fit(X, y > 0)
    theirs = linear_model.LogisticRegression(
        C=1 / 7, fit_intercept=intercept, solver="newton-cholesky", tol=1e-12
    ).fit(X, y > 0)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)


def test_penalised_quantile_regression_is_at_its_minimum():
    X, y = rows_for(sacpp.QuantileRegression, 300)
    X, y = X * [0.1, 1, 30], 20 * y

    def objective(theta):
        return pinball(X, y, theta, 0.7) + 3 * np.sum(theta[1:] ** 2) / 2

    theta = sacpp.QuantileRegression(0.7, penalty=3).fit(X, y).estimate_
    nearby = theta + 1e-4 * np.random.default_rng(0).normal(size=(200, 4))
    assert objective(theta) < min(map(objective, nearby))


@pytest.mark.parametrize("level", [0.02, 0.5, 0.9])
@pytest.mark.parametrize("n", [60, 12_000])
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.filterwarnings("ignore:.*too few rows")
def test_quantile_regression_solves_its_linear_programme(level, n, ties):
    X, y = rows_for(sacpp.QuantileRegression, n)
    X, y = (X.round(), y.round()) if ties else (X, y)
    weights = np.random.default_rng(0).uniform(0.1, 3, n)
    design = sparse.csr_array(with_intercept(X).T * weights)
    dual = optimize.linprog(
        -weights * y, A_eq=design, b_eq=np.zeros(4), bounds=(level - 1, level), method="highs-ipm"
    )
    theta = make(sacpp.QuantileRegression, level=level).fit(X, y, weights).estimate_
    assert_allclose(pinball(X, y, theta, level, weights), -dual.fun, rtol=1e-10)


def test_quantile_regression_errors_match_statsmodels():
    (X,) = rows_for(sacpp.Mean, 20_000)
    y = X.sum(axis=1) + np.random.default_rng(1).normal(size=len(X))  # Theirs needs even noise.
    expected = sm.QuantReg(y, with_intercept(X)).fit(0.75)
    fit = sacpp.QuantileRegression(0.75).fit(X, y)
    assert_allclose(fit.estimate_, expected.params, atol=1e-3)
    assert_allclose(fit.std_error_, expected.bse, rtol=0.12)


@pytest.mark.parametrize("n", [1, 2, 97, 5000, 700_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_quantiles_are_order_statistics(n, weighted):
    rng = np.random.default_rng(n)
    X = np.column_stack(
        [rng.standard_cauchy(n), rng.poisson(3, n), np.sort(rng.lognormal(0, 4, n))]
    )
    weights = rng.integers(1, 5, n) if weighted else None
    levels = [0.999, 1e-4, 0.25, 0.5]
    rows = X if weights is None else np.repeat(X, weights, axis=0)
    expected = np.quantile(rows, levels, axis=0, method="inverted_cdf")
    assert_array_equal(sacpp.Quantile(levels).fit(X, sample_weight=weights).quantile_, expected)


@sizes
@pytest.mark.parametrize("scales", [(1, 1, 1), (100, 1, 0.01)])
def test_geometric_median_minimises_the_summed_distance(n, scales):
    X = rows_for(sacpp.GeometricMedian, n)[0] * scales
    median = make(sacpp.GeometricMedian).fit(X).median_

    def total(point):
        return np.linalg.norm(X - point, axis=1).sum()

    assert total(median) <= optimize.minimize(total, X.mean(axis=0), tol=1e-12).fun * (1 + 1e-13)
    assert_allclose(sacpp.weiszfeld(X), median, atol=1e-7)


def test_errors_of_locations_and_covariances_follow_their_formulas():
    (X,) = rows_for(sacpp.Mean, 20_000)
    X = np.exp(X / 3) + 100
    assert_allclose(sacpp.Mean().fit(X).std_error_, stats.sem(X), rtol=1e-10)
    centred = X - X.mean(axis=0)
    products = centred[:, :, None] * centred[:, None, :]
    assert_allclose(sacpp.Covariance(True).fit(X).std_error_, stats.sem(products), rtol=1e-8)
    fit = sacpp.GeometricMedian().fit(X)
    assert_allclose(fit.std_error_, geometric_median_errors(X, fit.median_), rtol=0.01)


def test_weiszfeld_leaves_a_data_point_that_is_not_the_median():
    X = np.array([[0, 0], [4, 0], [0, 4], [4, 4], [9, 9]])
    assert_allclose(sacpp.weiszfeld(X, theta0=X[0]), sacpp.weiszfeld(X), atol=1e-8)
    assert_array_equal(sacpp.weiszfeld(X, [1, 1, 1, 1, 5]), [9, 9])


def test_gradient_descent_reaches_the_logistic_fit():
    X, y = rows_for(sacpp.LogisticRegression, 500)
    Z = with_intercept(X)
    theta = sacpp.gradient_descent(lambda at: Z.T @ (expit(Z @ at) - y) / 500, np.zeros(4), 2.0)
    assert_allclose(theta, sacpp.LogisticRegression().fit(X, y).estimate_, atol=1e-8)


def test_gradient_descent_projects_warns_and_diverges():
    assert sacpp.gradient_descent(lambda at: at - 3, 0, 0.5, bounds=sacpp.Box(-1, 1)) == 1
    with pytest.warns(sacpp.ConvergenceWarning, match="5 iterations"):
        sacpp.gradient_descent(lambda at: at - 3, 0, 0.01, max_iter=5)
    with pytest.raises(sacpp.DivergenceError):
        sacpp.gradient_descent(lambda at: at - 3, 0, 3.0)
