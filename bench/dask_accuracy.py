"""How far sacpp.dask.fit ends from the exact fit on real files: python bench/dask_accuracy.py"""

import warnings
from typing import Any

import dask.array as da
import numpy as np

import sacpp
from accuracy import distance
from harness import print_header, print_row
from real_data import problems


def worst_distance(exact: Any, X: Any, y: Any) -> float:
    """In standard errors, over the coefficients and two numbers of partitions."""
    models = [
        sacpp.dask.fit(type(exact)(), da.from_array(X, (rows, -1)), y, exact=False)
        for rows in (len(X) // 4 + 1, len(X) // 25 + 1)
    ]
    return max(distance(model, exact) for model in models)


warnings.simplefilter("ignore", sacpp.IdentifiabilityWarning)
print_header("Estimator", "Shuffled", "File order")
files = list(problems())
for kind in (sacpp.LinearRegression, sacpp.LogisticRegression, sacpp.QuantileRegression):
    distances = []
    for file in files:
        X, y = file.X, file.event if kind is sacpp.LogisticRegression else file.y
        exact, order = kind().fit(X, y), np.random.default_rng(0).permutation(len(X))
        distances.append([worst_distance(exact, X[order], y[order]), worst_distance(exact, X, y)])
    print_row(kind.__name__, *(f"{worst:.2f}" for worst in np.max(distances, axis=0)))
