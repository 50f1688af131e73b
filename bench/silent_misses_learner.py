"""How often the learner gives no warning and yet misses the truth.

python bench/silent_misses_learner.py [seeds [method [words of a problem's name]]]
"""

import sys
from collections.abc import Sequence

import harness

# isort: split
import numpy as np

from learner_problems import DEVELOPMENT, HELD_OUT, outcomes

BUDGETS = (1_000, 10_000, 100_000, 1_000_000)


def study(
    seeds: int = 100, budgets: Sequence[int] = BUDGETS, only: str = "", method: str = "newton"
) -> None:
    """Prints, for each problem and budget: silent misses of theta(w) / of the mean / warnings."""
    for title, problems in (("Learner", DEVELOPMENT), ("Learner, held out", HELD_OUT)):
        harness.print_header(title, *(f"{budget:,}" for budget in budgets))
        cells, settled = [], []
        for problem in (problem for problem in problems if only in problem.name):
            shares = outcomes(problem, seeds, budgets, method).mean(axis=1)
            row = (f"{100 * s[1]:.0f} / {100 * s[2]:.0f} / {100 * s[0]:.0f}" for s in shares)
            harness.print_row(problem.name, *row)
            cells.extend(shares)
            settled.extend(shares[np.array(budgets) >= problem.settled, 0])
        if cells:
            table = np.array(cells)
            print(
                f"\nSilent misses: at worst {table[:, 1].max():.1%} of theta(w) and "
                f"{table[:, 2].max():.0%} of means. Silently over 5 errors off: "
                f"{table[:, 3].mean():.2%}. Warnings where the budget settles the problem: "
                f"{np.mean(settled or [0]):.1%}, at worst {max(settled, default=0):.0%}."
            )


if __name__ == "__main__":
    count, name, words = (*sys.argv[1:], *("100", "newton", "")[len(sys.argv) - 1 :])
    study(int(count), method=name, only=words)
