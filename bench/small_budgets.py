"""Noisy quantiles and means from few draws, beside a plain polynomial regression.

Each figure is a mean squared error over that of the regression whose degree is best in hindsight.
"""

import itertools
import math
import sys
import warnings
from typing import Any

import harness

# isort: split
import numpy as np
from scipy import stats

import sacpp
from chaos_problems import PROBLEMS, Array, Problem
from sacpp.fields import Mean, Quantile

BUDGETS = (300, 1_000, 3_000, 10_000)
LEVEL = 0.9  # 300 draws then hold 30 in the tail.


def monomials(w: Array, degree: int) -> Array:
    return np.column_stack(
        [
            w[:, chosen].prod(axis=1)
            for k in range(1, degree + 1)
            for chosen in itertools.combinations_with_replacement(range(w.shape[1]), k)
        ]
    )


def ratios(problem: Problem, level: float | None, n: int, seeds: int) -> Array:
    """Of the learner and of `expand_table`, for a quantile or, with no level, the mean."""
    test = problem.points(np.random.default_rng(0), 1000)
    levels = (np.arange(2000) + 0.5) / 2000 if level is None else [level]
    truth = np.mean([problem.model(np.full(1000, z), test) for z in problem.noise.ppf(levels)], 0)
    field: Any = Mean() if level is None else Quantile(level)
    bases = [sacpp.basis_for(law) for law in problem.laws]
    inputs, centre, spread = len(bases), test.mean(axis=0), test.std(axis=0)
    degrees = [k for k in range(1, 9) if math.comb(inputs + k, k) <= min(n / 5, 100)]
    errors = []
    for seed in range(1, seeds + 1):
        rng = np.random.default_rng(seed)
        w = problem.points(rng, n)
        x = problem.sample(rng, w)
        fits = [
            sacpp.ChaosLearner(field, problem.sample, bases, seed=seed).run(n)(test),
            sacpp.expand_table(w, x, bases, field=field)(test),
        ]
        for k in degrees:
            plain = sacpp.LinearRegression() if level is None else sacpp.QuantileRegression(level)
            plain.fit(monomials((w - centre) / spread, k), x)
            fits.append(plain.predict(monomials((test - centre) / spread, k)))
        errors.append(np.mean((np.array(fits) - truth) ** 2, axis=1))
    mean = np.mean(errors, axis=0)
    return mean[:2] / mean[2:].min()


def study(seeds: int = 10) -> None:
    for name, level in (("Quantile", LEVEL), ("Mean", None)):
        harness.print_header(f"{name}: learner / table", *(f"{n:,}" for n in BUDGETS))
        table = np.array([[ratios(p, level, n, seeds) for n in BUDGETS] for p in PROBLEMS])
        names = [p.name for p in PROBLEMS] + ["Geometric mean"]
        for title, row in zip(names, [*table, stats.gmean(table)], strict=True):
            harness.print_row(title, *(f"{a:.2f} / {b:.2f}" for a, b in row))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    study(*map(int, sys.argv[1:]))
