"""The learner on many outputs, each of which is a scalar problem of its own."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sacpp
from sacpp import ChaosLearner, ConvergenceWarning, fields

RATE = stats.uniform(0.5, 1)
GRID = np.linspace(0.52, 1.48, 25)


def decay(w, size):
    return np.exp(-np.outer(w, np.linspace(0.1, 2, size)))


def series(size):
    return lambda rng, w: decay(w, size) + 0.1 * rng.standard_normal((len(w), size))


@pytest.mark.parametrize("n", [3000, 40_000])
@pytest.mark.parametrize(
    ("field", "shift"), [(fields.Mean(), 0), (fields.Quantile(0.9), 0.12815516)]
)
def test_each_entry_is_covered_and_as_precise_as_alone(field, shift, n):
    e = ChaosLearner(field, series(150), RATE, seed=0).run(n)
    errors = e(GRID) - decay(GRID, 150) - shift
    assert 0.92 < np.mean(np.abs(errors) < 1.96 * e.std_error(GRID)) < 0.995
    alone = ChaosLearner(field, lambda rng, w: series(150)(rng, w)[:, 75], RATE, seed=0).run(n)
    assert np.median(e.mean_std_error) == pytest.approx(alone.mean_std_error, rel=0.3)
    assert e.covariance.shape == (150, 150)


@pytest.mark.filterwarnings("ignore:the basis is not resolving")  # 64 draws show little noise.
def test_ten_thousand_entries():
    e = ChaosLearner(fields.Mean(), series(10_000), RATE, seed=0).run(64)
    assert_allclose(e(1.0), decay([1.0], 10_000)[0], atol=0.15)


def test_one_bad_entry_is_named_and_leaves_the_others_alone():
    def sample(rng, w):
        x = series(20)(rng, w)
        x[:, 7] = rng.standard_cauchy(len(w))
        return x

    with pytest.warns(ConvergenceWarning, match=r"too heavy.*\(entry 7 of theta\)"):
        e = ChaosLearner(fields.Mean(), sample, RATE, seed=0).run(30_000)
    assert_array_equal(np.flatnonzero(np.isinf(e.mean_std_error)), [7])


def test_each_entry_has_its_own_bounds():
    high = np.where(np.arange(12) % 2 == 0, 0.05, np.inf)
    bounds = sacpp.Box(-np.inf, high)
    e = ChaosLearner(fields.Mean(), series(12), RATE, bounds=bounds, seed=0).run(20_000)
    assert_allclose(e(GRID), np.minimum(decay(GRID, 12), high), atol=0.015)


def test_quasi_random_draws_and_control_variates_serve_every_entry():
    def driven(z, w):
        return decay(w, 12) + z[:, None]

    def shared(rng, w):
        return driven(rng.standard_normal(len(w)), w) + 0.05 * rng.standard_normal((len(w), 12))

    def control(x, w):
        return (x - decay(w, 12)).mean(axis=1)

    for options in (
        {"sample": driven, "noise": stats.norm()},
        {"sample": shared, "control": control},
    ):
        e = ChaosLearner(fields.Mean(), basis=RATE, seed=0, **options).run(100_000)
        assert_allclose(e(GRID), decay(GRID, 12), atol=0.004)


def test_draws_may_be_told_and_may_fail():
    rng = np.random.default_rng(0)
    learner = ChaosLearner(fields.Quantile(0.5), None, RATE, nan_policy="omit", seed=0)
    for _ in range(6):
        w = rng.permutation(learner.ask(5000))
        x = series(12)(rng, w)
        x[rng.random(len(w)) < 0.1, 3] = np.nan
        learner.tell(w, x)
    assert_allclose(learner.expansion(GRID), decay(GRID, 12), atol=0.008)


@pytest.mark.parametrize("first", [5000, 50_000])
def test_a_checkpoint_goes_on_exactly(tmp_path, first):
    learner = ChaosLearner(fields.Quantile(0.9), series(12), RATE, seed=0)
    learner.run(first)
    learner.save(tmp_path / "state")
    other = sacpp.load(tmp_path / "state", field=fields.Quantile(0.9), sample=series(12))
    e = pickle.loads(pickle.dumps(other.run(20_000)))
    assert_array_equal(e.std_error(GRID), learner.run(20_000).std_error(GRID))


def test_another_kind_of_field_cannot_take_over():
    learner = ChaosLearner(fields.Mean(), series(12), RATE, seed=0)
    learner.run(1000)
    learner.field = fields.GeometricMedian()
    with pytest.raises(ValueError, match="must go on with it"):
        learner.run(1000)
    assert learner.n_draws == 1000
