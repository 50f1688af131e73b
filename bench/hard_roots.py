"""Roots on which bounds, quasi-random draws or chains could hide a flat field or a long tail."""

import math
from typing import Any

import numpy as np
from scipy import special, stats

from known_roots import NEVER, Problem, Rng, chains, normal
from sacpp import Ball, Box
from sacpp.fields import ExpectedShortfall, Mean, Quantile


def normal_pair(rng: Rng, n: int) -> Any:
    return rng.standard_normal((n, 2))


def capped_loss(rng: Rng, n: int) -> Any:
    return np.minimum(rng.standard_exponential(n), 4.62)


def claim(rng: Rng, n: int) -> Any:
    """It is 0 with the probability 0.948, and otherwise at least 1."""
    return (rng.random(n) < 0.052) * (1 + rng.standard_exponential(n))


def drifting(drift: Any) -> Any:
    return lambda rng, theta, x: x / 2 + drift(theta) + rng.standard_normal(x.shape)


UNIFORM = {"noise": stats.uniform()}

# The method was developed on these too.
HARD = [
    Problem(
        "Flat root near a bound",
        lambda t, x: (t - 0.1) ** 3 + x,
        normal,
        0.1,
        NEVER,
        {"theta0": 0.5, "bounds": Box(0, 1)},
    ),
    Problem(
        "Fading within a box: exp(-theta) - 0.01 + x",
        lambda t, x: np.exp(-t) - 0.01 + x,
        normal,
        math.log(100),
        1e6,
        {"bounds": Box(0, 20)},
    ),
    Problem(
        "Flat root near a sphere",
        lambda t, x: (t - [0.6, 0.7]) ** 3 + x,
        normal_pair,
        [0.6, 0.7],
        NEVER,
        {"theta0": [0, 0], "bounds": Ball(1)},
    ),
    Problem(
        "Log odds of a probability of 2e-4, within a box",
        lambda t, x: special.expit(t) - x,
        lambda rng, n: rng.random(n) < 2e-4,
        special.logit(2e-4),
        1e6,
        {"bounds": Box(-20, 20)},
    ),
    Problem("0.99 quantile just below a cap", Quantile(0.99), capped_loss, math.log(100), 1e4),
    Problem(
        "0.95 shortfall of a claim with a gap above 0",
        ExpectedShortfall(0.95),
        claim,
        math.log(1.04) + np.array([1, 2]),
        1e6,
    ),
    Problem(
        "Pareto mean of index 1.5, quasi-random", Mean(), lambda u: u ** (-2 / 3), 3, NEVER, UNIFORM
    ),
    Problem(
        "Pareto mean of index 3, quasi-random", Mean(), lambda u: u ** (-1 / 3), 1.5, 1e4, UNIFORM
    ),
    Problem(
        "Probability of 0.5001, quasi-random", Mean(), lambda u: u < 0.5001, 0.5001, 1e3, UNIFORM
    ),
    chains(
        "Autoregression of Pareto shocks of index 1.5",
        Mean(),
        lambda rng, t, x: x / 2 + 1 + rng.pareto(1.5, x.shape),
        6,
        NEVER,
    ),
    chains(
        "Flat root of a chain's drift", lambda t, x: x, drifting(lambda t: (t - 1) ** 3), 1, NEVER
    ),
    chains(
        "No root of a chain's drift",
        lambda t, x: x,
        drifting(lambda t: np.exp(-t)),
        math.nan,
        NEVER,
    ),
]
