"""Estimators of a stream's columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sacpp._common.options import PowerStep
from sacpp._estimators.base import Estimator
from sacpp._estimators.docstrings import with_shared_options


@with_shared_options
class Mean(Estimator):
    """The mean and the unbiased variance of each column.

    Examples
    --------
    >>> print(Mean().partial_fit([1.0, 2.0]).update(6.0).mean_)
    3.0
    """

    _kind = "Mean"

    @property
    def mean_(self) -> Any:
        """The mean of each column; a number if X is flat."""
        return self.estimate_

    @property
    def variance_(self) -> Any:
        """The unbiased variance of each column, in the shape of `mean_`."""
        return self._shaped(self._result().companion)


@with_shared_options
class Covariance(Estimator):
    """The unbiased covariance of the columns, and their means.

    Parameters
    ----------
    std_errors : bool, default False
        Whether to keep the fourth moments that robust standard errors need.
    """

    _kind = "Covariance"

    def __init__(
        self,
        std_errors: bool = False,
        *,
        method: str = "newton",
        step: PowerStep | float | None = None,
        theta0: ArrayLike | None = None,
        nan_policy: str = "raise",
        cov_type: str = "robust",
        weight_type: str = "sampling",
        n_jobs: int = 1,
    ) -> None:
        super().__init__(
            method=method,
            step=step,
            theta0=theta0,
            nan_policy=nan_policy,
            cov_type=cov_type,
            weight_type=weight_type,
            n_jobs=n_jobs,
        )
        self.__dict__["std_errors"] = std_errors

    @property
    def covariance_(self) -> Any:
        """The matrix; a number if X is flat."""
        return self.estimate_

    @property
    def mean_(self) -> Any:
        """The mean of each column."""
        return self._shaped(self._result().companion, super()._shape())

    def _shape(self) -> tuple[int, ...]:
        return super()._shape() * 2

    def _entry_names(self) -> list[str]:
        names = self._column_names()
        return [f"{one}, {two}" for one in names for two in names]


@with_shared_options
class Quantile(Estimator):
    """Quantiles of each column: the least value whose cumulative weight reaches `level`.

    Parameters
    ----------
    level : float or list of floats, default 0.5
        A list adds a leading axis to the results, and its quantiles never cross.

    Examples
    --------
    >>> Quantile([0.05, 0.5, 0.95]).partial_fit([9, 2, 4]).quantile_
    array([2., 4., 9.])
    """

    _kind = "Quantile"

    def __init__(
        self,
        level: float | Sequence[float] = 0.5,
        *,
        method: str = "newton",
        step: PowerStep | float | None = None,
        theta0: ArrayLike | None = None,
        nan_policy: str = "raise",
        cov_type: str = "robust",
        weight_type: str = "sampling",
        n_jobs: int = 1,
    ) -> None:
        super().__init__(
            method=method,
            step=step,
            theta0=theta0,
            nan_policy=nan_policy,
            cov_type=cov_type,
            weight_type=weight_type,
            n_jobs=n_jobs,
        )
        self.__dict__["level"] = level

    @property
    def quantile_(self) -> Any:
        """One for each column, and a row for each level if those are a list."""
        return self.estimate_

    def _shape(self) -> tuple[int, ...]:
        levels = (len(self._state.options.levels),) if self._has_listed_levels() else ()
        return levels + super()._shape()

    def _entry_names(self) -> list[str]:
        names = self._column_names()
        return [f"{name} at {level:g}" for level in self._state.options.levels for name in names]

    def _has_listed_levels(self) -> bool:
        return type(self.level) is not float and np.ndim(self.level) == 1

    def _note(self) -> dict[str, Any]:
        return super()._note() | {"listed": self._has_listed_levels()}


@with_shared_options
class GeometricMedian(Estimator):
    """The point with the least summed distance to the rows."""

    _kind = "GeometricMedian"

    def __init__(
        self,
        *,
        method: str = "newton",
        step: PowerStep | float | None = None,
        theta0: ArrayLike | None = None,
        nan_policy: str = "raise",
        cov_type: str = "robust",
        weight_type: str = "sampling",
        n_jobs: int = 1,
        reservoir_size: int | None = None,
    ) -> None:
        super().__init__(
            method=method,
            step=step,
            theta0=theta0,
            nan_policy=nan_policy,
            cov_type=cov_type,
            weight_type=weight_type,
            n_jobs=n_jobs,
        )
        self.__dict__["reservoir_size"] = reservoir_size

    @property
    def median_(self) -> Any:
        """The point, with a coordinate for each column."""
        return self.estimate_
