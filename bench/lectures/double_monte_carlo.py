"""The learner against double Monte Carlo at equal draws, on a quantile of a lognormal loss."""

from typing import Any

import numpy as np
from figures import Figures, print_table
from scipy import stats

import sacpp

FIELD, SIGMA = sacpp.fields.Quantile(0.95), stats.uniform(0.1, 0.5)
DRAWS = np.array([10_000, 32_000, 100_000, 320_000, 1_000_000])


def loss(rng: np.random.Generator, sigma: Any) -> Any:
    return np.exp(sigma * rng.standard_normal(len(sigma)))


def truth(sigma: Any) -> Any:
    return np.exp(sigma * stats.norm.ppf(FIELD.level))


def nested_errors(outer: Any, truncation: int | None, runs: int) -> Any:
    """One row a run, and a column for each of DRAWS with its number of `outer` points."""
    sigma = SIGMA.ppf((np.arange(500) + 0.5) / 500)

    def error(points: int, draws: int, seed: int) -> float:
        theta = sacpp.nested_monte_carlo(
            FIELD, loss, SIGMA, points, draws // points, truncation=truncation, seed=seed
        )
        return np.mean((theta(sigma) - truth(sigma)) ** 2)

    sizes = list(np.broadcast(outer, DRAWS))
    return np.array([[error(*size, seed) for size in sizes] for seed in range(runs)])


def reproduce(figures: Figures) -> None:
    runs = figures.runs(40)
    textbook = {
        "method": "sgd",
        "step": sacpp.PowerStep(2, 0.8),
        "truncation": sacpp.PowerGrowth(1, 0.1),
    }
    learners = {
        "learner, default": sacpp.ChaosLearner(FIELD, loss, SIGMA),
        "learner, noise=": sacpp.ChaosLearner(
            FIELD, lambda z, sigma: np.exp(sigma * z), SIGMA, noise=stats.norm()
        ),
        "learner, textbook, tuned": sacpp.ChaosLearner(FIELD, loss, SIGMA, 1.5, **textbook),
    }
    studies = [
        (name, sacpp.convergence_study(learner, truth, DRAWS, replications=runs, n_jobs=-1))
        for name, learner in learners.items()
    ]
    tried = np.array([nested_errors(n, degree, runs) for n in (20, 100) for degree in (1, 2, 3)])
    nested = {
        "double, √N × √N": nested_errors(np.sqrt(DRAWS).astype(int), None, runs),
        "double, best in hindsight": tried[
            tried.mean(axis=1).argmin(axis=0), :, range(len(DRAWS))
        ].T,
    }
    studies += [
        (name, sacpp.ConvergenceStudy(name, DRAWS, DRAWS, errors, 0.95))
        for name, errors in nested.items()
    ]
    with figures.panels("double_monte_carlo", 1) as ax:
        ax.figure.set_size_inches(7, 3.6)
        for name, study in studies:
            study.plot(ax, label=name).set_xlabel("draws N")
    table = [[name, *(f"{mse:.2g}" for mse in study.mse[::2])] for name, study in studies]
    print_table(["Mean squared error of θ(w)", "10⁴ draws", "10⁵", "10⁶"], table)
