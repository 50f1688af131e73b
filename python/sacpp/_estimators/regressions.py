"""Regressions on a stream."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import DataConversionWarning

from sacpp._common import plots
from sacpp._common.arrays import Floats
from sacpp._common.errors import NotNumbersError, UnavailableError, warn
from sacpp._common.options import PowerStep, real
from sacpp._estimators.base import Estimator
from sacpp._estimators.docstrings import with_shared_options
from sacpp._estimators.options import listed_columns
from sacpp._estimators.scores import RegressorMixin
from sacpp._estimators.state import Note
from sacpp._input.containers import column_names
from sacpp._input.pairing import paired, with_named_columns
from sacpp._input.tables import Categorical, Columns, columns_of, numbers, one_a_row

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Regression(Estimator):
    """The base of the regressions."""

    _takes_y = True
    categorical: Any = None

    def __init__(
        self,
        fit_intercept: bool = True,
        *,
        categorical: Any = None,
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
        own["categorical"] = categorical
        own["penalty"] = penalty
        own["reservoir_size"] = reservoir_size

    @property
    def coef_(self) -> Floats:
        """One coefficient for each numeric column of X, and for each level but a factor's first."""
        return self._by_predictor()[..., self._state.options.fit_intercept :]

    @property
    def intercept_(self) -> Any:
        """The intercept, or 0 without `fit_intercept`."""
        entries = self._by_predictor()
        return entries[..., : self._state.options.fit_intercept].sum(axis=-1)

    @property
    def deviance_(self) -> float:
        """Twice the summed loss above the least that any fit could have, after an exact `fit`."""
        if np.isnan(deviance := self._result().deviance):
            raise UnavailableError(
                "deviance_ needs an exact fit: call fit, with the default method"
            )
        return deviance

    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """The fitted mean or quantile at each row.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            A frame may still have the columns that `fit` took for y and the like.
        offset : array-like or str, optional
            By default the column that `fit` took it from, if X has that, and otherwise 0.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._fitted_values(X, offset)

    def predict_conf_int(self, X: Any, confidence: float = 0.95, *, offset: Any = None) -> Floats:
        """An interval for each fitted mean or quantile; not for a new row's y.

        Parameters
        ----------
        X, offset
            As in `predict`.
        confidence : float, default 0.95
            The confidence level.

        Returns
        -------
        ndarray of shape (rows, 2)
            The ends (low, high). For two classes they are for the probability of ``classes_[1]``.
            For K > 2 the shape is (rows, K, 2).
        """
        chunk = self._chunk_to_predict(X, offset)
        ends = self._state.predict_conf_int(chunk, real(confidence, "confidence"))
        return ends if ends.shape[1] == 2 else ends.reshape(len(ends), ends.shape[1] // 2, 2)

    def plot(
        self, ax: "Axes | None" = None, *, confidence: float = 0.95, intercept: bool = True
    ) -> "Axes":
        """Draw the coefficients with their intervals.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        confidence : float, default 0.95
            The confidence level.
        intercept : bool, default True
            Whether to show the intercept.

        Returns
        -------
        matplotlib Axes
        """
        estimate, known = self.estimate_, not self._result().no_errors
        ends = self.conf_int(confidence) if known else np.full((len(estimate), 2), np.nan)
        width = len(estimate) // len(self._predictor_names())
        hidden = self._state.options.fit_intercept and not intercept
        shown = [j for j in range(len(estimate)) if j % width or not hidden]
        names = self._entry_names()
        return plots.intervals(
            ax, [names[j] for j in shown], estimate[shown], ends[shown], confidence
        )

    def _by_predictor(self) -> Floats:
        """The estimate; with several predictors, a row of zeros and then a row for each."""
        estimate, count = self.estimate_, len(self._predictor_names())
        return estimate if count == 1 else np.insert(estimate.reshape(count, -1), 0, 0.0, axis=0)

    def _chunk_to_predict(self, X: Any, offset: Any) -> Any:
        self._result()
        named = self._known["named"]
        if offset is None and "offset" in named and named["offset"] in column_names(X):
            offset = named["offset"]
        X, beside, own = with_named_columns(X, {"offset": offset})
        if offset is not None:
            X, offset = paired(X=X, **beside)
        columns = self._columns(X, self._known, self._left_out(named) | set(own.values()))
        return columns.chunk(offset=one_a_row(offset, columns.rows, "offset"))

    def _fitted_values(self, X: Any, offset: Any, linear: bool = False) -> Floats:
        """The loss's inverse link at each row or, if `linear`, the linear predictor."""
        chunk = self._chunk_to_predict(X, offset)
        values = self._state.predict(chunk, linear)
        return values[:, 0] if values.shape[1] == 1 else values

    def _to_score(self, X: Any, y: Any, weights: Any) -> tuple[Any, Any, Any]:
        self._fitted_state()
        X, beside, named = with_named_columns(X, {"y": y, "sample_weight": weights})
        X, y, weights = paired(X=X, **beside)
        response = np.asarray(self._response(y, self._note()), dtype=float)
        if np.isnan(response).any():
            raise ValueError(
                f"y contains NaN at row {np.isnan(response).argmax()}: it has no score"
            )
        X = X.drop(list(named.values())) if named else X
        return X, response, one_a_row(weights, len(response))

    def _shape(self) -> tuple[int, ...]:
        return (-1,)

    def _predictor_names(self) -> list[str]:
        """What each predictor puts before the names of its entries."""
        return [""]

    def _entry_names(self) -> list[str]:
        return [names[0] for names in self._entry_groups()]

    def _entry_groups(self) -> Sequence[Sequence[str]]:
        columns = self._column_names()
        terms = [("intercept", "intercept")] * self._state.options.fit_intercept
        for j, level in self._state.terms():
            terms.append((columns[j] if level is None else f"{columns[j]}[{level}]", columns[j]))
        return [(own + term[0], *term) for own in self._predictor_names() for term in terms]

    def _columns(self, X: Any, note: Note, left_out: Collection[Any]) -> Columns:
        known = "factors" in note
        named = [] if known else [n for n in listed_columns(self.categorical) if n not in left_out]
        categorical = Categorical(named, note.get("factors", ()))
        try:
            columns = columns_of(X, note.get("names"), categorical, left_out)
        except NotNumbersError as error:
            raise TypeError(f"{error}. If it is a factor, name it in categorical=") from None
        if columns.flat:
            raise ValueError(
                "X must be 2-D, one row an observation. Reshape your data with X.reshape(-1, 1) "
                "if it is one column, or use update for one row"
            )
        return columns

    def _response(self, y: Any, note: Note) -> NDArray[Any] | None:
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


@with_shared_options
class LinearRegression(RegressorMixin, Regression):
    """Least squares. Its estimate is exact in one pass.

    Examples
    --------
    >>> LinearRegression().partial_fit([[1], [2], [3]], [3, 5, 7]).predict([[4]]).round(9)
    array([9.])
    """

    _kind = "LinearRegression"


@with_shared_options
class QuantileRegression(RegressorMixin, Regression):
    """A conditional quantile that is linear in X, by the pinball loss.

    Parameters
    ----------
    level : float, default 0.5
        Strictly between 0 and 1.
    """

    _kind = "QuantileRegression"

    def __init__(
        self,
        level: float = 0.5,
        fit_intercept: bool = True,
        *,
        categorical: Any = None,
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
            categorical=categorical,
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


class _LogLink(RegressorMixin, Regression):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


@with_shared_options
class PoissonRegression(_LogLink):
    """Counts or rates, with a log link. Give the logarithm of the exposure as `offset`.

    y must not be negative. The default errors do not assume that the variance equals the mean.

    Examples
    --------
    >>> PoissonRegression().fit([[0], [0], [1], [1]], [1, 3, 7, 9]).predict([[1]]).round(6)
    array([8.])
    """

    _kind = "PoissonRegression"


@with_shared_options
class GammaRegression(_LogLink):
    """Positive amounts whose spread is in proportion to their mean, with a log link."""

    _kind = "GammaRegression"


@with_shared_options
class TweedieRegression(_LogLink):
    """Amounts that may be 0, with a log link.

    Parameters
    ----------
    power : float, default 1.5
        From 1 (Poisson) to 2 (gamma): the variance is in proportion to this power of the mean.
    """

    _kind = "TweedieRegression"

    def __init__(
        self,
        power: float = 1.5,
        fit_intercept: bool = True,
        *,
        categorical: Any = None,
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
            categorical=categorical,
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
        self.__dict__["power"] = power
