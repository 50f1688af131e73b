"""The accuracy of roots and expansions. Arguments pick studies: roots, learner, laws."""

import math
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import harness

# isort: split
import chaospy
import numpy as np
import openturns as ot
from scipy import stats

import sacpp
from chaos_problems import PROBLEMS, Array, Problem
from sacpp.fields import Mean, Quantile

DRAWS = 1_000_000
ot.TBB.Disable()
ot.Log.Show(ot.Log.NONE)


def roots(n: int = 400_000, runs: int = 200) -> None:
    def row(
        name: str, field: Any, sample: Any, truth: Any, efficient: Any, theta0: Any = 0.0
    ) -> None:
        found = [sacpp.find_root(field, sample, n, theta0, seed=seed) for seed in range(runs)]
        errors = np.array([root.estimate for root in found]) - truth
        low, high = np.moveaxis([root.conf_int() for root in found], -1, 0)
        ratio = np.max(np.sqrt(n * np.mean(errors**2, axis=0)) / efficient)
        harness.print_row(name, f"{ratio:.2f}", f"{np.mean((low <= truth) & (truth <= high)):.1%}")

    harness.print_header("Root", "RMSE over the efficient error", "95% intervals cover")
    for name, law, level in (
        ("normal", stats.norm(), 0.999),
        ("lognormal", stats.lognorm(1), 0.999),
        ("Cauchy", stats.cauchy(), 0.99),
        ("normal at scale 1e-7", stats.norm(3e-7, 1e-7), 0.01),
        ("Pareto at scale 1e8", stats.pareto(1.5, scale=1e8), 0.995),
    ):
        truth = law.ppf(level)
        row(
            f"{level} quantile of a {name}",
            lambda theta, x, level=level: (x <= theta) - level,
            lambda rng, n, law=law: law.rvs(n, random_state=rng),
            truth,
            math.sqrt(level * (1 - level)) / law.pdf(truth),
        )
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    slope, truth = turn @ np.diag([1e2, 1, -1e-2, 1e-4]) @ turn.T, np.array([1, -200, 3e3, 4])
    row(
        "Nonlinear, 4 entries, condition number 1e6",
        lambda theta, x: np.arcsinh(slope @ (theta - truth)) - x,
        lambda rng, n: rng.standard_normal((n, 4)),
        truth,
        np.linalg.norm(np.linalg.inv(slope), axis=1),
        np.zeros(4),
    )


def inner_quantiles(problem: Problem, rng: np.random.Generator, outer: int) -> tuple[Array, Array]:
    """Nested Monte Carlo's data, drawn directly: a uniform order statistic has a beta law."""
    inner = DRAWS // outer
    rank = math.ceil(problem.level * inner)
    w = problem.points(rng, outer)
    return w, problem.model(problem.noise.ppf(rng.beta(rank, inner + 1 - rank, outer)), w)


def nested_errors(problem: Problem, w: Array, runs: int) -> tuple[float, int, int]:
    """The least mean squared error over splits and degrees, with that split and degree."""
    inputs = len(problem.laws)
    bases = [sacpp.basis_for(law) for law in problem.laws]
    top = {1: 10, 2: 7, 3: 5, 4: 6}.get(inputs, 4)
    indices = np.array(
        sorted((k for k in np.ndindex((top + 1,) * inputs) if sum(k) <= top), key=sum)
    )

    def design(points: Array) -> Array:
        tables = zip(bases, points.T, indices.T, strict=True)
        return math.prod(basis.evaluate(column, top + 1)[:, k] for basis, column, k in tables)

    rng, errors, test, truth = (
        np.random.default_rng(1),
        defaultdict(list),
        design(w),
        problem.exact(w),
    )
    for outer in 2 ** np.arange(4, 13):
        for _ in range(runs):
            points, y = inner_quantiles(problem, rng, outer)
            values = design(points)
            gram, moments = values.T @ values, values.T @ y
            for degree in range(1, top + 1):
                if 1.5 * (terms := math.comb(inputs + degree, degree)) < outer:
                    fit = test[:, :terms] @ np.linalg.solve(gram[:terms, :terms], moments[:terms])
                    errors[int(outer), degree].append(np.mean((fit - truth) ** 2))
    return min((float(np.mean(found)), *setting) for setting, found in errors.items())


def peer_errors(problem: Problem, w: Array, outer: int, degree: int, runs: int) -> Array:
    """chaospy's least squares at the best degree, and OpenTURNS's sparse fit from two above it."""
    inputs, errors = len(problem.laws), []
    centre, spread = w.mean(axis=0), w.std(axis=0)
    polynomials = chaospy.generate_expansion(degree, chaospy.Iid(chaospy.Normal(), inputs))
    marginals = [ot.Distribution(ot.SciPyDistribution(law)) for law in problem.laws]
    family = ot.OrthogonalProductPolynomialFactory(
        [ot.StandardDistributionPolynomialFactory(law) for law in marginals]
    )
    terms = ot.FixedStrategy(family, math.comb(inputs + degree + 2, inputs))
    selection = ot.LeastSquaresStrategy(ot.LeastSquaresMetaModelSelectionFactory())
    for seed in range(runs):
        points, y = inner_quantiles(problem, np.random.default_rng(seed), outer)
        dense = chaospy.fit_regression(polynomials, ((points - centre) / spread).T, y)
        sparse = ot.FunctionalChaosAlgorithm(
            points, y[:, None], family.getMeasure(), terms, selection
        )
        sparse.run()
        fits = dense(*((w - centre) / spread).T), np.ravel(sparse.getResult().getMetaModel()(w))
        errors.append(np.mean((np.array(fits) - problem.exact(w)) ** 2, axis=1))
    return np.mean(errors, axis=0)


def learner() -> None:
    harness.print_header(
        "Problem", "Inputs", "Nested", "chaospy", "OpenTURNS", "Learner", "With `noise=`"
    )
    ratios = []
    for problem in PROBLEMS:
        w = problem.points(np.random.default_rng(0), 3000)
        runs = 30 if len(problem.laws) < 3 else 6
        best, outer, degree = nested_errors(problem, w, runs)
        bases, errors = (
            [sacpp.basis_for(law) for law in problem.laws],
            list(peer_errors(problem, w, outer, degree, runs // 2)),
        )
        for sample, noise, count in (
            (problem.sample, None, runs),
            (problem.model, problem.noise, runs // 2),
        ):
            learners = (
                sacpp.ChaosLearner(Quantile(problem.level), sample, bases, noise=noise, seed=seed)
                for seed in range(count)
            )
            errors.append(
                np.mean([(each.run(DRAWS)(w) - problem.exact(w)) ** 2 for each in learners])
            )
        ratios.append(np.array(errors) / best)
        harness.print_row(
            problem.name, len(bases), f"{best:.1e}", *(f"{ratio:.2g}" for ratio in ratios[-1])
        )
    harness.print_row("Geometric mean", "", "", *(f"{ratio:.2g}" for ratio in stats.gmean(ratios)))


def noisy_mean(
    theta: Callable[[Array], Array], sd: float, basis: Any, seed: int
) -> sacpp.ChaosExpansion:
    def sample(rng: np.random.Generator, w: Array) -> Array:
        return theta(w) + sd * rng.standard_normal(len(w))

    return sacpp.ChaosLearner(Mean(), sample, basis, seed=seed).run(500_000)


def laws(runs: int = 20) -> None:
    def theta(w: Array) -> Array:
        return np.sqrt(1 + w * w)

    def ishigami(w: Array) -> Array:
        return np.sin(w[:, 0]) * (1 + 0.1 * w[:, 2] ** 4) + 7 * np.sin(w[:, 1]) ** 2

    harness.print_header("Input", "Mean, worst error", "Variance, worst error")
    observed = np.random.default_rng(0).lognormal(0, 0.8, 3000)
    for name, law in {
        "Normal": stats.norm(1, 0.5),
        "Lognormal": stats.lognorm(0.5),
        "Weibull": stats.weibull_min(0.7),
        "Beta": stats.beta(0.5, 2),
        "Poisson": stats.poisson(4),
        "3,000 observed values": observed,
    }.items():
        expect = (lambda f: f(observed).mean()) if law is observed else law.expect
        mean = expect(theta)
        variance = expect(lambda w, mean=mean: (theta(w) - mean) ** 2)
        found = [noisy_mean(theta, math.sqrt(variance), law, seed) for seed in range(runs)]
        worst = np.abs([(e.mean / mean - 1, e.variance / variance - 1) for e in found]).max(axis=0)
        harness.print_row(name, *(f"{error:.2%}" for error in worst))
    indices = [
        noisy_mean(ishigami, 2, [sacpp.Legendre(-np.pi, np.pi)] * 3, seed).sobol()
        for seed in range(runs)
    ]
    exact = [[0.313905, 0.442411, 0], [0.557589, 0.442411, 0.243684]]
    worst = np.abs(np.array([(s.first, s.total) for s in indices]) - exact).max()
    print(f"\nIshigami's Sobol indices, worst error: {worst:.4f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", sacpp.ConvergenceWarning)
    for study in (roots, learner, laws):
        if study.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            study()
