"""The estimators' recursions and batch formulas, in plain NumPy."""

import numpy as np


def expit(values):
    return 1 / (1 + np.exp(-values))


def unit(vector):
    length = np.linalg.norm(vector)
    return vector / length if length else vector


FIELDS = {
    "Mean": lambda theta, x, y: theta - x,
    "Quantile": lambda theta, x, y: (x <= theta) - 0.3,
    "GeometricMedian": lambda theta, x, y: unit(theta - x),
    "LinearRegression": lambda theta, x, y: (theta @ x - y) * x,
    "LogisticRegression": lambda theta, x, y: (expit(theta @ x) - y) * x,
    "QuantileRegression": lambda theta, x, y: ((y <= theta @ x) - 0.3) * x,
}


def iterates(field, theta0, scale, exponent, X, y, ridge=0):
    """theta_1, ..., theta_n of the Robbins-Monro recursion, one a row."""
    theta, path = np.asarray(theta0, float), []
    for t, (row, response) in enumerate(zip(X, y, strict=True), start=1):
        gain = scale * t**-exponent
        theta = (theta - gain * field(theta, row, response)) / (1 + gain * ridge / t)
        path.append(theta)
    return np.array(path)


def running_means(path):
    return np.cumsum(path, axis=0) / np.arange(1, len(path) + 1)[:, None]


def with_intercept(X):
    return np.column_stack([np.ones(len(X)), X])


def geometric_median_errors(X, median):
    """The sandwich standard errors."""
    distances = np.linalg.norm(X - median, axis=1)
    units = (median - X) / distances[:, None]
    hessian = np.sum(1 / distances) * np.eye(X.shape[1]) - (units.T / distances) @ units
    inverse = np.linalg.inv(hessian)
    return np.sqrt(np.diag(inverse @ units.T @ units @ inverse))
