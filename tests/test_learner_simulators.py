"""The learner on real simulators: small budgets, failures, one draw a call, several levels."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sacpp
from chaos_problems import Problem
from root_problems import GRID, noise
from sacpp import ChaosLearner, ConvergenceWarning, fields
from standard_models import BOREHOLE, borehole

UNIT = stats.uniform(-1, 2)


def test_a_small_budget_goes_to_distinct_points():
    seen = []

    def model(rng, w):
        seen.extend(map(tuple, w))
        return borehole(w)

    e = ChaosLearner(fields.Mean(), model, BOREHOLE.laws, seed=0).run(100)
    assert len(set(seen)) > 90
    assert abs(e.mean - 77.65) < 3 * e.mean_std_error < 2
    asked = ChaosLearner(fields.Mean(), None, BOREHOLE.laws, seed=0).ask(1000)
    assert len(np.unique(asked, axis=0)) > 900


@pytest.mark.filterwarnings("ignore::sacpp.IdentifiabilityWarning")
def test_1000_draws_do_as_well_as_a_quadratic_quantile_regression():
    def quadratic(w):
        return np.column_stack([w, *(w[:, [i]] * w[:, i:] for i in range(2))])

    def price(z, w):
        return 100 * np.exp(w[:, 0] - w[:, 1] ** 2 / 2 + w[:, 1] * z)

    laws = [stats.norm(0.05, 0.1), stats.lognorm(0.3, scale=0.25)]
    problem = Problem("geometric Brownian motion", laws, 0.95, stats.norm(), price)
    bases = [sacpp.basis_for(law) for law in problem.laws]
    test, errors = problem.points(np.random.default_rng(0), 500), []
    for seed in range(1, 31):
        rng = np.random.default_rng(seed)
        w = problem.points(rng, 1000)
        x, field = problem.sample(rng, w), fields.Quantile(0.95)
        fits = (
            sacpp.QuantileRegression(0.95).fit(quadratic(w), x).predict(quadratic(test)),
            ChaosLearner(field, problem.sample, bases, seed=seed).run(1000)(test),
            sacpp.expand_table(w, x, bases, field=field)(test),
        )
        errors.append(np.mean((np.array(fits) - problem.exact(test)) ** 2, axis=1))
    plain, learner, table = np.mean(errors, axis=0)
    assert max(learner, table) <= plain


def sometimes(rng, w):
    return np.where(rng.random(len(w)) < 0.1, np.nan, np.exp(w) + noise(rng, w))


def omitting(sample=sometimes, seed=0, **options):
    return ChaosLearner(fields.Quantile(0.5), sample, UNIT, nan_policy="omit", seed=seed, **options)


@pytest.mark.parametrize("n", [2000, 100_000])
def test_draws_that_fail_at_random_leave_the_accuracy_of_the_others(n):
    def error(runs):
        return np.mean([(e(GRID) - np.exp(GRID)) ** 2 for e in runs])

    runs = [omitting(seed=seed).run(n) for seed in range(60)]
    assert np.mean([e.n_omitted for e in runs]) == pytest.approx(n / 10, rel=0.03)
    sound = (omitting(lambda rng, w: np.exp(w) + noise(rng, w), seed) for seed in range(60))
    assert error(runs) < 1.3 * error(learner.run(0.9 * n) for learner in sound)


@pytest.mark.parametrize(
    "options", [{}, {"method": "averaged"}, {"method": "sgd", "step": 0.002, "truncation": 4}]
)
def test_failures_in_every_way_of_running(options, tmp_path):
    whole = omitting(**options).run(100_000)
    assert_allclose(whole(GRID), np.exp(GRID), atol=0.3)
    learner = omitting(**options)
    learner.run(50_000)
    learner.save(tmp_path / "learner")
    loaded = sacpp.load(tmp_path / "learner", field=learner.field, sample=sometimes)
    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(loaded.run(50_000, executor=pool).coefficients, whole.coefficients)
    assert loaded.n_omitted == whole.n_omitted
    rng, remote = np.random.default_rng(0), omitting(None, **options)
    for _ in range(10):
        w = rng.permutation(remote.ask(10_000))
        remote = pickle.loads(pickle.dumps(remote.tell(w, sometimes(rng, w))))
    assert_allclose(remote.expansion(GRID), np.exp(GRID), atol=0.3)
    assert remote.n_omitted == pytest.approx(10_000, rel=0.05)


def test_failures_that_gather_name_their_input():
    def sample(rng, w):
        return np.where(w[:, 1] < -0.75, np.nan, w.sum(axis=1) + noise(rng, w))

    learner = ChaosLearner(fields.Mean(), sample, {"a": UNIT, "b": UNIT}, nan_policy="omit", seed=0)
    with pytest.warns(ConvergenceWarning, match="gather where input 'b' is up to -0.75"):
        e = learner.run(50_000)
    assert e([0.5, 0.5]) == pytest.approx(1, abs=0.05)
    assert e.mean_std_error == np.inf
    with pytest.warns(ConvergenceWarning, match="all 20000 runs failed"):
        omitting(lambda rng, w: w * np.nan).run(20_000)


def test_one_draw_a_call_with_a_fixed_input_and_a_copula():
    pair = sacpp.GaussianCopula({"a": stats.norm(), "b": stats.norm(1)}, 0.5)
    e = ChaosLearner(
        fields.Mean(),
        lambda rng, w: w[2] * (w[0] + w[1]) + rng.standard_normal(),
        {"pair": pair, "scale": 2.0},
        vectorized=False,
        seed=0,
    ).run(5000)
    assert (e.mean, e.variance) == pytest.approx((2, 12), rel=0.03)
    assert_allclose(e.sobol().total, [0.25, 0.25, 0], atol=0.02)


def test_several_levels_never_cross():
    levels = [0.9, 0.901, 0.5]
    e = ChaosLearner(fields.Quantile(levels), lambda rng, w: w + noise(rng, w), UNIT, seed=0).run(
        50_000
    )
    for theta in (e(GRID), pickle.loads(pickle.dumps(e)).sample(1000, seed=0)):
        assert (np.diff(theta[:, [2, 0, 1]]) >= 0).all()
    assert_allclose(e(0.0), stats.norm.ppf(levels), atol=0.04)
