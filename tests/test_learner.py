"""The default method of the learner, and its expansions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sacpp
from sacpp import ChaosLearner, Legendre, fields

GRID = np.linspace(-0.99, 0.99, 100)


def noise(rng, w):
    return rng.standard_normal(len(w))


def noisy_mean(function, basis, n, sd=1.0, **options):
    return ChaosLearner(
        fields.Mean(), lambda rng, w: function(w) + sd * noise(rng, w), basis, seed=0, **options
    ).run(n)


def exactly(function, basis, **options):
    return ChaosLearner(
        lambda theta, x, w: theta - function(w), None, basis, seed=0, **options
    ).run(20_000)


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


def chain(rng, theta, x, w):
    return x / 2 + (theta + np.exp(w)) / 4 + noise(rng, w)


@pytest.mark.parametrize(
    ("field", "sample", "n", "options"),
    [
        (fields.Quantile(0.9), lambda rng, w: np.exp(w) + noise(rng, w) - 1.2815516, 100_000, {}),
        (
            fields.Quantile(0.9),
            lambda z, w: np.exp(w) + z - 1.2815516,
            50_000,
            {"noise": stats.norm()},
        ),
        (lambda theta, x, w: theta - x, None, 60_000, {"transition": chain}),
    ],
    ids=["plain", "quasi-random", "chains"],
)
def test_intervals_cover(field, sample, n, options):
    runs = [
        ChaosLearner(field, sample, Legendre(), seed=seed, **options).run(n) for seed in range(120)
    ]
    assert (
        0.92
        <= np.mean([np.abs(e(GRID) - np.exp(GRID)) <= 1.96 * e.std_error(GRID) for e in runs])
        <= 0.98
    )
    assert (
        0.92
        <= np.mean([abs(e.mean - np.sinh(1)) <= 1.96 * e.mean_std_error for e in runs])
        <= 0.985
    )


def test_variance_reduction():
    def exact(z, w):
        return w * w + np.exp(z / 4 - 1 / 32)

    def coupled(rng, w):
        z = noise(rng, w)
        return exact(z, w), z / 4

    def error(sample, **options):
        runs = [
            ChaosLearner(fields.Mean(), sample, Legendre(), seed=seed, **options).run(40_000)
            for seed in range(10)
        ]
        return np.mean([(e(GRID) - GRID**2 - 1) ** 2 for e in runs])

    def plain(rng, w):
        return exact(noise(rng, w), w)

    most = error(plain) / 5
    assert error(exact, noise=stats.norm()) < most
    assert error(plain, control=lambda x, w: np.log(x - w * w) + 1 / 32) < most
    assert error(sacpp.TwoLevel(lambda rng, w: noise(rng, w) / 4, coupled, 32)) < most


def test_vector_roots():
    e = ChaosLearner(
        fields.ExpectedShortfall(0.975),
        lambda rng, w: w * noise(rng, w),
        stats.uniform(1, 1),
        seed=0,
    ).run(1_000_000)
    unit = np.array([1.959964, 2.337803])
    assert_allclose(e([1.2, 1.9]), np.outer([1.2, 1.9], unit), rtol=0.01)
    assert_allclose(e.covariance, np.outer(unit, unit) / 12, rtol=0.05)
    assert e.coefficients.shape == (len(e.multi_indices), 2)

    def cloud(rng, w):
        return np.column_stack([w, 1e3 + w * w]) + rng.standard_t(2, (len(w), 2))

    e = ChaosLearner(fields.GeometricMedian(), cloud, Legendre(), seed=0).run(200_000)
    assert_allclose(e(0.5), [0.5, 1000.25], atol=0.02)


def test_a_root_at_an_atom():
    def sample(rng, w):
        return w * rng.choice([0, 10, 30], len(w), p=[0.98, 0.01, 0.01])

    e = ChaosLearner(fields.ExpectedShortfall(0.97), sample, stats.uniform(1, 1), seed=0).run(
        2_000_000
    )
    assert_allclose(e.mean, [0, 20], atol=0.5)


@pytest.mark.parametrize(
    ("field", "sample", "theta0", "truth"),
    [
        (
            lambda theta, x, w: 0.999 - (x <= theta),
            lambda rng, w: 1e-7 * (w + noise(rng, w)),
            0,
            lambda w: 1e-7 * (w + 3.090232),
        ),
        (
            fields.Quantile(0.05),
            lambda rng, w: 1e9 + w + noise(rng, w),
            0,
            lambda w: 1e9 + w - 1.644854,
        ),
        (
            lambda rate, x, w: 1 / rate - x,
            lambda rng, w: rng.exponential(1 / (1.05 + w)),
            1,
            lambda w: 1.05 + w,
        ),
        (
            fields.Mean(),
            lambda rng, w: rng.random(len(w)) < (2 + w) / 500,
            0,
            lambda w: (2 + w) / 500,
        ),
    ],
)
def test_any_scale_sign_and_shape(field, sample, theta0, truth):
    e = ChaosLearner(field, sample, Legendre(), theta0, seed=0).run(1_000_000)
    assert (np.abs(e(GRID) - truth(GRID)) < 3.5 * e.std_error(GRID)).all()
    assert e.std_error(GRID).mean() < 0.1 * truth(GRID).std()


def test_it_says_what_it_cannot_resolve():
    with pytest.warns(sacpp.ConvergenceWarning, match="jump"):
        e = noisy_mean(lambda w: 1.0 * (w > 0.2), Legendre(), 300_000)
    assert (e.mean, e.variance) == pytest.approx((0.4, 0.24), abs=0.01)
    with pytest.warns(sacpp.ConvergenceWarning, match="too few draws"):
        e = ChaosLearner(fields.Quantile(0.999), noise, Legendre(), seed=0).run(3000)
    assert e.std_error(0) == e.mean_std_error == np.inf
    with pytest.warns(sacpp.ConvergenceWarning, match="no root"):
        ChaosLearner(lambda theta, x, w: theta**2 - w + x / 10, noise, Legendre(), 1, seed=0).run(
            50_000
        )
    with pytest.raises(sacpp.DivergenceError, match="no root"):
        ChaosLearner(lambda theta, x, w: theta**2 + x**2 + 1, noise, Legendre(), seed=0).run(20_000)


def test_a_box_bounds_the_values_and_a_ball_the_coefficients():
    def field(theta, x, w):
        assert theta.min() >= 0
        return theta - w - x

    e = ChaosLearner(field, noise, Legendre(), bounds=sacpp.Box(0, 5), seed=0).run(200_000)
    assert e(GRID).min() == 0
    assert (e.mean, e.variance) == pytest.approx((1 / 4, 5 / 48), abs=0.01)
    assert np.linalg.norm(
        exactly(np.exp, Legendre(), bounds=sacpp.Ball(1)).coefficients
    ) == pytest.approx(1)


def test_the_law_of_theta():
    e = exactly(lambda w: np.exp(w / 2), sacpp.Hermite())
    law = stats.lognorm(0.5)
    assert_allclose(e.quantile([1e-4, 0.5, 0.99]), law.ppf([1e-4, 0.5, 0.99]), rtol=1e-3)
    assert_allclose(e.cdf([0.5, 2]), law.cdf([0.5, 2]), atol=1e-4)
    assert_allclose([e.moment(k) for k in range(5)], [law.moment(k) for k in range(5)], rtol=1e-5)
    assert stats.kstest(e.sample(5000, seed=0), law.cdf).pvalue > 0.01
    assert e(np.zeros((2, 3))).shape == (2, 3)
    assert isinstance(e(0), float)
    with pytest.raises(ValueError, match="row 1"):
        e([0, np.nan])
    with pytest.raises(ValueError, match="p must"):
        e.quantile(1.5)


@pytest.mark.parametrize("options", [{}, {"method": "sgd", "step": 1e-9}])
def test_an_expansion_starts_a_run(options):
    start = exactly(lambda w: 5 + w, Legendre())
    learner = ChaosLearner(
        lambda theta, x, w: np.log(theta - w - 4), None, Legendre(), start, seed=0, **options
    )
    assert_allclose(learner.run(500)(GRID), 5 + GRID)


def test_memory_grows_as_the_logarithm_of_the_draws():
    learner = ChaosLearner(fields.Mean(), lambda rng, w: w + rng.random(len(w)), Legendre(), seed=0)
    sizes = []
    for n in (10**6, 3 * 10**7):
        learner.run(n)
        sizes.append(len(pickle.dumps(learner._state)))
    assert sizes[1] < sizes[0] + 400_000


def test_nested_monte_carlo():
    def sample(rng, w):
        return w + noise(rng, w)

    e = sacpp.nested_monte_carlo(
        fields.Quantile(0.9), sample, Legendre(), 200, 2000, truncation=2, seed=0
    )
    assert e.n_draws == 400_000
    assert (np.abs(e.coefficients - [1.28155, 3**-0.5, 0]) < 3.5 * e.coefficient_std_errors).all()
    assert e.mean_std_error == pytest.approx(1.709 / np.sqrt(400_000), rel=0.25)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"basis": []}, ValueError, "1 to 1000 inputs"),
        ({"basis": [Legendre()] * 1001}, ValueError, "1 to 1000 inputs"),
        ({"basis": None}, TypeError, "basis must be"),
        ({"truncation": -1}, ValueError, "truncation"),
        ({"truncation": 10**12}, ValueError, "truncation must be below"),
        ({"truncation": 10**12, "method": "sgd"}, ValueError, "truncation must be below"),
        ({"sample": None}, ValueError, "needs draws"),
        ({"sample": lambda rng, w: np.zeros((len(w), 101))}, ValueError, "at most 100 entries"),
        (
            {"field": fields.ExpectedShortfall(0.9), "sample": lambda rng, w: np.c_[w, w]},
            ValueError,
            "scalar draws",
        ),
    ],
)
def test_bad_input(changes, error, words):
    with pytest.raises(error, match=words):
        ChaosLearner(
            **{"field": fields.Mean(), "sample": noise, "basis": Legendre(), **changes}
        ).run(1000)
