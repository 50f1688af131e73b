"""The roots that the default method of `find_root` finds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sacpp
from root_problems import assert_right, draws_of, normal
from sacpp import fields, find_root


@pytest.mark.parametrize(
    ("law", "level"),
    [
        (stats.norm(1e6), 0.5),
        (stats.norm(1e-6, 1e-6), 0.5),
        (stats.norm(), 0.999),
        (stats.lognorm(1), 0.999),
        (stats.cauchy(), 0.99),
        (stats.expon(-3e8, 1e8), 0.002),
        (stats.pareto(1.5, scale=1e-7), 0.995),
    ],
)
@pytest.mark.parametrize("sign", [0, 1, -1], ids=["built in", "rising", "falling"])
def test_quantiles_are_efficient_at_any_scale(law, level, sign):
    field = (lambda theta, x: sign * ((x <= theta) - level)) if sign else fields.Quantile(level)
    truth, n = law.ppf(level), 200_000
    efficient = np.sqrt(level * (1 - level) / n) / law.pdf(truth)
    roots = [find_root(field, draws_of(law), n, seed=seed) for seed in range(30)]
    assert np.sqrt(np.mean([(root.estimate - truth) ** 2 for root in roots])) < 1.5 * efficient
    assert np.median([root.std_error for root in roots]) == pytest.approx(efficient, rel=0.2)
    assert all(root.converged and root.n_draws == n for root in roots)


def test_an_ill_conditioned_vector_field():
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    slope = turn @ np.diag([1e2, 1, -1e-2, 1e-4]) @ turn.T
    truth = np.array([1, -200, 3e3, 4])
    root = find_root(
        lambda theta, x: np.arcsinh(slope @ (theta - truth)) - x,
        lambda rng, n: rng.standard_normal((n, 4)),
        400_000,
        np.zeros(4),
        seed=0,
    )
    assert_right(root, truth, 1.1 * np.linalg.norm(np.linalg.inv(slope), axis=1) / np.sqrt(400_000))


def test_an_ill_conditioned_indicator_field():
    def sample(rng, n):
        year = rng.normal(2000, 5, n)
        return np.column_stack([np.ones(n), year, 3 + year / 2 + rng.standard_normal(n)])

    def field(theta, x):
        return ((x[:, 2] <= x[:, :2] @ theta) - 0.9)[:, None] * x[:, :2]

    assert_right(find_root(field, sample, 200_000, [0, 0], seed=0), [3 + 1.28155, 0.5], [2, 1e-3])


def test_equations_in_any_order():
    root = find_root(
        lambda theta, x: np.column_stack([theta[1] - x, x * x - theta[0]]),
        draws_of(stats.norm(5)),
        50_000,
        [0, 0],
        seed=0,
    )
    assert_right(root, [26, 5], [0.05, 0.005])


@pytest.mark.parametrize(
    ("field", "truth"),
    [
        (lambda rate, x: 1 / rate - x, 0.01),
        (lambda theta, x: np.log(theta) + np.log(x), np.exp(np.euler_gamma) / 100),
    ],
)
def test_a_field_with_a_pole_or_a_domain(field, truth):
    assert_right(
        find_root(field, draws_of(stats.expon(0, 100)), 50_000, 1.0, seed=0), truth, 1.2e-4
    )


def test_a_score_that_fades_far_from_its_root():
    def score(theta, x):
        z = (x - theta[0]) / theta[1]
        return np.column_stack([z, z * z - 1]) / theta[1]

    root = find_root(score, draws_of(stats.norm(1e4, 0.01)), 50_000, [0, 1], seed=0)
    assert_right(root, [1e4, 0.01], 5e-5)


def test_equations_that_share_their_noise_or_have_none():
    def field(theta, x):
        return np.column_stack(
            [theta[0] - x, theta[1] - 2 * x, 0 * x + theta[2] - theta[0] * theta[1]]
        )

    root = find_root(field, draws_of(stats.norm(3)), 50_000, np.zeros(3), seed=0)
    assert_right(root, [3, 6, 18], [0.005, 0.01, 0.06])


@pytest.mark.parametrize("method", ["newton", "averaged", "sgd"])
@pytest.mark.parametrize("field", [fields.Mean(), fields.ExpectedShortfall(0.9)])
@pytest.mark.parametrize("chained", [False, True])
@pytest.mark.filterwarnings("ignore::sacpp.ConvergenceWarning")
def test_the_smallest_budgets(method, field, chained):
    source = (
        {"sample": None, "transition": lambda rng, theta, x: normal(rng, len(x))}
        if chained
        else {"sample": normal}
    )
    roots = [find_root(field, n_draws=n, method=method, seed=0, **source) for n in range(1, 20)]
    assert not roots[0].converged
    assert all(
        root.n_draws <= n and np.isfinite(root.estimate).all() for n, root in enumerate(roots, 1)
    )


def test_a_geometric_median_far_from_the_start():
    root = find_root(
        fields.GeometricMedian(), lambda rng, n: 1e6 + rng.standard_cauchy((n, 3)), 50_000, seed=1
    )
    assert_right(root, 1e6, 0.02)
    assert root.conf_int().shape == (3, 2)


def test_expected_shortfall():
    assert_right(
        find_root(fields.ExpectedShortfall(0.99), normal, 400_000, seed=0),
        [2.326348, 2.665214],
        0.008,
    )


def test_atoms_are_found_exactly():
    def sample(rng, n):
        return rng.choice([0, 10, 30], n, p=[0.98, 0.01, 0.01])

    root = find_root(fields.ExpectedShortfall(0.97), sample, 400_000, seed=0)
    assert_right(root, [0, 40 / 3], [0, 0.2])
    assert_right(
        find_root(fields.Quantile(0.9), draws_of(stats.poisson(20)), 50_000, seed=0), 26, 0
    )


def test_an_atom_that_the_draws_cannot_single_out_has_an_error():
    root = find_root(fields.Quantile(0.5), lambda rng, n: rng.integers(0, 2, n), 1001, seed=0)
    low, high = root.conf_int()
    assert -0.01 < low <= 0
    assert 1 <= high < 1.01


@pytest.mark.parametrize(
    "field",
    [
        lambda theta, x: theta**2 + x**2 + 0.1,
        lambda theta, x: np.exp(theta) * x**2,
        lambda theta, x: 1 + 0 * x,
        lambda theta, x: 1 / (1 + np.exp(x - theta)),
        lambda theta, x: (x <= theta) + 0.01,
        lambda theta, x: 1 / (theta - 3) + 0 * x,
        lambda theta, x: theta**2 + 0.02 + x,
    ],
)
def test_a_field_with_no_root(field):
    with pytest.warns(sacpp.ConvergenceWarning):
        root = find_root(field, normal, 200_000, seed=0)
    assert not root.converged
    assert root.std_error == np.inf


def test_too_few_draws_for_the_tail():
    with pytest.warns(sacpp.ConvergenceWarning, match="use more"):
        assert find_root(fields.Quantile(0.999), normal, 200, seed=0).std_error == np.inf


@pytest.mark.parametrize(
    ("bounds", "expected"), [(sacpp.Box(0, [1, 9]), [1, 4]), (sacpp.Ball(1), [0.6, 0.8])]
)
def test_bounds(bounds, expected):
    seen = []

    def field(theta, x):
        seen.append(theta)
        return theta - x

    root = find_root(
        field, lambda rng, n: rng.normal([3, 4], 1, (n, 2)), 50_000, [0, 0], bounds=bounds, seed=0
    )
    assert_allclose(root.estimate, expected, atol=0.02)
    assert root.at_bound
    assert not root.converged
    assert np.max(seen, axis=0)[0] <= 1
