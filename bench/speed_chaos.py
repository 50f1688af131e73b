"""The speed of roots and expansions beside their peers: python bench/speed_chaos.py [filter]"""

import math
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import harness

# isort: split
import chaospy
import numba
import numpy as np
import openturns as ot
from scipy import stats

import sacpp
from sacpp.fields import ExpectedShortfall, Mean, Quantile

ot.TBB.Disable()
RNG = np.random.default_rng(0)


def dense_expansion(inputs: int, terms: int) -> sacpp.ChaosExpansion:
    def sample(rng: np.random.Generator, w: np.ndarray) -> np.ndarray:
        return np.exp(w.reshape(len(w), -1).mean(axis=1)) + rng.standard_normal(len(w))

    basis = sacpp.Legendre() if inputs == 1 else [sacpp.Legendre()] * inputs
    return sacpp.ChaosLearner(Mean(), sample, basis, truncation=terms - 1, seed=0).run(200_000)


def peers_of(e: sacpp.ChaosExpansion, degree: int) -> tuple[Any, Any, Any]:
    """Expansions with the same terms, in chaospy (with its law) and OpenTURNS."""
    terms, inputs = e.multi_indices.shape
    w = RNG.uniform(-1, 1, (4 * terms, inputs))
    law = chaospy.Iid(chaospy.Uniform(-1, 1), inputs)
    polynomial = chaospy.fit_regression(chaospy.generate_expansion(degree, law), w.T, e(w))
    family = ot.OrthogonalProductPolynomialFactory([ot.LegendreFactory()] * inputs)
    uniform = ot.JointDistribution([ot.Uniform()] * inputs)
    fit = ot.FunctionalChaosAlgorithm(w, e(w)[:, None], uniform, ot.FixedStrategy(family, terms))
    fit.run()
    return polynomial, law, fit.getResult()


def expansion_jobs() -> Iterator[harness.Job]:
    e = dense_expansion(1, 21)
    for n, target in ((1, 1), (100, 1), (10_000, 3), (1_000_000, 3)):
        w = RNG.uniform(-1, 1, n)
        legval = partial(np.polynomial.legendre.legval, w, e.coefficients)
        yield harness.Job(
            f"Evaluate 21 terms at {n:,} points", n, partial(e, w), {"legval": legval}, target
        )
    w = RNG.uniform(-1, 1, 100_000)
    legvander = partial(np.polynomial.legendre.legvander, w, 20)
    yield harness.Job(
        "Basis values, 21 terms",
        len(w),
        partial(sacpp.Legendre().evaluate, w, 21),
        {"legvander": legvander},
    )
    for inputs, degree in ((3, 6), (6, 3)):
        e = dense_expansion(inputs, math.comb(inputs + degree, degree))
        yield from product_jobs(e, *peers_of(e, degree))


def product_jobs(
    e: sacpp.ChaosExpansion, polynomial: Any, law: Any, result: Any
) -> Iterator[harness.Job]:
    terms, inputs = e.multi_indices.shape
    size = f"{inputs} inputs, {terms} terms"
    w = RNG.uniform(-1, 1, (20_000, inputs))
    model, points = result.getMetaModel(), ot.Sample(w)
    peers = {"chaospy": lambda: polynomial(*w.T), "OpenTURNS": lambda: model(points)}
    yield harness.Job(f"Evaluate {size}", len(w), partial(e, w), peers, 50)

    def sobol() -> object:
        indices = ot.FunctionalChaosSobolIndices(result)
        return [(indices.getSobolIndex(i), indices.getSobolTotalIndex(i)) for i in range(inputs)]

    yield harness.Job(f"`sobol`, {size}", 1, e.sobol, {"OpenTURNS": sobol})
    peers = {
        "chaospy": lambda: chaospy.Perc(polynomial, 95, law, sample=2**16),
        "OpenTURNS": lambda: model(result.getDistribution().getSample(2**16)).computeQuantile(0.95),
    }
    yield harness.Job(
        f"`quantile` by 65,536 points, {size}", 1, lambda: e.__copy__().quantile(0.95), peers
    )


def field(theta: float, x: float, w: float) -> float:
    return theta - w * w


jitted = numba.njit(field)


@numba.njit(fastmath=True)
def numba_learner(n: int, growth: float) -> np.ndarray:
    """The textbook loop, with the trigonometric basis by its recurrence."""
    u, b = np.zeros(int(n**growth) + 2), np.ones(int(n**growth) + 2)
    for t in range(1, n + 1):
        last, w = int(t**growth), np.random.uniform(-np.pi, np.pi)  # noqa: NPY002
        c1, s1 = np.cos(w), np.sin(w)
        c, s = np.sqrt(2) * c1, np.sqrt(2) * s1
        for k in range(1, last + 1, 2):
            b[k], b[k + 1] = c, s
            c, s = c * c1 - s * s1, s * c1 + c * s1
        theta = 0.0
        for k in range(last + 1):
            theta += u[k] * b[k]
        move = t**-0.875 * jitted(theta, 0.0, w)
        for k in range(last + 1):
            u[k] -= move * b[k]
    return u


def textbook_jobs() -> Iterator[harness.Job]:
    compiled = numba.cfunc("float64(float64, float64, float64)")(field)
    for n, growth in ((100_000, 0.45), (1_000_000, 0.2)):

        def ours(n: int = n, growth: float = growth) -> object:
            schedules = {
                "step": sacpp.PowerStep(1, 0.875),
                "truncation": sacpp.PowerGrowth(1, growth),
            }
            return sacpp.ChaosLearner(
                compiled, None, sacpp.Trigonometric(), method="sgd", seed=0, **schedules
            ).run(n)

        numba_learner(10, growth)
        name = f"Textbook learner, compiled field, to {int(n**growth) + 1} terms"
        yield harness.Job(name, n, ours, {"numba": partial(numba_learner, n, growth)}, 2)


def simulator_share(name: str, run: Callable[[Any, int], object], simulator: Any, n: int) -> None:
    """The time spent inside the simulator, in the fastest of a few whole runs."""
    inside = 0.0

    def timed(*arguments: Any) -> Any:
        nonlocal inside
        start = time.perf_counter()
        x = simulator(*arguments)
        inside += time.perf_counter() - start
        return x

    runs = []
    for _ in range(max(3, min(20, 20_000_000 // n))):
        inside, start = 0.0, time.perf_counter()
        run(timed, n)
        runs.append((time.perf_counter() - start, inside))
    whole, inside = min(runs)
    verdict = "75%" + ("" if inside / whole >= 0.75 else ", missed")
    harness.print_row(name, n, 1e9 * whole / n, f"{inside / whole:.0%}", verdict)


def shares(only: str) -> None:
    def root(field: Any) -> Callable[[Any, int], object]:
        return lambda sample, n: sacpp.find_root(field, sample, n, seed=0)

    def learner(field: Any, laws: Any) -> Callable[[Any, int], object]:
        return lambda sample, n: sacpp.ChaosLearner(field, sample, laws, seed=0).run(n)

    def loss(rng: np.random.Generator, w: np.ndarray) -> np.ndarray:
        return np.exp(w * rng.standard_normal(len(w)))

    def three(rng: np.random.Generator, w: np.ndarray) -> np.ndarray:
        return w[:, 0] + np.exp(w[:, 1] * w[:, 2] * rng.standard_normal(len(w)))

    def lognormal(rng: np.random.Generator, n: int) -> np.ndarray:
        return np.exp(rng.standard_normal(n))

    sigma = sacpp.basis_for(stats.uniform(0.1, 0.5))
    harness.print_header("Default run", "Draws", "ns a draw", "Simulator's share", "Target")
    for name, run, simulator in (
        ("`find_root`, quantile", root(Quantile(0.99)), lognormal),
        ("`find_root`, field in NumPy", root(lambda theta, x: (x <= theta) - 0.99), lognormal),
        ("`find_root`, shortfall", root(ExpectedShortfall(0.99)), lognormal),
        ("Learner, quantile", learner(Quantile(0.99), sigma), loss),
        ("Learner, mean", learner(Mean(), sigma), loss),
        ("Learner, field in NumPy", learner(lambda theta, x, w: (x <= theta) - 0.99, sigma), loss),
        ("Learner, quantile, 3 inputs", learner(Quantile(0.99), [sigma] * 3), three),
    ):
        for n in (2_000_000, 20_000_000) if only in name else ():
            simulator_share(name, run, simulator, n)


if __name__ == "__main__":
    only = " ".join(sys.argv[1:])
    shares(only)
    harness.report((*expansion_jobs(), *textbook_jobs()), only)
