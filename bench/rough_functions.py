"""Silent misses where theta(w) has a kink or converges slowly, and noise hides that.

python bench/rough_functions.py [seeds]
"""

import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import harness

# isort: split
import numpy as np
from scipy import stats

import sacpp
from standard_models import Array

BUDGETS = {"learner": (1_000, 10_000, 100_000), "table": (300, 3_000, 30_000)}
UNIFORM, NORMAL, GAMMA = stats.uniform(-1, 2), stats.norm(), stats.gamma(3, scale=1 / 3)


class Function(NamedTuple):
    """The mean of draws with standard normal noise, or their quantile at `level`."""

    name: str
    laws: list[Any]
    theta: Callable[..., Array]
    level: float | None = None

    def points(self, rng: np.random.Generator, n: int) -> Array:
        return np.column_stack([law.rvs(n, random_state=rng) for law in self.laws])

    def sample(self, rng: np.random.Generator, w: Array) -> Array:
        noise = rng.standard_normal(len(w)) - stats.norm.ppf(self.level or 0.5)
        return self.theta(*w.T) + noise

    def fit(self, how: str, n: int, seed: int) -> sacpp.ChaosExpansion:
        field = sacpp.fields.Quantile(self.level) if self.level else sacpp.fields.Mean()
        if how == "learner":
            return sacpp.ChaosLearner(field, self.sample, self.laws, seed=seed).run(n)
        rng = np.random.default_rng(seed)
        w = self.points(rng, n)
        return sacpp.expand_table(w, self.sample(rng, w), self.laws, field=field)

    def outcomes(self, how: str, n: int, seeds: int) -> tuple[float, float]:
        """The share of silent misses over seeds and w, and the median error over the true one."""
        w = self.points(np.random.default_rng(0), 500)
        fits = [self.fit(how, n, seed) for seed in range(1, seeds + 1)]
        gaps = np.abs([e(w) - self.theta(*w.T) for e in fits])
        errors = np.array([e.std_error(w) for e in fits])
        silent = np.array([[not e.warning] for e in fits])
        width = np.median(errors) / np.median(gaps) * stats.norm.ppf(0.75)
        return float(np.mean(silent & (gaps > 1.96 * errors))), float(width)


FUNCTIONS = [
    Function("Line", [UNIFORM], lambda x: x),
    Function("Exponential of three", [UNIFORM, UNIFORM, NORMAL], lambda *w: np.exp(sum(w) / 2)),
    Function("Absolute value", [NORMAL], np.abs),
    Function("Clipped", [NORMAL], lambda x: x.clip(-1, 1)),
    Function("Runge's", [UNIFORM], lambda x: 1 / (1 + 25 * x * x)),
    Function("Larger of two", [UNIFORM] * 2, np.maximum),
    Function("tanh of three", [UNIFORM, UNIFORM, NORMAL], lambda *w: np.tanh(sum(w))),
    Function("Step", [UNIFORM], lambda x: (x > 0.2) * 1.0),
    Function("Layer of a loss", [GAMMA], lambda x: 3 * (x - 0.8).clip(0, 1), 0.9),
    Function("Distance", [NORMAL] * 2, np.hypot),
    Function("Bump", [UNIFORM] * 2, lambda x, y: 2 * np.exp(-6 * (x * x + y * y)), 0.75),
    Function("Weakest of three", [GAMMA] * 3, lambda *w: 3 * np.min(w, axis=0)),
    Function("Damped wave", [GAMMA], lambda x: 3 * np.exp(-x) * np.sin(4 * x), 0.5),
    Function("Scaled hinge", [UNIFORM, NORMAL], lambda x, y: (2 + x) * y.clip(0), 0.95),
]

if __name__ == "__main__":
    warnings.simplefilter("ignore", sacpp.ConvergenceWarning)
    runs = [(how, n) for how, budgets in BUDGETS.items() for n in budgets]
    seeds = int(sys.argv[1]) if sys.argv[1:] else 100
    harness.print_header("Misses (error over true)", *(f"{how}, {n:,}" for how, n in runs))
    for function in FUNCTIONS:
        cells = (function.outcomes(how, n, seeds) for how, n in runs)
        harness.print_row(function.name, *(f"{miss:.0%} ({wide:.1f})" for miss, wide in cells))
