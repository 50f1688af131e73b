"""Inputs that are tied by a copula, jointly normal beside others, or fixed."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sacpp
from root_problems import exactly, noisy_mean
from sacpp import GaussianCopula

RHO = 0.6


def asked(basis, n=4000):
    return sacpp.ChaosLearner(sacpp.fields.Mean(), None, basis, seed=0).ask(n)


def test_a_copula_of_lognormals_beside_an_independent_input():
    copula = GaussianCopula([stats.lognorm(0.3), stats.lognorm(0.5)], RHO)
    e = exactly(
        lambda w: w[:, 0] + np.log(w[:, 1]) + 2 * np.log(w[:, 2]), [stats.uniform(), copula]
    )
    shared = 0.09 + 1 + 2 * RHO * 0.3
    variance = 1 / 12 + shared
    assert e.mean == pytest.approx(0.5, abs=1e-6)
    assert e.variance == pytest.approx(variance, rel=1e-6)
    assert e([0.25, 2, 0.5]) == pytest.approx(0.25 - np.log(2), abs=1e-6)
    indices = e.sobol()
    first = [1 / 12, (0.3 + RHO) ** 2, (1 + 0.3 * RHO) ** 2]
    assert_allclose(indices.first * variance, first, atol=1e-5)
    assert_allclose(indices.total * variance, [1 / 12, 0.09 * 0.64, 0.64], atol=1e-5)


@pytest.mark.filterwarnings("ignore::sacpp.ConvergenceWarning")
def test_bounded_and_tabulated_marginals():
    laws = [stats.uniform(1, 2), stats.gamma(3)]
    e = noisy_mean(lambda w: w[:, 0] * w[:, 1], GaussianCopula(laws, RHO), 300_000)
    z = stats.multivariate_normal(cov=[[1, RHO], [RHO, 1]]).rvs(200_000, random_state=0)
    w = np.column_stack([law.ppf(stats.norm.cdf(s)) for law, s in zip(laws, z.T, strict=True)])
    truth = w.prod(axis=1)
    assert e.mean == pytest.approx(truth.mean(), abs=0.03)
    assert e.quantile(0.9) == pytest.approx(np.quantile(truth, 0.9), rel=0.01)
    assert np.sqrt(np.mean((e(w) - truth) ** 2)) < 0.06
    assert np.mean(np.abs(e(w) - truth) < 1.96 * e.std_error(w)) > 0.85
    assert abs(e([3, 8]) - 24) < 3 * e.std_error([3, 8])
    with pytest.raises(ValueError, match="input 0 is outside its law's support"):
        e([3.5, 1])


def test_a_normal_vector_beside_other_inputs():
    pair = stats.multivariate_normal([1, 2], [[4, 1], [1, 1]])
    e = exactly(lambda w: w[:, 0] + w[:, 1] * w[:, 2], {"ab": pair, "c": stats.uniform(-1, 2)})
    assert e.input_names == ("ab[0]", "ab[1]", "c")
    assert (e.mean, e.variance) == pytest.approx((1, 4 + 5 / 3))
    assert_allclose(e.sobol().first * e.variance, [4, 1, 4 / 3], atol=1e-6)
    assert_allclose(e.sobol().total * e.variance, [3, 3 / 12, 5 / 3], atol=1e-6)


@pytest.mark.parametrize("fixed", [3, np.float32(3)])
def test_a_fixed_input(fixed):
    seen = []

    def model(w):
        seen.append(w[:, 1])
        return w[:, 0] * w[:, 1] + w[:, 2]

    e = noisy_mean(model, {"a": stats.norm(), "b": fixed, "c": stats.norm()}, 20_000, sd=0.1)
    assert (np.concatenate(seen) == 3).all()
    assert e({"a": 1, "b": 3, "c": 2}) == pytest.approx(5, abs=0.02)
    assert_allclose(e.sobol().total, [0.9, 0, 0.1], atol=0.005)
    assert e.quantile(0.9) == pytest.approx(stats.norm.ppf(0.9) * np.sqrt(10), rel=0.01)


def test_a_frame_of_correlations_is_matched_by_name():
    frame = pd.DataFrame([[1, 0.1, 0.2], [0.1, 1, 0.3], [0.2, 0.3, 1]], list("abc"), list("abc"))
    copula = GaussianCopula(dict.fromkeys("cab", stats.expon()), frame.iloc[::-1])
    assert copula.correlation[0].tolist() == [1, 0.2, 0.3]
    e = noisy_mean(lambda w: np.log(w[:, 1]), [copula, 2.0], 20_000)
    assert e.input_names == ("c", "a", "b", "w[3]")


def test_a_learner_on_a_copula_is_stored_whole():
    copula = pickle.loads(pickle.dumps(GaussianCopula([stats.expon(), stats.beta(2, 3)], -0.5)))
    learner = sacpp.ChaosLearner(sacpp.fields.Mean(), None, [copula, 7], seed=0)
    twin = pickle.loads(pickle.dumps(learner))
    w = learner.ask(500)
    assert np.array_equal(twin.ask(500), w)
    assert (w[:, 0] > 0).all()
    assert ((w[:, 1] > 0) & (w[:, 1] < 1)).all()


TWO = [stats.norm(), stats.expon()]


@pytest.mark.parametrize(
    ("marginals", "correlation", "error", "words"),
    [
        (TWO, 1, ValueError, "positive definite"),
        (TWO, np.nan, ValueError, "finite"),
        (TWO, [[1, 0.2], [0.3, 1]], ValueError, "symmetric"),
        (TWO, [[2, 0], [0, 1]], ValueError, "1 on its diagonal"),
        (TWO, np.eye(3), ValueError, r"shape \(2, 2\)"),
        (TWO * 2, 0.5, ValueError, "matrix"),
        ([*TWO, TWO[0]], 1.9 * np.eye(3) - 0.9, ValueError, "positive definite"),
        ([stats.norm(), stats.poisson(3)], 0.5, ValueError, "marginal 1 .* continuous"),
        (dict(zip("ab", TWO, strict=True)), pd.DataFrame(np.eye(2)), ValueError, "names"),
        (stats.norm(), 0.5, TypeError, "list or a dict"),
    ],
)
def test_a_bad_copula(marginals, correlation, error, words):
    with pytest.raises(error, match=words):
        GaussianCopula(marginals, correlation)


def test_bad_lists_of_inputs():
    with pytest.raises(ValueError, match="fixed input must be finite"):
        asked([stats.norm(), np.nan])
    with pytest.raises(ValueError, match="distinct names"):
        asked({"a": stats.norm(), "pair": GaussianCopula(dict(zip("ab", TWO, strict=True)), 0)})
