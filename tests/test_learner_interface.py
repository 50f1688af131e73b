"""The options of the learner, what its expansion offers, and what it refuses."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sacpp
from root_problems import GRID, exactly, noise
from sacpp import ChaosLearner, Legendre, fields


def test_a_box_bounds_the_values_and_a_ball_the_coefficients():
    def field(theta, x, w):
        assert theta.min() >= 0
        return theta - w - x

    e = ChaosLearner(field, noise, Legendre(), bounds=sacpp.Box(0, 5), seed=0).run(200_000)
    assert e(GRID).min() == 0
    assert (e.mean, e.variance) == pytest.approx((1 / 4, 5 / 48), abs=0.01)
    assert np.linalg.norm(
        exactly(np.exp, Legendre(), bounds=sacpp.Ball(1)).coefficients
    ) == pytest.approx(1)


def test_the_law_of_theta():
    e = exactly(lambda w: np.exp(w / 2), sacpp.Hermite())
    law = stats.lognorm(0.5)
    assert_allclose(e.quantile([1e-4, 0.5, 0.99]), law.ppf([1e-4, 0.5, 0.99]), rtol=1e-3)
    assert_allclose(e.cdf([0.5, 2]), law.cdf([0.5, 2]), atol=1e-4)
    assert_allclose([e.moment(k) for k in range(5)], [law.moment(k) for k in range(5)], rtol=1e-5)
    assert stats.kstest(e.sample(5000, seed=0), law.cdf).pvalue > 0.01
    assert e(np.zeros((2, 3))).shape == (2, 3)
    assert isinstance(e(0), float)
    with pytest.raises(ValueError, match="row 1"):
        e([0, np.nan])
    with pytest.raises(ValueError, match="p must"):
        e.quantile(1.5)


@pytest.mark.parametrize("options", [{}, {"method": "sgd", "step": 1e-9}])
def test_an_expansion_starts_a_run(options):
    start = exactly(lambda w: 5 + w, Legendre())
    learner = ChaosLearner(
        lambda theta, x, w: np.log(theta - w - 4), None, Legendre(), start, seed=0, **options
    )
    assert_allclose(learner.run(500)(GRID), 5 + GRID)


def test_memory_grows_as_the_logarithm_of_the_draws():
    learner = ChaosLearner(fields.Mean(), lambda rng, w: w + rng.random(len(w)), Legendre(), seed=0)
    sizes = []
    for n in (10**6, 3 * 10**7):
        learner.run(n)
        sizes.append(len(pickle.dumps(learner._state)))
    assert sizes[1] < sizes[0] + 400_000


def test_nested_monte_carlo():
    def sample(rng, w):
        return w + noise(rng, w)

    e = sacpp.nested_monte_carlo(
        fields.Quantile(0.9), sample, Legendre(), 200, 2000, truncation=2, seed=0
    )
    assert e.n_draws == 400_000
    assert (np.abs(e.coefficients - [1.28155, 3**-0.5, 0]) < 3.5 * e.coefficient_std_errors).all()
    assert e.mean_std_error == pytest.approx(1.709 / np.sqrt(400_000), rel=0.25)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"basis": []}, ValueError, "1 to 1000 inputs"),
        ({"basis": [Legendre()] * 1001}, ValueError, "1 to 1000 inputs"),
        ({"basis": None}, TypeError, "basis must be"),
        ({"truncation": -1}, ValueError, "truncation"),
        ({"truncation": 10**12}, ValueError, "truncation must be below"),
        ({"truncation": 10**12, "method": "sgd"}, ValueError, "truncation must be below"),
        ({"sample": None}, ValueError, "needs draws"),
        ({"sample": lambda rng, w: np.zeros((len(w), 10_001))}, ValueError, "at most 10000 entr"),
        (
            {"field": fields.GeometricMedian(), "sample": lambda rng, w: np.zeros((len(w), 101))},
            ValueError,
            "at most 100 entries",
        ),
        (
            {"field": fields.ExpectedShortfall(0.9), "sample": lambda rng, w: np.c_[w, w]},
            ValueError,
            "scalar draws",
        ),
    ],
)
def test_bad_input(changes, error, words):
    with pytest.raises(error, match=words):
        ChaosLearner(
            **{"field": fields.Mean(), "sample": noise, "basis": Legendre(), **changes}
        ).run(1000)
