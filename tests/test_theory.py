import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sacpp
from sacpp import PowerStep, fields, theory

N = np.array([1, 2, 5, 10, 100, 1000, 5000])


def settings(seed):
    rng = np.random.default_rng(seed)
    return rng, PowerStep(10 ** rng.uniform(-2, 0.3), rng.uniform(0.51, 0.99))


def iterate(factors, terms, start):
    """delta_0, delta_1, ... of delta <- factor * delta + term."""
    deltas = [start]
    for factor, term in zip(factors, terms, strict=True):
        deltas.append(factor * deltas[-1] + term)
    return np.array(deltas)


def test_the_closed_form_and_the_recursion_follow_their_formulas():
    step, mu, c, start = PowerStep(0.3, 0.7), 2, 5, 3
    forgetting = np.exp(2 * mu**2 * 0.3**2 * 1.4 / 0.4 - mu * 0.3 * N**0.3 / 4)
    closed = 2 * forgetting * (start + 1) + 2 * c * step(N) / mu
    assert_allclose(theory.mse_bound(N, step, mu, c, start), closed, rtol=1e-12)
    g = step(np.arange(1, N[-1] + 1))
    iterated = iterate(1 - 2 * mu * g + c * g**2, c * g**2, start)
    order = [[5000, 0], [7, 7]]
    assert_allclose(theory.mse_recursion(order, step, mu, c, start), iterated[order], rtol=1e-11)


def test_the_three_figures_for_gaussian_features():
    step, constants = (
        PowerStep(1, 2 / 3),
        theory.regression_constants_from_moments(np.eye(5), 35, 1),
    )
    assert np.log10(theory.mse_bound(1e4, step, *constants, 1)) == pytest.approx(120, abs=0.5)
    assert theory.gaussian_regression_mse(1e4, step, 5, 1, 1) == pytest.approx(0.0055, rel=0.02)
    assert theory.mse_recursion(1e4, step, *constants, 1) == pytest.approx(0.083, rel=0.02)


def test_logarithms_carry_what_overflows():
    step = PowerStep(3, 0.55)
    assert theory.mse_bound(10, step, 1, 500, 1) == np.inf
    assert theory.mse_bound(10, step, 1, 500, 1, log=True) == pytest.approx(49500, rel=1e-3)
    assert theory.mse_bound(1e15, step, 1, 500, 1) == pytest.approx(1000 * step(1e15))
    # The recursion passes 1e308 on its way, and comes back to its fixed point.
    early, late = theory.mse_recursion([10**4, 10**7], step, 1, 200, 1, log=True)
    assert early > 1000
    assert np.exp(late) == pytest.approx(200 * step(1e7) / (2 - 200 * step(1e7)), rel=0.01)


@pytest.mark.parametrize("seed", range(40))
def test_the_bound_is_above_the_recursion_which_is_above_the_exact_error(seed):
    rng, step = settings(seed)
    d, noise, start = int(rng.integers(1, 12)), *10 ** rng.uniform(-2, 2, 2)
    constants = theory.regression_constants_from_moments(np.eye(d), d * (d + 2), noise)
    exact = theory.gaussian_regression_mse(N, step, d, noise, start, log=True)
    recursion = theory.mse_recursion(N, step, *constants, start, log=True)
    assert (exact <= recursion).all()
    assert (recursion <= theory.mse_bound(N, step, *constants, start, log=True)).all()


@pytest.mark.parametrize("seed", range(40))
def test_the_lemma_bounds_its_worst_sequence(seed):
    rng, step = settings(seed)
    mu, noise, start = 10 ** rng.uniform(-1, 0.4, 3)
    lipschitz = mu * rng.uniform(1, 2)
    g = step(np.arange(1, N[-1] + 1))
    worst = iterate(1 - 2 * mu * g + 2 * lipschitz**2 * g**2, 2 * noise * g**2, start)
    assert (worst[N] <= theory.lemma_bound(N, step, mu, lipschitz, noise, start)).all()


@pytest.mark.parametrize("seed", range(40))
def test_the_proposition_bounds_its_worst_sequence(seed):
    rng, step = settings(seed)
    n0, start = int(rng.integers(1, 20)), rng.exponential()
    c0 = rng.uniform(0.01, 0.99) / step(n0)
    j = np.arange(1, 3001)
    v = j ** rng.uniform(-2, 1) * rng.lognormal(0, seed % 3, len(j))
    worst = iterate(1 - c0 * step(j[n0:]), (step(j) * v)[n0:], start)
    n = np.append(np.arange(2 * n0, 200), [999, 3000])
    assert (worst[n - n0] <= theory.proposition_bound(n, step, c0, v, start, n0)).all()


def test_the_proposition_needs_its_division_by_c0():
    step, c0 = PowerStep(1, 0.6), 0.25
    g = step(np.arange(2, 100_001))
    worst = iterate(1 - c0 * g, g, 0)[-1]
    bound = theory.proposition_bound(100_000, step, c0, lambda j: 1, 0)
    assert 0.99 / c0 < worst <= bound < 1.1 / c0


@pytest.mark.parametrize(("power", "log_power"), [(-0.7, 0), (-1.5, 2), (0.5, -1)])
def test_the_corollary_is_of_the_order_of_v(power, log_power):
    step, c0, j = PowerStep(1.5, 0.55), 0.6, np.arange(2.0, 300_001)
    v = 3 * j**power * np.log(j) ** log_power
    bound = theory.corollary_bound(j[-1], step, c0, 3, power, log_power, 1)
    assert iterate(1 - c0 * step(j), step(j) * v, 1)[-1] <= bound
    assert bound / v[-1] == pytest.approx(max(1, 2**-power) / c0, rel=0.15)


def test_constants_from_rows_agree_with_the_moments():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 2)) * [1, 0.5]
    y = X @ [1, 2] + 3 * rng.normal(size=len(X))
    assert_allclose(theory.regression_constants(X, y), [0.25, 2 * 9 * 1.25], rtol=0.02)
    assert_allclose(theory.regression_constants(X, y + 7, True), [0.25, 2 * 9 * 2.25], rtol=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_constants_from_rows_bound_a_simulation_on_them(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (500, 2)) + np.array([0, 0.5])
    y = X @ rng.normal(size=2) + 3 * X[:, 1] ** 2 * rng.normal(size=500)
    root, step = np.linalg.lstsq(X, y, rcond=None)[0], PowerStep(0.3, rng.uniform(0.55, 0.9))

    def sample(rng, n):
        rows = rng.integers(500, size=n)
        return X[rows], y[rows]

    model = sacpp.LinearRegression(False, method="sgd", step=step)
    study = sacpp.convergence_study(model, root, 3000, sample=sample, seed=seed)
    constants = theory.regression_constants(X, y)
    assert (study.mse <= theory.mse_recursion(study.draws, step, *constants, root @ root)).all()


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda step: theory.mse_bound(0, step, 1, 1, 1), "n must be at least 1"),
        (lambda step: theory.mse_bound(9, PowerStep(1, 0.5), 1, 1, 1), "exponent"),
        (lambda step: theory.mse_bound(9, PowerStep(1, 1), 1, 1, 1), "exponent"),
        (lambda step: theory.mse_bound(9, step, 0, 1, 1), "mu must be positive"),
        (lambda step: theory.mse_bound(9, step, 1, np.nan, 1), "c must be finite"),
        (lambda step: theory.mse_recursion(9, step, 1, 1, -1), "initial_error"),
        (lambda step: theory.mse_recursion(2.5, step, 1, 1, 1), "n must be a whole number"),
        (lambda step: theory.mse_recursion(1e12, step, 1, 1, 1), "n must be from 0 to"),
        (lambda step: theory.lemma_bound(9, step, 2, 1, 1, 1), "at least mu"),
        (lambda step: theory.proposition_bound(9, step, 2, np.ones(9), 1), "c0 must be"),
        (lambda step: theory.proposition_bound(9, step, 0.5, np.ones(8), 1), "v must hold"),
        (lambda step: theory.proposition_bound(9, step, 0.5, np.ones(9), 1, 5), "2 n0"),
        (lambda step: theory.regression_constants(np.ones((5, 2)), np.ones(5)), "collinear"),
        (lambda step: theory.regression_constants(np.ones((5, 1)), np.ones(4)), "y has 4 rows"),
        (lambda step: theory.regression_constants_from_moments(np.eye(2), 1, 1), "fourth_moment"),
    ],
)
def test_bad_input_is_named(call, text):
    with pytest.raises(ValueError, match=text):
        call(PowerStep(1, 0.7))


@pytest.mark.parametrize(
    ("field", "law", "variance"),
    [
        (fields.Mean(), stats.expon(1e6, 3), 9),
        (fields.Quantile(0.5), stats.norm(0, 1e-6), 1e-12 * np.pi / 2),
        (fields.Quantile(0.95), stats.expon(1e6), 19),
        (lambda theta, x: 0.25 - (x <= theta), stats.uniform(0, 8), 12),
    ],
)
def test_asymptotic_variances_in_any_unit(field, law, variance):
    x = law.rvs(400_000, random_state=0)
    found = theory.asymptotic_covariance(field, x)
    assert np.ndim(found) == 0
    assert found == pytest.approx(variance, rel=0.1, abs=0)


def test_the_asymptotic_covariance_of_least_squares_is_the_sandwich():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3)) * [1, 100, 0.01] + 1
    y = X.sum(axis=1) + rng.normal(size=len(X)) * X[:, 0]
    root = np.linalg.lstsq(X, y, rcond=None)[0]
    bread = np.linalg.inv(X.T @ X / len(X))
    sandwich = bread @ np.cov((X @ root - y) * X.T) @ bread

    def field(theta, rows):
        return (rows[:, :3] @ theta - rows[:, 3])[:, None] * rows[:, :3]

    rows = np.column_stack([X, y])
    assert_allclose(theory.asymptotic_covariance(field, rows, root), sandwich, rtol=1e-3)
    solved = theory.asymptotic_covariance(field, rows, theta0=np.zeros(3))
    assert_allclose(solved, sandwich, rtol=1e-3)


def test_a_slope_that_is_not_symmetric_is_transposed():
    x, slope = np.random.default_rng(0).normal(size=(1000, 2)), np.array([[1, 5], [0, 2]])
    found = theory.asymptotic_covariance(lambda theta, x: slope @ theta - x, x, [0, 0])
    assert_allclose(slope @ found @ slope.T, np.cov(x.T), atol=3e-3)


def test_an_atom_has_no_normal_limit():
    with pytest.raises(ValueError, match="no normal limit"):
        theory.asymptotic_covariance(fields.Quantile(0.5), np.arange(9000) % 3)


@pytest.mark.parametrize(
    ("a", "b", "p", "basis", "failed"),
    [
        (0.875, 0.45, 0, sacpp.Trigonometric(), []),
        (1, 0.9, 0, sacpp.Trigonometric(), []),
        (0.875, 0.75, 0, sacpp.Trigonometric(), ["variance"]),
        (0.6, 0.2, 0, sacpp.Trigonometric(), ["truncation", "variance"]),
        (0.875, 0.45, 0, stats.uniform(), ["variance"]),
        (0.875, 0.45, 0.2, sacpp.Legendre(), []),
        (0.875, 0.1, 5, sacpp.Hermite(), ["variance"]),
        (0.875, 0, 0, 1, ["truncation"]),
        (0.5, 0.45, 1, 1, ["damping"]),
        (1.2, 0.45, 0, 1, ["reach"]),
    ],
)
def test_check_schedule_names_what_fails(a, b, p, basis, failed):
    check = theory.check_schedule(a, b, p, basis=basis, decay=3)
    assert [condition.name for condition in check.failed] == failed
    assert bool(check) == (not failed)
    assert repr(check).count("FAILS") == len(failed)


def test_check_schedule_gives_the_admissible_ranges():
    check = theory.check_schedule(0.875, 0.45, basis=sacpp.Hermite(), decay=3, weighted=True)
    assert_allclose([check.b_range, check.a_range], [[1 / 12, 0.75], [0.625, 1]])
    assert theory.check_schedule(0.62, 0.25, basis=1, decay=3).b_range is None
    assert theory.check_schedule(0.63, 0.25, basis=1, decay=3)
    unweighted = theory.check_schedule(0.875, 0.45, basis=stats.norm(), decay=3)
    assert (unweighted.a_range, unweighted.b_range) == (None, None)
    assert "weighted" in unweighted.failed[0].reason
    with pytest.raises(ValueError, match="give it as basis"):
        theory.check_schedule(0.875, 0.45, basis=stats.beta(2, 2), decay=3)
