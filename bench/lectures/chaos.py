"""The second lecture: five experiments on the textbook chaos learner."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numba
import numpy as np
from figures import Figures, legend, print_table

import sacpp
from sacpp import PowerGrowth, PowerStep
from sacpp._common.plots import COLOURS, DASHES

DECADES = (10**3, 10**4, 10**5)
WARM_UP = (16, 128, 1024)
DRAWS = tuple(round(10 ** (k / 4)) for k in range(4, 21))


@numba.njit
def phi(w: Any) -> Any:
    return np.abs(0.8 + np.exp(np.sin(w)) / 4 - np.cosh(np.sin(w) ** 2)) * (1 + np.sin(2 * w))


# Each step needs the one before, so a Python field would be called once a draw.
@numba.cfunc("float64(float64, float64, float64)")
def field(theta: float, noise: float, w: float) -> float:
    root = phi(w)
    return (theta - root) * (1 + np.cos(root) * np.sin(theta - root) / 2) + noise


@cache
def true_coefficients() -> Any:
    n = 2**21
    spectrum = np.fft.rfft(phi(np.arange(n) * 2 * np.pi / n))[:20_000] / n
    pairs = np.sqrt(2) * np.column_stack([spectrum.real, -spectrum.imag])[1:]
    return np.concatenate([[spectrum[0].real], pairs.ravel()])


@dataclass(frozen=True)
class Case:
    """Steps t^-a, truncation t^b unless it is fixed, batches t^p, and the sd of the noise."""

    a: float = 0.875
    b: float = 0.45
    p: float = 0
    fixed: int | None = None
    noise: float = 0

    def learner(self, seed: int = 0) -> sacpp.ChaosLearner:
        return sacpp.ChaosLearner(
            field,
            lambda rng, w: self.noise * rng.standard_normal(len(w)),
            sacpp.Trigonometric(),
            method="sgd",
            step=PowerStep(1, self.a),
            truncation=self.fixed or PowerGrowth(1, self.b),
            batch=PowerGrowth(1, self.p),
            seed=seed,
        )


@cache
def study(case: Case, runs: int, draws: tuple[int, ...] = DRAWS) -> sacpp.ConvergenceStudy:
    return sacpp.convergence_study(
        case.learner(), true_coefficients(), draws, replications=runs, n_jobs=-1
    )


EXPERIMENTS = {
    "truncation": {
        "growing": Case(),
        "fixed L = 10": Case(fixed=10),
        "fixed L = 30": Case(fixed=30),
    },
    "role_of_b": {f"b = {b}": Case(b=b) for b in (0.3, 0.45, 0.6)},
    "role_of_a": {f"a = {a}": Case(a=a) for a in (0.6, 0.875, 1)},
    "role_of_p": {f"p = {p}": Case(p=p) for p in (0, 0.2, 0.45)},
}

# From an independent implementation, over 20 to 50 runs: a statistic at some numbers of draws.
REFERENCE = [
    ("growing", Case(), "mse", DECADES, (5.2e-5, 1.45e-6, 5.8e-8)),
    ("fixed L = 10", Case(fixed=10), "mse", DECADES, (3.0e-4, 2.93e-4, 2.93e-4)),
    ("fixed L = 30", Case(fixed=30), "mse", DECADES[1:], (8.8e-6, 8.76e-6)),
    ("b = 0.3", Case(b=0.3), "mse", DECADES, (5.1e-3, 1.3e-4, 8.9e-6)),
    ("b = 0.6", Case(b=0.6), "mse", DECADES, (2.3e-6, 2.6e-8, 3.6e-10)),
    ("a = 0.6", Case(a=0.6), "mse", DECADES, (4.2e-5, 1.3e-6, 5.2e-8)),
    ("a = 1", Case(a=1), "mse", DECADES, (2.4e-4, 5.2e-6, 1.7e-7)),
    ("noise", Case(noise=0.1), "mse", DECADES, (4.1e-4, 1.1e-4, 4.0e-5)),
    ("fixed L = 30, median", Case(fixed=30), "median", WARM_UP, (22, 1.5, 1.2e-3)),
    ("growing, median", Case(), "median", WARM_UP, (0.049, 4.9e-3, 5.0e-5)),
    ("p = 0.2", Case(p=0.2), "mse", DECADES[2:], (6.2e-7,)),
    ("p = 0.45", Case(p=0.45), "mse", DECADES[2:], (6.1e-6,)),
    ("p = 0.2, noise", Case(p=0.2, noise=0.1), "mse", DECADES[2:], (1.3e-5,)),
    ("p = 0.45, noise", Case(p=0.45, noise=0.1), "mse", DECADES[2:], (1.1e-5,)),
]


def draw_experiment(figures: Figures, name: str, runs: int) -> None:
    views = ("iterations", "draws") if name == "role_of_p" else ("iterations",)
    with figures.panels(name, 2, len(views), sharey=True) as panels:
        for pair, against in zip(panels.reshape(-1, 2), views, strict=True):
            for ax, noise in zip(pair, (0, 0.1), strict=True):
                for label, case in EXPERIMENTS[name].items():
                    study(replace(case, noise=noise), runs).plot(ax, against=against, label=label)
                ax.set_title(f"noise of sd {noise}" if noise else "no noise")
            pair[1].set_ylabel("")


def draw_warm_up(figures: Figures) -> None:
    w = np.linspace(-np.pi, np.pi, 500)
    cases = {"growing": Case(), "fixed L = 30": Case(fixed=30)}
    with figures.panels("warm_up", 3, 2, sharex=True) as panels:
        for row, noise in zip(panels, (0, 0.1), strict=True):
            for ax, steps in zip(row, WARM_UP, strict=True):
                for (label, case), colour, dash in zip(
                    cases.items(), COLOURS, DASHES, strict=False
                ):
                    theta = replace(case, noise=noise).learner().run(steps)
                    ax.plot(w, theta(w), dash, color=colour, label=label, linewidth=1.2)
                ax.plot(w, phi(w), color="black", linewidth=0.8, label="exact")
                ax.set(title=f"t = {steps}, {'noise' if noise else 'no noise'}", xlabel="w")
                legend(ax)
            row[0].set_ylabel("theta(w)")


def compare(runs: int) -> float:
    """Prints each figure beside its reference, and returns the largest factor between them."""
    table, factors = [], []
    for name, case, statistic, draws, references in REFERENCE:
        # The warm-up is erratic and short, so its medians get many more runs.
        made = study(case, runs) if statistic == "mse" else study(case, 20 * runs, draws)
        found = getattr(made, statistic)[made.draws.searchsorted(draws)]
        factors += list(np.maximum(found / references, references / found))
        cells = [", ".join(f"{x:.3g}" for x in values) for values in (found, references)]
        at = ", ".join(f"{count:,}".replace(",", " ") for count in draws)
        table.append([name, at, *cells, f"{max(factors[-len(draws) :]):.2f}"])
    print_table(["Case", "Draws", "sacpp", "Reference", "Worst factor"], table)
    return max(factors)


def reproduce(figures: Figures) -> float:
    runs = figures.runs(100)
    for name in EXPERIMENTS:
        draw_experiment(figures, name, runs)
    draw_warm_up(figures)
    return compare(runs)
