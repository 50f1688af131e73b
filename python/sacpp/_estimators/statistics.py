"""Estimators of a stream's columns. Their shared options are those of `Estimator`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sacpp._common.options import PowerStep
from sacpp._estimators.base import Estimator


class Mean(Estimator):
    """The mean and the unbiased variance of each column.

    >>> print(Mean().partial_fit([1.0, 2.0]).update(6.0).mean_)
    3.0
    """

    _kind = "Mean"

    @property
    def mean_(self) -> Any:
        return self.estimate_

    @property
    def variance_(self) -> Any:
        return self._shaped(self._result().companion)


class Covariance(Estimator):
    """The unbiased covariance of the columns, and their means.

    Robust standard errors need fourth moments, which are kept only if `std_errors`.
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
        return self.estimate_

    @property
    def mean_(self) -> Any:
        return self._shaped(self._result().companion, super()._shape())

    def _shape(self) -> tuple[int, ...]:
        return super()._shape() * 2

    def _entry_names(self) -> list[str]:
        names = self._column_names()
        return [f"{one}, {two}" for one in names for two in names]


class Quantile(Estimator):
    """Quantiles of each column: the least value whose cumulative weight reaches `level`.

    A list of levels adds a leading axis.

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


class GeometricMedian(Estimator):
    """The point with the least summed distance to the rows.

    `reservoir_size` is how many rows the default method keeps; more leave less streaming error.
    """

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
        return self.estimate_
