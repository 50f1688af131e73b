"""Problems whose root theta(w) is known, for the study of the learner's silent misses."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special, stats

import sacpp
from chaos_problems import PROBLEMS
from sacpp.fields import ExpectedShortfall, Mean, Quantile

Array = np.ndarray
UNIT = stats.uniform(-1, 2)
POINTS = 256  # At which theta(w) is compared.


@dataclass(frozen=True)
class Problem:
    """`settled` is a budget from which a warning is a false alarm. It is fixed by a rule, and not
    from results: 30 deciding events and 100 draws an input, or 3,000 autocorrelation times of the
    slowest chain. A problem with no finite variance has none."""

    name: str
    field: Any
    sample: Any
    laws: Any
    exact: Callable[[Array], Array]
    settled: float = 0
    options: dict[str, Any] = field(default_factory=dict)


@np.errstate(all="ignore")
def outcomes(problem: Problem, seeds: int, budgets: Sequence[int], method: str) -> Array:
    """For each budget and seed: warned; the shares of theta(w) and of the mean that are silently
    missed; and whether the mean, or theta(w) in root mean square, is silently 5 errors off."""
    several = isinstance(problem.laws, list)
    laws = problem.laws if several else [problem.laws]
    levels = stats.qmc.Sobol(len(laws), seed=0).random(2**18)
    w = np.column_stack([law.ppf(u) for law, u in zip(laws, levels.T, strict=True)])
    w = w if several else w[:, 0]
    exact = problem.exact(w)
    mean, w, exact = exact.mean(axis=0), w[:POINTS], exact[:POINTS]
    bases = [sacpp.basis_for(law) for law in laws]
    found = np.zeros((len(budgets), seeds, 4))
    for seed in range(seeds):
        learner = sacpp.ChaosLearner(
            problem.field,
            problem.sample,
            bases if several else bases[0],
            method=method,
            seed=seed,
            **problem.options,
        )
        for k, budget in enumerate(budgets):
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", sacpp.ConvergenceWarning)
                    e = learner.run(budget - learner.n_draws)
            except sacpp.DivergenceError:
                e = None
            if e is None or e.warning:
                found[k, seed, 0] = 1
                continue
            curve, centre = (
                abs(e(w) - exact) / e.std_error(w),
                abs(e.mean - mean) / e.mean_std_error,
            )
            # The worst entry of theta counts. A NaN is a miss.
            found[k, seed, 1] = np.max(np.mean(~(curve <= 1.96), axis=0))
            found[k, seed, 2] = np.ravel(~(centre <= 1.96))[-1]
            found[k, seed, 3] = not max(np.max(centre), np.sqrt(np.mean(curve**2))) <= 5
    return found


def normal(rng: np.random.Generator, w: Array) -> Array:
    return rng.standard_normal(len(w))


def noisy(name: str, laws: Any, theta: Callable[[Array], Array]) -> Problem:
    return Problem(name, Mean(), lambda rng, w: theta(w) + normal(rng, w), laws, theta)


def quantile_problem(k: int) -> Problem:
    p = PROBLEMS[k]
    name = f"{p.level} quantile, {p.name}"
    return Problem(name, Quantile(p.level), p.sample, p.laws, p.exact, 30 / (1 - p.level))


def pareto_shortfall(low: float, high: float, level: float, settled: float) -> Problem:
    def exact(a: Array) -> Array:
        return (1 - level) ** (-1 / a[:, None]) * np.column_stack([a / a, a / (a - 1)])

    return Problem(
        f"{level} shortfall, Pareto of index {low} to {high}",
        ExpectedShortfall(level),
        lambda rng, a: rng.random(len(a)) ** (-1 / a),
        stats.uniform(low, high - low),
        exact,
        settled,
    )


def lindley(rng: np.random.Generator, theta: Array, x: Array, load: Array) -> Array:
    service, gap = rng.standard_exponential((2, len(x)))
    return np.maximum(x + service - gap / load, 0)


def queue(name: str, field: Any, low: float, high: float, exact: Any) -> Problem:
    memory = 4 / (1 - high) ** 2
    law = stats.uniform(low, high - low)
    return Problem(name, field, None, law, exact, 3000 * memory, {"transition": lindley})


def vasicek(z: Array, w: Array) -> Array:
    """The loss of a large loan book, given its default probability and correlation."""
    return special.ndtr((special.ndtri(w[:, 0]) + np.sqrt(w[:, 1]) * z) / np.sqrt(1 - w[:, 1]))


def latent_gibbs(rng: np.random.Generator, theta: Array, z: Array, y: Array) -> Array:
    """z ~ N(theta, 1) and y ~ N(z, 1): a slow sampler of z given y."""
    centre = (theta + y) / 2
    return centre + 0.8 * (z - centre) + np.sqrt(0.18) * normal(rng, y)


DEVELOPMENT = [
    quantile_problem(0),
    quantile_problem(2),
    quantile_problem(4),
    quantile_problem(5),
    pareto_shortfall(1.5, 3, 0.99, np.inf),
    Problem(
        "0.975 shortfall, normal of uncertain scale",
        ExpectedShortfall(0.975),
        lambda rng, w: w * normal(rng, w),
        stats.uniform(1, 1),
        lambda w: np.outer(w, [1.959964, 2.337803]),
        1200,
    ),
    Problem(
        "Log-rate of rare Poisson counts",
        lambda theta, x, w: np.exp(theta) - x,
        lambda rng, w: rng.poisson(np.exp(w - 4)),
        UNIT,
        lambda w: w - 4,
        1400,
    ),
    Problem(
        "Logit of a default probability",
        lambda theta, x, w: special.expit(theta) - x,
        lambda rng, w: rng.random(len(w)) < special.expit(w - 3),
        UNIT,
        lambda w: w - 3,
        600,
    ),
    Problem(
        "Failure probability near 1e-4",
        Mean(),
        lambda rng, w: normal(rng, w) > 3.7 + w / 5,
        UNIT,
        lambda w: special.ndtr(-3.7 - w / 5),
        2.5e5,
    ),
    Problem(
        "Failure rate by maximum likelihood",
        lambda rate, x, w: 1 / rate - x,
        lambda rng, w: rng.exponential(np.exp(-w)),
        UNIT,
        np.exp,
        options={"theta0": 1.0},
    ),
    queue(
        "M/M/1 wait, 0.95 quantile, load to 0.9",
        Quantile(0.95),
        0.5,
        0.9,
        lambda load: np.log(load / 0.05) / (1 - load),
    ),
    queue("M/M/1 wait, mean, load to 0.7", Mean(), 0.3, 0.7, lambda load: load / (1 - load)),
    Problem(
        "Latent normal mean by stochastic EM",
        lambda theta, z, y: theta - z,
        None,
        UNIT,
        lambda y: y,
        27_000,
        {"transition": latent_gibbs},
    ),
    noisy("Mean, slow decay, normal input", stats.norm(), lambda w: np.sqrt(1 + w * w)),
    noisy("Mean, slow decay, gamma input", stats.gamma(2), np.log1p),
    noisy("Mean, three inputs", [UNIT] * 3, lambda w: np.exp(w[:, 0] * w[:, 1]) + w[:, 2]),
    Problem(
        "0.999 quantile, Vasicek's loan book, `noise=`",
        Quantile(0.999),
        vasicek,
        [stats.uniform(0.005, 0.015), stats.uniform(0.1, 0.15)],
        lambda w: vasicek(special.ndtri(0.999), w),
        1e5,
        {"noise": stats.norm()},
    ),
    Problem(
        "Median of Poisson counts",
        Quantile(0.5),
        lambda rng, w: rng.poisson(w),
        stats.uniform(2, 3),
        lambda w: stats.poisson.median(w),
        np.inf,
    ),
    Problem(
        "0.98 quantile, Gumbel flood",
        Quantile(0.98),
        lambda rng, w: rng.gumbel(w[:, 0], w[:, 1]),
        [stats.norm(10, 1), stats.gamma(16, scale=1 / 8)],
        lambda w: w[:, 0] - w[:, 1] * np.log(-np.log(0.98)),
        1500,
    ),
    Problem(
        "Stress above strength, four inputs",
        Mean(),
        lambda rng, w: w[:, 0] + np.hypot(w[:, 2], w[:, 3]) * normal(rng, w) > w[:, 1],
        [stats.norm(3, 0.2), stats.norm(5, 0.2), stats.uniform(0.6, 0.4), stats.uniform(0.6, 0.4)],
        lambda w: special.ndtr((w[:, 0] - w[:, 1]) / np.hypot(w[:, 2], w[:, 3])),
        700,
    ),
    Problem(
        "0.999 quantile, exponential",
        Quantile(0.999),
        lambda rng, w: rng.exponential(w),
        stats.uniform(1, 2),
        lambda w: w * np.log(1000),
        3e4,
    ),
    Problem(
        "Log-rate of counts, from -6 to -1",
        lambda theta, x, w: np.exp(theta) - x,
        lambda rng, w: rng.poisson(np.exp(w)),
        stats.uniform(-6, 5),
        lambda w: w,
        1e4,
    ),
    Problem(
        "Flat root", lambda theta, x, w: (theta - w) ** 3 + x, normal, UNIT, lambda w: w, np.inf
    ),
    Problem(
        "No root",
        lambda theta, x, w: np.exp(-theta) + x,
        normal,
        UNIT,
        lambda w: w * np.nan,
        np.inf,
    ),
]

# These were chosen only after the method was settled.
HELD_OUT = [
    Problem(
        "0.05 quantile, Weibull life of uncertain shape",
        Quantile(0.05),
        lambda rng, w: w[:, 1] * rng.weibull(w[:, 0]),
        [stats.uniform(1.5, 2), stats.lognorm(0.2)],
        lambda w: w[:, 1] * (-np.log(0.95)) ** (1 / w[:, 0]),
        600,
    ),
    Problem(
        "Call option of uncertain volatility",
        Mean(),
        lambda rng, s: np.maximum(np.exp(s * normal(rng, s) - s * s / 2) - 1, 0),
        stats.beta(2, 5, 0.1, 0.6),
        lambda s: 2 * special.ndtr(s / 2) - 1,
    ),
    Problem(
        "0.95 shortfall, lognormal",
        ExpectedShortfall(0.95),
        lambda rng, s: np.exp(s * normal(rng, s)),
        stats.uniform(0.2, 0.6),
        lambda s: np.column_stack(
            [np.exp(1.644854 * s), np.exp(s * s / 2) * special.ndtr(s - 1.644854) / 0.05]
        ),
        600,
    ),
    Problem(
        "Entropic risk",
        lambda theta, x, w: 1 - np.exp(x - theta),
        lambda rng, s: s * normal(rng, s),
        stats.uniform(0.3, 0.7),
        lambda s: s * s / 2,
    ),
    Problem(
        "Probit of a dose's response",
        lambda theta, x, w: special.ndtr(theta) - x,
        lambda rng, w: normal(rng, w) < np.log(w) - 0.5,
        stats.uniform(0.5, 2.5),
        lambda w: np.log(w) - 0.5,
    ),
    Problem(
        "Compound Poisson claims, mean",
        Mean(),
        lambda rng, w: rng.gamma(rng.poisson(w[:, 0]), w[:, 1]),
        [stats.gamma(4, scale=0.5), stats.lognorm(0.3)],
        lambda w: w[:, 0] * w[:, 1],
    ),
    Problem(
        "0.9 quantile of an autoregression",
        Quantile(0.9),
        None,
        stats.uniform(0, 0.8),
        lambda r: 1.281552 / np.sqrt(1 - r * r),
        27_000,
        {"transition": lambda rng, theta, x, r: r * x + normal(rng, r)},
    ),
    Problem(
        "0.995 quantile, Frechet loss",
        Quantile(0.995),
        lambda rng, a: rng.standard_exponential(len(a)) ** (-1 / a),
        stats.uniform(2.5, 2.5),
        lambda a: (-np.log(0.995)) ** (-1 / a),
        6000,
    ),
    Problem(
        "Stop-loss premium of an exponential claim",
        Mean(),
        lambda rng, w: np.maximum(rng.exponential(w[:, 0]) - w[:, 1], 0),
        [stats.uniform(0.8, 0.7), stats.uniform(2, 2)],
        lambda w: w[:, 0] * np.exp(-w[:, 1] / w[:, 0]),
        400,
    ),
    Problem(
        "Log-hazard from failures within a mission",
        lambda theta, x, w: -np.expm1(-np.exp(theta)) - x,
        lambda rng, w: rng.standard_exponential(len(w)) < np.exp(w),
        stats.norm(-3, 0.5),
        lambda w: w,
        600,
    ),
    Problem(
        "Failure of a parallel pair",
        Mean(),
        lambda rng, w: (rng.random(w.shape) < w).all(axis=1),
        [stats.beta(4, 26), stats.beta(3, 17)],
        lambda w: w[:, 0] * w[:, 1],
        1500,
    ),
    Problem(
        "Gamma shape by maximum likelihood",
        lambda shape, x, w: special.digamma(shape) - np.log(x),
        lambda rng, w: rng.gamma(w),
        stats.uniform(0.5, 4),
        lambda w: w,
        options={"theta0": 1.0},
    ),
    Problem(
        "M/D/1 wait, chance of none",
        lambda theta, x, load: theta - (x == 0),
        None,
        stats.uniform(0.3, 0.5),
        lambda load: 1 - load,
        3e5,
        {"transition": lambda rng, theta, x, r: np.maximum(x + 1 - rng.exponential(1 / r), 0)},
    ),
]
