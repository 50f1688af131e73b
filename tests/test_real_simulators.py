"""Simulators of one draw a call or that fail, several levels, and a root's covariance."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sacpp
from root_problems import assert_right, chain, normal
from sacpp import fields, find_root

COVARIANCE = np.array([[4, -1.2], [-1.2, 1]])


def pairs(rng, n):
    return rng.multivariate_normal([0, 0], COVARIANCE, n)


@pytest.mark.parametrize("options", [{}, {"method": "averaged", "batch": 10}])
def test_the_covariance_of_a_mean(options):
    root = find_root(fields.Mean(), pairs, 50_000, seed=0, **options)
    assert_allclose(root.covariance * 50_000, COVARIANCE, rtol=0.15)
    assert_allclose(np.diag(root.covariance), root.std_error**2, rtol=1e-14)
    assert np.array_equal(pickle.loads(pickle.dumps(root)).covariance, root.covariance)


@pytest.mark.parametrize("options", [{}, {"method": "averaged", "step": sacpp.PowerStep(1, 0.6)}])
def test_the_correlation_on_chains(options):
    def move(rng, theta, x):
        return x / 2 + rng.standard_normal(x.shape) @ np.linalg.cholesky(COVARIANCE).T

    root = find_root(
        fields.Mean(), None, 60_000, transition=move, x0=np.zeros((20, 2)), seed=0, **options
    )
    assert root.covariance[0, 1] / root.std_error.prod() == pytest.approx(-0.6, abs=0.2)


def test_the_covariance_of_a_scalar_is_a_number():
    root = find_root(fields.Mean(), normal, 1000, seed=0)
    assert isinstance(root.covariance, float)
    assert root.covariance == root.std_error**2


def test_several_levels_in_any_order():
    levels = np.array([0.9, 0.1, 0.5])
    root = find_root(fields.Quantile(levels), normal, 100_000, seed=0)
    assert_right(root, stats.norm.ppf(levels), 0.007)
    assert root.names == ("0.9", "0.1", "0.5")
    assert root.covariance[0, 2] / root.std_error[[0, 2]].prod() == pytest.approx(1 / 3, abs=0.1)
    assert find_root(fields.Quantile([0.5]), normal, 1000, seed=0).estimate.shape == (1,)
    assert_allclose(fields.Quantile([0.2, 0.6])([0, 2], [1.0, 3.0]), [[-0.2, 0.4], [-0.2, -0.6]])


@pytest.mark.parametrize("options", [{}, {"method": "averaged"}])
def test_close_levels_never_cross(options):
    levels = 0.9 + 1e-5 * np.arange(4)
    for seed in range(10):
        root = find_root(fields.Quantile(levels), normal, 30_000, seed=seed, **options)
        assert (np.diff(root.estimate) >= 0).all()
        assert (np.abs(root.estimate - 1.2816) < 4 * root.std_error).all()
        assert root.std_error.max() < 0.03


@pytest.mark.parametrize(
    ("levels", "words"),
    [([], "empty"), ([0.5, 0.5], "twice"), ([0.5, 1], "level"), ([[0.1, 0.2]], "shape")],
)
def test_bad_levels(levels, words):
    with pytest.raises(ValueError, match=words):
        fields.Quantile(levels)


def test_several_levels_need_scalar_draws():
    with pytest.raises(ValueError, match="scalar draws"):
        find_root(fields.Quantile([0.1, 0.9]), pairs, 1000)


def two_levels(size):
    def coupled(rng, *n):
        z = rng.standard_normal(*n)
        return z + z * z / 9, z

    return sacpp.TwoLevel(lambda rng, *n: rng.standard_normal(*n), coupled, size)


@pytest.mark.parametrize(
    ("one", "block", "options"),
    [
        (lambda rng: rng.standard_normal(), normal, {}),
        (lambda rng: rng.poisson(3), lambda rng, n: rng.poisson(3, n), {}),
        (lambda rng: list(rng.random(2)), lambda rng, n: rng.random((n, 2)), {}),
        (
            lambda rng: dict(zip("ab", rng.random(2), strict=True)),
            lambda rng, n: rng.random((n, 2)),
            {},
        ),
        (lambda z: float(z) ** 2, np.square, {"noise": stats.norm()}),
        (two_levels(2), two_levels(2), {}),
    ],
)
def test_one_draw_a_call_gives_the_same_root(one, block, options):
    expected = find_root(fields.Mean(), block, 3000, seed=0, **options)
    root = find_root(fields.Mean(), one, 3000, vectorized=False, seed=0, **options)
    assert_allclose(root.estimate, expected.estimate, rtol=1e-12)


def test_one_chain_a_call():
    arguments = {"transition": chain, "seed": 0}
    expected = find_root(fields.Mean(), None, 20_000, **arguments)
    root = find_root(fields.Mean(), None, 20_000, vectorized=False, **arguments)
    assert root.estimate == pytest.approx(expected.estimate, rel=1e-12)


@pytest.mark.parametrize("options", [{}, {"method": "averaged"}, {"method": "sgd", "batch": 5}])
@pytest.mark.parametrize("share", [0.1, 0.99])
def test_failed_draws_are_omitted_and_counted(share, options):
    drawn = []

    def sample(rng, n):
        drawn.append(np.where(rng.random(n) < share, np.nan, normal(rng, n)))
        return drawn[-1]

    root = find_root(fields.Mean(), sample, 50_000, nan_policy="omit", seed=0, **options)
    x = np.concatenate(drawn)
    assert (root.n_draws, root.n_omitted) == (len(x), np.isnan(x).sum())
    noisier = 4 if options.get("method") == "sgd" else 1  # The last iterate is not efficient.
    assert_right(root, 0, 1.5 * noisier / np.sqrt(50_000 * (1 - share)))
    assert f"Omitted {root.n_omitted:,}" in repr(root)
    if not options:
        assert root.estimate == pytest.approx(np.nanmean(x), abs=1e-12)


def test_a_lone_nan_is_a_failed_vector():
    def sample(rng):
        return np.nan if rng.random() < 0.2 else rng.normal([1, 2])

    root = find_root(fields.Mean(), sample, 2000, vectorized=False, nan_policy="omit", seed=0)
    assert_right(root, [1, 2], 0.03)
    assert root.n_omitted == pytest.approx(400, abs=60)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"sample": lambda rng, n: np.full(n, np.nan)}, ValueError, "all 5000 draws failed"),
        ({"sample": lambda rng, n: np.full(n, np.inf)}, ValueError, "infinity"),
        ({"sample": lambda rng, n: np.full(n, np.nan), "nan_policy": "raise"}, ValueError, "NaN"),
        ({"nan_policy": "propagate"}, ValueError, "nan_policy"),
        ({"sample": None, "transition": chain}, ValueError, "needs a sample"),
        ({"vectorized": "no"}, TypeError, "vectorized"),
        (
            {"sample": lambda rng: rng.random(rng.integers(1, 3)), "vectorized": False},
            ValueError,
            "one shape",
        ),
        ({"sample": lambda rng: "a", "vectorized": False}, TypeError, "numbers"),
    ],
)
def test_bad_input(changes, error, words):
    arguments = {"sample": normal, "n_draws": 5000, "nan_policy": "omit", "seed": 0, **changes}
    with pytest.raises(error, match=words):
        find_root(fields.Mean(), **arguments)
