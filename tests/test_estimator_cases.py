"""Small inputs that break other libraries, in ordinary and in extreme units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sacpp
from streams import every_regression, make, rows_for, stream

units = pytest.mark.parametrize(
    ("scale", "shift"), [(1, 0), (1e9, 0), (1e-9, 0), (1, 1e9), (1e290, 0), (1e-290, 0)]
)
verbs = pytest.mark.parametrize("verb", ["fit", "partial_fit"])


def column(values):
    return np.array(values, float)[:, None]


def test_variance_of_close_values_and_of_one():
    assert sacpp.Mean().partial_fit([1e9 + 1, 1e9 + 2, 1e9 + 3]).variance_ == 1
    assert np.isnan(sacpp.Mean().update(5).variance_)
    assert np.isnan(sacpp.Covariance().update([5, 6]).covariance_).all()


def test_merging_moments():
    merged = sacpp.Mean().fit([0, 2]).merge(sacpp.Mean().fit([10, 12, 14]))
    assert_allclose([merged.mean_, merged.variance_], [7.6, 38.8])
    assert sacpp.Mean().merge(sacpp.Mean()).update(4).update(6).mean_ == 5


def test_nan_is_named_or_omitted():
    model = sacpp.Mean()
    with pytest.raises(ValueError, match="NaN at row 1"):
        model.partial_fit([1, np.nan, 3])
    assert model.n_samples_seen_ == 0
    model = sacpp.Mean(nan_policy="omit").partial_fit([1, np.nan, 3])
    assert (model.mean_, model.n_samples_seen_, model.n_omitted_) == (2, 2, 1)


@pytest.mark.parametrize("size", [1.7e308, 1e-310])
def test_values_at_the_ends_of_the_float_range(size):
    values = np.tile([size, -size, size, size], 2000)
    assert_allclose(sacpp.Mean().partial_fit(values).mean_, size / 2, rtol=1e-9)
    assert_allclose(sacpp.Mean().fit(values).std_error_, size * np.sqrt(0.75 / 7999), rtol=1e-6)
    assert_array_equal(sacpp.Quantile([0.2, 0.5]).partial_fit(values).quantile_, [-size, size])
    assert_array_equal(sacpp.GeometricMedian().fit(np.c_[values, values]).median_, [size, size])


def test_moments_follow_a_stream_that_changes_its_magnitude():
    rng = np.random.default_rng(0)
    X = np.vstack([np.zeros((3000, 2)), *(rng.normal(size=(3000, 2)) * s for s in (1e-80, 1e60))])
    covariance = stream(sacpp.Covariance(True), (X,), 1000)
    assert_allclose(covariance.covariance_, np.cov(X.T), rtol=1e-10)
    assert_allclose(covariance.std_error_, sacpp.Covariance(True).fit(X[::-1]).std_error_)
    assert_allclose(sacpp.Mean().fit(X[:6000]).variance_, X[:6000].var(axis=0, ddof=1))


@units
@verbs
def test_quantiles_of_three_values(verb, scale, shift):
    model = getattr(sacpp.Quantile([0.05, 0.5, 0.95]), verb)(np.array([9, 2, 4]) * scale + shift)
    assert_array_equal(model.quantile_, np.array([2, 4, 9]) * scale + shift)


@pytest.mark.parametrize("n", [10**3, 10**7])
def test_quantiles_of_ties(n):
    values = np.repeat([0.0, 1.0, 100.0], [70 * n // 100, 29 * n // 100, n // 100])
    for ordered in (values, np.random.default_rng(0).permutation(values)):
        assert_array_equal(
            sacpp.Quantile([0.69, 0.71, 0.985]).partial_fit(ordered).quantile_, [0, 1, 1]
        )


def test_a_quantile_repeats():
    """Past a few blocks the sketch is thinned at random, from a seed that the rows set."""
    values = np.random.default_rng(0).normal(size=3_000_000)
    levels = np.linspace(0.01, 0.99, 99)
    first, second = (sacpp.Quantile(levels).partial_fit(values).quantile_ for _ in range(2))
    assert_array_equal(first, second)
    assert np.mean(first != np.quantile(values, levels, method="inverted_cdf")) > 0.9


@units
@verbs
@pytest.mark.parametrize(
    ("points", "median"), [([[3, -2]] * 4, [3, -2]), ([[1, 1]] * 3 + [[5, 1], [1, 9]], [1, 1])]
)
def test_geometric_median_at_a_data_point(points, median, verb, scale, shift):
    model = getattr(sacpp.GeometricMedian(), verb)(np.array(points) * scale + shift)
    assert_array_equal(model.median_, np.array(median) * scale + shift)


@units
@pytest.mark.parametrize("kind", [sacpp.LinearRegression, sacpp.QuantileRegression])
@pytest.mark.parametrize("size", [1, 200])
def test_exact_lines(kind, size, scale, shift):
    def line(x, y):
        return stream(kind(), (column(x) * scale + shift, np.array(y) * scale), size)

    assert_allclose(line([1, 2, 3], [3, 5, 7]).predict([[4 * scale + shift]]), 9 * scale, 1e-6)
    x = np.arange(1, 201)
    assert_allclose(line(x, 2 * x + 1).predict([[200 * scale + shift]]), 401 * scale, 1e-8)
    years = line(np.arange(2000, 2020), np.arange(20))
    assert_allclose(years.estimate_, [-2000 * scale - shift, 1], rtol=1e-10)


@units
@pytest.mark.parametrize(
    ("cov_type", "error"), [("robust", 3.0277), ("HC0", 2.1506), ("classical", 1.9365)]
)
def test_errors_of_a_slope(cov_type, error, scale, shift):
    X = column([0, 0, 1, 1, 1, 1]) * scale + shift
    model = sacpp.LinearRegression(cov_type=cov_type).partial_fit(X, [-3, 3, 0, 0, 1, -1])
    assert_allclose(model.std_error_[1] * scale, error, atol=5e-5)


@units
def test_logistic_two_by_two_table(scale, shift):
    y = np.repeat([1, 0, 1, 0], [10, 30, 20, 20])
    X = column([0] * 40 + [1] * 40) * scale + shift
    model = sacpp.LogisticRegression(cov_type="HC0").partial_fit(X, y)
    assert_allclose([model.coef_[0] * scale, model.std_error_[1] * scale], [1.0986, 0.483], 1e-4)


@units
@verbs
def test_separation_is_named(verb, scale, shift):
    X = column([0, 0, 0, 0, 1, 1]) * scale + shift
    with pytest.warns(sacpp.IdentifiabilityWarning, match="'x0'.*separated"):
        errors = (
            model := getattr(sacpp.LogisticRegression(), verb)(X, [0, 1, 0, 1, 1, 1])
        ).std_error_
    assert errors[1] == np.inf
    assert_allclose(errors[0], np.inf if shift else np.sqrt(4 / 3))  # Each row has h = 1/4.
    assert_allclose(model.predict_proba(X)[:, 1], [0.5] * 4 + [1] * 2, atol=1e-5)


@pytest.mark.parametrize("share", [0.0005, 0.4])
def test_a_separated_group_in_a_long_stream_leaves_the_rest_alone(share):
    X, y = rows_for(sacpp.LogisticRegression, 60_000)
    group = np.random.default_rng(1).random(len(y)) < share
    model = make(sacpp.LogisticRegression).partial_fit(np.c_[X, group], np.maximum(y, group))
    with pytest.warns(sacpp.IdentifiabilityWarning, match="^'x3': the classes are separated"):
        errors = model.std_error_
    rest = sacpp.LogisticRegression().fit(X[~group], y[~group])
    assert errors[4] == np.inf
    assert_allclose(errors[:4], rest.std_error_, rtol=0.15)
    assert np.all(np.abs(model.estimate_[:4] - rest.estimate_) < 0.3 * rest.std_error_)


@units
@every_regression
@pytest.mark.parametrize("n", [50, 20_000])
def test_collinear_and_constant_columns(kind, n, scale, shift):
    X, y = rows_for(kind, n, d=2)
    wide = np.column_stack([X, X.sum(axis=1), np.full(n, 0.1)]) * scale + shift
    with pytest.warns(sacpp.IdentifiabilityWarning, match="^'x2', 'x3': constant, or explained"):
        model = make(kind).fit(wide, y)
    narrow = kind().fit(X, y)
    assert_array_equal(model.coef_[2:], 0)
    assert np.isnan(model.std_error_[3:]).all()
    assert_allclose(model.std_error_[1:3] * scale, narrow.std_error_[1:], rtol=0.02)
    assert_allclose(model.predict(wide), narrow.predict(X), atol=1e-5)


@units
@every_regression
@pytest.mark.parametrize("level", [0, 2013])
def test_a_column_that_is_constant_for_long(kind, level, scale, shift):
    X, y = rows_for(kind, 40_000)
    X[:30_000, 0] = 0
    X = (X + level) * scale + shift
    model, exact = stream(make(kind, reservoir_size=8192), (X, y), 999), kind().fit(X, y)
    assert np.all(np.abs(model.estimate_ - exact.estimate_) <= exact.std_error_)
    assert_allclose(model.std_error_, exact.std_error_, rtol=0.3)


@every_regression
def test_as_many_coefficients_as_rows_have_no_errors(kind):
    model = kind(penalty=1 if kind is sacpp.LogisticRegression else 0).fit([[0], [1]], [1, 2])
    assert np.isnan(model.std_error_).all()


def test_a_summary_shows_the_digits_that_its_error_settles():
    assert "1000000002" in str(sacpp.Mean().fit([1e9 + 1, 1e9 + 2, 1e9 + 3]).summary())
