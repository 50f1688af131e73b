"""The textbook methods of `find_root` and the learner, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sacpp
from reference import chaos as reference
from sacpp import PowerGrowth, PowerStep, fields

STEP = PowerStep(0.8, 0.7)


def shortfall(theta, x, w=None):
    v, s = theta[..., 0], theta[..., 1]
    return np.column_stack([(x <= v) - 0.8, s - v - np.maximum(x - v, 0) / 0.2])


def median(theta, x, w=None):
    return (theta - x) / np.linalg.norm(theta - x, axis=1, keepdims=True)


FIELDS = {
    "mean": (fields.Mean(), lambda theta, x, w=None: theta - x, (), 1),
    "quantile": (fields.Quantile(0.3), lambda theta, x, w=None: (x <= theta) - 0.3, (), 1),
    "shortfall": (fields.ExpectedShortfall(0.8), shortfall, (), 2),
    "median": (fields.GeometricMedian(), median, (3,), 3),
}


class Recorder:
    """A sampler that keeps what it was asked and what it drew."""

    def __init__(self, shape):
        self.shape, self.w, self.x = shape, [], []

    def __call__(self, rng, w):
        self.w.append(w)
        self.x.append(1 + rng.standard_normal((w if np.isscalar(w) else len(w), *self.shape)))
        return self.x[-1]


@pytest.mark.parametrize("method", ["sgd", "averaged"])
@pytest.mark.parametrize("batch", [PowerGrowth(1, 0), PowerGrowth(7, 0), PowerGrowth(1.5, 0.6)])
@pytest.mark.parametrize(("built_in", "formula", "shape", "size"), FIELDS.values(), ids=FIELDS)
def test_find_root_equals_the_reference(built_in, formula, shape, size, batch, method):
    theta0 = np.zeros(size) if size > 1 else 0.0
    for field in (built_in, formula):
        sample = Recorder(shape)
        root = sacpp.find_root(
            field, sample, 1200, theta0, method=method, step=STEP, batch=batch, seed=1
        )
        sizes = batch(np.arange(1202))
        path = reference.root_iterates(
            formula, np.concatenate(sample.x), theta0, lambda t: 0.8 * t**-0.7, sizes.item
        )
        assert_allclose(
            root.estimate, path[-1] if method == "sgd" else path.mean(axis=0), atol=1e-10
        )
        assert root.n_draws == 1200


@pytest.mark.parametrize(
    ("bounds", "project"),
    [
        (sacpp.Box(0, [0.5, 2]), lambda theta: np.clip(theta, 0, [0.5, 2])),
        (sacpp.Ball(1), lambda theta: theta / max(1, np.linalg.norm(theta))),
    ],
)
def test_the_trace_is_the_projected_path(bounds, project):
    sample = Recorder((2,))
    root = sacpp.find_root(
        fields.Mean(), sample, 500, method="sgd", step=STEP, bounds=bounds, seed=0
    )
    path = reference.root_iterates(np.subtract, sample.x[0], np.zeros(2), STEP, project=project)
    assert_allclose(root.trace, path[root.trace_draws - 1], atol=1e-10)


BASES = {
    "trigonometric": (sacpp.Trigonometric(), reference.trigonometric_values, False),
    "legendre": (sacpp.Legendre(), reference.legendre_values, False),
    "hermite": (sacpp.Hermite(), reference.hermite_values, True),
}


@pytest.mark.parametrize("name", FIELDS)
@pytest.mark.parametrize("power", [0, 0.4])
@pytest.mark.parametrize(("basis", "values", "weighted"), BASES.values(), ids=BASES)
def test_the_learner_equals_the_reference_in_any_chunks(basis, values, weighted, power, name):
    built_in, formula, shape, size = FIELDS[name]
    options = {
        "step": PowerStep(0.3, 0.7),
        "truncation": PowerGrowth(1, 0.3),
        "batch": PowerGrowth(1, power),
    }
    schedules = (lambda t: 0.3 * t**-0.7, lambda t: int(t**0.3), lambda t: int(t**power))
    sample = Recorder(shape)
    learner = sacpp.ChaosLearner(built_in, sample, basis, method="sgd", seed=0, **options)
    learner.run(337)
    last = learner.run(763)
    w, x = np.concatenate(sample.w), np.concatenate(sample.x)
    path = reference.learner_iterates(formula, x, w, values, *schedules, size, weighted)
    terms = path.shape[1]
    assert_allclose(last.coefficients[:terms], path[-1], atol=1e-10)

    told = sacpp.ChaosLearner(
        formula, None, basis, np.zeros(size).squeeze(), method="averaged", **options
    )
    for rows in np.split(np.arange(len(w)), [1, 2, 50, 700]):
        told.tell(w[rows], x[rows])
    assert_allclose(told.expansion.coefficients[:terms], path.mean(axis=0), atol=1e-10)


@pytest.mark.parametrize(
    ("bounds", "option"),
    [(sacpp.Ball(0.7), {"radius": 0.7}), (sacpp.Box(0, 0.9), {"box": (0, 0.9)})],
)
def test_the_learner_projects_as_the_reference(bounds, option):
    sample = Recorder(())
    learner = sacpp.ChaosLearner(
        fields.Mean(),
        sample,
        sacpp.Legendre(),
        method="sgd",
        step=STEP,
        truncation=3,
        bounds=bounds,
        seed=0,
    )
    e = learner.run(800)
    path = reference.learner_iterates(
        FIELDS["mean"][1],
        sample.x[0],
        sample.w[0],
        reference.legendre_values,
        STEP,
        lambda t: 3,
        lambda t: 1,
        **option,
    )
    assert_allclose(e.coefficients, path[-1], atol=1e-10)


def phi(w):
    return np.abs(0.8 + np.exp(np.sin(w)) / 4 - np.cosh(np.sin(w) ** 2)) * (1 + np.sin(2 * w))


@pytest.mark.parametrize(
    ("truncation", "noise", "expected"),
    [(PowerGrowth(1, 0.45), 0, 1.45e-6), (10, 0, 2.93e-4), (PowerGrowth(1, 0.45), 0.1, 1.1e-4)],
)
def test_the_lectures_problem(truncation, noise, expected):
    def field(theta, x, w):
        return (theta - x[:, 0]) * (1 + x[:, 1] * np.sin(theta - x[:, 0])) + x[:, 2]

    def sample(rng, w):
        return np.column_stack([phi(w), np.cos(phi(w)) / 2, noise * rng.standard_normal(len(w))])

    w = np.linspace(-np.pi, np.pi, 4096, endpoint=False)
    options = {"method": "sgd", "step": PowerStep(1, 0.875), "truncation": truncation}
    runs = [
        sacpp.ChaosLearner(field, sample, sacpp.Trigonometric(), seed=seed, **options).run(10_000)
        for seed in range(6)
    ]
    assert 1 / 1.3 < np.mean([(e(w) - phi(w)) ** 2 for e in runs]) / expected < 1.3


def test_the_learner_is_stable_on_hermite():
    def sample(rng, w):
        return np.exp(w / 2) + rng.standard_normal(len(w))

    options = {"method": "sgd", "step": PowerStep(1, 0.8), "truncation": PowerGrowth(1, 0.3)}
    e = sacpp.ChaosLearner(fields.Mean(), sample, sacpp.Hermite(), seed=0, **options).run(100_000)
    w, weights = sacpp.Hermite().quadrature(60)
    assert weights @ (e(w) - np.exp(w / 2)) ** 2 < 4e-3


def test_several_inputs_start_with_their_linear_terms():
    learner = sacpp.ChaosLearner(
        lambda theta, x, w: theta - w @ [1, 2, 3],
        None,
        [stats.norm()] * 3,
        method="sgd",
        step=0.1,
        truncation=0,
        seed=0,
    )
    e = learner.run(2000)
    assert e.multi_indices.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert_allclose(e.coefficients, [0, 1, 2, 3], atol=1e-8)


def normal(rng, n):
    return rng.standard_normal(n if np.isscalar(n) else len(n))


def cubic(theta, x, w=0):
    return theta**3 - 8 - w + x


def test_divergence_is_an_error_and_stabilisation_cures_it():
    options = {"method": "sgd", "step": PowerStep(1, 0.7), "seed": 0}
    with pytest.raises(sacpp.DivergenceError):
        sacpp.find_root(cubic, normal, 5000, **options)
    root = sacpp.find_root(cubic, normal, 5000, stabilize=True, **options)
    assert root.restarts > 0
    assert abs(root.estimate - 2) < 3 * root.std_error < 0.05

    learner = sacpp.ChaosLearner(cubic, normal, sacpp.Legendre(), truncation=2, **options)
    with pytest.raises(sacpp.DivergenceError):
        learner.run(5000)
    assert np.isfinite(learner.expansion.coefficients).all()
    e = sacpp.ChaosLearner(
        cubic, normal, sacpp.Legendre(), truncation=2, stabilize=True, **options
    ).run(10_000)
    assert e(1.0) == pytest.approx(9 ** (1 / 3), abs=0.05)


@pytest.mark.parametrize("method", ["sgd", "averaged"])
def test_a_recursion_that_has_not_arrived_says_so(method):
    root = sacpp.find_root(
        fields.Quantile(0.5),
        lambda rng, n: 1e6 + normal(rng, n),
        20_000,
        method=method,
        step=STEP,
        seed=0,
    )
    assert not root.converged
    assert root.std_error == np.inf


def test_averaging_scales_itself():
    root = sacpp.find_root(
        fields.Quantile(0.9),
        lambda rng, n: 1e6 + 1e3 * normal(rng, n),
        100_000,
        method="averaged",
        seed=0,
    )
    assert abs(root.estimate - stats.norm(1e6, 1e3).ppf(0.9)) < 3 * root.std_error < 25
    learner = sacpp.ChaosLearner(
        fields.Quantile(0.9),
        lambda rng, w: 1e6 * w * normal(rng, w),
        stats.uniform(1, 1),
        method="averaged",
        seed=0,
    )
    assert learner.run(300_000).mean == pytest.approx(1.5e6 * stats.norm.ppf(0.9), rel=0.01)


def test_built_in_fields_can_be_called():
    x = np.array([0.0, 2.0, 5.0])
    assert_allclose(fields.Quantile(0.3)(2, x), [0.7, 0.7, -0.3])
    assert_allclose(fields.ExpectedShortfall(0.8)([1, 3], x), shortfall(np.array([1, 3]), x))
    assert_allclose(fields.GeometricMedian()([1, 1], [[1, 1], [1, 3]]), [[0, 0], [0, -1]])
