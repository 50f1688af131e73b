"""An input law is used as it is, whatever its shape and whichever SciPy class states it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import sacpp

NEWER = pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="SciPy's newer classes")
GAPPED = stats.rv_histogram(([3, 0, 1], [0, 1, 50, 51]), density=False)()


def exact(function, law):
    def field(theta, x, w):
        return theta - function(w)

    return sacpp.ChaosLearner(field, None, law, seed=0).run(3000)


def normals(*parts):
    weights, means, sds = zip(*parts, strict=True)
    components = [stats.Normal(mu=m, sigma=s) for m, s in zip(means, sds, strict=True)]
    return stats.Mixture(components, weights=weights)


def in_support(w):
    return ((w >= 0) & (w <= 1)) | ((w >= 50) & (w <= 51))


class Censored(stats.rv_continuous):
    def _cdf(self, x):
        return np.where(x < 1, special.ndtr(x), 1.0)


class ZeroInflated(stats.rv_continuous):
    def _cdf(self, x):
        return 0.3 - 0.7 * np.expm1(-x)


class InnerAtom(stats.rv_continuous):
    def _cdf(self, x):
        return 0.6 * special.ndtr(x) + 0.4 * (x >= 0.7)

    def _pdf(self, x):
        return 0.6 * stats.norm.pdf(x)


class DensityOnly(stats.rv_continuous):
    def _pdf(self, x):
        return 0.99 * stats.norm.pdf(x) + 0.01 * stats.norm.pdf(x, 100, 0.1)


class RoughInverse(type(stats.gamma)):
    def _ppf(self, q, a):
        return np.round(super()._ppf(q, a), 1)

    def _isf(self, q, a):
        return self._ppf(1 - q, a)


class FarValue(stats.rv_discrete):
    def _pmf(self, k):
        return (1 - 1e-5) * stats.poisson.pmf(k, 3) + 1e-5 * (k == 20_000)


def histogram(bins):
    return stats.rv_histogram(np.histogram(np.random.default_rng(0).lognormal(size=5000), bins))()


# Each with its mean, where SciPy's own is not exact.
LAWS = {
    "gap": lambda: (GAPPED, 13),
    "histogram": lambda: (histogram(40), None),
    "fine histogram": lambda: (histogram(2000), None),
    "log-uniform": lambda: (stats.loguniform(1e-6, 100), None),
    "pole": lambda: (stats.beta(2, 0.1), None),
    "vanishing scale": lambda: (stats.gamma(0.1), None),
    "far from 0": lambda: (stats.gamma(3, loc=1e9), None),
    "cut power law": lambda: (stats.truncpareto(1, 1e6), None),
    "slow inverse": lambda: (stats.norminvgauss(1.25, 0.5), None),
    "rough inverse": lambda: (RoughInverse(a=0)(3), 3),
    "periodic": lambda: (stats.vonmises(4, loc=1), 1),
    "censored": lambda: (Censored()(), stats.norm.sf(1) - stats.norm.pdf(1)),
    "zero-inflated": lambda: (ZeroInflated(a=0)(), 0.7),
    "inner atom": lambda: (InnerAtom()(), 0.28),
    "density only": lambda: (DensityOnly()(), 1),
    "far value": lambda: (FarValue()(), 3 * (1 - 1e-5) + 0.2),
    "wide geometric": lambda: (stats.geom(1e-7), None),
    "wide uniform": lambda: (stats.randint(0, 10**9), None),
    "zipf": lambda: (stats.zipf(3.5), None),
}
NEWER_LAWS = {
    "mixture": lambda: (normals((0.99, 0, 1), (0.01, 100, 1)), 1),
    "narrow modes": lambda: (normals((1 - 1e-6, 0, 1e-3), (1e-6, 1e4, 1e-3)), 0.01),
    "three modes": lambda: (normals((0.2, -30, 0.1), (0.5, 0, 2), (0.3, 9, 0.01)), -3.3),
    "truncate": lambda: (
        stats.truncate(stats.Normal(mu=3, sigma=2), 1, 9),
        stats.truncnorm(-1, 3, 3, 2).mean(),
    ),
    "abs": lambda: (stats.abs(stats.Normal()), np.sqrt(2 / np.pi)),
    "exp": lambda: (stats.exp(stats.Normal()), np.exp(0.5)),
    "log": lambda: (stats.log(stats.Uniform(a=0, b=1)), -1),
    "square": lambda: (stats.Normal() ** 2, 1),
    "affine": lambda: (1 - 2 * stats.Normal(), 1),
    "order statistic": lambda: (stats.order_statistic(stats.Uniform(a=0, b=1), r=3, n=9), 0.3),
    "made": lambda: (stats.make_distribution(stats.gamma)(a=2.5), 2.5),
    "binomial": lambda: (stats.Binomial(n=10, p=0.3), 3),
}


@pytest.mark.parametrize(
    "make",
    [pytest.param(make, id=name) for name, make in LAWS.items()]
    + [pytest.param(make, id=name, marks=NEWER) for name, make in NEWER_LAWS.items()],
)
def test_the_mean_of_w_is_right_and_within_its_error(make):
    law, mean = make()
    e = exact(lambda w: w, law)
    assert abs(e.mean - (law.mean() if mean is None else mean)) <= 2 * e.mean_std_error
    assert e.mean_std_error < 3e-4 * e.std


@pytest.mark.parametrize("options", [{}, {"method": "sgd", "step": 0.01, "truncation": 1}])
def test_the_simulator_gets_no_value_in_a_gap(options):
    seen = []

    def sample(rng, w):
        seen.append(w.copy())
        return w + 0.1 * rng.standard_normal(len(w))

    e = sacpp.ChaosLearner(sacpp.fields.Mean(), sample, GAPPED, seed=0, **options).run(100_000)
    assert in_support(np.concatenate(seen)).all()
    assert e.mean == pytest.approx(13, abs=0.03)


def test_samples_quantiles_and_nodes_lie_in_the_support():
    basis = sacpp.basis_for(GAPPED)
    assert in_support(basis.sample(10**6, seed=0)).all()
    assert in_support(basis.quantile(0.75 + 1e-12 * np.arange(-200, 200))).all()
    for n in range(1, 12):
        nodes, weights = basis.quadrature(n)
        assert in_support(nodes).all()
        moment = (3 + 51 ** (2 * n) - 50 ** (2 * n)) / (8 * n)
        assert weights @ nodes ** (2 * n - 1) == pytest.approx(moment, rel=1e-7)


def test_an_atom_is_drawn_exactly():
    w = sacpp.basis_for(InnerAtom()()).sample(100_000, seed=0)
    assert (w == 0.7).mean() == pytest.approx(0.4, abs=0.006)


@pytest.mark.parametrize(
    "law",
    [
        stats.loguniform(1e-6, 100),
        stats.loguniform(1e-30, 1e30),
        stats.gamma(0.1),
        stats.powerlaw(0.2),
        stats.truncpareto(0.5, 1e10),
    ],
)
def test_the_logarithm_of_a_law_over_many_decades(law):
    levels = np.array([0.01, 0.05, 0.5, 0.95])
    assert_allclose(exact(np.log10, law).quantile(levels), np.log10(law.ppf(levels)), atol=0.01)


@NEWER
@pytest.mark.parametrize("sd", [1, 0.05])
def test_a_curved_function_of_far_modes(sd):
    e = exact(np.cos, normals((0.99, 0, 1), (0.01, 100, sd)))
    mean = 0.99 * np.exp(-0.5) + 0.01 * np.cos(100) * np.exp(-(sd**2) / 2)
    assert e.mean == pytest.approx(mean, abs=1e-5)


@NEWER
def test_modes_a_million_widths_apart_are_each_resolved():
    e = exact(lambda w: (w - w.round()) ** 2, normals((0.5, 0, 1e-3), (0.5, 1e3, 1e-3)))
    assert e.mean == pytest.approx(1e-6, rel=1e-4)


@NEWER
def test_a_heavy_tail_beyond_a_gap():
    pareto = stats.make_distribution(stats.pareto)(b=4.0)
    e = exact(np.log1p, stats.Mixture([stats.Uniform(a=0, b=1), 10 * pareto], weights=[0.9, 0.1]))
    mean = 0.9 * (2 * np.log(2) - 1) + 0.1 * stats.pareto(4, scale=10).expect(np.log1p)
    assert e.mean == pytest.approx(mean, abs=1e-6)


def test_a_law_with_no_formula_for_its_quantiles_is_never_searched_point_by_point():
    class Counted(DensityOnly):
        points = 0

        def _cdf_single(self, x):
            Counted.points += 1
            return super()._cdf_single(x)

    root = sacpp.find_root(sacpp.fields.Quantile(0.5), lambda z: z, 20_000, noise=Counted()())
    assert root.estimate == pytest.approx(stats.norm.ppf(0.5 / 0.99), abs=0.01)
    assert Counted.points < 200


def test_a_density_that_does_not_integrate_to_one_is_refused():
    class Short(stats.rv_continuous):
        def _pdf(self, x):
            return 0.9 * np.exp(-x)

    with pytest.raises(ValueError, match=r"integrate to 1, got 0\.9"):
        sacpp.basis_for(Short(a=0)())
