"""The first lecture: stochastic gradients, their bounds, and the central limit theorem."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from figures import Figures, legend, print_table
from scipy import stats

import sacpp
from sacpp import PowerStep, theory
from sacpp._common.plots import COLOURS, MARKERS

ROOT = np.linspace(-1, 1, 5) / np.sqrt(2.5)  # At distance 1 from the start, 0.
STEP = PowerStep(2, 2 / 3)
METHODS = {
    "plain": {"method": "sgd", "step": STEP},
    "averaged": {"method": "averaged", "step": STEP},
    "default": {},
}
Logistic = partial(sacpp.LogisticRegression, fit_intercept=False)


def linear_rows(rng: np.random.Generator, n: int) -> Any:
    X = rng.standard_normal((n, 5))
    return X, X @ ROOT + rng.standard_normal(n)


def logistic_rows(rng: np.random.Generator, n: int) -> Any:
    X = rng.standard_normal((n, 5))
    return X, rng.logistic(size=n) < X @ ROOT


def points(rng: np.random.Generator, n: int) -> Any:
    return ROOT + rng.standard_normal((n, 5))


def bounds(figures: Figures) -> None:
    constants = theory.regression_constants_from_moments(np.eye(5), 35, 1)
    table = []
    with figures.panels("bounds", 3, sharey=True) as panels:
        for ax, exponent in zip(panels, (0.55, 2 / 3, 0.85), strict=True):
            step = PowerStep(0.2, exponent)
            model = sacpp.LinearRegression(False, method="sgd", step=step)
            study = sacpp.convergence_study(
                model, ROOT, 10**5, sample=linear_rows, replications=figures.runs(200), n_jobs=-1
            )
            n = study.draws
            curves = {
                "exact": theory.gaussian_regression_mse(n, step, 5, 1, 1),
                "recursion": theory.mse_recursion(n, step, *constants, 1),
                "closed form": theory.mse_bound(n, step, *constants, 1),
            }
            study.plot(ax, label="simulated", marker="o", markersize=4, linestyle="")
            for (name, mse), colour, dash in zip(
                curves.items(), COLOURS[1:], ("-", "--", "-."), strict=False
            ):
                ax.plot(n, mse, dash, color=colour, label=name)
            ax.set(title=f"step $0.2\\,n^{{-{exponent:.2g}}}$", xlabel="rows n")
            ax.label_outer()
            legend(ax)
            ends = [study.mse[-1], *(mse[-1] for mse in curves.values())]
            table.append([f"{exponent:.2g}", *(f"{mse:.2g}" for mse in ends)])
    print_table(["Step exponent", "Simulated, n = 10⁵", "Exact", "Recursion", "Closed form"], table)


def compare_methods(figures: Figures) -> None:
    problems = {
        "logistic regression": (Logistic, logistic_rows),
        "geometric median": (sacpp.GeometricMedian, points),
    }
    table = []
    with figures.panels("methods", 2) as panels:
        for ax, (title, (kind, sample)) in zip(panels, problems.items(), strict=True):
            for name, options in METHODS.items():
                study = sacpp.convergence_study(
                    kind(**options),
                    ROOT,
                    10**5,
                    sample=sample,
                    replications=figures.runs(100),
                    n_jobs=-1,
                )
                study.plot(ax, label=name).set(title=title, xlabel="rows n")
                rate = f"{study.rate:.2f} ± {study.rate_std_error:.2f}"
                table.append([title, name, f"{study.mse[-1]:.2g}", rate])
    print_table(["Problem", "Method", "Mean squared error, n = 10⁵", "Rate"], table)


def central_limit(figures: Figures) -> None:
    rng, runs, n = np.random.default_rng(0), figures.runs(1000), 20_000
    X, y = logistic_rows(rng, 400_000)

    def score(theta: Any, rows: Any) -> Any:
        return (1 / (1 + np.exp(-rows[:, :5] @ theta)) - rows[:, 5])[:, None] * rows[:, :5]

    limit = theory.asymptotic_covariance(score, np.column_stack([X, y]), ROOT)
    normal = stats.norm.ppf((np.arange(runs) + 0.5) / runs)
    methods = {
        "averaged": METHODS["averaged"],
        "averaged, no step": {"method": "averaged"},
        "default": {},
    }
    levels = np.array([0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
    table = []
    with figures.panels("central_limit", 2) as (qq, coverage):
        for name, colour, marker in zip(methods, COLOURS, MARKERS, strict=False):
            misses, covered, infinite = [], [], []
            for _ in range(runs):
                model = Logistic(**methods[name]).partial_fit(*logistic_rows(rng, n))
                misses.append(model.estimate_[0] - ROOT[0])
                with warnings.catch_warnings():  # The table counts the intervals that it warns of.
                    warnings.simplefilter("ignore", sacpp.ConvergenceWarning)
                    low, high = np.array([model.conf_int(level) for level in levels]).T
                infinite.append(np.isinf(high).mean())
                covered.append(((low.T < ROOT) & (high.T > ROOT)).mean(axis=1))
            scaled = np.sort(misses) * np.sqrt(n / limit[0, 0])
            shares = np.mean(covered, axis=0)
            qq.plot(normal, scaled, marker, color=colour, markersize=2)
            coverage.plot(levels, shares, marker, color=colour, fillstyle="none", label=name)
            table.append(
                [name, f"{scaled.std():.2f}", f"{shares[-2]:.1%}", f"{np.mean(infinite):.0%}"]
            )
        qq.plot([-3.3, 3.3], [-3.3, 3.3], color="black", linewidth=0.8)
        qq.set(xlabel="standard normal quantile", ylabel="error / its asymptotic sd")
        coverage.plot([0.5, 1], [0.5, 1], color="black", linewidth=0.8, label="theory")
        coverage.set(xlabel="confidence of the interval", ylabel="share that holds the truth")
        legend(coverage)
    print_table(
        ["Method", "Spread / asymptotic sd", "Coverage of 95% intervals", "Infinite"], table
    )


def reproduce(figures: Figures) -> None:
    bounds(figures)
    compare_methods(figures)
    central_limit(figures)
