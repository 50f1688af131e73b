"""The expansions that the default learner finds, under many laws of the inputs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sacpp
from root_problems import exactly, noise, noisy_mean
from sacpp import ChaosLearner, Legendre, fields


def test_value_at_risk_under_an_uncertain_volatility():
    z = stats.norm.ppf(0.99)
    e = ChaosLearner(
        fields.Quantile(0.99),
        lambda rng, sigma: np.exp(sigma * noise(rng, sigma)),
        stats.uniform(0.1, 0.5),
        seed=0,
    ).run(2_000_000)
    assert abs(e(0.3) - np.exp(0.3 * z)) < 3 * e.std_error(0.3) < 0.02
    assert (
        abs(e.mean - (np.exp(0.6 * z) - np.exp(0.1 * z)) / (0.5 * z)) < 3 * e.mean_std_error < 0.015
    )
    assert e.quantile(0.95) == pytest.approx(np.exp(0.575 * z), rel=0.01)
    assert e.n_draws == 2_000_000


OBSERVED = np.random.default_rng(0).lognormal(0, 0.8, 3000)


@pytest.mark.parametrize(
    "law",
    [
        stats.norm(1, 0.5),
        stats.lognorm(0.5),
        stats.weibull_min(1.5),
        stats.weibull_min(0.7),
        stats.beta(0.5, 2),
        stats.poisson(4),
        stats.binom(3, 0.4),
        OBSERVED,
    ],
)
def test_mean_and_variance_under_any_law(law):
    def theta(w):
        return np.sqrt(1 + w * w)

    expect = law.expect if hasattr(law, "expect") else lambda function: function(law).mean()
    mean = expect(theta)
    variance = expect(lambda w: (theta(w) - mean) ** 2)
    e = noisy_mean(theta, law, 500_000, np.sqrt(variance))
    assert (e.mean, e.variance) == pytest.approx((mean, variance), rel=0.01)


def test_sobol_indices_of_the_noisy_ishigami_function():
    def ishigami(w):
        return np.sin(w[:, 0]) * (1 + 0.1 * w[:, 2] ** 4) + 7 * np.sin(w[:, 1]) ** 2

    indices = noisy_mean(ishigami, [stats.uniform(-np.pi, 2 * np.pi)] * 3, 500_000, 2).sobol()
    assert_allclose(indices.first, [0.3139, 0.4424, 0], atol=0.005)
    assert_allclose(indices.total, [0.5576, 0.4424, 0.2437], atol=0.005)


def test_named_inputs_in_any_units():
    laws = {"a": stats.uniform(1e8, 1e8), "<b>": stats.uniform(1e-9, 1e-9)}
    e = exactly(lambda w: w[:, 0] / 1e8 + 2 * w[:, 1] / 1e-9, laws)
    assert (e.mean, e.std) == pytest.approx((4.5, np.sqrt(5 / 12)))
    assert_allclose([e.sobol().first, e.sobol().total], [[0.2, 0.8]] * 2)
    assert e([1e8, 2e-9]) == e({"<b>": 2e-9, "a": 1e8}) == pytest.approx(5)
    assert_allclose(e(pd.DataFrame({"<b>": [1e-9], "a": [2e8]})), [4])
    for shown in (e, e.sobol()):
        assert "&lt;b&gt;" in shown._repr_html_()
        assert "<b>" in repr(shown)


@pytest.mark.parametrize("sd", [None, 1])
def test_a_constant_has_no_variance_and_no_indices(sd):
    def seven(w):
        return np.full(len(w), 7.0)

    e = (
        exactly(seven, [Legendre()] * 2)
        if sd is None
        else noisy_mean(seven, [Legendre()] * 2, 50_000)
    )
    assert e.mean == pytest.approx(7, abs=0.02)
    assert e.variance == 0
    assert np.isnan([e.sobol().first, e.sobol().total]).all()


def test_a_lognormal_input_whose_polynomials_are_not_complete():
    e = exactly(np.reciprocal, stats.lognorm(1))
    assert (e.mean, e.std) == pytest.approx((1.6487, 2.1612), abs=1e-4)


def test_correlated_normal_inputs():
    law = stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])
    e = exactly(lambda w: w.sum(axis=1), law)
    assert e.variance == pytest.approx(3)
    assert_allclose([e.sobol().first, e.sobol().total], [[0.75, 0.75], [0.25, 0.25]])
    product = exactly(lambda w: w.prod(axis=1), law)  # E[w1 w2 | w1] = w1^2 / 2
    assert_allclose([product.sobol().first, product.sobol().total], [[0.4, 0.4], [0.6, 0.6]])


def test_thirty_inputs():
    def theta(w):
        return w[:, :10].sum(axis=1) + 2 * w[:, 3] * w[:, 25]

    indices = noisy_mean(theta, [stats.norm()] * 30, 200_000).sobol()
    assert_allclose(indices.total[[0, 3, 20, 25]], np.array([1, 5, 0, 4]) / 14, atol=0.01)


@pytest.mark.parametrize(
    ("theta", "basis"),
    [
        (lambda w: w.prod(axis=1), [sacpp.Hermite()] * 3),
        (lambda w: np.sqrt(2) * np.sin(9 * w), sacpp.Trigonometric()),
    ],
)
def test_a_term_with_no_neighbours_is_found(theta, basis):
    assert noisy_mean(theta, basis, 100_000).variance == pytest.approx(1, abs=0.03)


def test_the_noise_is_taken_out_of_the_variance():
    runs = [
        ChaosLearner(
            fields.Mean(),
            lambda rng, w: w / 10 + noise(rng, w),
            Legendre(),
            truncation=20,
            seed=seed,
        ).run(10_000)
        for seed in range(40)
    ]
    assert np.mean([(e.coefficients[1:] ** 2).sum() for e in runs]) > 1.4 / 300
    assert np.mean([e.variance for e in runs]) == pytest.approx(1 / 300, rel=0.2)
