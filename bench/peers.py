"""One pass of sacpp and of its peers on real files: python bench/peers.py [plot.png]

Errors are the worst coefficient's distance from the exact fit, in its standard errors, or the worst
rank error in standard errors. The plot gives error against time on the flights.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from harness import print_header, print_row, seconds  # isort: split

import datasketches
import matplotlib.pyplot as plt
import numpy as np
from river import linear_model as river_models
from river import stats as river_stats
from sklearn import linear_model
from sklearn.preprocessing import StandardScaler

import real_data
import sacpp
from accuracy import rank_error

FILES = ["nycflights13/flights", "mosaicData/Birthdays", "survival/nafld2", "ggplot2/diamonds"]
LEVELS = [0.5, 0.9, 0.99]


def coefficients(model: Any) -> Any:
    return np.r_[model.intercept_, np.ravel(model.coef_)]


def sgd(X: Any, y: Any) -> Any:
    model = linear_model.SGDClassifier("log_loss", penalty=None, shuffle=False)
    return coefficients(model.partial_fit(X, y, classes=[0, 1]))


def lbfgs(iterations: int, X: Any, y: Any) -> Any:
    model = linear_model.LogisticRegression(C=np.inf, max_iter=iterations, tol=1e-10)
    return coefficients(model.fit(X, y))


def standardised(fit: Callable[[Any, Any], Any], X: Any, y: Any) -> Any:
    """Gives a peer a second pass, to scale the columns."""
    scaler = StandardScaler().fit(X)
    theta = fit(scaler.transform(X), y)
    slopes = theta[1:] / scaler.scale_
    return np.r_[theta[0] - slopes @ scaler.mean_, slopes]


def by_river(X: Any, y: Any) -> Any:
    model = river_models.LogisticRegression()
    for row, label in zip(X.tolist(), y.tolist(), strict=True):
        model.learn_one(dict(enumerate(row)), label)
    return np.r_[model.intercept, list(model.weights.values())]


ONE_PASS: dict[str, Callable[[Any, Any], Any]] = {
    "sacpp": lambda X, y: sacpp.LogisticRegression().partial_fit(X, y).estimate_,
    "scikit-learn SGD": sgd,
    "the same, standardised": partial(standardised, sgd),
    "river": by_river,
}


def sketched_quantiles(values: Any) -> list[Any]:
    sketch, markers = datasketches.kll_doubles_sketch(200), list(map(river_stats.Quantile, LEVELS))
    sketch.update(values.copy())
    for marker in markers:
        for value in values.tolist():
            marker.update(value)
    ours = sacpp.Quantile(LEVELS).partial_fit(values).quantile_
    return [ours, sketch.get_quantiles(LEVELS), [marker.get() for marker in markers]]


def error_of(theta: Any, exact: Any) -> float:
    return float(np.nanmax(np.abs(theta - exact.estimate_) / exact.std_error_))


def table() -> None:
    names = [f"Logistic: {name}" if name == "sacpp" else name for name in ONE_PASS]
    print_header("File", *names, "Quantiles: sacpp", "KLL", "river")
    for file in map(real_data.load, FILES):
        exact = sacpp.LogisticRegression().fit(file.X, file.event)
        errors = [error_of(fit(file.X, file.event), exact) for fit in ONE_PASS.values()]
        for found in sketched_quantiles(file.y):
            errors.append(max(map(partial(rank_error, file.y), found, LEVELS)))
        print_row(file.name, *(round(error, 2) for error in errors))


def plot(path: str) -> None:
    file = real_data.load(FILES[0])
    exact = sacpp.LogisticRegression().fit(file.X, file.event)
    series = {name: [fit] for name, fit in ONE_PASS.items()}
    series["scikit-learn SGD, standardised"] = series.pop("the same, standardised")
    series["lbfgs, 10 to 300 iterations"] = [partial(lbfgs, n) for n in (10, 30, 100, 300)]
    series["lbfgs, standardised, 5 to 20"] = [
        partial(standardised, partial(lbfgs, n)) for n in (5, 10, 15, 20)
    ]
    plt.style.use("tableau-colorblind10")
    figure, ax = plt.subplots(figsize=(8, 4), layout="constrained")
    for (name, fits), marker in zip(series.items(), "*sD^ov", strict=True):
        runs = [partial(fit, file.X, file.event) for fit in fits]
        times = [1e9 * seconds(run) / len(file.X) for run in runs]
        errors = [error_of(run(), exact) for run in runs]
        ax.loglog(times, errors, marker=marker, markersize=14 if marker == "*" else 6, label=name)
    ax.set(xlabel="ns a row", ylabel="standard errors from the exact fit")
    ax.set_title("Logistic regression on the raw flights, in file order")
    figure.legend(loc="outside right center")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table()
    for target in sys.argv[1:]:
        plot(target)
