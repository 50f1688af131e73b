"""The share of runs that give no warning and yet miss the truth.

python bench/silent_misses.py [roots | learner] [--only WORDS] [--seeds N] [--method NAME]
"""

import argparse
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import harness

# isort: split
import numpy as np

import hard_roots
import known_roots
import sacpp
import silent_misses_learner

BUDGETS = (1000, 10_000, 100_000, 1_000_000)
FAR = 5  # Standard errors.


@dataclass(frozen=True)
class Shares:
    """Of the runs of one problem at one budget. The last two are for its worst entry."""

    warned: float
    missed: float
    far: float


def measure(problem: known_roots.Problem, budget: int, seeds: int, method: str) -> Shares:
    # Batches spare a million calls of a NumPy field. On chains, a batch would be their number.
    batch = 1 if method == "newton" or problem.sample is None else 100
    options = {"method": method, "batch": batch, **problem.options}
    warned, missed, far = [], [], []
    for seed in range(seeds):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", sacpp.ConvergenceWarning)
            root = sacpp.find_root(problem.field, problem.sample, budget, seed=seed, **options)
        low, high = root.conf_int().T
        silent = np.logical_or(not caught, np.isfinite(root.std_error))  # Entry by entry.
        warned.append(bool(caught))
        missed.append(silent & ~((low <= problem.truth) & (problem.truth <= high)))
        far.append(silent & ~(np.abs(root.estimate - problem.truth) <= FAR * root.std_error))
    return Shares(*(float(np.max(np.mean(runs, axis=0))) for runs in (warned, missed, far)))


def roots(budgets: Sequence[int], seeds: int, only: str, method: str) -> None:
    first = known_roots.FIRST + hard_roots.HARD
    for title, problems in (("First", first), ("Later", known_roots.LATER)):
        harness.print_header(
            f"{title} roots: silent misses (warnings)", *map("{:,}".format, budgets)
        )
        cells, settled = [], []
        for problem in (problem for problem in problems if only in problem.name):
            row = [measure(problem, budget, seeds, method) for budget in budgets]
            cells += row
            settled += [c.warned for c, n in zip(row, budgets, strict=True) if n >= problem.settled]
            harness.print_row(problem.name, *(f"{c.missed:.1%} ({c.warned:.0%})" for c in row))
        if cells:
            print(f"\nMost silent misses: {max(c.missed for c in cells):.1%} (target 10%)")
            print(f"Silent and over {FAR} errors off: {np.mean([c.far for c in cells]):.2%} (0.5%)")
        if settled:
            print(
                f"Warnings where settled: {np.mean(settled):.1%}, at most {max(settled):.1%} (5%)"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["roots", "learner"])
    parser.add_argument("--only", default="", help="words in the names of the problems to run")
    parser.add_argument("--seeds", type=int, help="200 for roots, and 100 for the learner")
    parser.add_argument("--budgets", type=lambda n: int(float(n)), nargs="+", default=BUDGETS)
    parser.add_argument("--method", choices=["newton", "averaged"], default="newton")
    given = parser.parse_args()
    if given.part != "learner":
        roots(given.budgets, given.seeds or 200, given.only, given.method)
    if given.part != "roots":
        silent_misses_learner.study(given.seeds or 100, given.budgets, given.only, given.method)
