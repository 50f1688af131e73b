"""The intervals of `find_root` under each source of draws: plain, reduced and chains."""

import numpy as np
import pytest
from scipy import stats

import sacpp
from root_problems import assert_right, chain, normal
from sacpp import fields, find_root


def coverage(truth, runs, *arguments, **options):
    low, high = np.array(
        [find_root(*arguments, seed=seed, **options).conf_int() for seed in range(runs)]
    ).T
    return np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize(
    ("truth", "field", "sample", "n", "options"),
    [
        (1.644854, fields.Quantile(0.95), normal, 20_000, {}),
        (1.281552, fields.Quantile(0.9), normal, 400, {}),
        (0.524401, fields.Quantile(0.7), lambda z: z, 5000, {"noise": stats.norm()}),
        (1.644854, fields.Quantile(0.95), normal, 20_000, {"control": lambda x: x}),
        (2, lambda theta, x: theta - x, None, 40_000, {"transition": chain, "x0": np.zeros(50)}),
    ],
)
def test_intervals_cover(truth, field, sample, n, options):
    assert 0.92 <= coverage(truth, 300, field, sample, n, **options) <= 0.98


@pytest.mark.parametrize("method", ["newton", "averaged"])
def test_variance_reduction(method):
    def exact(z):
        return np.exp(z / 4)

    def coupled(rng, n):
        z = rng.standard_normal(n)
        return exact(z), 1 + z / 4

    truth, plain = np.exp(1 / 32), 0.26 / np.sqrt(50_000)
    for sample, options in [
        (lambda z: exact(z.sum(axis=1) / np.sqrt(2)), {"noise": [stats.norm()] * 2}),
        (lambda rng, n: exact(normal(rng, n)), {"control": np.log}),
        (sacpp.TwoLevel(lambda rng, n: 1 + normal(rng, n) / 4, coupled, 32), {}),
    ]:
        assert_right(
            find_root(fields.Mean(), sample, 50_000, method=method, seed=0, **options),
            truth,
            plain / 3,
        )


@pytest.mark.parametrize(
    "options", [{}, {"method": "averaged"}, {"method": "averaged", "step": sacpp.PowerStep(1, 0.6)}]
)
def test_latent_data_maximum_likelihood_by_metropolis(options):
    """y = x + noise with x normal around theta: the estimate is the mean of y."""
    y = np.random.default_rng(0).normal(3, np.sqrt(2), 100)

    def metropolis(rng, theta, x):
        proposal = x + 1.5 * rng.standard_normal(x.shape)
        gain = (x - theta) ** 2 + (x - y) ** 2 - (proposal - theta) ** 2 - (proposal - y) ** 2
        return np.where(2 * np.log(rng.random(x.shape)) < gain, proposal, x)

    root = find_root(
        lambda theta, x: theta - x, None, 600_000, transition=metropolis, x0=y, seed=0, **options
    )
    assert_right(root, y.mean(), 0.012)


def test_a_field_that_sees_theta_only_through_its_law():
    assert_right(
        find_root(lambda theta, x: x - 300, None, 100_000, transition=chain, seed=0), 598, 0.05
    )
