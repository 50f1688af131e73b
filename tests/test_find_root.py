"""The default method of `find_root`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sacpp
from sacpp import fields, find_root


def normal(rng, n):
    return rng.standard_normal(n)


def draws_of(law):
    return lambda rng, n: law.rvs(n, random_state=rng)


def assert_right(root, truth, most_error):
    assert root.converged
    assert np.all(np.abs(root.estimate - truth) <= 3 * root.std_error)
    assert np.all(root.std_error <= most_error)


def coverage(truth, runs, *arguments, **options):
    low, high = np.array(
        [find_root(*arguments, seed=seed, **options).conf_int() for seed in range(runs)]
    ).T
    return np.mean((low <= truth) & (truth <= high))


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
    assert root.std_error == 0.5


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


def chain(rng, theta, x):
    """Its law is normal with mean theta / 2 + 1, so that E x = theta at 2."""
    return 0.7 * x + 0.3 * (theta / 2 + 1) + rng.standard_normal(x.shape)


@pytest.mark.parametrize(
    ("truth", "field", "sample", "n", "options"),
    [
        (1.644854, fields.Quantile(0.95), normal, 20_000, {}),
        (1.281552, fields.Quantile(0.9), normal, 400, {}),
        (0, fields.Quantile(0.5), lambda z: z, 5000, {"noise": stats.norm()}),
        (1.644854, fields.Quantile(0.95), normal, 20_000, {"control": lambda x: x}),
        (2, lambda theta, x: theta - x, None, 40_000, {"transition": chain, "x0": np.zeros(50)}),
    ],
)
def test_intervals_cover(truth, field, sample, n, options):
    assert 0.92 <= coverage(truth, 300, field, sample, n, **options) <= 0.98


@pytest.mark.parametrize("method", ["newton", "averaged"])
def test_variance_reduction(method):
    def exact(z):
        return np.exp(z / 4)

    def coupled(rng, n):
        z = rng.standard_normal(n)
        return exact(z), 1 + z / 4

    truth, plain = np.exp(1 / 32), 0.26 / np.sqrt(50_000)
    for sample, options in [
        (lambda z: exact(z.sum(axis=1) / np.sqrt(2)), {"noise": [stats.norm()] * 2}),
        (lambda rng, n: exact(normal(rng, n)), {"control": np.log}),
        (sacpp.TwoLevel(lambda rng, n: 1 + normal(rng, n) / 4, coupled, 32), {}),
    ]:
        assert_right(
            find_root(fields.Mean(), sample, 50_000, method=method, seed=0, **options),
            truth,
            plain / 3,
        )


@pytest.mark.parametrize(
    "options", [{}, {"method": "averaged"}, {"method": "averaged", "step": sacpp.PowerStep(1, 0.6)}]
)
def test_latent_data_maximum_likelihood_by_metropolis(options):
    """y = x + noise with x normal around theta: the estimate is the mean of y."""
    y = np.random.default_rng(0).normal(3, np.sqrt(2), 100)

    def metropolis(rng, theta, x):
        proposal = x + 1.5 * rng.standard_normal(x.shape)
        gain = (x - theta) ** 2 + (x - y) ** 2 - (proposal - theta) ** 2 - (proposal - y) ** 2
        return np.where(2 * np.log(rng.random(x.shape)) < gain, proposal, x)

    root = find_root(
        lambda theta, x: theta - x, None, 600_000, transition=metropolis, x0=y, seed=0, **options
    )
    assert_right(root, y.mean(), 0.012)


def test_a_field_that_sees_theta_only_through_its_law():
    assert_right(
        find_root(lambda theta, x: x - 300, None, 100_000, transition=chain, seed=0), 598, 0.05
    )


def test_the_result_reads_well(capsys):
    root = find_root(fields.Mean(), normal, 10_000, seed=np.random.default_rng(0), progress=True)
    assert "100%" in capsys.readouterr().err
    assert isinstance(root.estimate, float)
    assert root.trace[-1] == root.estimate
    assert root.trace_draws[-1] == 10_000
    assert "10,000 draws" in repr(root)
    assert (
        root.estimate
        == find_root(fields.Mean(), normal, 10_000, seed=np.random.default_rng(0)).estimate
    )


@pytest.mark.parametrize(
    "convert", [list, np.float32, lambda x: x.astype(bool), lambda x: np.repeat(x, 2)[::2]]
)
def test_draws_of_any_type_give_the_same_root(convert):
    def sample(rng, n):
        return rng.integers(0, 2, n)

    expected = find_root(fields.Mean(), lambda rng, n: sample(rng, n) * 1.0, 3000, seed=0).estimate
    assert (
        find_root(fields.Mean(), lambda rng, n: convert(sample(rng, n)), 3000, seed=0).estimate
        == expected
    )


def test_integer_draws_reach_the_field_as_indices():
    data = np.array([1.0, 2.0, 6.0])
    assert_right(
        find_root(
            lambda theta, i: theta - data[i], lambda rng, n: rng.integers(3, size=n), 9000, seed=0
        ),
        3,
        0.03,
    )


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        (
            {"field": lambda theta, x: (theta - x).mean()},
            ValueError,
            r"field must return shape \(512,\)",
        ),
        ({"field": lambda theta, x: np.log(x) - theta}, ValueError, "field must return finite"),
        ({"field": lambda theta, x: 1 / 0}, ZeroDivisionError, "division"),
        ({"field": fields.Mean}, TypeError, "field must be"),
        (
            {"sample": lambda rng, n: np.zeros(n + 1)},
            ValueError,
            r"sample must have shape \(512,\)",
        ),
        (
            {"sample": lambda rng, n: np.where(np.arange(n) == 7, np.inf, 0)},
            ValueError,
            "infinity in row 7",
        ),
        ({"sample": lambda rng, n: ["a"] * n}, TypeError, "numbers"),
        ({"sample": None}, ValueError, "sample or transition"),
        ({"sample": lambda rng, n: np.zeros((n, 1001))}, ValueError, "at most 1000"),
        ({"n_draws": 0}, ValueError, "n_draws"),
        ({"theta0": np.nan}, ValueError, "theta0"),
        ({"theta0": [0, 0]}, ValueError, "theta0 has 2 entries"),
        ({"method": "adam"}, ValueError, "method"),
        ({"step": 0.1}, ValueError, "chooses its own steps"),
        ({"batch": 0}, ValueError, "batch"),
        ({"bounds": (0, 1)}, TypeError, "bounds"),
        ({"bounds": sacpp.Box([0, 0], 1)}, ValueError, "bounds has 2"),
        ({"noise": 3}, TypeError, "noise"),
        ({"x0": 0}, ValueError, "x0"),
        ({"transition": chain}, ValueError, "not both"),
        (
            {"sample": None, "transition": lambda rng, theta, x: 0.0},
            ValueError,
            "transition must return",
        ),
    ],
)
def test_bad_input(changes, error, words):
    with pytest.raises(error, match=words):
        find_root(**{"field": fields.Mean(), "sample": normal, "n_draws": 5000, **changes})


@pytest.mark.parametrize("field", [fields.Quantile, fields.ExpectedShortfall])
@pytest.mark.parametrize("level", [0, 1, np.nan])
def test_a_level_out_of_range(field, level):
    with pytest.raises(ValueError, match="level"):
        field(level)
