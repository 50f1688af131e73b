"""Sobol indices of pairs and groups, of dependent inputs, and their errors."""

import itertools
import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import sacpp
from sacpp import ChaosLearner, expand, fields
from standard_models import ANGLE, ishigami, sobol_g

FIRST, TOTAL = np.array([[0.313905, 0.442411, 0], [0.557589, 0.442411, 0.243684]])


def test_pairs_and_groups_of_the_ishigami_function():
    indices = expand(ishigami, dict.fromkeys("xyz", ANGLE), 300, seed=0).sobol()
    indices = pickle.loads(pickle.dumps(indices))
    assert_allclose([indices.first, indices.total], [FIRST, TOTAL], atol=1e-5)
    assert_allclose(indices.second, TOTAL[2] * np.fliplr(np.diag([1, 0, 1])), atol=1e-5)
    assert_allclose(indices.group(["z", "x"]), [TOTAL[0]] * 2, atol=1e-5)
    group = indices.group([1, "z"])
    assert_allclose([group.first, group.total], [FIRST[1], 1 - FIRST[0]], atol=1e-5)
    assert max(group.total_std_error, indices.second_std_error.max()) < 1e-5
    for bad in ([], ["x", "x"], ["q"], [3]):
        with pytest.raises(ValueError, match="inputs"):
            indices.group(bad)


def assert_honest(found, first, total):
    gaps = np.abs(np.array([(s.first, s.total) for s in found]) - [first, total])
    errors = np.array([(s.first_std_error, s.total_std_error) for s in found])
    assert np.mean(gaps <= 1.96 * errors) >= 0.9
    assert np.median(errors) <= 3 * np.median(gaps)


def test_the_errors_of_few_runs():
    parts = 1 / (3 * (1 + np.array([1, 2, 5, 10, 20, 50, 100, 500])) ** 2)
    whole = np.prod(1 + parts)
    found = [expand(sobol_g, [stats.uniform()] * 8, 150, seed=seed).sobol() for seed in range(30)]
    assert_honest(found, parts / (whole - 1), whole * parts / (1 + parts) / (whole - 1))


def test_the_errors_of_noisy_draws():
    def sample(rng, w):
        return ishigami(w) + 2 * rng.standard_normal(len(w))

    learners = (ChaosLearner(fields.Mean(), sample, [ANGLE] * 3, seed=seed) for seed in range(40))
    assert_honest([learner.run(20_000).sobol() for learner in learners], FIRST, TOTAL)


def test_dependent_inputs_keep_the_definitions():
    """The logarithms are normal, so E[theta | some inputs] is lognormal."""
    correlation = np.array([[1, 0.5, -0.3, 0], [0.5, 1, 0.2, 0], [-0.3, 0.2, 1, 0], [0, 0, 0, 1]])
    spreads = np.array([0.3, 0.2, 0.1, 0.25])
    laws = [stats.lognorm(spread) for spread in spreads]
    inputs = [sacpp.GaussianCopula(laws[:3], correlation[:3, :3]), laws[3]]
    indices = expand(lambda w: w.prod(axis=1), inputs, 300, seed=0).sobol()

    def closed(group):
        pull = (correlation @ spreads)[group]
        explained = pull @ np.linalg.solve(correlation[np.ix_(group, group)], pull)
        return np.expm1(explained) / np.expm1(spreads @ correlation @ spreads)

    for size in (1, 2, 3):
        for group in map(list, itertools.combinations(range(4), size)):
            others = [i for i in range(4) if i not in group]
            assert_allclose(indices.group(group), [closed(group), 1 - closed(others)], atol=1e-3)
    assert indices.second[0, 1] == pytest.approx(
        closed([0, 1]) - closed([0]) - closed([1]), abs=1e-3
    )
    assert 0 < indices.first_std_error.max() < 1e-2


def test_the_plot_has_error_bars():
    indices = expand(sobol_g, [stats.uniform()] * 8, 100, seed=0).sobol()
    ax = indices.plot(Figure().subplots(), confidence=0.9)
    (low, _), (high, _) = ax.collections[1].get_segments()[0]
    assert high - low == pytest.approx(2 * 1.644854 * indices.total_std_error[0])
