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


def refusal(words, *arguments, settled=0, **options):
    """The first `settled` entries keep their errors, and the others have none."""
    with pytest.warns(ConvergenceWarning, match=words):
        root = find_root(*arguments, seed=0, **options)
    assert not root.converged
    for values in (np.atleast_1d(root.std_error), np.atleast_2d(root.conf_int())):
        assert np.isfinite(values[:settled]).all()
        assert np.isinf(values[settled:]).all()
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
    chances = [0.5, 1e-9]
    refusal("too rare", fields.Mean(), lambda rng, n: rng.random((n, 2)) < chances, 5000, settled=1)
    refusal("too rare", fields.Mean(), lambda rng, n: np.zeros(n), 5000, bounds=sacpp.Box(0, 1))
    refusal("too rare", lambda theta, x: np.exp(theta) - x, lambda rng, n: np.zeros(n), 5000)


def test_a_level_too_far_out_leaves_the_others_their_intervals():
    root = refusal("too rare", fields.Quantile([0.5, 0.9, 0.99999]), normal, 3000, settled=2)
    assert np.diff(root.conf_int()[0]) == pytest.approx(3.92 * (np.pi / 6000) ** 0.5, rel=0.3)
    assert root.covariance[0, 1] > 0
    assert np.isnan(root.covariance[0, 2])


@pytest.mark.parametrize(("tie", "settled"), [(0, 1), (0.1, 0)])
@pytest.mark.parametrize(
    ("words", "second"),
    [
        ("heavy", lambda theta, x: theta - np.tan(np.pi * special.ndtr(x))),
        ("no root", lambda theta, x: np.tanh(theta) - 0.99 + x),
    ],
)
def test_an_entry_is_lost_with_those_that_it_rests_on(words, second, tie, settled):
    def field(theta, x):
        return np.column_stack([theta[0] + tie * theta[1] - x[:, 0], second(theta[1], x[:, 1])])

    refusal(words, field, lambda rng, n: rng.standard_normal((n, 2)), 2000, [0, 0], settled=settled)


@pytest.mark.parametrize(
    ("field", "truth", "high"),
    [
        (lambda theta, x: (theta - 0.1) ** 3 + x, 0.1, 1),
        (lambda theta, x: np.exp(-theta) - 0.01 + x, np.log(100), 20),
    ],
    ids=["flat", "fading"],
)
@pytest.mark.parametrize("n", [1000, 20_000])
def test_a_bound_that_holds_a_flat_field_by_chance(field, truth, high, n):
    roots = runs(100, field, normal, n, 0.5, bounds=sacpp.Box(0, high))
    assert any(root.at_bound for root in roots)
    assert all(root.std_error < high for root in roots if not root.at_bound)
    assert misses(roots, truth) <= 0.08


def test_a_ball_that_holds_a_flat_field_by_chance():
    def sample(rng, n):
        return rng.standard_normal((n, 2))

    flat = [0.6, 0.7]
    roots = runs(100, lambda t, x: (t - flat) ** 3 + x, sample, 5000, [0, 0], bounds=sacpp.Ball(1))
    assert 0.1 < np.mean([root.at_bound for root in roots]) < 0.9
    assert np.mean([np.isfinite(root.std_error).all() for root in roots]) > 0.9
    assert misses(roots, flat) <= 0.1


def test_a_bound_that_holds_only_for_want_of_events():
    def field(theta, x):
        return special.expit(theta) - x

    refusal("too rare", field, lambda rng, n: rng.random(n) < 1e-6, 1000, bounds=sacpp.Box(-20, 20))


def test_an_atom_keeps_its_place_beside_a_shortfall_with_no_variance():
    def loss(rng, n):
        return (rng.random(n) < 0.02) * rng.pareto(0.8, n)

    root = refusal("heavy", fields.ExpectedShortfall(0.9), loss, 50_000, settled=1)
    assert (root.estimate[0], root.std_error[0]) == (0, 0)


def test_a_quantile_just_below_a_cap():
    """In some runs the draws at the cap are exactly the tail, and the mean is 0 right beside it."""
    roots = runs(
        60, fields.Quantile(0.99), lambda rng, n: np.minimum(rng.exponential(1, n), 4.62), 10_000
    )
    assert any(4.62 - 1e-9 < root.estimate < 4.62 for root in roots)
    assert all(abs(root.estimate - np.log(100)) <= 5 * root.std_error for root in roots)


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
    field = fields.ExpectedShortfall(0.99)
    root = refusal("heavy", field, pareto(index), 100_000, settled=1, **options)
    assert abs(root.estimate[0] - 100 ** (1 / index)) < 3 * root.std_error[0] < root.estimate[0] / 5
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


@pytest.mark.parametrize("index", [1.8, 3])
def test_quasi_random_draws_with_long_tails(index):
    roots = runs(150, fields.Mean(), lambda u: u ** (-1 / index), 1000, noise=stats.uniform())
    assert np.mean([root.converged for root in roots]) > 0.5
    assert misses(roots, index / (index - 1)) <= 0.08


def test_quasi_random_replicates_that_all_count_alike():
    for root in runs(10, fields.Mean(), lambda u: u < 0.5001, 1000, noise=stats.uniform()):
        low, high = root.conf_int()
        assert 0.49 < low < 0.5001 < high < 0.51  # Independent draws would give 0.47 to 0.53.
    refusal("too rare", fields.Mean(), lambda z: z > 5, 1000, noise=stats.norm())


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


@pytest.mark.parametrize(
    ("drift", "truth"),
    [(lambda theta: (theta - 1) ** 3, 1), (lambda theta: np.exp(-theta), np.inf)],
    ids=["flat", "none"],
)
def test_a_flat_or_missing_root_of_chains_that_theta_moves(drift, truth):
    def move(rng, theta, x):
        return x / 2 + drift(theta) + normal(rng, len(x))

    roots = runs(30, lambda theta, x: x, None, 30_000, transition=move, x0=np.zeros(30))
    assert any("no root" in root.note for root in roots)
    assert misses(roots, truth) <= 0.05


def test_averaging_does_not_scale_itself_by_a_vanishing_slope():
    def move(rng, theta, x):
        return x / 2 + (theta - 1) ** 3 + normal(rng, len(x))

    roots = runs(100, lambda theta, x: x, None, 3000, transition=move, method="averaged")
    assert any(root.converged for root in roots)
    assert misses(roots, 1) <= 0.05


@every_method
@pytest.mark.parametrize(
    ("words", "move"),
    [
        ("heavy", lambda rng, theta, x: x / 2 + rng.pareto(1.1, len(x))),
        ("too rare", lambda rng, theta, x: 1.0 * (rng.random(len(x)) < 1e-8)),
    ],
)
def test_tails_and_rare_events_on_chains(words, move, options):
    refusal(words, fields.Mean(), None, 100_000, transition=move, x0=np.zeros(20), **options)


def test_an_atom_on_chains():
    def counts(rng, theta, x):
        return rng.poisson(3, len(x))

    def field(theta, x):
        return (x <= theta) - 0.6

    assert_right(find_root(field, None, 60_000, transition=counts, x0=np.zeros(30), seed=0), 3, 0)


def test_chains_that_ten_entries_move():
    def move(rng, theta, x):
        return x / 2 + theta / 4 + 0.5 + rng.standard_normal(x.shape)

    root = find_root(fields.Mean(), None, 300_000, transition=move, x0=np.zeros((20, 10)), seed=0)
    assert_right(root, 2, 0.04)


@pytest.mark.parametrize("start", [1, 2, 30])
@pytest.mark.parametrize("sigma", [0.5, 2, 5])
def test_a_normal_score_from_any_side(sigma, start):
    def score(theta, x):
        z = (x - theta[0]) / theta[1]
        return np.column_stack([z, z * z - 1]) / theta[1]

    for root in runs(10, score, lambda rng, n: rng.normal(3, sigma, n), 3000, [0, start]):
        assert root.converged
        assert np.abs(root.estimate) == pytest.approx([3, sigma], abs=0.08 * sigma)
