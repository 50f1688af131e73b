"""On hard problems an interval of `find_root` covers, or a warning names the cause."""

import re
import warnings

import numpy as np
import pytest
from scipy import special, stats

import sacpp
from root_problems import assert_right, normal
from sacpp import ConvergenceWarning, fields, find_root

METHODS = [
    {},
    {"method": "averaged", "batch": 500},
    {"method": "averaged", "step": sacpp.PowerStep(1, 0.6), "batch": 500},
    {"method": "sgd", "step": sacpp.PowerStep(1, 0.7), "batch": 500},
]
every_method = pytest.mark.parametrize("options", METHODS, ids=["newton", "scaled", "step", "sgd"])


def runs(count, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return [find_root(*arguments, seed=seed, **options) for seed in range(count)]


def misses(roots, truth):
    low, high = np.moveaxis([root.conf_int() for root in roots], -1, 0)
    return np.mean((truth < low) | (truth > high), axis=0).max()


def refusal(words, *arguments, **options):
    with pytest.warns(ConvergenceWarning, match=words):
        root = find_root(*arguments, seed=0, **options)
    assert not root.converged
    assert np.isinf(root.std_error).all()
    assert np.isinf(root.conf_int()).all()
    return root


@every_method
def test_a_field_that_only_tends_to_zero(options):
    def field(theta, x):
        return x - np.exp(-theta)

    assert not any(root.converged for root in runs(20, field, normal, 5000, **options))
    refusal("no root", field, normal, 100_000, **options)


def test_a_root_that_only_many_draws_show():
    roots = runs(8, lambda theta, x: np.exp(-theta) - 0.004 + x, normal, 1_500_000)
    assert all(np.isfinite(root.estimate) and root.n_draws == 1_500_000 for root in roots)
    assert np.mean([root.converged for root in roots]) > 0.7
    assert misses(roots, -np.log(0.004)) <= 0.125


@pytest.mark.parametrize("options", METHODS[:2], ids=["newton", "scaled"])
def test_a_root_with_no_slope(options):
    roots = runs(150, lambda theta, x: (theta - 1) ** 3 + x, normal, 10_000, **options)
    assert all(root.converged and root.std_error < 0.4 for root in roots)
    assert misses(roots, 1) <= 0.08


@pytest.mark.parametrize("flat", [[1, 0], [1, 1]])
def test_two_entries_with_no_slope_in_one_direction(flat):
    def field(theta, x):
        return np.array([((theta - 1) @ flat) ** 3, theta[1] - theta[0]]) + x

    roots = runs(200, field, lambda rng, n: rng.standard_normal((n, 2)), 1000, [0, 0])
    assert all(root.converged for root in roots)
    assert misses(roots, 1) <= 0.08


def test_a_slope_that_changes_between_the_pilot_and_the_root():
    roots = runs(100, lambda theta, x: np.tanh(theta) - 0.98 + x, normal, 100_000)
    slopes = np.cosh([root.estimate for root in roots]) ** -2
    errors = np.array([root.std_error for root in roots])
    assert np.min(errors * slopes * 100_000**0.5) > 0.95


@pytest.mark.parametrize("n", [3000, 30_000])
def test_a_quantile_next_to_an_atom(n):
    def loss(rng, n):
        return (rng.random(n) > 0.948) * rng.lognormal(0, 1, n)

    roots = runs(100, fields.Quantile(0.95), loss, n)
    assert all(root.converged and root.std_error < 0.4 for root in roots)
    assert misses(roots, np.exp(special.ndtri(0.002 / 0.052))) <= 0.08


def test_a_ratio_has_fiellers_interval():
    drawn = []

    def sample(rng, n):
        drawn.append(rng.normal([0.25, 1], 1, (n, 2)))
        return drawn[-1]

    root = find_root(lambda theta, x: theta * x[:, 0] - x[:, 1], sample, 1000, seed=0)
    (x,) = drawn
    scores = [stats.ttest_1samp(end * x[:, 0] - x[:, 1], 0).statistic for end in root.conf_int()]
    assert scores == pytest.approx([-1.96, 1.96], abs=0.1)


def test_a_jump_that_moves_with_another_entry():
    """The median distance of a count from its mean: it is at an atom, but not exact."""

    def field(theta, x):
        return np.column_stack([theta[0] - x, (np.abs(x - theta[0]) <= theta[1]) - 0.5])

    roots = runs(40, field, lambda rng, n: rng.poisson(3.3, n), 4000, [0, 0])
    assert all(root.converged and 0.01 < root.std_error[1] < 0.06 for root in roots)
    assert misses(roots, [3.3, 1.3]) <= 0.1


@every_method
def test_an_event_that_no_draw_shows(options):
    def failure(rng, n):
        return rng.random(n) < 1e-6

    root = refusal(
        "too rare.* 0 of 100000 .* below 3e-05", fields.Mean(), failure, 10**5, **options
    )
    assert root.estimate == 0


def test_a_rare_event_in_one_entry_or_at_a_bound():
    refusal("too rare", fields.Mean(), lambda rng, n: rng.random((n, 2)) < [0.5, 1e-9], 5000)
    refusal("too rare", fields.Mean(), lambda rng, n: np.zeros(n), 5000, bounds=sacpp.Box(0, 1))
    refusal("too rare", lambda theta, x: np.exp(theta) - x, lambda rng, n: np.zeros(n), 5000)


def test_a_few_events_give_an_interval():
    roots = runs(200, fields.Mean(), lambda rng, n: rng.random(n) < 0.003, 4000)
    assert np.mean([root.converged for root in roots]) > 0.97
    assert misses(roots, 0.003) <= 0.06


def test_a_skewed_mean_has_the_interval_of_the_manual():
    drawn = []

    def sample(rng, n):
        drawn.append(rng.beta(0.2, 3, n))
        return drawn[-1]

    root = find_root(fields.Mean(), sample, 1000, seed=0)
    (x,) = drawn
    u = 0.98 * stats.skew(x) / np.sqrt(len(x))
    reach = stats.t.ppf(0.975, len(x) - 1) * stats.sem(x) * np.array([-1, u + np.hypot(1, u)])
    assert root.conf_int() - x.mean() == pytest.approx(reach, rel=0.01)


def pareto(index):
    return lambda rng, n: 1 + rng.pareto(index, n)


@pytest.mark.parametrize("index", [0.9, 1.5])
@pytest.mark.parametrize("options", METHODS[:2], ids=["newton", "scaled"])
def test_a_shortfall_with_no_variance(index, options):
    root = refusal("heavy", fields.ExpectedShortfall(0.99), pareto(index), 100_000, **options)
    assert float(re.search(r"about ([\d.]+)", root.note)[1]) == pytest.approx(index, rel=0.25)


def test_tails_that_are_long_but_not_too_heavy():
    roots = runs(60, fields.ExpectedShortfall(0.99), pareto(4), 40_000)
    assert all(root.converged for root in roots)
    assert misses(roots, 100**0.25 * np.array([1, 4 / 3])) <= 0.1


def test_a_shortfall_near_the_end_of_a_bounded_law():
    roots = runs(100, fields.ExpectedShortfall(0.9), lambda rng, n: rng.random(n), 300)
    assert np.mean([root.std_error.max() < 0.05 for root in roots]) >= 0.9  # Of 30 events each.
    assert misses(roots, [0.9, 0.95]) <= 0.08


def test_quasi_random_replicates_that_are_skewed():
    roots = runs(200, fields.Mean(), np.exp, 10_000, noise=stats.norm())
    assert all(root.converged for root in roots)
    assert misses(roots, np.exp(0.5)) <= 0.08


def lindley(load):
    def move(rng, theta, x):
        service, gap = rng.standard_exponential((2, len(x)))
        return np.maximum(x + service - gap / load, 0)

    return move


def test_a_slow_queue_with_draws_enough():
    root = find_root(fields.Quantile(0.95), None, 10**7, transition=lindley(0.95), seed=0)
    low, high = root.conf_int()
    assert 50 < low < np.log(19) / 0.05 < high < 70


@pytest.mark.parametrize("options", METHODS, ids=["newton", "scaled", "step", "sgd"])
@pytest.mark.parametrize("field", [fields.Quantile(0.95), lambda theta, x: (x <= theta) - 0.95])
def test_a_slow_queue_in_many_short_chains(field, options):
    options = {**options, "transition": lindley(0.95), "x0": np.zeros(100)}
    if "step" in options:
        assert np.isinf(runs(1, field, None, 100_000, **options)[0].std_error)
    else:
        root = refusal("too short to mix", field, None, 100_000, **options)
        assert int(re.search(r"about (\d+)", root.note)[1]) >= 10**6


def test_iterates_that_drift_behind_a_slow_queue():
    options = {"method": "averaged", "step": sacpp.PowerStep(1, 0.66), "transition": lindley(0.95)}
    assert not any(r.converged for r in runs(8, fields.Quantile(0.95), None, 20_000, **options))


def test_a_larger_budget_makes_chains_longer():
    def steps(budget):
        sizes = []

        def move(rng, theta, x):
            sizes.append(len(x))
            return normal(rng, len(x))

        find_root(fields.Mean(), None, budget, transition=move, seed=0)
        return len(sizes)

    assert steps(270_000) > 8 * steps(10_000)


def test_the_start_of_the_chains_leaves_no_bias():
    def move(rng, theta, x):
        return 0.9 * x + normal(rng, len(x))

    roots = runs(20, fields.Mean(), None, 100_000, transition=move, x0=np.full(50, 1000.0))
    assert all(root.converged for root in roots)
    assert np.median([root.std_error for root in roots]) == pytest.approx(10 / 87_000**0.5, rel=0.2)
    assert misses(roots, 0) <= 0.1


def test_chains_that_stay_in_different_wells():
    def move(rng, theta, x):
        noise = normal(rng, len(x))
        return np.where(x == 0, np.sign(noise), np.sign(x)) * (3 + np.tanh(noise))

    refusal("too short to mix", fields.Mean(), None, 50_000, transition=move)


def test_theta_that_moves_the_chains_only_far_from_its_start():
    def move(rng, theta, x):
        return x / 2 + 2 - max(theta - 1, 0) + normal(rng, len(x))

    assert_right(find_root(fields.Mean(), None, 100_000, transition=move, seed=0), 2, 0.01)


@pytest.mark.parametrize("start", [1, 2, 30])
@pytest.mark.parametrize("sigma", [0.5, 2, 5])
def test_a_normal_score_from_any_side(sigma, start):
    def score(theta, x):
        z = (x - theta[0]) / theta[1]
        return np.column_stack([z, z * z - 1]) / theta[1]

    for root in runs(10, score, lambda rng, n: rng.normal(3, sigma, n), 3000, [0, start]):
        assert root.converged
        assert np.abs(root.estimate) == pytest.approx([3, sigma], abs=0.08 * sigma)
