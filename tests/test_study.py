import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sacpp
from sacpp import PowerGrowth, PowerStep, convergence_study, fields

HARMONIC = PowerStep(1, 1)


def normal(rng, n):
    return rng.normal(size=n)


def gaussian_rows(rng, n):
    X = rng.normal(size=(n, 3))
    return X, X.sum(axis=1) + rng.normal(size=n)


def linear_learner(**options):
    """theta(w) = w, whose Legendre coefficients are 0 and 1 / sqrt(3)."""
    return sacpp.ChaosLearner(
        fields.Mean(), lambda rng, w: rng.normal(w), sacpp.Legendre(), **options
    )


def assert_follows(study, exact):
    assert ((study.band[:, 0] < exact) & (exact < study.band[:, 1])).all()
    assert (study.band[:, 1] < 3 * study.band[:, 0]).all()


def test_an_estimator_follows_its_exact_error():
    step = PowerStep(0.2, 0.7)
    model = sacpp.LinearRegression(False, method="sgd", step=step)
    study = convergence_study(
        model, [1, 1, 1], 10_000, sample=gaussian_rows, replications=200, confidence=0.999
    )
    assert study.draws.tolist() == [100, 178, 316, 562, 1000, 1778, 3162, 5623, 10_000]
    exact = sacpp.theory.gaussian_regression_mse(study.draws, step, 3, 1, 3)
    assert_follows(study, exact)
    slope = np.polyfit(np.log(study.draws[4:]), np.log(exact[4:]), 1)[0]
    assert abs(study.rate + slope) < 3 * study.rate_std_error < 0.15
    assert model.n_samples_seen_ == 0


def test_find_root_against_draws_and_iterations():
    options = {"method": "sgd", "step": HARMONIC, "batch": PowerGrowth(1, 1)}
    steps = np.array([4, 16, 64, 128])
    draws = steps * (steps + 1) // 2
    study = convergence_study(
        fields.Mean(), 0, draws, sample=normal, replications=200, confidence=0.999, **options
    )
    assert_array_equal(study.iterations, steps)
    assert_follows(study, [(1 / np.arange(1, t + 1)).sum() / t**2 for t in steps])
    assert study.iteration_rate == pytest.approx(2 * study.rate, rel=0.02)


def test_a_learner_is_measured_alike_by_coefficients_and_by_a_function():
    learner = linear_learner(method="sgd", step=HARMONIC, truncation=2)
    options = {"replications": 100, "confidence": 0.999}
    series = convergence_study(learner, [0, 3**-0.5], [1000, 10_000], **options)
    function = convergence_study(learner, lambda w: w, [1000, 10_000], **options)
    assert_allclose(function.errors, series.errors, rtol=1e-3)
    assert_follows(series, 3 / series.draws)
    assert learner.n_draws == 0


def test_the_default_learner_with_several_inputs():
    def sample(rng, w):
        return rng.normal(w[:, 0] * w[:, 1])

    learner = sacpp.ChaosLearner(fields.Mean(), sample, [stats.uniform(), stats.norm()])
    study = convergence_study(learner, lambda w: w.prod(axis=1), [10**4, 10**6], replications=6)
    assert 0.6 < study.rate < 1.5


@pytest.mark.parametrize(
    ("subject", "truth", "options"),
    [
        (sacpp.Quantile(), 0, {"sample": normal}),
        (lambda theta, x: theta - x, 0, {"sample": normal}),
        (linear_learner(), lambda w: w, {}),
    ],
)
def test_the_seed_decides_and_threads_do_not(subject, truth, options):
    def errors(**more):
        return convergence_study(
            subject, truth, [5000, 9000], replications=6, **options, **more
        ).errors

    assert_array_equal(errors(n_jobs=2), errors())
    assert len(np.unique([errors()[:, 0], errors(seed=1)[:, 0]])) == 12


def test_the_band_and_the_rates_error_are_honest():
    rng, draws = np.random.default_rng(0), np.array([10, 100, 1000, 10_000])
    studies = [
        sacpp.ConvergenceStudy("", draws, draws, rng.chisquare(3, (50, 4)) / draws, 0.95)
        for _ in range(1000)
    ]
    assert 0.93 < np.mean([s.band[0, 0] < 0.3 < s.band[0, 1] for s in studies]) < 0.97
    assert 0.92 < np.mean([abs(s.rate - 1) < 2 * s.rate_std_error for s in studies]) < 0.97


def test_runs_that_diverge_are_counted():
    model = sacpp.LinearRegression(False, method="sgd", step=5.0)
    study = convergence_study(model, 1, [10, 5000], sample=gaussian_rows, replications=4, n_jobs=2)
    assert np.isfinite(study.mse).tolist() == [True, False]
    assert np.isnan(study.rate)
    assert "4 of the runs diverged" in repr(study)


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_error_in_one_run_stops_the_others(error):
    calls = []

    def sample(rng, n):
        calls.append(n)
        if len(calls) == 5:
            raise error
        return normal(rng, n)

    with pytest.raises(error):
        convergence_study(sacpp.Mean(), 0, [10**9], sample=sample, n_jobs=2)
    assert len(calls) < 10_000


@pytest.mark.parametrize(
    ("changes", "error", "text"),
    [
        ({"truth": [0, 0]}, ValueError, "truth must have shape"),
        ({"truth": np.nan}, ValueError, "truth must be finite"),
        ({"n_draws": 0}, ValueError, "n_draws"),
        ({"replications": 1}, ValueError, "replications"),
        ({"replications": 10**12}, ValueError, "replications"),
        ({"confidence": 95}, ValueError, "confidence"),
        ({"sample": None}, TypeError, "sample must be a function"),
        ({"sample": lambda rng, n: [1.0]}, ValueError, "sample must return"),
        ({"method": "sgd"}, TypeError, "give method to the Mean itself"),
        ({"subject": sacpp.Mean}, TypeError, "not its class"),
    ],
)
def test_bad_input_is_named(changes, error, text):
    usual = {"subject": sacpp.Mean(), "truth": 0, "n_draws": 100, "sample": normal}
    with pytest.raises(error, match=text):
        convergence_study(**usual | changes)
