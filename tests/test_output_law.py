"""The law of theta(W): its moments, and its tails down to 1e-9."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import sacpp

NORMAL = stats.norm()
LEVELS = np.array([5e-3, 1e-3, 1e-5, 1e-6, 1e-9])


def exact(function, law, **options):
    def field(theta, x, w):
        return theta - function(w)

    return sacpp.ChaosLearner(field, None, law, seed=0, **options).run(3000)


def noisy(function, law, sd=0.1, draws=500_000, **options):
    def sample(rng, w):
        theta = function(w)
        return theta + sd * rng.standard_normal(theta.shape)

    return sacpp.ChaosLearner(sacpp.fields.Mean(), sample, law, seed=0, **options).run(draws)


def total(w):
    return w.sum(axis=1)


def hyperbola(w):
    return np.sqrt(1 + w**2)


@pytest.mark.parametrize("learn", [exact, noisy])
@pytest.mark.parametrize(
    ("function", "law"),
    [
        (hyperbola, NORMAL),
        (np.tanh, NORMAL),
        (np.exp, NORMAL),
        (np.tanh, stats.t(3)),
        (np.tanh, stats.gumbel_r(0, 0.3)),
        (np.log1p, stats.expon()),
        (np.sqrt, stats.gamma(3)),
        (np.sqrt, stats.poisson(20)),
        (np.arctan, stats.lognorm(1)),
        (np.tanh, stats.beta(50, 50, -10, 20)),
    ],
)
def test_moments_of_a_function_that_is_no_polynomial(learn, function, law):
    e = learn(function, law)
    levels = stats.norm.cdf(z := np.linspace(-7, 7, 100_001))
    theta, weights = function(law.ppf(levels)), stats.norm.pdf(z) * (z[1] - z[0])
    for k in (3, 4):
        size = weights @ np.abs(theta) ** k
        assert e.moment(k) == pytest.approx(weights @ theta**k, abs=0.01 * size)


@pytest.mark.parametrize("inputs", [2, 3])
def test_moments_of_a_ridge_function(inputs):
    e = noisy(lambda w: np.tanh(total(w) / np.sqrt(inputs)), [NORMAL] * inputs)
    for k in (4, 8):
        assert e.moment(k) == pytest.approx(NORMAL.expect(lambda s, k=k: np.tanh(s) ** k), rel=0.02)


@pytest.mark.parametrize("method", ["sgd", "averaged"])
def test_moments_after_the_textbook_recursion(method):
    e = noisy(np.tanh, NORMAL, method=method, step=sacpp.PowerStep(1, 0.8), truncation=20)
    assert e.moment(4) == pytest.approx(0.253, rel=0.03)


def test_moments_of_polynomials():
    assert exact(np.square, NORMAL).moment(10) == pytest.approx(special.factorial2(19), rel=1e-10)
    assert noisy(np.square, NORMAL).moment(6) == pytest.approx(special.factorial2(11), rel=0.01)
    assert exact(total, [NORMAL] * 20).moment(6) == pytest.approx(15 * 20**3, rel=0.02)


def test_an_infinite_moment_is_not_given_in_silence():
    with pytest.warns(sacpp.ConvergenceWarning, match="may be infinite"):
        noisy(lambda w: w, stats.t(3)).moment(4)


CORRELATED = stats.multivariate_normal(np.ones(5), 0.5 + 0.5 * np.eye(5))
# theta, its inputs, its law, and the tails to check.
TAILS = {
    "difference": (
        lambda w: w[:, 0] - w[:, 1],
        [stats.norm(4), stats.norm(2)],
        stats.norm(2, 2**0.5),
    ),
    "20 normals": (total, [NORMAL] * 20, stats.norm(0, 20**0.5)),
    "correlated": (total, CORRELATED, stats.norm(5, 15**0.5)),
    "exponentials": (total, [stats.expon()] * 5, stats.gamma(5)),
    "sum of squares": (lambda w: total(w**2), [NORMAL] * 10, stats.chi2(10)),
    "uniform": (lambda w: w, stats.uniform(), stats.uniform()),
    "two uniforms": (total, [stats.uniform()] * 2, stats.triang(0.5, 0, 2)),
    "lognormal": (lambda w: w, stats.lognorm(0.5), stats.lognorm(0.5)),
    "student": (lambda w: w, stats.t(5), stats.t(5)),
}


@pytest.mark.parametrize(("function", "inputs", "law"), TAILS.values(), ids=TAILS)
def test_both_tails_are_within_a_tenth(function, inputs, law):
    e = exact(function, inputs)
    assert_allclose(e.cdf(law.ppf(LEVELS)), LEVELS, rtol=0.1)
    assert_allclose(e.sf(law.isf(LEVELS)), LEVELS, rtol=0.1)
    assert_allclose(law.cdf(e.quantile(LEVELS)), LEVELS, rtol=0.1)
    assert_allclose(law.sf(e.quantile(1 - LEVELS)), LEVELS, rtol=0.1)


def test_noise_leaves_the_tails_of_polynomials():
    function, inputs, law = TAILS["difference"]
    e = noisy(function, inputs)
    assert_allclose(e.cdf(law.ppf(LEVELS)), LEVELS, rtol=0.1)
    assert e.quantile(1e-9) == pytest.approx(-6.48, abs=0.02)
    square = noisy(np.square, NORMAL)
    assert_allclose(square.sf(stats.chi2(1).isf(LEVELS)), LEVELS, rtol=0.1)


def test_a_straight_tail_goes_on_past_the_resolved_points():
    """At 1e-9, the noise of the fit itself moves the probability by a quarter from seed to seed."""
    found = noisy(hyperbola, NORMAL).sf(hyperbola(NORMAL.isf(LEVELS / 2)))
    assert_allclose(found[:-1], LEVELS[:-1], rtol=0.1)
    assert found[-1] == pytest.approx(1e-9, rel=0.4)


def test_four_failure_regions():
    e = exact(lambda w: w[:, 0] * w[:, 1], [NORMAL] * 2)
    for t in (5, 10, 18):
        mass = integrate.quad(special.k0, t, np.inf, epsabs=0)[0] / np.pi
        assert_allclose([e.sf(t), e.cdf(-t)], mass, rtol=0.1)


def test_a_thin_failure_region():
    e = exact(lambda w: (w[:, 0] - w[:, 1]) ** 2 / 2, [NORMAL] * 2)
    assert_allclose(e.cdf(stats.chi2(1).ppf(LEVELS[:-1])), LEVELS[:-1], rtol=0.1)


def test_a_rare_event_to_which_no_slope_leads():
    rare = sacpp.basis_for(stats.bernoulli(1e-7))
    e = exact(lambda w: w[:, 0] + 100 * w[:, 1], [NORMAL, rare])
    assert_allclose(e.sf([50, 101]), [1e-7, 1e-7 * NORMAL.sf(1)], rtol=0.1)


def test_atoms_keep_their_side():
    e, law = exact(total, [stats.poisson(2)] * 3), stats.poisson(6)
    t = np.arange(26)
    assert_allclose(e.sf(t), law.sf(t), rtol=0.1)
    assert_allclose(e.cdf(t), law.cdf(t), rtol=0.1)
    assert e.cdf(-0.5) == 0
    assert_allclose(e.quantile([1e-9, 0.5, 1 - 1e-6]), law.ppf([1e-9, 0.5, 1 - 1e-6]), atol=1e-9)


def test_many_rare_defaults():
    e, t = exact(total, [stats.bernoulli(0.01)] * 20), np.arange(7)
    assert_allclose(e.sf(t), stats.binom(20, 0.01).sf(t), rtol=0.1)


def test_two_rare_events_at_once():
    e = exact(total, [stats.bernoulli(1e-4)] * 2)
    assert e.sf(1) == pytest.approx(1e-8, rel=0.1)


def test_each_entry_has_its_own_tails():
    e = noisy(lambda w: np.column_stack([w, w**2, np.tanh(w)]), NORMAL, theta0=np.zeros(3))
    assert_allclose(e.quantile(1 - 1e-9), [6, 37.32, 1], rtol=0.05)
    assert_allclose(e.moment(4), [3, 105, 0.253], rtol=0.01)
    assert e.sf([[1, 2]]).shape == (1, 2, 3)


def test_a_box_ends_the_tail():
    e = exact(lambda w: w, NORMAL, bounds=sacpp.Box(-50, 50), truncation=1)
    assert e.sf(5) == pytest.approx(NORMAL.sf(5), rel=0.1)
    assert e.sf(50) == 0


def test_answers_are_monotone_consistent_and_independent_of_what_was_asked():
    e = exact(lambda w: w[:, 0] * w[:, 1] + w[:, 0], [NORMAL, stats.uniform()])
    t = np.linspace(-12, 12, 2001)
    first = copy.copy(e).cdf(t[500])
    below, above = e.cdf(t), e.sf(t)
    assert below[500] == first
    assert (np.diff(below) >= 0).all()
    assert (np.diff(above) <= 0).all()
    assert_allclose(below + above, 1, rtol=1e-15)
    small = np.geomspace(1e-12, 0.4, 500)
    assert (np.diff(e.quantile(np.r_[small, 1 - small[::-1]])) >= 0).all()
    assert_allclose(e.cdf(e.quantile(small)), small, rtol=0.03)
    assert_allclose(e.sf(e.quantile(1 - small)), small, rtol=0.03)
    assert e.cdf([-np.inf, np.inf]).tolist() == e.sf([np.inf, -np.inf]).tolist() == [0, 1]


def test_a_tail_that_the_draws_do_not_resolve_is_named():
    with pytest.warns(sacpp.ConvergenceWarning, match="does not resolve"):
        noisy(np.exp, NORMAL, sd=2, draws=20_000).quantile(1 - 1e-12)


def test_a_basis_with_no_quantiles_has_no_far_tail():
    class Drawn(sacpp.Basis):
        evaluate = staticmethod(sacpp.Legendre().evaluate)
        sample = staticmethod(sacpp.Legendre().sample)

    e = exact(lambda w: w, Drawn())
    assert e.sf(0.99) == pytest.approx(0.005, rel=0.1)
    with pytest.warns(sacpp.ConvergenceWarning, match="defines only sample"):
        e.sf(0.9999)


@pytest.mark.parametrize(
    ("ask", "words"),
    [(lambda e: e.sf(np.nan), "NaN"), (lambda e: e.quantile(1e-30), "at least 1e-16")],
)
def test_bad_input(ask, words):
    with pytest.raises(ValueError, match=words):
        ask(exact(lambda w: w, NORMAL))
