"""The deterministic solvers, as functions."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sacpp import _core
from sacpp._common.arrays import Floats, as_floats
from sacpp._common.errors import ConvergenceWarning
from sacpp._common.options import Ball, Box, PowerStep, native_bounds, native_step, real, whole
from sacpp._common.public import public
from sacpp._input.pairing import paired
from sacpp._input.tables import check_start, columns_of, one_a_row


def _finished(run: tuple[Floats, int, bool], shape: tuple[int, ...], solver: str) -> Any:
    theta, iterations, converged = run
    if not converged:
        text = f"{solver} did not converge in {iterations} iterations"
        warnings.warn(text, ConvergenceWarning, stacklevel=3)
    return theta.reshape(shape)[()]


@public
def gradient_descent(
    gradient: Callable[[Any], ArrayLike],
    theta0: ArrayLike,
    step: PowerStep | float,
    *,
    max_iter: int = 10_000,
    tol: float = 1e-10,
    bounds: Box | Ball | None = None,
) -> Any:
    """Iterate ``theta -= step(t) * gradient(theta)``.

    Parameters
    ----------
    gradient : callable
        It takes theta and gives the gradient, both in the shape of `theta0`.
    theta0 : array-like
        The start.
    step : PowerStep or float
    max_iter : int, default 10000
    tol : float, default 1e-10
        It stops when the projected gradient has shrunk to this share of the first.
    bounds : Box or Ball, optional
        Each iterate is projected on them.

    Returns
    -------
    float or ndarray
        The last theta.

    Warns
    -----
    ConvergenceWarning
        If `max_iter` comes before `tol`.

    Examples
    --------
    >>> print(round(gradient_descent(lambda theta: theta - 3, 0.0, 0.5), 6))
    3.0
    """
    start = as_floats(theta0, "theta0")
    schedule = native_step(step)
    if schedule is None:
        raise TypeError("step must be a number or a PowerStep, got None")

    def flat_gradient(theta: Floats) -> Floats:
        return as_floats(gradient(theta.reshape(start.shape)[()]), "gradient").ravel()

    limits = whole(max_iter, "max_iter", 1), real(tol, "tol"), native_bounds(bounds)
    run = _core.gradient_descent(flat_gradient, start.ravel(), schedule, *limits)
    return _finished(run, start.shape, "gradient_descent")


@public
def weiszfeld(
    X: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    theta0: ArrayLike | None = None,
    max_iter: int = 500,
    tol: float = 1e-11,
) -> Any:
    """The geometric median of the rows, by Weiszfeld's algorithm with the Vardi-Zhang step.

    Parameters
    ----------
    X : array or data frame
    sample_weight : array-like, optional
    theta0 : array-like, optional
        The start.
    max_iter : int, default 500
    tol : float, default 1e-11
        It stops when the mean of the unit vectors towards the rows is shorter than this.

    Returns
    -------
    ndarray of shape (columns,), or a number if X is flat

    Warns
    -----
    ConvergenceWarning
        If `max_iter` comes before `tol`.

    Examples
    --------
    >>> weiszfeld([[1, 1], [1, 1], [1, 1], [5, 1], [1, 9]])
    array([1., 1.])
    """
    X, sample_weight = paired(X=X, sample_weight=sample_weight)
    columns = columns_of(X)
    check_start(theta0, columns.names)
    weights = one_a_row(sample_weight, columns.rows)
    start = np.empty(0) if theta0 is None else as_floats(theta0, "theta0").ravel()
    limits = real(tol, "tol"), min(whole(max_iter, "max_iter", 1), 2**31 - 1)
    run = _core.weiszfeld(columns.chunk(weights=weights), start, *limits)
    return _finished(run, () if columns.flat else (-1,), "weiszfeld")
