"""Bounds give `find_root` the constrained root: the solution of the variational inequality."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import sacpp
from root_problems import normal
from sacpp import Ball, Box, PowerStep, fields, find_root

A = np.array([[1, 0.9], [0.9, 1]])
POSITIVE = Box([0, -np.inf], np.inf)
STEP = PowerStep(1, 0.6)


def linear(root, slope=A, signs=1):
    return lambda theta, x: signs * ((theta - root) @ slope + x)


def normals(size):
    return lambda rng, n: rng.standard_normal((n, size))


def least(root, slope, bounds):
    """The constrained root of a symmetric linear field is the minimum of its quadratic."""
    ball = isinstance(bounds, Ball)
    limits = None if ball else optimize.Bounds(bounds.low, bounds.high)
    sphere = {"type": "ineq", "fun": lambda t: bounds.radius**2 - t @ t}
    return optimize.minimize(
        lambda t: (t - root) @ slope @ (t - root) / 2,
        np.zeros(len(root)),
        jac=lambda t: slope @ (t - root),
        method="SLSQP",
        bounds=limits,
        constraints=[sphere] * ball,
        tol=1e-14,
    ).x


@pytest.mark.parametrize("signs", [1, -1, np.array([1, -1])], ids=["rising", "falling", "mixed"])
@pytest.mark.parametrize("method", ["newton", "averaged"])
def test_a_root_just_past_a_bound(method, signs):
    field, n = linear([-0.02, 1], signs=signs), 10**6
    sums = []

    def sample(rng, count):
        x = rng.standard_normal((count, 2))
        sums.append(x[:, 1].sum())
        return x

    root = find_root(field, sample, n, [0, 0], method=method, bounds=POSITIVE, seed=0)
    assert (root.at_bound, root.converged, root.estimate[0]) == (True, False, 0)
    assert root.estimate[1] == pytest.approx(0.982 - sum(sums) / n, abs=1e-9)
    assert np.isnan(root.std_error[0])
    assert root.std_error[1] == pytest.approx(n**-0.5, rel=0.02)


@pytest.mark.parametrize("method", ["newton", "averaged"])
def test_a_root_just_inside_a_bound(method):
    root = find_root(
        linear([0.02, 1]), normals(2), 10**6, [0, 0], method=method, bounds=POSITIVE, seed=0
    )
    assert (root.at_bound, root.converged) == (False, True)
    assert (np.abs(root.estimate - [0.02, 1]) < 3 * root.std_error).all()
    assert_allclose(root.std_error, np.linalg.norm(np.linalg.inv(A), axis=1) / 1e3, rtol=0.02)


@pytest.mark.parametrize("errors", [-30, -4, -1, 0, 1, 4])
@pytest.mark.parametrize(
    "options", [{}, {"method": "averaged", "step": STEP}], ids=["newton", "step"]
)
def test_intervals_cover_at_any_distance_from_a_bound(errors, options):
    n = 5000
    free = np.array([errors * 7.08 / np.sqrt(n), 1])
    truth = least(free, A, POSITIVE)
    field = linear(free)
    roots = [
        find_root(field, normals(2), n, truth, bounds=POSITIVE, batch=10, seed=seed, **options)
        for seed in range(150)
    ]
    low, high = np.array([root.conf_int()[1] for root in roots]).T
    assert np.mean((low <= truth[1]) & (truth[1] <= high)) >= 0.91
    assert np.median(high - low) < 2 * 3.92 * (1 if errors < -10 else 7.08) / np.sqrt(n)


SLOPE = np.linalg.inv(np.eye(5) / 2 + 0.5 * (-0.8) ** np.abs(np.subtract(*np.indices((5, 5)))))
FREE = np.array([-0.5, 2, 0.3, -0.01, 1.01])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "averaged"},
        {"noise": [stats.norm()] * 5},
        {"control": lambda x: x[:, :2]},
        {"method": "averaged", "step": STEP, "batch": 20},
        {"method": "sgd", "step": PowerStep(2, 1), "batch": 20},
    ],
    ids=["newton", "scaled", "noise", "control", "averaged", "sgd"],
)
@pytest.mark.parametrize(
    "bounds", [Box(0, 1), Ball(1.5), Ball(2.3)], ids=["box", "ball", "wide ball"]
)
def test_several_active_bounds_by_every_method(bounds, options):
    seen = []

    def field(theta, x):
        seen.append(theta)
        return linear(FREE, SLOPE)(theta, x)

    sample = (lambda z: z) if "noise" in options else normals(5)
    root = find_root(field, sample, 200_000, np.zeros(5), bounds=bounds, seed=1, **options)
    truth = least(FREE, SLOPE, bounds)
    assert root.at_bound
    assert_allclose(root.estimate, truth, atol=0.012)
    assert not (np.abs(root.estimate - truth) > 3.5 * root.std_error + 1e-6).any()
    assert np.nanmax(root.std_error) < 0.01
    if isinstance(bounds, Ball):
        assert np.linalg.norm(seen, axis=1).max() <= bounds.radius * (1 + 1e-12)
    else:
        assert np.min(seen) >= 0
        assert np.max(seen) <= 1


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("radius", [1, 2.22, 2.3])
def test_the_errors_on_a_sphere_and_just_within_it(radius, sign):
    free, slope = np.array([1.0, 2]), np.diag([5.0, 1])
    truth = least(free, slope, Ball(radius))
    field = linear(free, slope, sign)
    roots = [
        find_root(field, normals(2), 20_000, [0, 0], bounds=Ball(radius), seed=seed)
        for seed in range(150)
    ]
    scores = np.array([(root.estimate - truth) / root.std_error for root in roots])
    assert np.mean(np.abs(scores) < 1.96) >= 0.92
    assert scores.std(axis=0).max() > 0.8
    assert np.mean([root.at_bound for root in roots]) == pytest.approx(
        float(radius < 5**0.5), abs=0.04
    )


def test_a_field_with_no_slope_in_a_ball():
    def sample(rng, n):
        return rng.normal([3, -4], 1, (n, 2))

    root = find_root(lambda theta, x: x, sample, 20_000, [0, 0], bounds=Ball(2), seed=0)
    assert root.at_bound
    assert (np.abs(root.estimate - [-1.2, 1.6]) < 3 * root.std_error).all()
    assert (root.std_error < 0.003).all()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("low", "high", "truth"),
    [(-9, 2.2, 2.2), (2.4, 9, 2.4), (2.25, 9, 2.326348), (-9, 2.4, 2.326348), (-3, -2, -2)],
)
def test_a_quantile_near_its_bounds(low, high, truth, sign):
    def field(theta, x):
        return sign * ((x <= theta) - 0.99)

    root = find_root(field, normal, 400_000, bounds=Box(low, high), seed=0)
    assert root.at_bound == (truth in (low, high))
    assert root.estimate == pytest.approx(truth, abs=0 if root.at_bound else 3 * root.std_error)
    assert root.at_bound or 0.004 < root.std_error < 0.009


def test_a_bound_that_no_draw_reaches_holds_the_value_at_risk():
    bounds = Box([50, -np.inf], np.inf)
    root = find_root(fields.ExpectedShortfall(0.9), normal, 200_000, bounds=bounds, seed=0)
    assert root.at_bound
    assert_allclose(root.estimate, [50, 50])


def test_equal_bounds_fix_an_entry():
    bounds = Box([0.5, -9], [0.5, 9])
    for seed in range(5):
        root = find_root(linear([-0.02, 1]), normals(2), 50_000, [0, 0], bounds=bounds, seed=seed)
        assert root.at_bound
        assert abs(root.estimate[1] - 0.532) < 3 * root.std_error[1] < 0.014


def test_a_field_with_no_noise_in_its_bounds():
    for bounds in (Box(0, 1), Ball(1.5)):
        root = find_root(
            lambda theta, x: linear(FREE, SLOPE)(theta, 0 * x),
            normals(5),
            2000,
            np.zeros(5),
            bounds=bounds,
        )
        assert root.at_bound
        assert_allclose(root.estimate, least(FREE, SLOPE, bounds), atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "averaged"}, {"method": "averaged", "step": STEP}],
    ids=["newton", "scaled", "step"],
)
@pytest.mark.parametrize("bounds", [POSITIVE, Ball(0.8)], ids=["box", "ball"])
def test_chains_whose_law_moves_with_theta(bounds, options):
    free = np.array([-0.1, 1])

    def transition(rng, theta, x):
        assert theta[0] >= 0 if bounds is POSITIVE else np.linalg.norm(theta) <= 0.8 + 1e-12
        return x / 2 + (theta - free) @ A / 2 + rng.standard_normal(x.shape) / 2

    arguments = {"transition": transition, "x0": np.zeros((100, 2)), "bounds": bounds, "seed": 0}
    root = find_root(lambda theta, x: x, None, 10**6, [0, 0], **arguments, **options)
    truth = least(free, A, bounds)
    assert root.at_bound
    assert_allclose(root.estimate, truth, atol=0.012)
    assert root.std_error[1] < 0.01


MEANS = np.array([0.06, 0.04, 0.05, 0.02])
SPREAD = np.array([0.2, 0.12, 0.3, 0.1])
COVARIANCE = np.outer(SPREAD, SPREAD) * np.array(
    [[1, 0.3, 0.85, 0.1], [0.3, 1, 0.5, 0.2], [0.85, 0.5, 1, 0.3], [0.1, 0.2, 0.3, 1]]
)


def least_shortfall():
    """The long-only weights, and the value at risk at 0.95. Asset 2 would be sold short."""
    spread = lambda w: np.sqrt(w @ COVARIANCE @ w)  # noqa: E731
    weights = optimize.minimize(
        lambda w: 2.0627128 * spread(w) - MEANS @ w,
        np.full(4, 0.25),
        method="SLSQP",
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-14,
    ).x
    return weights, 1.6448536 * spread(weights) - MEANS @ weights


def by_elimination(theta, returns):
    """Rockafellar and Uryasev's gradient, with the last weight as what the others leave."""
    tail = (-returns @ np.append(theta[:3], 1 - theta[:3].sum()) > theta[3]) / 0.05
    return np.column_stack([(returns[:, 3:] - returns[:, :3]) * tail[:, None], 1 - tail])


def by_multiplier(theta, returns):
    tail = (-returns @ theta[:4] > theta[4]) / 0.05
    budget = np.full(len(returns), theta[:4].sum() - 1)
    return np.column_stack([-returns * tail[:, None] - theta[5], 1 - tail, budget])


@pytest.mark.parametrize("method", ["newton", "averaged"])
@pytest.mark.parametrize(("field", "size", "free"), [(by_elimination, 3, 1), (by_multiplier, 4, 2)])
def test_the_long_only_portfolio_of_least_shortfall(field, size, free, method):
    weights, value_at_risk = least_shortfall()
    factor = np.linalg.cholesky(COVARIANCE)
    bounds = Box([0] * size + [-np.inf] * free, [1] * size + [np.inf] * free)
    for seed in range(3):
        root = find_root(
            field,
            lambda rng, n: MEANS + rng.standard_normal((n, 4)) @ factor.T,
            300_000,
            [0.25] * size + [0] * free,
            method=method,
            bounds=bounds,
            seed=seed,
        )
        assert root.at_bound
        assert root.estimate[2] == 0
        gaps = np.abs(root.estimate[: size + 1] - [*weights[:size], value_at_risk])
        assert not (gaps > 3.5 * root.std_error[: size + 1]).any()
        assert np.nanmax(root.std_error) < 0.005


def test_a_portfolio_that_starts_from_nothing():
    factor, bounds = np.linalg.cholesky(COVARIANCE), Box([0] * 4 + [-9] * 2, [1] * 4 + [9] * 2)

    def sample(rng, n):
        return MEANS + rng.standard_normal((n, 4)) @ factor.T

    root = find_root(by_multiplier, sample, 50_000, np.zeros(6), bounds=bounds, seed=0)
    assert root.at_bound
    assert_allclose(root.estimate[:4], least_shortfall()[0], atol=0.03)


def test_a_root_within_the_bounds_is_found_from_a_corner():
    root = find_root(
        lambda theta, x: np.column_stack([theta[1] - x, x * x - theta[0]]),
        lambda rng, n: rng.normal(5, 1, n),
        50_000,
        [0, 0],
        bounds=sacpp.Box(0, np.inf),
        seed=0,
    )
    assert root.converged
    assert (np.abs(root.estimate - [26, 5]) < 3 * root.std_error).all()
