"""The covariance of a root's normal limit."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sacpp import _core
from sacpp._common.public import public_in_theory
from sacpp._simulation.callbacks import Code
from sacpp._simulation.layout import Layout


@public_in_theory
def asymptotic_covariance(field: Any, x: ArrayLike, theta0: ArrayLike = 0.0) -> Any:
    """The covariance J⁻¹ΣJ⁻ᵀ of the normal limit of ``sqrt(n) * (estimate - root)``.

    Parameters
    ----------
    field
        As for `sacpp.find_root`. It may be an indicator.
    x : array-like
        A row for each draw. The field's slope J and its covariance Σ are measured on these, at
        their own root.
    theta0 : array-like, default 0
        Where the search for that root starts.

    Returns
    -------
    ndarray, or a number for a scalar theta

    Examples
    --------
    >>> from sacpp import fields
    >>> print(f"{asymptotic_covariance(fields.Mean(), [1, 2, 3, 4, 5]):.3f}")
    2.500
    """
    if np.ndim(x) == 0:
        raise ValueError("x must hold a row for each draw")
    code = Code(False, Layout(), field)
    code.check()
    start = code.theta_entries(theta0, "theta0")
    code.layout.flat_theta = start.ndim == 0
    rows, _ = code.draw_rows(x, np.empty((np.shape(x)[0], 0)), "x")
    with code.running() as callbacks:
        covariance = _core.asymptotic_covariance(callbacks, rows, start.ravel())
    code.settle_layout()
    return code.layout.theta(code.layout.theta(covariance))
