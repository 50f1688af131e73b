"""Regressions on a stream. Their shared options are those of `Estimator`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import DataConversionWarning

from sacpp._common import plots
from sacpp._common.arrays import Floats
from sacpp._common.errors import warn
from sacpp._common.options import PowerStep
from sacpp._estimators.base import Estimator, _Indirect
from sacpp._estimators.scores import ClassifierMixin, RegressorMixin
from sacpp._input.labels import (
    are_zero_and_one,
    classes_in,
    encode,
    label_array,
    same_classes,
    two_classes,
)
from sacpp._input.pairing import paired
from sacpp._input.tables import Columns, numbers, weights_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Classifier = TypeVar("_Classifier", bound="LogisticRegression")


class Regression(Estimator):
    """The base of the regressions. A subclass needs only the `_kind` of its core estimator.

    Parameters
    ----------
    fit_intercept : bool
    penalty : float
        Adds ``penalty * sum(coef_**2) / 2`` to the summed loss. The intercept is not penalised.
    reservoir_size : int, optional
        How many rows the default method keeps; more leave less streaming error.
    """

    _takes_y = True

    def __init__(
        self,
        fit_intercept: bool = True,
        *,
        penalty: float | None = 0.0,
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
        own = self.__dict__
        own["fit_intercept"] = fit_intercept
        own["penalty"] = penalty
        own["reservoir_size"] = reservoir_size

    @property
    def coef_(self) -> Floats:
        """One coefficient a column of X."""
        return self.estimate_[-self.n_features_in_ :]

    @property
    def intercept_(self) -> float:
        estimate = self.estimate_
        return estimate[0] if len(estimate) > self.n_features_in_ else 0.0

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The fitted value at each row."""
        return self._fitted_values(X)

    def plot(
        self, ax: "Axes | None" = None, *, confidence: float = 0.95, intercept: bool = True
    ) -> "Axes":
        """The coefficients with their intervals."""
        shown = slice(None if intercept else -self.n_features_in_, None)
        estimate, known = self.estimate_, not self._result().no_errors
        ends = self.conf_int(confidence) if known else np.full((len(estimate), 2), np.nan)
        return plots.intervals(
            ax, self._entry_names()[shown], estimate[shown], ends[shown], confidence
        )

    def _fitted_values(self, X: ArrayLike, linear: bool = False) -> Floats:
        """The loss's inverse link at each row or, if `linear`, the linear predictor."""
        self._result()
        values = self._state.predict(self._columns(X, self._names).panels, linear)
        return values[:, 0] if values.shape[1] == 1 else values

    def _to_score(self, X: Any, y: Any, weights: Any) -> tuple[Any, Any, Any]:
        self._fitted_state()
        X, y, weights = paired(X=X, y=y, sample_weight=weights)
        response = np.asarray(self._response(y, self._note()), dtype=float)
        if np.isnan(response).any():
            raise ValueError(
                f"y contains NaN at row {np.isnan(response).argmax()}: it has no score"
            )
        return X, response, weights_of(weights, len(response))

    def _shape(self) -> tuple[int, ...]:
        return (-1,)

    def _entry_names(self) -> list[str]:
        return ["intercept"] * self._state.options.fit_intercept + self._column_names()

    def _columns(self, X: Any, names: Sequence[Any] | None) -> Columns:
        columns = super()._columns(X, names)
        if columns.flat:
            raise ValueError(
                "X must be 2-D, one row an observation. Reshape your data with X.reshape(-1, 1) "
                "if it is one column, or use update for one row"
            )
        return columns

    def _response(self, y: Any, note: dict[str, Any]) -> NDArray[Any] | None:
        return self._one_a_row(y if y is None else numbers(y, "y"))

    def _one_a_row(self, y: NDArray[Any] | None) -> NDArray[Any]:
        if y is None:
            raise ValueError(f"{self._kind} requires y to be passed, but the target y is None")
        if y.ndim == 2 and y.shape[1] == 1:
            text = "A column-vector y was passed when a 1d array was expected"
            warn(text, DataConversionWarning)
            return y[:, 0]
        if y.ndim != 1:
            raise ValueError(f"y must have one value a row, got shape {y.shape}")
        return y


class LinearRegression(RegressorMixin, Regression):
    """Least squares.

    >>> LinearRegression().partial_fit([[1], [2], [3]], [3, 5, 7]).predict([[4]]).round(9)
    array([9.])
    """

    _kind = "LinearRegression"


class QuantileRegression(RegressorMixin, Regression):
    """The linear conditional quantile at `level`, by the pinball loss."""

    _kind = "QuantileRegression"

    def __init__(
        self,
        level: float = 0.5,
        fit_intercept: bool = True,
        *,
        penalty: float | None = 0.0,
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
            fit_intercept,
            penalty=penalty,
            method=method,
            step=step,
            theta0=theta0,
            nan_policy=nan_policy,
            cov_type=cov_type,
            weight_type=weight_type,
            n_jobs=n_jobs,
            reservoir_size=reservoir_size,
        )
        self.__dict__["level"] = level


class LogisticRegression(ClassifierMixin, Regression):
    """Two classes, by maximum likelihood. The coefficients are log-odds of ``classes_[1]``."""

    _kind = "LogisticRegression"
    _internal = Regression._internal | {"_classes"}
    _classes: NDArray[Any] | None = None

    def partial_fit(
        self: _Classifier,
        X: ArrayLike,
        y: Any = None,
        sample_weight: Any = None,
        classes: ArrayLike | None = None,
    ) -> _Classifier:
        """Take the next chunk. `classes` is needed only if the first may lack one, and the labels
        are not 0 and 1."""
        if classes is None:
            return super().partial_fit(X, y, sample_weight)
        given = two_classes(classes)
        if self._classes is not None and not same_classes(self._classes, given):
            raise ValueError(f"classes is {given.tolist()}, not {self._classes.tolist()} as before")
        self._take(*self._rows(X, y, sample_weight, self._names), classes=given)
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        self._fitted_state()
        return np.array(self._classes)

    def decision_function(self, X: ArrayLike) -> Floats:
        """The log-odds of ``classes_[1]``."""
        return self._fitted_values(X, linear=True)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """One column of probabilities for each of `classes_`."""
        return self._fitted_values(X)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        log_odds = self.decision_function(X)
        if self.nan_policy == "omit" and np.isnan(log_odds).any():
            raise ValueError(
                f"X contains NaN at row {np.isnan(log_odds).argmax()}: it has no class"
            )
        return self.classes_.take((log_odds > 0).view(np.uint8))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _response(self, y: Any, note: dict[str, Any]) -> NDArray[Any] | None:
        labels = self._one_a_row(y if y is None else label_array(y))
        if note.get("classes") is None:
            note["classes"] = classes_in(labels)
        return encode(labels, np.asarray(note["classes"]))

    def _check_mergeable(self, other: "LogisticRegression") -> None:
        if not same_classes(self.classes_, other.classes_):
            raise ValueError(f"other has the classes {other.classes_}, not {self.classes_}")

    def _note(self) -> dict[str, Any]:
        return super()._note() | {"classes": self._classes}

    def _adopt(self, state: Any, note: dict[str, Any]) -> None:
        classes = self.__dict__["_classes"] = np.asarray(note.get("classes", [0, 1]))
        super()._adopt(state, note)
        if not are_zero_and_one(classes):
            self._direct = _Indirect
