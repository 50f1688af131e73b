"""Noisy runs as simulators give them: rough, skewed, counted or rounded."""

import numpy as np
import pytest
from scipy import stats

import rough_functions
from sacpp import ChaosLearner, ConvergenceWarning, expand_table, fields

UNIT = stats.uniform(-1, 2)
GRID = np.linspace(-1, 1, 201)
ROUGH = {function.name: function for function in rough_functions.FUNCTIONS}


@pytest.mark.parametrize(
    ("how", "n", "name"),
    [
        ("table", 300, "Absolute value"),
        ("table", 3000, "Clipped"),
        ("table", 3000, "tanh of three"),
        ("table", 3000, "Line"),
        ("learner", 10_000, "Absolute value"),
    ],
)
@pytest.mark.filterwarnings("ignore:the basis is not resolving")
def test_errors_count_the_bias_that_noise_hides(how, n, name):
    missed, width = ROUGH[name].outcomes(how, n, 40)
    assert missed <= 0.1
    assert width < 2


def tables(law_at, n, seeds, **options):
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        w = rng.uniform(-1, 1, n)
        yield expand_table(w, law_at(w).rvs(random_state=rng), UNIT, **options)


@pytest.mark.parametrize(("rate", "level"), [(3, 0.5), (3, 0.9), (30, 0.5), (30, 0.9)])
def test_a_quantile_of_counts_is_followed_up_its_stairs(rate, level):
    def counts(w):
        return stats.poisson(rate * np.exp(w))

    truth = counts(GRID).ppf(level)
    for e in tables(counts, 1000, 10, field=fields.Quantile(level)):
        assert np.sqrt(np.mean((e(GRID) - truth) ** 2)) < 1
        assert np.mean(np.abs(e(GRID) - truth) < 1.96 * e.std_error(GRID)) > 0.9
        assert abs(e.mean - truth.mean()) < 2 * e.mean_std_error < 2


def test_a_quantile_that_rests_on_a_lone_atom_has_no_error():
    rng = np.random.default_rng(0)
    w = rng.uniform(-1, 1, 3000)
    claims = np.maximum(w - 0.3 + rng.standard_normal(3000), 0)
    with pytest.warns(ConvergenceWarning, match="at a jump"):
        e = expand_table(w, claims, UNIT, field=fields.Quantile(0.5))
    assert e.mean_std_error == np.inf
    assert np.abs(e(GRID) - np.maximum(GRID - 0.3, 0)).mean() < 0.1


@pytest.mark.parametrize("law_at", [stats.expon, lambda w: stats.poisson(np.exp(w) / 2)])
def test_skewed_noise_and_counts_are_no_heavy_tails(law_at):
    assert not any(e.warning for e in tables(law_at, 300, 30))


@pytest.mark.filterwarnings("ignore:the tails of the draws")
def test_an_infinite_variance_is_still_found():
    found = [e.warning for e in tables(lambda w: stats.pareto(1.2, loc=w), 1000, 20)]
    assert sum("too heavy" in warning for warning in found) >= 18


@pytest.mark.filterwarnings("ignore::sacpp.ConvergenceWarning")
def test_one_draw_may_come_as_a_number():
    def sample(rng, w):
        return stats.norm(w).rvs(random_state=rng)

    assert np.ndim(sample(np.random.default_rng(0), np.zeros(1))) == 0
    learner = ChaosLearner(fields.Mean(), sample, UNIT, seed=0)
    learner.run(1000)
    assert learner.run(1).n_draws == 1001
