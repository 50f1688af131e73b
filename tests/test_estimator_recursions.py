"""The textbook methods equal their NumPy references."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sacpp
from reference import estimators as reference
from streams import part, rows_for, stream

pytestmark = pytest.mark.both_builds


def reference_run(name, method, n):
    kind = getattr(sacpp, name)
    data = rows_for(kind, n)
    X, y = (reference.with_intercept(data[0]), data[1]) if len(data) == 2 else (data[0], [None] * n)
    theta0 = np.linspace(-0.3, 0.3, X.shape[1])
    path = reference.iterates(reference.FIELDS[name], theta0, 0.3, 0.7, X, y)
    level = {"level": 0.3} if "Quantile" in name else {}
    model = kind(method=method, step=sacpp.PowerStep(0.3, 0.7), theta0=theta0, **level)
    return model, data, reference.running_means(path) if method == "averaged" else path


@pytest.mark.parametrize("method", ["sgd", "averaged"])
@pytest.mark.parametrize("name", reference.FIELDS)
class TestTextbook:
    def test_step_for_step(self, name, method):
        model, data, path = reference_run(name, method, 200)
        for t, expected in enumerate(path):
            assert_allclose(model.update(*part(data, t)).estimate_, expected, rtol=0, atol=1e-10)

    @pytest.mark.parametrize("size", [1, 137, 3000])
    def test_any_chunking(self, name, method, size):
        model, data, path = reference_run(name, method, 3000)
        assert_allclose(stream(model, data, size).estimate_, path[-1], rtol=0, atol=1e-10)

    def test_whole_weights_repeat_rows(self, name, method):
        model, data, _ = reference_run(name, method, 300)
        model.set_params(weight_type="frequency")
        weights = np.random.default_rng(1).integers(0, 4, 300)
        repeated = model.fit(*part(data, np.repeat(np.arange(300), weights))).estimate_
        assert_allclose(model.fit(*data, sample_weight=weights).estimate_, repeated, atol=1e-10)


@pytest.mark.parametrize("size", [1, 137, 5000])
def test_moments_equal_the_batch_formulas(size):
    (X,) = rows_for(sacpp.Mean, 5000, d=7)
    mean, covariance = stream(sacpp.Mean(), (X,), size), stream(sacpp.Covariance(), (X,), size)
    assert_allclose(mean.mean_, X.mean(axis=0), atol=1e-13)
    assert_allclose(mean.variance_, X.var(axis=0, ddof=1), rtol=1e-13)
    assert_allclose(covariance.mean_, X.mean(axis=0), atol=1e-13)
    assert_allclose(covariance.covariance_, np.cov(X.T), rtol=1e-12)


def test_a_number_is_a_constant_step_and_no_intercept_is_none():
    X, y = rows_for(sacpp.LinearRegression, 100)
    path = reference.iterates(reference.FIELDS["LinearRegression"], np.zeros(3), 0.01, 0, X, y)
    model = sacpp.LinearRegression(False, method="sgd", step=0.01).fit(X, y)
    assert_allclose(model.coef_, path[-1], atol=1e-12)
    assert model.intercept_ == 0


@pytest.mark.parametrize("method", ["sgd", "averaged"])
def test_divergence_raises_and_keeps_the_state(method):
    X, y = rows_for(sacpp.LinearRegression, 2000)
    model = sacpp.LinearRegression(method=method, step=0.05).partial_fit(X, y)
    before = model.estimate_
    with pytest.raises(sacpp.DivergenceError, match="smaller step"):
        model.partial_fit(1e3 * X, y)
    with pytest.raises(sacpp.DivergenceError):
        model.update(1e200 * X[0], y[0])
    np.testing.assert_array_equal(model.estimate_, before)
    assert model.n_samples_seen_ == 2000
