"""More test models of the literature. The priors of `expand` were chosen without them.

The errors of `expand` were worked out on `standard_models.MODELS`, `FURTHER` and `ROUGH`.
`HELD_OUT` had no part in that: keep them out of any tuning.
"""

import itertools
from typing import Any

import numpy as np
from scipy import special, stats

from standard_models import Array, Model, uniforms


def lognormal(mean: float, variation: float) -> Any:
    """By its mean, and its standard deviation over that."""
    return stats.lognorm(np.sqrt(np.log1p(variation**2)), scale=mean / np.hypot(1, variation))


def gumbel(mean: float, deviation: float) -> Any:
    scale = deviation * np.sqrt(6) / np.pi
    return stats.gumbel_r(mean - np.euler_gamma * scale, scale)


def normals(*pairs: tuple[float, float]) -> list[Any]:
    return [stats.norm(mean, deviation) for mean, deviation in pairs]


def steel_column(w: Array) -> Array:
    strength, dead, first, second, width, flange, height, bow, stiffness = w.T
    load = dead + first + second
    buckling = np.pi**2 * stiffness * width * flange * height**2 / (2 * 7500**2)
    return strength - load / (width * flange) * (0.5 + bow / height * buckling / (buckling - load))


def sulfur(w: Array) -> Array:
    return -(w[:, 0] ** 2) * w[:, 1] ** 2 * w[:, 2:].prod(axis=1)


def welch(w: Array) -> Array:
    x = dict(enumerate(w.T, 1))
    slopes = [0, 0.05, 0.08, 0, 1, -0.03, 0.03, 0, -0.09, -0.01, -0.07, 0, 0, -0.04, 0.06, 0, -0.01]
    curved = 5 * x[12] / (1 + x[1]) + 5 * (x[4] - x[20]) ** 2 + 40 * x[19] ** 3 + 0.25 * x[13] ** 2
    return curved + w @ [*slopes, -0.03, -5, 0]


def park(w: Array) -> Array:
    a, b, c, d = w.T
    return (np.sqrt(a**2 + (b + c**2) * d) - a) / 2 + (a + 3 * d) * np.exp(1 + np.sin(c))


def franke(w: Array) -> Array:
    x, y = 9 * w.T
    hills = np.exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4) + np.exp(-((x + 1) ** 2) / 49 - (y + 1) / 10)
    rest = 0.5 * np.exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4)
    return 0.75 * hills + rest - 0.2 * np.exp(-((x - 4) ** 2) - (y - 7) ** 2)


def oscillatory(w: Array) -> Array:
    return np.cos(1 + w @ (4 / np.arange(1, 7)))


def oscillator(w: Array) -> Array:
    mass, first, second, yielding, force, duration = w.T
    spring = first + second
    return 3 * yielding - np.abs(2 * force / spring * np.sin(np.sqrt(spring / mass) * duration / 2))


def dette_pepelyshev(w: Array) -> Array:
    a, b, c = w.T[:3]
    logs = np.log1p(np.cumsum(w[:, 2:], axis=1))[:, 1:] @ np.arange(4, 9)
    curved = 4 * (a - 2 + 8 * b - 8 * b**2) ** 2 + (3 - 4 * b) ** 2
    return curved + 16 * np.sqrt(c + 1) * (2 * c - 1) ** 2 + logs


def truss(w: Array) -> Array:
    chords, diagonals, loads = w[:, 0] * w[:, 2], w[:, 1] * w[:, 3], w[:, 4:]
    shear = np.sqrt(2) * loads @ [2, 6, 10, 10, 6, 2]
    return loads @ [36, 100, 140, 140, 100, 36] / chords + shear / diagonals


def short_column(w: Array) -> Array:
    strength, moment, force = w.T
    return 1 - 4 * moment / (5 * 15**2 * strength) - (force / (5 * 15 * strength)) ** 2


def cantilever(w: Array) -> Array:
    stiffness, across, down, width, height = w.T
    return 4e6 / (stiffness * width * height) * np.hypot(down / height**2, across / width**2)


def hartmann(w: Array) -> Array:
    rates = np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]])
    centres = [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    squares = rates * (w[:, None] - np.array(centres) / 1e4) ** 2
    return -np.exp(-squares.sum(axis=2)) @ [1, 1.2, 3, 3.2]


def spill(w: Array) -> Array:
    mass, diffusion, place, time = w.T
    return sum(
        mass / np.sqrt(diffusion * t) * np.exp(-(s**2) / (4 * diffusion * t))
        for s, t in ((1.5, 40), (1.5 - place, 40 - time))
    )


def morris(w: Array) -> Array:
    x = 2 * w - 1
    x[:, [2, 4, 6]] = 2.2 * w[:, [2, 4, 6]] / (w[:, [2, 4, 6]] + 0.1) - 1
    signs = (-1.0) ** np.arange(1, 21)
    pairs = np.outer(signs, signs)
    pairs[:6, :6] = -15
    triples = sum(x[:, chosen].prod(axis=1) for chosen in itertools.combinations(range(5), 3))
    low = x @ np.r_[[20] * 10, signs[10:]] + (x @ np.triu(pairs, 1) * x).sum(axis=1)
    return low - 10 * triples + 5 * x[:, :4].prod(axis=1)


def currin(w: Array) -> Array:
    x, y = w.T
    ratio = np.polyval([2300, 1900, 2092, 60], x) / np.polyval([100, 500, 4, 20], x)
    return -special.expm1(-1 / (2 * y)) * ratio


def product_peak(w: Array) -> Array:
    return 1 / np.prod(np.linspace(0.6, 1.4, 5) ** 2 / 4 + (w - 0.4) ** 2, axis=1)


def roof_truss(w: Array) -> Array:
    load, span, steel_area, concrete_area, steel, concrete = w.T
    return load * span**2 / 2 * (3.81 / (concrete_area * concrete) + 1.13 / (steel_area * steel))


def bratley(w: Array) -> Array:
    return np.cumprod(-np.sqrt(w), axis=1).sum(axis=1)


def four_branches(w: Array) -> Array:
    along, across = np.abs(w.sum(axis=1)) / np.sqrt(2), np.abs(w[:, 0] - w[:, 1])
    return np.minimum(3 + 0.1 * across**2 - along, 7 / np.sqrt(2) - across)


FURTHER = [
    Model(
        "Steel column",
        [
            lognormal(400, 0.0875),
            stats.norm(5e5, 5e4),
            *[gumbel(6e5, 9e4)] * 2,
            lognormal(300, 0.01),
            lognormal(20, 0.1),
            lognormal(300, 0.0167),
            stats.norm(30, 10),
            stats.weibull_min(63, scale=2.12e5),
        ],
        steel_column,
    ),
    Model(
        "Sulfur",
        [stats.lognorm(np.log(f)) for f in (1.2, 1.1, 1.1, 1.3, 1.4, 1.2, 1.15, 1.5, 1.5)],
        sulfur,
    ),
    Model("Welch", uniforms(*[(-0.5, 0.5)] * 20), welch),
    Model("Park", [stats.uniform()] * 4, park),
    Model("Franke", [stats.uniform()] * 2, franke),
    Model("Oscillatory", [stats.uniform()] * 6, oscillatory),
    Model(
        "Oscillator",
        normals((1, 0.05), (1, 0.1), (0.1, 0.01), (0.5, 0.05), (1, 0.2), (1, 0.2)),
        oscillator,
    ),
    Model("Dette and Pepelyshev", [stats.uniform()] * 8, dette_pepelyshev),
]

NORMAL = stats.norm()

# Their coefficients decay slowly, and their inputs are unbounded.
ROUGH = [
    Model("Largest of three", [NORMAL] * 3, lambda w: np.max(w * [1, 1.2, 0.8], axis=1)),
    Model("Four branches", [NORMAL] * 2, four_branches),
    Model("Basket option", [NORMAL] * 3, lambda w: np.maximum(np.expm1(w @ [0.3, 0.2, 0.1]), 0)),
    Model("Saturation", [NORMAL] * 2, lambda w: np.tanh(w @ [2, 1])),
    Model(
        "Capped product",
        [stats.lognorm(0.4), stats.weibull_min(3)],
        lambda w: np.minimum(w.prod(axis=1), 1.5),
    ),
]

HELD_OUT = [
    Model(
        "Truss",
        [lognormal(mean, 0.1) for mean in (2.1e11, 2.1e11, 2e-3, 1e-3)] + [gumbel(5e4, 7.5e3)] * 6,
        truss,
    ),
    Model("Short column", [lognormal(5, 0.1), *normals((2000, 400), (500, 100))], short_column),
    Model(
        "Cantilever",
        normals((2.9e7, 1.45e6), (500, 100), (1000, 100), (4, 0.1), (2, 0.1)),
        cantilever,
    ),
    Model("Hartmann", [stats.uniform()] * 3, hartmann),
    Model("Chemical spill", uniforms((7, 13), (0.02, 0.12), (0.01, 3), (30.01, 30.295)), spill),
    Model("Morris", [stats.uniform()] * 20, morris),
    Model("Currin", [stats.uniform()] * 2, currin),
    Model("Product peak", [stats.uniform()] * 5, product_peak),
    Model(
        "Roof truss",
        normals((2e4, 1400), (12, 0.12), (9.82e-4, 5.9e-5), (0.04, 4.8e-3), (1e11, 6e9))
        + normals((2e10, 1.2e9)),
        roof_truss,
    ),
    Model("Bratley, in square roots", [stats.uniform()] * 8, bratley),
]
