"""Bounds give the learner and nested Monte Carlo the constrained root at each w."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

from root_problems import GRID
from sacpp import Ball, Box, ChaosLearner, Legendre, fields, nested_monte_carlo

A = np.array([[1, 0.9], [0.9, 1]])
POSITIVE = Box([0, -np.inf], np.inf)


def pairs(rng, w):
    return rng.standard_normal((len(w), 2))


def linear(first, sign=1):
    """The free root is (first(w), 1 + w)."""
    return lambda theta, x, w: sign * ((theta - np.column_stack([first(w), 1 + w])) @ A + x)


def constrained(first, w):
    return np.column_stack([np.maximum(first(w), 0), 1 + w + 0.9 * np.minimum(first(w), 0)])


def learn(how, field, sample, theta0, bounds, seed=0):
    if how == "nested":
        return nested_monte_carlo(
            field, sample, Legendre(), 500, 2000, theta0, bounds=bounds, seed=seed
        )
    learner = ChaosLearner(field, sample, Legendre(), theta0, method=how, bounds=bounds, seed=seed)
    return learner.run(10**6)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("offset", [-0.5, -0.03, 0.03])
@pytest.mark.parametrize("how", ["newton", "averaged", "nested"])
def test_a_root_near_a_box_at_every_w(how, offset, sign):
    def first(w):
        return offset + 0 * w

    e = learn(how, linear(first, sign), pairs, [0, 0], POSITIVE)
    truth = constrained(first, GRID)
    assert_allclose(e.mean, truth.mean(axis=0), atol=0.004 if offset < 0 else 0.021)
    assert (np.abs(e(GRID) - truth) <= 3.5 * e.std_error(GRID) + 1e-12).all()


@pytest.mark.filterwarnings("ignore:the basis is not resolving")
@pytest.mark.parametrize("how", ["newton", "averaged", "nested"])
def test_a_root_that_crosses_a_box(how):
    e = learn(how, linear(lambda w: w), pairs, [0, 0], POSITIVE)
    assert_allclose(e.mean, [0.25, 1 - 0.225], atol=0.015)
    assert np.sqrt(np.mean((e(GRID) - constrained(lambda w: w, GRID)) ** 2)) < 0.03


def test_a_scalar_root_just_past_a_box_is_on_it():
    def sample(rng, w):
        return rng.normal(-0.01, 1, len(w))

    means = [learn("newton", fields.Mean(), sample, 0, Box(0, 9), seed).mean for seed in range(5)]
    assert max(means) < 1e-3


def test_chains_near_a_box():
    def transition(rng, theta, x, w):
        return x / 2 + linear(lambda w: -0.1 + 0 * w)(theta, 0, w) / 2 + pairs(rng, w) / 2

    options = {"transition": transition, "x0": np.zeros((1, 2)), "bounds": POSITIVE, "seed": 0}
    e = ChaosLearner(lambda theta, x, w: x, None, Legendre(), [0, 0], **options).run(10**6)
    assert_allclose(e.mean, [0, 0.91], atol=0.01)


def in_ball(root_at, radius):
    """theta(w) on a grid, where `root_at(lambda, w)` solves H + lambda theta = 0."""
    w, weights = Legendre().quadrature(40)

    def excess(multiplier):
        return weights @ (root_at(multiplier, w) ** 2).reshape(len(w), -1).sum(axis=1) - radius**2

    return root_at(optimize.brentq(excess, 0, 100), GRID)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("how", ["newton", "averaged", "nested"])
def test_a_ball_shrinks_most_where_the_slope_is_least(how, sign):
    def field(theta, x, w):
        return sign * (np.exp(2 * w) * (theta - 2) + x)

    e = learn(how, field, lambda rng, w: rng.standard_normal(len(w)) / 2, 0, Ball(1))
    truth = in_ball(lambda multiplier, w: 2 / (1 + multiplier * np.exp(-2 * w)), 1)
    assert np.linalg.norm(e.coefficients) == pytest.approx(1, abs=1e-5)
    assert_allclose(e(GRID), truth, atol=0.01)


@pytest.mark.parametrize("how", ["newton", "nested"])
@pytest.mark.parametrize("noise", [1, 0])
def test_a_ball_around_a_vector(how, noise):
    def root_at(multiplier, w):
        return np.column_stack([w, 1 + w]) @ A @ np.linalg.inv(A + multiplier * np.eye(2))

    def field(theta, x, w):
        return linear(lambda w: w)(theta, x if noise else 0, w)

    e = learn(how, field, pairs if noise else None, [0, 0], Ball(1))
    assert_allclose(e(GRID), in_ball(root_at, 1), atol=0.012 if noise else 1e-4)


@pytest.mark.parametrize("bounds", [POSITIVE, Ball(1)], ids=["box", "ball"])
def test_a_bounded_learner_resumes_exactly(bounds):
    field = linear(lambda w: -0.03 + 0 * w)
    learner = ChaosLearner(field, pairs, Legendre(), [0, 0], bounds=bounds, seed=0)
    learner.run(33_333)
    twin = ChaosLearner(field, pairs, Legendre(), [0, 0])
    twin._state = pickle.loads(pickle.dumps(learner._state))
    assert_array_equal(twin.run(50_000).coefficients, learner.run(50_000).coefficients)
