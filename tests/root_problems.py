"""Samplers and checks that the tests of roots and of the learner share."""

import numpy as np

from sacpp import ChaosLearner, fields

GRID = np.linspace(-0.99, 0.99, 100)


def normal(rng, n):
    return rng.standard_normal(n)


def draws_of(law):
    return lambda rng, n: law.rvs(n, random_state=rng)


def assert_right(root, truth, most_error):
    assert root.converged
    assert np.all(np.abs(root.estimate - truth) <= 3 * root.std_error)
    assert np.all(root.std_error <= most_error)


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


def chain(rng, theta, x):
    """Its law is normal with mean theta / 2 + 1, so that E x = theta at 2."""
    return 0.7 * x + 0.3 * (theta / 2 + 1) + rng.standard_normal(x.shape)
