"""The table and chart of docs/performance.md: python bench/speed_page.py [chart.png]"""

import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from harness import Job, report  # isort: split

import matplotlib.pyplot as plt

from speed_estimators import headline_jobs
from speed_tables import table_jobs

# A job's name in the benchmarks, and on the page.
SHOWN = {
    "factors, linear, flights": "Linear, flights with factors",
    "factors, logistic, flights": "Logistic, flights with factors",
    "factors, Poisson, policies": "Poisson, policies with factors",
    "factors, linear, policies": "Linear, policies with factors",
    "Parquet, logistic": "Logistic, flights from Parquet",
    "dummies, logistic": "Logistic, flights as dense dummies",
    "dense Poisson, d = 20": "Poisson, 20 columns",
    "dense multinomial, d = 20": "Multinomial, 20 columns",
    "dense logistic, d = 100": "Logistic, 100 columns",
    "exact logistic, d = 100": "Logistic, 100 columns, peer without errors",
    "sparse, self-scaled, d = 1,000": "Averaged logistic, 1,000 sparse columns",
    "exact quantile regression, d = 20": "Quantile regression, 20 columns",
    "default linear, d = 20": "One pass, linear, 20 columns",
    "covariance, d = 20": "One pass, covariance, 20 columns",
    "covariance, d = 500": "One pass, covariance, 500 columns",
    "mean and variance, n = 20,000,000": "One pass, mean and variance",
    "streaming quantile, n = 20,000,000": "One pass, quantile",
    "update, logistic, newton, d = 20": "A row at a time, logistic",
    "update, mean and variance": "A row at a time, mean",
}


def shown_jobs() -> Iterator[Job]:
    for job in chain(table_jobs(), headline_jobs()):
        if job.name in SHOWN:
            yield replace(job, name=SHOWN[job.name])


def draw(ratios: dict[str, float], path: str) -> None:
    names = [name for name in SHOWN.values() if name in ratios][::-1]
    values = [ratios[name] for name in names]
    figure, ax = plt.subplots(figsize=(7.5, 5.5), layout="constrained")
    colours = ["tab:blue" if value >= 1 else "tab:red" for value in values]
    bars = ax.barh(names, [value - 1 for value in values], left=1, color=colours)
    ax.bar_label(bars, [f"{value:.2g}×" for value in values], padding=3)
    ax.set(xscale="log", xlim=(0.2, 60), xlabel="The fastest peer's time over sacpp's")
    ax.set_xticks([0.5, 1, 2, 5, 10, 20], ["0.5", "1", "2", "5", "10", "20"])
    ax.minorticks_off()
    ax.axvline(1, color="black", linewidth=0.8)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    measured = report(shown_jobs())
    for chart in sys.argv[1:]:
        draw(measured, chart)
