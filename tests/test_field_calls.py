"""How the solvers call a field, and on which arrays."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sacpp import ChaosLearner, Legendre, fields, find_root

SIGMA = Legendre(0.1, 0.6)


def loss(rng, sigma):
    return np.exp(sigma * rng.standard_normal(len(sigma)))


def indicator(theta, x, w):
    return (x <= theta) - 0.99


def test_the_built_in_quantile_searches_as_its_formula_does():
    found, expected = (
        ChaosLearner(field, loss, SIGMA, seed=0).run(300_000)
        for field in (fields.Quantile(0.99), indicator)
    )
    assert_allclose(found.coefficients, expected.coefficients, atol=1e-10)


def test_a_field_may_keep_and_change_its_arguments():
    kept = []

    def careless(theta, x, w):
        h = indicator(theta, x, w)
        theta[:], x[:], w[:] = 1, 2, 3
        if len(x) % 3 == 0:
            kept.append((theta, x[::2], w))
        return h

    found, expected = (
        ChaosLearner(field, loss, SIGMA, seed=0).run(100_000) for field in (careless, indicator)
    )
    assert_array_equal(found.coefficients, expected.coefficients)
    for theta, x, w in kept:  # Arrays that shared their memory would be raised twice.
        theta += 1
        x += 1
        w += 1
    assert len(kept) > 10
    assert all((t == 2).all() and (x == 3).all() and (w == 4).all() for t, x, w in kept)


def direction(theta, x):
    return (theta - x) / np.maximum(np.linalg.norm(theta - x, axis=1, keepdims=True), 1e-300)


@pytest.mark.parametrize("width", [2, 11])
@pytest.mark.parametrize("control", [None, lambda x: x[:, 0]], ids=["plain", "control"])
@pytest.mark.parametrize(
    ("built_in", "formula"),
    [
        (fields.Mean(), lambda theta, x: theta - x),
        (fields.Quantile(0.7123), lambda theta, x: (x <= theta) - 0.7123),
        (fields.GeometricMedian(), direction),
    ],
    ids=["mean", "quantile", "median"],
)
def test_built_in_fields_of_vectors_equal_their_formulas(built_in, formula, control, width):
    def sample(rng, n):
        x = rng.standard_normal((n, width))
        x[::100] = 0  # At theta = 0, these give the median's field no direction.
        return x + np.arange(width) * (x != 0)

    def root_of(field, start):
        return find_root(field, sample, 30_001, np.full(width, start), control=control, seed=0)

    x, zero = sample(np.random.default_rng(0), 1001), np.zeros(width)
    assert_allclose(built_in(zero, x), formula(zero, x), rtol=1e-14)
    # From that point, rounding steers the search, so two runs agree only within its tolerance.
    singular, expected = root_of(built_in, 0.0), root_of(formula, 0.0)
    assert (np.abs(singular.estimate - expected.estimate) <= 0.01 * expected.std_error + 1e-7).all()
    found, expected = root_of(built_in, 0.5), root_of(formula, 0.5)
    assert_allclose(found.estimate, expected.estimate, atol=1e-7)
    assert_allclose(found.std_error, expected.std_error, rtol=1e-5, atol=1e-9)


def test_a_field_that_fails_late_in_a_tell_changes_nothing():
    rng, calls, limit = np.random.default_rng(0), [], np.inf

    def fragile(theta, x, w):
        calls.append(len(x))
        if len(calls) > limit:
            raise KeyError("broken")
        return theta - x

    learner = ChaosLearner(fragile, None, SIGMA, seed=0)
    for n in (3001, 50_000):
        w = learner.ask(n)
        x, before = loss(rng, w), pickle.dumps(learner._state)
        twin = ChaosLearner(fragile, None, SIGMA)
        twin._state, limit = pickle.loads(before), np.inf
        calls.clear()
        twin.tell(w, x)
        limit = len(calls) - 1
        calls.clear()
        with pytest.raises(KeyError):
            learner.tell(w, x)
        assert pickle.dumps(learner._state) == before
        limit = np.inf
        assert pickle.dumps(learner.tell(w, x)._state) == pickle.dumps(twin._state)
