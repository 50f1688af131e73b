"""Wide and grouped tables: python bench/wide_tables.py [one_pass|clusters|memory]"""

import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import print_header, print_row  # isort: split

import numpy as np
import pyarrow as pa
import pyarrow.parquet

import sacpp
from factor_tables import KINDS, flights, policies

PEAK = """
import re, sys, polars, pyarrow.dataset, duckdb, sacpp
from sacpp._input.sources import source_of
model = sacpp.PoissonRegression(categorical=["f0", "f1", "f2"])
scan = {"polars": polars.scan_parquet, "pyarrow": pyarrow.dataset.dataset}
X = scan.get(sys.argv[1], duckdb.read_parquet)(sys.argv[2])
model.fit(X, "y") if sys.argv[3] == "fit" else sum(map(len, source_of(X).chunks()))
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024)
"""


def wide() -> Iterator[tuple[str, Any, dict[str, Any], str]]:
    yield "flights", *flights(7), "dest"
    yield "policies", *policies(2_000_000, (400, 80, 12)), "f0"


def one_pass() -> None:
    """The worst coefficient's distance from the exact fit, in its errors, and the errors' ratio."""
    print_header(
        "Table",
        "Order",
        "Family",
        "Coefficients",
        "Distance",
        "Errors",
        "Passes from a source",
        "Its distance",
    )
    for name, X, responses, factor in wide():
        for family, kind in (KINDS | {"quantile": sacpp.QuantileRegression}).items():
            table = X.assign(y=responses.get(family, responses["linear"]))
            exact = kind().fit(table, "y")
            for order in ("file", factor, "y"):
                rows = table if order == "file" else table.sort_values(order, kind="stable")
                chunks = [rows[k : k + 200_000] for k in range(0, len(rows), 200_000)]
                once, again = kind().partial_fit(chunks, "y"), kind().fit(chunks, "y")
                far = [
                    np.max(np.abs(m.estimate_ - exact.estimate_) / exact.std_error_)
                    for m in (once, again)
                ]
                ratios = once.std_error_ / exact.std_error_
                span = f"{ratios.min():.2f} to {ratios.max():.2f}"
                print_row(name, order, family, len(ratios), far[0], span, again.n_passes_, far[1])


def clusters(runs: int = 400, rows: int = 200_000) -> None:
    """A/A tests: a coin for each cluster, which has no effect."""
    print_header("Clusters", "Order", "Significant", "Errors over the exact ones")
    for count in (50, 2000, 40_000):
        for order in ("shuffled", "by cluster"):
            significant, ratios = [], []
            for seed in range(runs):
                rng = np.random.default_rng(seed)
                ids = np.arange(rows) * count // rows
                ids = rng.permutation(ids) if order == "shuffled" else ids
                coin = rng.permutation(np.arange(count) % 2)[ids, None]
                y = rng.normal(0, 0.5, count)[ids] + rng.normal(size=rows)
                model = sacpp.LinearRegression().partial_fit(coin, y, clusters=ids)
                exact = sacpp.LinearRegression().fit(coin, y, clusters=ids)
                significant.append(model.p_value_[1] < 0.05)
                ratios.append(model.std_error_[1] / exact.std_error_[1])
            print_row(
                count,
                order,
                f"{np.mean(significant):.1%}",
                f"{min(ratios):.2f} to {max(ratios):.2f}",
            )


def memory() -> None:
    """The peak of a process that fits a Parquet file, and of one that only scans it. Linux only."""
    print_header("Rows", "Source", "Fit, MB", "Scan alone, MB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "policies.parquet"
        for millions in (5, 50):
            X, responses = policies(10**6, (100, 40, 8))
            table = X.assign(y=responses["Poisson"])
            with pyarrow.parquet.ParquetWriter(path, pa.table(table).schema) as file:
                for k in range(millions):
                    file.write_table(pa.table(table.assign(age=table.age + k / 1000)), 250_000)
            for library in ("polars", "pyarrow", "DuckDB"):
                command = [sys.executable, "-c", PEAK, library, path]
                peaks = [
                    int(subprocess.check_output([*command, verb]).split()[-1])
                    for verb in ("fit", "scan")
                ]
                print_row(millions * 10**6, library, *peaks)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for study in (one_pass, clusters, memory):
        if study.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            study()
