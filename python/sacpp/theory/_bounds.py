"""Bounds on the mean squared error of the plain recursion."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sacpp import _core
from sacpp._common.arrays import Floats, as_floats
from sacpp._common.options import PowerStep, native_step, real, whole
from sacpp._common.public import public_in_theory


def _counts(n: ArrayLike) -> list[int]:
    return [whole(count, "n") for count in as_floats(n, "n").ravel().tolist()]


def _step(step: PowerStep | float) -> _core.PowerStep:
    if (native := native_step(step)) is None:
        raise TypeError("step must be a PowerStep or a number, got None")
    return native


def _reals(**numbers: float) -> list[float]:
    return [real(value, name) for name, value in numbers.items()]


def _like(n: ArrayLike, logs: Floats, log: bool) -> Any:
    with np.errstate(over="ignore"):
        return (logs if log else np.exp(logs)).reshape(np.shape(n))[()]


@public_in_theory
def mse_bound(
    n: ArrayLike, step: PowerStep, mu: float, c: float, initial_error: float, *, log: bool = False
) -> Any:
    """The closed-form bound on ``delta_n``.

    It shows the rate, but is very loose at first: for a usable number, see `mse_recursion`.

    Parameters
    ----------
    n : int or array-like
        The number of steps.
    step : PowerStep
        With an exponent strictly between 1/2 and 1.
    mu : float
        Such that ``<h(theta), theta - root> >= mu * |theta - root|**2``.
    c : float
        Such that ``E|H|**2 <= c * (1 + |theta - root|**2)``.
    initial_error : float
        ``delta_0``.
    log : bool, default False
        Whether to return the natural logarithm, which does not overflow.

    Returns
    -------
    float or ndarray
        In the shape of n.

    Examples
    --------
    >>> print(f"{mse_bound(10**4, PowerStep(1, 2 / 3), mu=1, c=70, initial_error=1):.0e}")
    7e+119
    """
    numbers = _reals(mu=mu, c=c, initial_error=initial_error)
    return _like(n, _core.log_mse_bound(as_floats(n, "n").ravel(), _step(step), *numbers), log)


@public_in_theory
def mse_recursion(
    n: ArrayLike,
    step: PowerStep | float,
    mu: float,
    c: float,
    initial_error: float,
    *,
    log: bool = False,
) -> Any:
    """Iterate the inequality behind `mse_bound`.

    For a step g, it is ``delta <- (1 - 2 * mu * g + c * g**2) * delta + c * g**2``.

    Parameters
    ----------
    n : int or array-like
        The number of steps.
    step : PowerStep or float
    mu, c : float
        As in `mse_bound`.
    initial_error : float
        ``delta_0``.
    log : bool, default False
        Whether to return the natural logarithm, which does not overflow.

    Returns
    -------
    float or ndarray
        In the shape of n.
    """
    numbers = _reals(mu=mu, c=c, initial_error=initial_error)
    return _like(n, _core.log_mse_recursion(_counts(n), _step(step), *numbers), log)


@public_in_theory
def gaussian_regression_mse(
    n: ArrayLike,
    step: PowerStep | float,
    dimension: int,
    noise_variance: float,
    initial_error: float,
    *,
    log: bool = False,
) -> Any:
    """The exact ``delta_n`` of linear regression on standard normal features, with no intercept.

    Parameters
    ----------
    n : int or array-like
        The number of steps.
    step : PowerStep or float
    dimension : int
        The number of features.
    noise_variance : float
    initial_error : float
        ``delta_0``.
    log : bool, default False
        Whether to return the natural logarithm, which does not overflow.

    Returns
    -------
    float or ndarray
        In the shape of n.

    Examples
    --------
    >>> print(f"{gaussian_regression_mse(10**4, PowerStep(1, 2 / 3), 5, 1, 1):.4f}")
    0.0055
    """
    numbers = _reals(noise_variance=noise_variance, initial_error=initial_error)
    size = whole(dimension, "dimension", 1)
    return _like(n, _core.log_gaussian_regression_mse(_counts(n), _step(step), size, *numbers), log)


@public_in_theory
def lemma_bound(
    n: ArrayLike,
    step: PowerStep,
    mu: float,
    lipschitz: float,
    noise_variance: float,
    initial_error: float,
    *,
    log: bool = False,
) -> Any:
    """A closed form above any sequence that contracts as a strongly convex problem does.

    For ``g = step(n)``, the sequence has
    ``delta_n <= (1 - 2*mu*g + 2 * lipschitz**2 * g**2) * delta_(n-1) + 2 * noise_variance * g**2``.

    Parameters
    ----------
    n : int or array-like
        The number of steps.
    step : PowerStep
        With an exponent strictly between 1/2 and 1.
    mu, lipschitz, noise_variance : float
        With ``lipschitz >= mu``.
    initial_error : float
        ``delta_0``.
    log : bool, default False
        Whether to return the natural logarithm, which does not overflow.

    Returns
    -------
    float or ndarray
        In the shape of n.
    """
    numbers = _reals(
        mu=mu, lipschitz=lipschitz, noise_variance=noise_variance, initial_error=initial_error
    )
    return _like(n, _core.log_lemma_bound(as_floats(n, "n").ravel(), _step(step), *numbers), log)


@public_in_theory
def proposition_bound(
    n: ArrayLike,
    step: PowerStep,
    c0: float,
    v: ArrayLike | Callable[[Floats], ArrayLike],
    initial_error: float,
    n0: int = 1,
    *,
    log: bool = False,
) -> Any:
    """A bound on any sequence that contracts towards a given one, v.

    After n0, the sequence has ``delta_j <= (1 - c0 * step(j)) * delta_(j-1) + step(j) * v_j``.

    Parameters
    ----------
    n : int or array-like
        At least ``2 * n0``.
    step : PowerStep
    c0 : float
        With ``c0 * step(n0) < 1``.
    v : array-like or callable
        ``v_1, v_2, ...``, or a vectorised function of j.
    initial_error : float
        ``delta_n0``.
    n0 : int, default 1
    log : bool, default False
        Whether to return the natural logarithm, which does not overflow.

    Returns
    -------
    float or ndarray
        In the shape of n.
    """
    counts = _counts(n)
    last = max(counts, default=0)
    if callable(v):
        if last > 10**8:
            raise ValueError(f"n must be at most 10**8 when v is a function, got {last}")
        v = np.broadcast_to(v(np.arange(1.0, last + 1)), last)
    values = as_floats(v, "v")
    if values.ndim != 1:
        raise ValueError(f"v must be a flat array or a function, got shape {values.shape}")
    c0, start = _reals(c0=c0, initial_error=initial_error)
    logs = _core.log_proposition_bound(counts, _step(step), c0, values, start, whole(n0, "n0", 1))
    return _like(n, logs, log)


@public_in_theory
def corollary_bound(
    n: ArrayLike,
    step: PowerStep,
    c0: float,
    scale: float,
    power: float,
    log_power: float,
    initial_error: float,
    n0: int = 1,
    *,
    log: bool = False,
) -> Any:
    """`proposition_bound` for ``v_j = scale * j**power * log(j)**log_power``.

    It is ``O(v_n)``: its ratio to ``v_n`` tends to ``max(1, 2**-power) / c0``.

    Parameters
    ----------
    n, step, c0, initial_error, n0, log
        As in `proposition_bound`.
    scale, power, log_power : float
        Of ``v_j``.

    Returns
    -------
    float or ndarray
        In the shape of n.
    """
    c0, scale, power, log_power, start = _reals(
        c0=c0, scale=scale, power=power, log_power=log_power, initial_error=initial_error
    )
    logs = _core.log_corollary_bound(
        _counts(n), _step(step), c0, scale, power, log_power, start, whole(n0, "n0", 1)
    )
    return _like(n, logs, log)
