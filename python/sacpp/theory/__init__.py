"""What the theory of stochastic approximation promises, as functions.

Below, ``delta_n`` is the mean squared distance from the root after n plain steps, and ``n`` is a
number or an array. The bounds overflow easily: ``log=True`` returns their natural logarithm.
"""

from sacpp.theory._bounds import (
    corollary_bound,
    gaussian_regression_mse,
    lemma_bound,
    mse_bound,
    mse_recursion,
    proposition_bound,
)
from sacpp.theory._constants import (
    Constants,
    regression_constants,
    regression_constants_from_moments,
)
from sacpp.theory._covariance import asymptotic_covariance
from sacpp.theory._schedule import Condition, ScheduleCheck, check_schedule

__all__ = [
    "Condition",
    "Constants",
    "ScheduleCheck",
    "asymptotic_covariance",
    "check_schedule",
    "corollary_bound",
    "gaussian_regression_mse",
    "lemma_bound",
    "mse_bound",
    "mse_recursion",
    "proposition_bound",
    "regression_constants",
    "regression_constants_from_moments",
]
