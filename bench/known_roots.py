"""Roots with known values, for `silent_misses.py`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import optimize, special, stats

from sacpp import Box
from sacpp.fields import ExpectedShortfall, GeometricMedian, Mean, Quantile

Rng = np.random.Generator
NEVER = math.inf


@dataclass(frozen=True)
class Problem:
    """`settled` is the budget from which a warning is a false one.

    It is set beforehand, by rule: the variance is finite, the expected count of tail events is at
    least 100, the slope is 10 standard errors from 0, and each chain runs for 100 autocorrelation
    times. `truth` is NaN if there is no root.
    """

    name: str
    field: Any
    sample: Any
    truth: Any
    settled: float
    options: dict[str, Any] = field(default_factory=dict)


def normal(rng: Rng, n: int) -> Any:
    return rng.standard_normal(n)


def chains(name: str, h: Any, move: Any, truth: Any, settled: float, **options: Any) -> Problem:
    return Problem(name, h, None, truth, settled, {"transition": move, **options})


def pareto_shortfall(index: float, settled: float) -> Problem:
    at_risk = 100 ** (1 / index)
    truth = [at_risk, at_risk * index / (index - 1) if index > 1 else math.nan]
    name = f"0.99 shortfall, Pareto of index {index}"
    return Problem(
        name, ExpectedShortfall(0.99), lambda rng, n: 1 + rng.pareto(index, n), truth, settled
    )


def lindley(load: float) -> Callable[[Rng, Any, Any], Any]:
    """The waiting time of an M/M/1 queue whose services have the mean 1."""

    def move(rng: Rng, theta: Any, x: Any) -> Any:
        service, gap = rng.standard_exponential((2, len(x)))
        return np.maximum(x + service - gap / load, 0)

    return move


def waiting_quantile(load: float, level: float) -> float:
    return math.log(load / (1 - level)) / (1 - load)


def normal_score(theta: Any, x: Any) -> Any:
    z = (x - theta[0]) / theta[1]
    return np.column_stack([z, z * z - 1]) / theta[1]


def vasicek(z: Any) -> Any:
    """The loss of a large credit portfolio: default probability 0.01, correlation 0.2."""
    return special.ndtr((special.ndtri(0.01) + math.sqrt(0.2) * z) / math.sqrt(0.8))


def compound_poisson(rng: Rng, n: int) -> Any:
    return rng.gamma(rng.poisson(2, n))


def compound_poisson_quantile(level: float) -> float:
    k = np.arange(1, 60)
    return optimize.brentq(
        lambda t: stats.poisson.pmf(k, 2) @ special.gammaincc(k, t) - (1 - level), 0, 99
    )


OBSERVED = np.random.default_rng(0).normal(3, math.sqrt(2), 20)


def latent_normals(rng: Rng, theta: Any, x: Any) -> Any:
    """Metropolis on each x, which is normal around theta and is observed with noise."""
    new = x + 1.5 * rng.standard_normal(x.shape)
    gain = (x - theta) ** 2 + (x - OBSERVED) ** 2 - (new - theta) ** 2 - (new - OBSERVED) ** 2
    return np.where(-2 * rng.standard_exponential(x.shape) < gain, new, x)


def normal_expectile(level: float) -> float:
    def excess(t: float) -> float:
        return stats.norm.pdf(t) - t * stats.norm.sf(t)

    return optimize.brentq(lambda t: level * excess(t) - (1 - level) * excess(-t), -9, 9)


LOGNORMAL_AT_RISK = math.exp(special.ndtri(0.975))

# The method was developed on these.
FIRST = [
    Problem("No root: exp(-theta) + x", lambda t, x: np.exp(-t) + x, normal, math.nan, NEVER),
    Problem(
        "Flat root: (theta - 1)^3 + x", lambda t, x: (t - 1) * (t - 1) ** 2 + x, normal, 1, NEVER
    ),
    Problem(
        "0.95 quantile of a loss that is 0 with probability 0.948",
        Quantile(0.95),
        lambda rng, n: (rng.random(n) > 0.948) * rng.lognormal(0, 1, n),
        math.exp(special.ndtri(0.002 / 0.052)),
        1e4,
    ),
    Problem("Failure probability of 1e-4", Mean(), lambda rng, n: rng.random(n) < 1e-4, 1e-4, 1e6),
    pareto_shortfall(0.9, NEVER),
    pareto_shortfall(1.5, NEVER),
    pareto_shortfall(3, 1e4),
    Problem(
        "0.975 shortfall of a lognormal",
        ExpectedShortfall(0.975),
        lambda rng, n: rng.lognormal(0, 1, n),
        [LOGNORMAL_AT_RISK, math.exp(0.5) * special.ndtr(1 - special.ndtri(0.975)) / 0.025],
        1e4,
    ),
    Problem(
        "0.999 quantile of Vasicek's credit loss",
        Quantile(0.999),
        lambda rng, n: vasicek(normal(rng, n)),
        vasicek(special.ndtri(0.999)),
        1e5,
    ),
    Problem(
        "0.99 quantile of compound Poisson claims",
        Quantile(0.99),
        compound_poisson,
        compound_poisson_quantile(0.99),
        1e4,
    ),
    Problem(
        "0.9 quantile of Poisson(20)", Quantile(0.9), lambda rng, n: rng.poisson(20, n), 26, 1e3
    ),
    Problem(
        "Ratio of means, with a denominator of 0.05 sd",
        lambda t, x: t * (0.05 + x[:, 0]) - (1 + x[:, 1]),
        lambda rng, n: rng.standard_normal((n, 2)),
        20,
        1e5,
    ),
    Problem(
        "Normal score, sd 5",
        normal_score,
        lambda rng, n: rng.normal(3, 5, n),
        [3, 5],
        1e3,
        {"theta0": [0, 1]},
    ),
    Problem(
        "0.9 expectile",
        lambda t, x: np.abs(0.9 - (x <= t)) * (t - x),
        normal,
        normal_expectile(0.9),
        1e3,
    ),
    Problem(
        "Two entries, flat along their sum",
        lambda t, x: np.array([(t[0] + t[1] - 2) ** 3, t[1] - t[0]]) + x,
        lambda rng, n: rng.standard_normal((n, 2)),
        [1, 1],
        NEVER,
        {"theta0": [0, 0]},
    ),
    Problem(
        "Fading: tanh(theta) - 0.98 + x",
        lambda t, x: np.tanh(t) - 0.98 + x,
        normal,
        math.atanh(0.98),
        1e6,
    ),
    Problem(
        "Lognormal mean, quasi-random", Mean(), np.exp, math.exp(0.5), 1e3, {"noise": stats.norm()}
    ),
    chains(
        "M/M/1 at load 0.95, 0.95 quantile",
        Quantile(0.95),
        lindley(0.95),
        waiting_quantile(0.95, 0.95),
        NEVER,
    ),
    chains("M/M/1 at load 0.7, mean wait", Mean(), lindley(0.7), 0.7 / 0.3, 1e5),
    chains(
        "Latent normals by Metropolis",
        lambda t, x: t - x,
        latent_normals,
        OBSERVED.mean(),
        1e5,
        x0=OBSERVED,
    ),
    chains(
        "Mean-field autoregression",
        Mean(),
        lambda rng, t, x: 0.9 * x + 0.1 * (t / 2 + 1) + rng.standard_normal(x.shape),
        2,
        1e5,
    ),
]


def call_payoff(volatility: Any, z: Any) -> Any:
    """Of a call for one year at the strike 1.3, on a price of 1."""
    return np.maximum(np.exp(volatility * z - volatility**2 / 2) - 1.3, 0)


def call_price(volatility: float) -> float:
    d = -math.log(1.3) / volatility + volatility / 2
    return special.ndtr(d) - 1.3 * special.ndtr(d - volatility)


def student_shortfall(dof: float, level: float) -> list[float]:
    at_risk = stats.t.ppf(level, dof)
    return [at_risk, stats.t.pdf(at_risk, dof) * (dof + at_risk**2) / ((dof - 1) * (1 - level))]


def replacement_field(age: Any, life: Any) -> Any:
    """The best age to replace a part of hazard rate 2 t, if a failure costs five times as much."""
    return 2 * age * np.minimum(life, age) - (life <= age) - 0.25


def replacement_age() -> float:
    return optimize.brentq(
        lambda t: t * math.sqrt(math.pi) * math.erf(t) + math.exp(-t * t) - 1.25, 0, 9
    )


def censored_weibull_score(theta: Any, life: Any) -> Any:
    """In the logarithms of the scale and the shape. The test ends at the time 0.8."""
    failed = life < 0.8
    z = np.exp(theta[1]) * (np.log(np.minimum(life, 0.8)) - theta[0])
    return np.column_stack([failed - np.exp(z), z * np.exp(z) - failed * (1 + z)])


def queue_length(rng: Rng, theta: Any, x: Any) -> Any:
    """An M/M/1 queue at load 0.8, at the events of a Poisson clock."""
    return np.maximum(x + np.where(rng.random(len(x)) < 0.8 / 1.8, 1, -1), 0)


def wait_at_service_time(rng: Rng, theta: Any, x: Any) -> Any:
    service, gap = rng.standard_exponential((2, len(x)))
    return np.maximum(x + theta * service - gap, 0)


def mixture_score(weight: Any, x: Any) -> Any:
    excess = np.expm1(2 * x - 2)
    return -excess / (1 + weight * excess)


def linkage_count(rng: Rng, theta: Any, x: Any) -> Any:
    """The latent part of the first of the genetic linkage counts 125, 18, 20 and 34."""
    return (rng.random((len(x), 125)) < theta / (2 + theta)).sum(axis=1)


# These were chosen after the method was settled.
LATER = [
    Problem("Entropic risk of a normal", lambda t, x: 1 - np.exp((x - t) / 2), normal, 0.25, 1e3),
    Problem(
        "Implied volatility of a call",
        lambda t, z: call_payoff(t, z) - call_price(0.3),
        normal,
        0.3,
        1e3,
        {"theta0": 0.2, "bounds": Box(0.01, 2)},
    ),
    Problem(
        "0.99 shortfall of Student's t(4)",
        ExpectedShortfall(0.99),
        lambda rng, n: rng.standard_t(4, n),
        student_shortfall(4, 0.99),
        1e4,
    ),
    Problem(
        "Best age of replacement",
        replacement_field,
        lambda rng, n: rng.weibull(2, n),
        replacement_age(),
        1e3,
        {"theta0": 1.0, "bounds": Box(0, np.inf)},
    ),
    Problem(
        "0.01 and 0.1 quantiles of a 2-out-of-3 system's life",
        Quantile([0.01, 0.1]),
        lambda rng, n: rng.standard_exponential((n, 2)) @ [1 / 3, 1 / 2],
        -np.log1p(-stats.beta.ppf([0.01, 0.1], 2, 2)),
        1e4,
    ),
    Problem(
        "Censored Weibull score",
        censored_weibull_score,
        lambda rng, n: 2 * rng.weibull(1.5, n),
        np.log([2, 1.5]),
        1e3,
        {"theta0": [0, 0]},
    ),
    Problem(
        "Weight of a normal mixture",
        mixture_score,
        lambda rng, n: normal(rng, n) + 2 * (rng.random(n) < 0.3),
        0.3,
        1e3,
        {"theta0": 0.5, "bounds": Box(0.001, 0.999)},
    ),
    Problem(
        "Geometric median of three Cauchy entries",
        GeometricMedian(),
        lambda rng, n: rng.standard_cauchy((n, 3)) * [1, 3, 10] + 100,
        100,
        1e3,
    ),
    Problem(
        "No root: 1 / (1 + theta^2) + x", lambda t, x: 1 / (1 + t * t) + x, normal, math.nan, NEVER
    ),
    chains("M/M/1 at load 0.8, 0.9 quantile of its length", Quantile(0.9), queue_length, 10, 1e6),
    chains(
        "Service time for a mean wait of 2",
        lambda t, x: x - 2,
        wait_at_service_time,
        math.sqrt(3) - 1,
        1e5,
        theta0=0.5,
        bounds=Box(0.1, 0.95),
    ),
    chains(
        "Genetic linkage by data augmentation",
        lambda t, z: t * (z + 72) - (z + 34),
        linkage_count,
        (15 + math.sqrt(15**2 + 4 * 197 * 68)) / (2 * 197),
        1e3,
        theta0=0.5,
        bounds=Box(0.01, 0.99),
    ),
]
