"""The default learner on many fields and sources of draws, and its intervals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sacpp
from root_problems import GRID, noise, noisy_mean
from sacpp import ChaosLearner, Legendre, fields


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
@pytest.mark.filterwarnings("ignore:too few draws for the chains")
def test_intervals_cover(field, sample, n, options):
    runs = [
        ChaosLearner(field, sample, Legendre(), seed=seed, **options).run(n) for seed in range(120)
    ]
    assert sum(bool(e.warning) for e in runs) <= 2
    assert (
        0.92
        <= np.mean([np.abs(e(GRID) - np.exp(GRID)) <= 1.96 * e.std_error(GRID) for e in runs])
        <= (0.99 if options else 0.98)  # The errors of dependent draws hold a bound on their bias.
    )
    assert (
        0.92
        <= np.mean([abs(e.mean - np.sinh(1)) <= 1.96 * e.mean_std_error for e in runs])
        <= (0.995 if options else 0.985)
    )


# With the least coverage of theta(w).
FUNCTIONS = {
    "constant": (lambda w: 0 * w, Legendre(), 0.92),
    "wave": (lambda w: np.sin(5 * w), Legendre(), 0.92),
    "slow decay": (lambda w: 1 / (1 + 9 * w**2), Legendre(), 0.91),
    "three inputs": (lambda w: np.exp(w[:, 0] * w[:, 1]) + w[:, 2], [Legendre()] * 3, 0.92),
    "normal input": (lambda w: np.sqrt(1 + w**2), stats.norm(), 0.92),
    "skewed input": (np.log1p, stats.gamma(2), 0.92),
}


@pytest.mark.filterwarnings("ignore:the basis is not resolving")
@pytest.mark.parametrize(("function", "law", "least"), FUNCTIONS.values(), ids=FUNCTIONS)
def test_intervals_cover_other_functions(function, law, least):
    def sample(rng, w):
        return function(w) + noise(rng, w)

    rng = np.random.default_rng(0)
    if isinstance(law, list):
        basis, w = law, rng.uniform(-1, 1, (100_000, 3))
    else:
        basis = sacpp.basis_for(law)
        w = basis.quantile((np.arange(100_000) + 0.5) / 100_000)
    points = rng.permutation(w)[:300]
    runs = [
        ChaosLearner(fields.Mean(), sample, basis, seed=seed).run(50_000) for seed in range(100)
    ]
    scores = [np.abs(e(points) - function(points)) / e.std_error(points) for e in runs]
    assert np.mean(np.less(scores, 1.96)) >= least
    assert np.sqrt(np.mean(np.square(scores))) > 0.5
    assert (
        np.mean([abs(e.mean - function(w).mean()) <= 1.96 * e.mean_std_error for e in runs]) >= 0.89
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
