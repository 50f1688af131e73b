"""The constants of the bounds, for linear regression."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sacpp import _core
from sacpp._common.arrays import as_floats
from sacpp._common.options import real
from sacpp._common.public import public_in_theory
from sacpp._input.pairing import paired
from sacpp._input.tables import numbers


@public_in_theory
class Constants(NamedTuple):
    """The constants of `mse_bound` and `mse_recursion`.

    Attributes
    ----------
    mu : float
        How strongly the mean field points at its root.
    c : float
        The bound on the field's second moment.
    """

    mu: float
    c: float


@public_in_theory
def regression_constants_from_moments(
    second_moment: ArrayLike, fourth_moment: float, noise_variance: float
) -> Constants:
    """The constants of the bounds for linear regression with independent noise.

    Parameters
    ----------
    second_moment : array-like
        The matrix ``E[X X']``.
    fourth_moment : float
        ``E|X|**4``.
    noise_variance : float

    Returns
    -------
    Constants

    Examples
    --------
    >>> regression_constants_from_moments(np.eye(5), 35, 1)
    Constants(mu=1.0, c=70.0)
    """
    matrix = np.atleast_2d(as_floats(second_moment, "second_moment"))
    if matrix.ndim != 2:
        raise ValueError(f"second_moment must be a matrix, got shape {matrix.shape}")
    moments = real(fourth_moment, "fourth_moment"), real(noise_variance, "noise_variance")
    return Constants(*_core.constants_from_moments(matrix, *moments))


@public_in_theory
def regression_constants(X: ArrayLike, y: ArrayLike, fit_intercept: bool = False) -> Constants:
    """The constants of the bounds for linear regression, from rows. The noise may depend on X.

    Parameters
    ----------
    X : array-like of shape (rows, columns)
    y : array-like of shape (rows,)
    fit_intercept : bool, default False
        Whether to add a column of ones.

    Returns
    -------
    Constants
    """
    X, y = paired(X=X, y=y)
    rows, response = as_floats(numbers(X, "X"), "X"), as_floats(numbers(y, "y"), "y")
    if rows.ndim != 2 or response.ndim != 1:
        raise ValueError(f"X must be 2-D and y flat, got shapes {rows.shape} and {response.shape}")
    if fit_intercept:
        rows = np.column_stack([np.ones(len(rows)), rows])
    return Constants(*_core.constants_from_rows(rows, response))
