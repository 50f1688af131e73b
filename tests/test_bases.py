"""Bases: their values, their orthonormality, and the laws that they come from."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sacpp
from reference import chaos as reference

OBSERVED = np.random.default_rng(0).gamma(3, size=2000)
HEAVY = np.random.default_rng(0).pareto(1.2, size=2000) + 0.5
CONTINUOUS = {
    "beta": stats.beta(0.5, 2, loc=1e8, scale=1e8),
    "gamma": stats.gamma(2.5, scale=1e-9),
    "weibull": stats.weibull_min(1.5),
    "heavy weibull": stats.weibull_min(0.5),
    "lognormal": stats.lognorm(1, loc=2, scale=3),
    "student": stats.t(3),
    "pareto": stats.pareto(2),
    "triangular": stats.triang(0.3),
    "gumbel": stats.gumbel_l(),
    "truncated": stats.truncnorm(-1, 2),
}
DISCRETE = {
    "poisson": stats.poisson(4),
    "binomial": stats.binom(12, 0.3, loc=0.5),
    "geometric": stats.geom(0.2),
    "listed": stats.rv_discrete(values=([-3, 0, 1, 2.5, 7, 40], [0.1, 0.2, 0.3, 0.2, 0.15, 0.05])),
}


def gram(basis, nodes, weights, n_terms):
    values = basis.evaluate(nodes, n_terms)
    return values.T @ (weights[:, None] * values)


@pytest.mark.parametrize(
    ("basis", "values"),
    [
        (sacpp.Legendre(), reference.legendre_values),
        (sacpp.Hermite(), reference.hermite_values),
        (sacpp.Trigonometric(), reference.trigonometric_values),
    ],
)
def test_values_equal_the_reference(basis, values):
    w = basis.sample(203, seed=0)
    assert_allclose(basis.evaluate(w, 30), values(w, 30), atol=1e-10)


@pytest.mark.parametrize(
    "basis",
    [sacpp.Legendre(2, 7), sacpp.Hermite(), sacpp.Hermite(100, 1), sacpp.Trigonometric(0, 3)],
)
def test_orthonormal_to_degree_60(basis):
    assert_allclose(gram(basis, *basis.quadrature(61), 61), np.eye(61), atol=1e-10)


def test_gauss_rules_equal_numpy():
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    assert_allclose(sacpp.Hermite().quadrature(40), (nodes, weights / weights.sum()), rtol=1e-10)


@pytest.mark.parametrize("law", CONTINUOUS.values(), ids=CONTINUOUS)
def test_a_continuous_law_is_orthonormal_under_its_own_quantiles(law):
    z = np.linspace(-8, 12, 4001)
    nodes = np.where(z < 0, law.ppf(stats.norm.cdf(z)), law.isf(stats.norm.sf(z)))
    kept = np.isfinite(nodes)
    weights = stats.norm.pdf(z) / stats.norm.pdf(z).sum()
    basis = sacpp.basis_for(law)
    assert_allclose(gram(basis, nodes[kept], weights[kept], 5), np.eye(5), atol=1e-5)
    assert stats.kstest(basis.sample(5000, seed=0), law.cdf).pvalue > 0.01


@pytest.mark.parametrize("law", DISCRETE.values(), ids=DISCRETE)
def test_a_discrete_law_is_orthonormal_under_its_masses(law):
    nodes = np.arange(-10, 900, 0.5)
    assert_allclose(gram(sacpp.basis_for(law), nodes, law.pmf(nodes), 6), np.eye(6), atol=1e-9)


@pytest.mark.parametrize("values", [OBSERVED, HEAVY, OBSERVED.round() + 1e9])
def test_observed_values_are_orthonormal(values):
    basis = sacpp.basis_for(values)
    weights = np.full(len(values), 1 / len(values))
    assert_allclose(gram(basis, values, weights, 8), np.eye(8), atol=1e-9)
    assert np.isin(basis.sample(100, seed=0), values).all()


def test_a_light_tailed_law_gets_its_own_polynomials():
    law = stats.gamma(3)
    w = np.array([0.5, 4.0])
    assert_allclose(sacpp.basis_for(law).evaluate(w, 2)[:, 1], (w - 3) / np.sqrt(3), atol=1e-9)


def test_common_laws_get_their_families():
    assert sacpp.basis_for(stats.norm(2, 3)) == sacpp.Hermite(2, 3)
    assert sacpp.basis_for(stats.uniform(1, 2)) == sacpp.Legendre(1, 3)


@pytest.mark.parametrize("law", [stats.norm(), stats.t(4), stats.poisson(3), OBSERVED])
def test_a_basis_pickles(law):
    basis = sacpp.basis_for(law)
    copy = pickle.loads(pickle.dumps(basis))
    assert np.array_equal(copy.evaluate([1, 2], 4), basis.evaluate([1, 2], 4))


class Cosines(sacpp.Basis):
    def evaluate(self, w, n_terms):
        k = np.arange(n_terms)
        return np.where(k > 0, np.sqrt(2), 1) * np.cos(np.pi * np.outer(w, k))

    def sample(self, n, seed=None):
        return np.random.default_rng(seed).random(n)


class CosinesByQuantile(Cosines):
    def quantile(self, levels):
        return levels


@pytest.mark.parametrize("basis", [Cosines(), CosinesByQuantile()])
@pytest.mark.parametrize("options", [{}, {"method": "sgd", "step": 0.05, "truncation": 4}])
def test_a_basis_of_the_users_own(basis, options, tmp_path):
    def field(theta, x, w):
        return theta - 3 - np.sqrt(2) * np.cos(2 * np.pi * w)

    e = sacpp.ChaosLearner(field, None, basis, seed=0, **options).run(3000)
    assert_allclose(e.coefficients[:3], [3, 0, 1], atol=1e-8)
    assert pickle.loads(pickle.dumps(e))(0.3) == e(0.3)
    e.save(tmp_path / "e")
    assert sacpp.load(tmp_path / "e", basis=basis)(0.3) == e(0.3)
    with pytest.raises(ValueError, match="give the basis again"):
        sacpp.load(tmp_path / "e")(0.3)


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: sacpp.Legendre(1, 1), ValueError, "low < high"),
        (lambda: sacpp.Trigonometric(0, np.inf), ValueError, "finite"),
        (lambda: sacpp.Hermite(0, -1), ValueError, "std"),
        (lambda: sacpp.Hermite("0"), TypeError, "mean"),
        (lambda: sacpp.Hermite().evaluate([0, np.nan], 2), ValueError, "row 1"),
        (lambda: sacpp.Hermite().evaluate([0], 10**9), ValueError, "terms"),
        (lambda: sacpp.Legendre().quadrature(10**9), ValueError, "n must"),
        (lambda: sacpp.basis_for(stats.bernoulli(0.5)).evaluate([0], 3), ValueError, "2 terms"),
        (lambda: sacpp.basis_for(stats.gamma), TypeError, "frozen"),
        (lambda: sacpp.basis_for(stats.norm(0, -1)), ValueError, "valid parameters"),
        (lambda: sacpp.basis_for([1, np.nan]), ValueError, "row 1"),
        (lambda: sacpp.basis_for("normal"), TypeError, "SciPy law"),
    ],
)
def test_bad_input(make, error, words):
    with pytest.raises(error, match=words):
        make()
