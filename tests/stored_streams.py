"""The estimators in fixtures/v1-streams.zip: states in the middle of streams that v1.zip lacks.

Release 0.1.0 wrote that archive, by `python tests/stored_streams.py`. It is never rewritten.
"""

import json
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
from scipy import special

import sacpp

ARCHIVE = Path(__file__).parent / "fixtures" / "v1-streams.zip"
LATER = 3000


def normals(first, count, columns):
    """From a formula, which no change of NumPy's generators can alter. Few digits compress well."""
    bits = np.arange(first * columns, (first + count) * columns, dtype=np.uint64) + np.uint64(1)
    for _ in range(3):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(29)
    levels = ((bits >> np.uint64(44)) + 0.5) / 2**20
    return np.round(special.ndtri(levels) * 64).reshape(count, columns) / 64


def rows(kind, traits, first, count):
    """The arguments of `partial_fit`."""
    values = normals(first, count, 15 if "wide" in traits else 4)
    X, noise, other = values[:, 2:], values[:, 0], values[:, 1]
    if "ordered" in traits:
        X[:, 0] += np.arange(first, first + count) // 128 / 32
    y = 0.5 + X[:, 0] / 2 - X[:, 1] + noise
    if "ill" in traits:
        X[:, 1] = X[:, 0] + X[:, 1] / 2**14
    if "omitted" in traits and first == 0:
        X[:, 0] = np.nan
    return {
        "X": X[:, 0] if "flat" in traits else X,
        "y": y > 0 if kind == "LogisticRegression" else y if "Regression" in kind else None,
        "sample_weight": np.round(np.abs(other) * 4) / 2 if "weighted" in traits else None,
    }


OPTIONS = {
    "serial": {"cov_type": "serial"},
    "classical": {"cov_type": "classical"},
    "origin": {"fit_intercept": False},
    "penalty": {"penalty": 50.0},
    "omitted": {"nan_policy": "omit"},
    "theta0": {"theta0": 0.75},
    "levels": {"level": [0.9, 0.2]},
    "fourth": {"std_errors": True},
    "small": {"reservoir_size": 1024},
    "scaled": {"method": "averaged"},
    "averaged": {"method": "averaged", "step": sacpp.PowerStep(0.1, 0.6)},
    "sgd": {"method": "sgd", "step": sacpp.PowerStep(0.1, 0.6)},
}

# An estimator, its count of rows, and the traits of its options and rows.
NAMES = [
    "LogisticRegression-9000-small-serial-weighted-penalty",
    "LogisticRegression-2500-small-wide-origin",
    "LogisticRegression-0-theta0-scaled",
    "LogisticRegression-300-theta0-scaled-weighted",
    "QuantileRegression-12000-small-ordered-merged",
    "QuantileRegression-4000-scaled-merged-penalty",
    "GeometricMedian-7000-small-serial-merged",
    "GeometricMedian-40-omitted",
    "GeometricMedian-2500-scaled-theta0",
    "LinearRegression-1500-ill-classical",
    "LinearRegression-1500-serial-weighted",
    "LinearRegression-100-classical-origin",
    "LinearRegression-40-omitted-classical",
    "LinearRegression-500-averaged-penalty-theta0",
    "Covariance-2500-fourth-merged-weighted",
    "Mean-5000-flat-serial-weighted",
    "Mean-40-omitted-sgd",
    "Quantile-530000-flat-levels-adopted",
    "Quantile-2500-scaled-theta0-levels",
]


def parts(name):
    kind, count, *traits = name.split("-")
    return kind, int(count), traits


def made(name):
    kind, count, traits = parts(name)
    options = {key: value for trait in traits for key, value in OPTIONS.get(trait, {}).items()}

    def fed(first, last):
        model = getattr(sacpp, kind)(**options)
        return model.partial_fit(**rows(kind, traits, first, last - first)) if last else model

    if "adopted" in traits:  # A merge leaves out the room for a block of rows.
        return fed(0, 0).merge(fed(0, count))
    if "merged" in traits:
        return fed(0, count // 2).merge(fed(count // 2, count))
    return fed(0, count)


def readings(model, name):
    """What the estimator says now, and after more rows. This advances it."""
    kind, count, traits = parts(name)

    def read():
        counts = [model.n_samples_seen_, model.n_omitted_]
        if model.n_samples_seen_ == 0:
            return {"counts": counts}
        errors = getattr(model, "std_error_", np.nan * model.estimate_)
        return {"counts": counts, "estimate": model.estimate_.tolist(), "errors": errors.tolist()}

    now = read()
    model.partial_fit(**rows(kind, traits, count, LATER))
    return {"now": now, "later": read()}


def write(path, names):
    with zipfile.ZipFile(path, "x", zipfile.ZIP_LZMA) as archive:
        for name in names:
            model = made(name)
            with tempfile.TemporaryDirectory() as folder:
                model.save(Path(folder) / "state")
                archive.write(Path(folder) / "state", f"{name}.sacpp")
            archive.writestr(f"{name}.json", json.dumps(readings(model, name)))


if __name__ == "__main__":
    warnings.simplefilter("error")
    write(ARCHIVE, NAMES)
