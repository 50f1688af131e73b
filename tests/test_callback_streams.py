"""A callback's generator can spawn, and its children depend only on the block."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import qmc

from sacpp import ChaosLearner, Legendre, fields, find_root


def spawning(rng, w):
    return w + rng.spawn(2)[1].standard_normal(len(w)) + rng.spawn(1)[0].random(len(w))


def latin(rng, w):
    return w + qmc.LatinHypercube(1, seed=rng).random(len(w))[:, 0]


def from_the_seed_sequence(rng, w):
    seeds = copy.deepcopy(rng).bit_generator.seed_seq
    assert seeds.entropy == rng.bit_generator.seed_seq.entropy
    return w + np.random.default_rng(seeds.generate_state(2)).random(len(w))


@pytest.mark.parametrize("options", [{}, {"method": "sgd", "step": 0.01, "truncation": 1}])
@pytest.mark.parametrize("sample", [spawning, latin, from_the_seed_sequence])
def test_serial_parallel_split_and_resumed_runs_are_equal(sample, options):
    def learner():
        return ChaosLearner(fields.Mean(), sample, Legendre(), seed=0, **options)

    serial, split = learner().run(100_000), learner()
    split.run(50_000)
    resumed = pickle.loads(pickle.dumps(split))
    with ThreadPoolExecutor(2) as pool:
        parallel = learner().run(100_000, executor=pool)
    for other in (parallel, split.run(50_000), resumed.run(50_000)):
        assert_array_equal(other.coefficients, serial.coefficients)


def test_children_differ_between_blocks_seeds_and_calls():
    firsts = []

    def sample(rng, n):
        children = [*rng.spawn(2), *rng.spawn(1)]
        firsts.extend(generator.random() for generator in (rng, *children))
        return children[0].standard_normal(n)

    for seed in range(3):
        find_root(fields.Mean(), sample, 100_000, seed=seed)
    assert len(set(firsts)) == len(firsts) > 100


def test_copies_of_a_chain_share_their_children():
    """The slope comes from runs with common random numbers, which a linear chain shows exactly."""

    def step(rng, theta, x):
        return 0.7 * x + 0.3 * (theta / 2 + 1) + rng.spawn(1)[0].standard_normal(x.shape)

    root = find_root(lambda t, x: t - x, None, 40_000, transition=step, x0=np.zeros(50), seed=0)
    assert root.converged
    assert abs(root.estimate - 2) < 3 * root.std_error < 0.2
