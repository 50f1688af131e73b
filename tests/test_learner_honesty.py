"""The learner on hard problems: an interval that covers, or a warning and an infinite error."""

import numpy as np
import pytest
from scipy import special, stats

from learner_problems import DEVELOPMENT, lindley, normal, outcomes
from sacpp import ChaosLearner, ConvergenceWarning, basis_for, fields

UNIT = stats.uniform(-1, 2)
PROBLEMS = {problem.name: problem for problem in DEVELOPMENT}


def shares(name, seeds, *budgets):
    """For each budget, the shares of warnings, and of silent misses of theta(w) and the mean."""
    return outcomes(PROBLEMS[name], seeds, budgets, "newton").mean(axis=1).T[:3]


def test_an_event_too_rare_for_the_budget_gives_its_bound():
    learner = ChaosLearner(fields.Mean(), lambda rng, w: rng.random(len(w)) < 1e-6, UNIT, seed=0)
    with pytest.warns(ConvergenceWarning, match="so rare an event.*below 3.*e-05"):
        assert not np.isfinite(learner.run(100_000).mean_std_error)


def test_tails_with_no_variance_are_named():
    problem = PROBLEMS["0.99 shortfall, Pareto of index 1.5 to 3"]
    _, curve, mean = shares(problem.name, 60, 20_000)
    assert max(curve, mean) <= 0.1
    with pytest.warns(ConvergenceWarning, match="too heavy"):
        e = ChaosLearner(problem.field, problem.sample, problem.laws, seed=0).run(200_000)
    assert e.mean_std_error[1] == np.inf


def queue(seed):
    load = stats.uniform(0.5, 0.4)
    return ChaosLearner(fields.Quantile(0.95), None, load, transition=lindley, seed=seed)


def test_a_queue_names_the_budget_that_it_needs_and_recovers():
    learner = queue(0)
    with pytest.warns(ConvergenceWarning, match=r"chains to mix .* about \d+ draws"):
        assert not np.isfinite(learner.run(5000).mean_std_error)
    e = learner.run(1_000_000)
    assert abs(e(0.88) - 23.9) < 2.5 * e.std_error(0.88) < 8


@pytest.mark.filterwarnings("ignore::sacpp.ConvergenceWarning")
def test_a_queue_is_covered_over_its_loads():
    fits = [queue(seed).run(1_000_000) for seed in range(12)]
    load = np.linspace(0.505, 0.895, 40)
    scores = [(e(load) - np.log(load / 0.05) / (1 - load)) / e.std_error(load) for e in fits]
    assert np.mean(np.abs(scores) < 1.96) >= 0.9
    assert np.mean([e(0.88) for e in fits]) == pytest.approx(23.9, rel=0.1)
    assert sum(bool(e.warning) for e in fits) <= 2


def test_a_nonlinear_field_leaves_no_bias():
    warned, curve, mean = shares("Log-rate of rare Poisson counts", 60, 500_000)
    assert warned <= 0.05
    assert max(curve, mean) <= 0.1


@pytest.mark.parametrize(
    "name", ["Log-rate of rare Poisson counts", "Logit of a default probability"]
)
def test_small_budgets_give_no_false_alarm(name):
    warned, curve, mean = shares(name, 60, 2000, 10_000)
    assert warned.max() <= 0.05
    assert max(curve.max(), mean.max()) <= 0.1


@pytest.mark.parametrize("name", ["No root", "Flat root"])
def test_a_field_that_is_not_linear_over_its_error_gives_no_silent_miss(name):
    _, curve, mean = shares(name, 30, 1000, 10_000)
    assert max(curve.max(), mean.max()) <= 0.1


def test_a_root_that_some_w_lack_is_not_made_up():
    for seed in range(8):
        learner = ChaosLearner(
            lambda theta, x, w: np.exp(-theta) + x - w, normal, stats.uniform(-0.2, 1.2), seed=seed
        )
        with pytest.warns(ConvergenceWarning, match="never reach zero"):
            assert learner.run(10_000).mean_std_error == np.inf


@pytest.mark.parametrize(
    ("name", "budget"),
    [
        ("Log-rate of counts, from -6 to -1", 100_000),  # Samples of very few events.
        ("0.975 shortfall, normal of uncertain scale", 100_000),  # Its own roots are biased.
        ("0.999 quantile, exponential", 100_000),  # A few samples hold most of the events.
        ("0.999 quantile, Vasicek's loan book, `noise=`", 100_000),  # Two terms on 14 points.
    ],
)
def test_few_events_are_covered_with_no_false_alarm(name, budget):
    warned, curve, mean = shares(name, 60, budget)
    assert warned <= 0.05
    assert max(curve, mean) <= 0.1


def test_weights_that_move_with_theta_leave_the_mean_covered():
    assert shares("Stress above strength, four inputs", 100, 2000)[2] <= 0.1


def test_the_steps_of_a_quantile_of_counts_are_in_its_error():
    assert shares("Median of Poisson counts", 60, 1000)[1] <= 0.05


@pytest.mark.filterwarnings("ignore::sacpp.ConvergenceWarning")
def test_outliers_get_no_terms_of_their_own():
    p = PROBLEMS["0.99 quantile, Pareto tail"]
    bases = [basis_for(law) for law in p.laws]
    fits = [ChaosLearner(p.field, p.sample, bases, seed=seed).run(10_000) for seed in range(100)]
    assert max(len(e.coefficients) for e in fits) < 20


def test_averaged_iterates_offer_no_interval():
    problem = PROBLEMS["Logit of a default probability"]
    learner = ChaosLearner(problem.field, problem.sample, UNIT, method="averaged", seed=0)
    e = learner.run(200_000)
    assert e.mean == pytest.approx(-3, abs=0.05)
    assert np.isnan([e.mean_std_error, *e.conf_int(0), *e.sobol().first_std_error]).all()


def test_the_logit_is_found_from_the_default_start():
    e = ChaosLearner(
        lambda theta, x, w: special.expit(theta) - x,
        lambda rng, w: rng.random(len(w)) < special.expit(2 * w),
        UNIT,
        seed=0,
    ).run(2000)
    assert abs(e(0.5) - 1) < 3 * e.std_error(0.5) < 0.4
