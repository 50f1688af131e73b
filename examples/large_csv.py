"""Fit a CSV file of any size, holding one chunk at a time: python examples/large_csv.py [rows]"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import sacpp

CHUNK = 50_000


def write_loans(path: Path, rows: int) -> None:
    """Stands in for your file. It is sorted by year, as real files often are."""
    rng = np.random.default_rng(0)
    for first in range(0, rows, CHUNK):
        year = 2000 + 25 * np.arange(first, min(first + CHUNK, rows)) // rows
        income = rng.lognormal(10.5, 0.5, len(year)).round()
        late = rng.logistic(size=len(year)) < 39 - 0.02 * year - 2e-5 * income
        chunk = pd.DataFrame(
            {"year": year, "income": income, "status": np.where(late, "late", "in time")}
        )
        chunk.to_csv(path, mode="a", header=first == 0, index=False)


with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "loans.csv")
    write_loans(path, int(float(sys.argv[1])) if len(sys.argv) > 1 else 500_000)

    # fit calls this function once for each pass. polars.scan_csv(path) would serve too.
    model = sacpp.LogisticRegression().fit(lambda: pd.read_csv(path, chunksize=CHUNK), "status")

    # partial_fit reads its chunks once, so they could as well come from a pipe.
    incomes = sacpp.Quantile([0.5, 0.99])
    incomes.partial_fit(pd.read_csv(path, usecols=["income"], chunksize=CHUNK))

print(model.summary())
print(f"That took {model.n_passes_} passes. The true values are 39, -0.02 and -2e-05.\n")
print(incomes.summary())
