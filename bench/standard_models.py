"""Deterministic test models of the literature on sensitivity analysis."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

import sacpp

Array = np.ndarray


@dataclass(frozen=True)
class Model:
    name: str
    laws: list[Any]
    function: Callable[[Array], Array]

    @cached_property
    def bases(self) -> list[sacpp.Basis]:
        return [sacpp.basis_for(law) for law in self.laws]

    def sobol(self, replicates: int = 6, n: int = 2**16) -> tuple[Array, Array]:
        """First-order and total indices and their errors, by SciPy's pick-and-freeze estimates."""
        found = [
            stats.sobol_indices(func=lambda w: self.function(w.T), n=n, dists=self.laws, rng=seed)
            for seed in range(replicates)
        ]
        indices = np.array([(each.first_order, each.total_order) for each in found])
        return indices.mean(axis=0), stats.sem(indices)

    def points(self, n: int, seed: int) -> Array:
        rng = np.random.default_rng(seed)
        return np.column_stack([law.rvs(n, random_state=rng) for law in self.laws])


def uniforms(*ranges: tuple[float, float]) -> list[Any]:
    return [stats.uniform(low, high - low) for low, high in ranges]


def borehole(w: Array) -> Array:
    radius, reach, upper, head, lower, foot, length, conductivity = w.T
    log = np.log(reach / radius)
    resistance = 1 + 2 * length * upper / (log * radius**2 * conductivity) + upper / lower
    return 2 * np.pi * upper * (head - foot) / (log * resistance)


def wing_weight(w: Array) -> Array:
    area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint = w.T
    cos = np.cos(np.radians(sweep))
    shape = (aspect / cos**2) ** 0.6 * taper**0.04 * (100 * thickness / cos) ** -0.3
    loads = fuel**0.0035 * pressure**0.006 * (load * gross) ** 0.49
    return 0.036 * area**0.758 * shape * loads + area * paint


def sobol_g(w: Array) -> Array:
    a = np.array([1, 2, 5, 10, 20, 50, 100, 500])
    return np.prod((np.abs(4 * w - 2) + a) / (1 + a), axis=1)


def ishigami(w: Array) -> Array:
    return np.sin(w[:, 0]) * (1 + 0.1 * w[:, 2] ** 4) + 7 * np.sin(w[:, 1]) ** 2


def flood(w: Array) -> Array:
    flow, friction, down, up, dyke, bank, length, width = w.T
    return down + (flow / (width * friction * np.sqrt((up - down) / length))) ** 0.6 - dyke - bank


def circuit(w: Array) -> Array:
    b1, b2, feedback, c1, c2, gain = w.T
    load = gain * (c2 + 9)
    base = (12 * b2 / (b1 + b2) + 0.74) * load
    return (base + 11.35 * feedback + 0.74 * feedback * load / c1) / (load + feedback)


def piston(w: Array) -> Array:
    mass, area, volume, spring, pressure, ambient, gas = w.T
    force = pressure * area + 19.62 * mass - spring * volume / area
    work = pressure * volume * ambient / gas
    swept = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * work) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * work / swept**2))


def robot_arm(w: Array) -> Array:
    return np.abs((w[:, 4:] * np.exp(1j * np.cumsum(w[:, :4], axis=1))).sum(axis=1))


def friedman(w: Array) -> Array:
    wave = 10 * np.sin(np.pi * w[:, 0] * w[:, 1])
    return wave + 20 * (w[:, 2] - 0.5) ** 2 + 10 * w[:, 3] + 5 * w[:, 4]


def beam(w: Array) -> Array:
    width, height, length, stiffness, load = w.T
    return 5 * load * length**4 / (32 * stiffness * width * height**3)


def corner_peak(w: Array) -> Array:
    return (1 + w @ (0.6 / np.arange(1, 7))) ** -7


BOREHOLE = Model(
    "Borehole",
    uniforms((0.05, 0.15), (100, 50_000), (63_070, 115_600), (990, 1110))
    + uniforms((63.1, 116), (700, 820), (1120, 1680), (9855, 12_045)),
    borehole,
)
ANGLE = stats.uniform(-np.pi, 2 * np.pi)

MODELS = [
    BOREHOLE,
    Model(
        "Wing weight",
        uniforms((150, 200), (220, 300), (6, 10), (-10, 10), (16, 45), (0.5, 1), (0.08, 0.18))
        + uniforms((2.5, 6), (1700, 2500), (0.025, 0.08)),
        wing_weight,
    ),
    Model("Sobol's g", [stats.uniform()] * 8, sobol_g),
    Model("Ishigami", [ANGLE] * 3, ishigami),
    Model("Ishigami, 17 inert inputs", [ANGLE] * 20, ishigami),
    Model(
        "River flood",
        [
            stats.gamma(5, scale=267),
            stats.truncnorm(-1.875, np.inf, 30, 8),
            stats.triang(0.5, 49, 2),
            stats.triang(0.5, 54, 2),
            stats.uniform(7, 2),
            stats.triang(0.5, 55, 1),
            stats.triang(0.5, 4990, 20),
            stats.triang(0.5, 295, 10),
        ],
        flood,
    ),
    Model(
        "OTL circuit",
        uniforms((50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)),
        circuit,
    ),
    Model(
        "Piston",
        uniforms((30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000))
        + uniforms((90_000, 110_000), (290, 296), (340, 360)),
        piston,
    ),
    Model("Robot arm", uniforms(*[(0, 2 * np.pi)] * 4, *[(0, 1)] * 4), robot_arm),
    Model("Friedman", [stats.uniform()] * 10, friedman),
    Model(
        "Beam",
        [
            stats.lognorm(spread, scale=median)
            for median, spread in ((0.15, 0.05), (0.3, 0.05), (5, 0.01), (3e4, 0.15), (0.01, 0.2))
        ],
        beam,
    ),
    Model("Corner peak", [stats.uniform()] * 6, corner_peak),
]
