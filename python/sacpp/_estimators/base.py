"""What every estimator shares: taking rows, merging, reading results and storing state."""

import threading
from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sacpp import _core
from sacpp._common.arrays import Floats
from sacpp._common.errors import UnavailableError, warn
from sacpp._common.options import PowerStep, real
from sacpp._common.summary import Summary
from sacpp._estimators.cautions import cautions
from sacpp._estimators.options import (
    OPTION_NAMES,
    can_change_in_place,
    change_options,
    native_options,
    python_options,
)
from sacpp._input.names import same_names
from sacpp._input.pairing import paired
from sacpp._input.tables import Columns, check_start, columns_of, row_of, weights_of
from sacpp._storage.checkpoint import Checkpointable

_Self = TypeVar("_Self", bound="Estimator")
_starting: "WeakValueDictionary[int, Any]" = WeakValueDictionary()


class _Indirect:
    """Stands where rows cannot go straight to the core: it takes none of them."""

    @staticmethod
    def take_chunk(X: Any, y: Any, sample_weight: Any) -> bool:
        return False

    @staticmethod
    def take_row(x: Any, y: Any) -> bool:
        return False


class Estimator(Checkpointable, BaseEstimator):
    """The base of the streaming estimators.

    Parameters
    ----------
    method : {"newton", "averaged", "sgd"}
        The default gives the batch answer in one pass, with nothing to tune. ``"averaged"`` is
        Polyak-Ruppert averaging, O(d) a row. ``"sgd"`` is the textbook recursion.
    step : PowerStep or float, optional
        For ``"sgd"`` and ``"averaged"``. Without it, ``"averaged"`` scales itself.
    theta0 : array-like, optional
        Where ``"sgd"`` and ``"averaged"`` start.
    nan_policy : {"raise", "omit"}
    cov_type : {"robust", "HC0", "classical", "serial"}
        The kind of standard error: the sandwich corrected for few rows, the plain sandwich,
        model-based, or batch means for dependent rows.
    weight_type : {"sampling", "frequency"}
        Whether only the ratios of `sample_weight` matter, or a weight counts as that many rows.
    n_jobs : int
        Threads; -1 is every core and -2 all but one. They never change a result.
    """

    _kind: ClassVar[str]
    _takes_y: ClassVar[bool] = False
    _internal = frozenset({"_state", "_direct", "_names", "_flat", "_warned_at", "_unchecked"})
    _direct: Any = _Indirect  # The state, once plain arrays need no conversion to reach it.
    _names: list[Any] | None = None
    _flat = False
    _warned_at = -1
    _unchecked = False  # Whether the parameters may differ from the options of the state.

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
    ) -> None:
        own = self.__dict__  # Here and below, it saves the time of `__setattr__`.
        own["method"] = method
        own["step"] = step
        own["theta0"] = theta0
        own["nan_policy"] = nan_policy
        own["cov_type"] = cov_type
        own["weight_type"] = weight_type
        own["n_jobs"] = n_jobs

    def __setattr__(self, name: str, value: Any) -> None:
        """A new option is checked against the stream when that is next used."""
        super().__setattr__(name, value)
        if name in OPTION_NAMES and self._state is not None:
            self._doubt_options()

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        super().__setstate__(pickled)
        if self._state is not None:
            self._doubt_options()

    def fit(self: _Self, X: ArrayLike, y: Any = None, sample_weight: Any = None) -> _Self:
        """Start afresh on rows in memory; by default, with the exact M-estimate."""
        self._start(*self._rows(X, y, sample_weight, None), exactly=True)
        self._result()
        return self

    def partial_fit(self: _Self, X: ArrayLike, y: Any = None, sample_weight: Any = None) -> _Self:
        """Take the next chunk of rows. Memory does not grow with the stream."""
        if not self._direct.take_chunk(X, y, sample_weight):
            self._take(*self._rows(X, y, sample_weight, self._names))
        return self

    def update(self: _Self, x: Any, y: Any = None) -> _Self:
        """Take one row: a flat array, a number, or a dict of values by name."""
        if not self._direct.take_row(x, y):
            self._take(row_of(x, self._names), None if y is None else [y], None)
        return self

    def merge(self: _Self, other: _Self) -> _Self:
        """Absorb an estimator that saw other rows under the same options."""
        if not isinstance(other, Estimator) or other._kind != self._kind:
            raise TypeError(f"other must be a {self._kind}, got {type(other).__name__}")
        if other._state is None:
            return self
        if self._names and other._names and not same_names(other._names, self._names):
            raise ValueError(f"other has the columns {other._names}, not {self._names}")
        if self._state is None:
            state = self._new_state(other._names)
            state.merge(other._current_state())
            self._adopt(state, other._note())
        else:
            self._check_mergeable(other)
            self._current_state().merge(other._current_state())
            self._names = self._names or other._names
        return self

    @property
    def estimate_(self) -> Any:
        """The parameter; a regression's is flat, with the intercept first."""
        return self._shaped(self._result().estimate)

    @property
    def std_error_(self) -> Any:
        """The standard error of `estimate_`, including any error due to streaming."""
        result = self._result()
        if result.no_errors:
            raise UnavailableError(result.no_errors)
        return self._shaped(result.std_error)

    def conf_int(self, confidence: float = 0.95) -> Floats:
        """Intervals, in the shape of `estimate_` with a last axis (low, high)."""
        self._result()
        return self._state.conf_int(real(confidence, "confidence")).reshape(*self._shape(), 2)

    def summary(self, confidence: float = 0.95) -> Summary:
        """A table of the estimates, their standard errors and intervals."""
        result, options = self._result(), self._state.options
        columns = {"estimate": result.estimate}
        notes = [result.no_errors] if result.no_errors else []
        if not result.no_errors:
            low, high = self.conf_int(confidence).reshape(-1, 2).T
            share = f"{100 * confidence:g}%"
            columns |= {"std error": result.std_error, f"{share} low": low, f"{share} high": high}
            exact = options.method == _core.Method.newton or self._kind in ("Mean", "Covariance")
            kind = options.cov_type.name if exact and not options.step else "batch means"
            notes.append(f"Standard errors: {kind}. Weights, if any: {options.weight_type.name}.")
        notes += [text for _, text in cautions(result, self._entry_names)]
        omitted = f", {self.n_omitted_:,} omitted" if self.n_omitted_ else ""
        title = f"{self._kind} ({options.method.name}): {self.n_samples_seen_:,} rows{omitted}"
        table = {name: values.tolist() for name, values in columns.items()}
        return Summary(title, self._entry_names(), table, notes)

    @property
    def n_samples_seen_(self) -> int:
        """The rows taken."""
        return 0 if self._state is None else self._state.n_samples_seen

    @property
    def n_omitted_(self) -> int:
        """The rows left out for a NaN."""
        return 0 if self._state is None else self._state.n_omitted

    @property
    def n_features_in_(self) -> int:
        return self._fitted_state().n_features

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if self._names is None or not all(isinstance(name, str) for name in self._names):
            raise AttributeError("the columns of X had no text names")
        return np.array(self._names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        return tags

    def _shape(self) -> tuple[int, ...]:
        return () if self._flat else (self.n_features_in_,)

    def _entry_names(self) -> list[str]:
        return self._column_names()

    def _rows(
        self, X: Any, y: Any, weights: Any, names: Sequence[Any] | None
    ) -> tuple[Columns, Any, Any]:
        y = y if self._takes_y else None
        if y is not None or weights is not None:
            X, y, weights = paired(X=X, y=y, sample_weight=weights)
        return self._columns(X, names), y, weights

    def _columns(self, X: Any, names: Sequence[Any] | None) -> Columns:
        return columns_of(X, names)

    def _response(self, y: Any, note: dict[str, Any]) -> NDArray[Any] | None:
        """y for the core. What it shows about the stream goes in `note`."""
        return None

    def _check_mergeable(self: _Self, other: _Self) -> None:
        pass

    def _note(self) -> dict[str, Any]:
        return {"names": self._names, "flat": self._flat}

    def _adopt(self, state: Any, note: dict[str, Any]) -> None:
        own = self.__dict__
        own["_names"] = note.get("names") if note else state.names or None
        own["_flat"] = note.get("flat", False)
        own["_warned_at"] = -1
        own["_unchecked"] = can_change_in_place(own)
        own["_state"] = own["_direct"] = state

    def _new_state(self, names: list[Any] | None) -> Any:
        options = native_options(vars(self))
        return _core.Estimator(self._kind, options, [str(name) for name in names or ()])

    def _fitted_state(self) -> Any:
        if self._state is None:
            raise NotFittedError(f"this {self._kind} has seen no rows: call fit or partial_fit")
        return self._state

    def _doubt_options(self) -> None:
        self.__dict__.update(_unchecked=True, _direct=_Indirect)

    def _current_state(self, reading: bool = False) -> Any:
        """The state under the options that `repr` shows, or an error if its rows needed others."""
        state = self._fitted_state()
        if self._unchecked:
            change_options(state, native_options(vars(self)), reading)
            warned_at = self._warned_at
            self._adopt(state, self._note())
            self._warned_at = warned_at
        return state

    def _start(self, X: Columns, y: Any, weights: Any, exactly: bool, **note: Any) -> None:
        rows = X.rows
        if X.width == 0:
            raise ValueError(
                f"X has 0 feature(s) (shape=({rows}, 0)) while a minimum of 1 is required."
            )
        if rows == 0 and exactly:
            raise ValueError("X has 0 sample(s), but fit needs at least one row")
        check_start(self.theta0, X.names)
        state = self._new_state(X.names)
        note |= {"names": X.names, "flat": X.flat}
        response = self._response(y, note)
        try:
            state.absorb(X.panels, response, weights_of(weights, rows), exactly, X.epsilons)
        finally:
            # An interruption keeps the rows taken; an error leaves none.
            if state.n_samples_seen or (state.n_omitted and not exactly):
                self._adopt(state, note)

    def _take(self, X: Columns, y: Any, weights: Any, **note: Any) -> None:
        if self._state is None:
            # Two threads with a first chunk each must not both start a stream.
            with _starting.setdefault(id(self), threading.RLock()):
                if self._state is None:
                    return self._start(X, y, weights, False, **note)
        response = self._response(y, self._note())
        weights = weights_of(weights, X.rows)
        self._current_state().absorb(X.panels, response, weights, False, X.epsilons)
        if X.names and not self._names:
            self._names = X.names

    def _result(self) -> Any:
        """The core's result. What the data cannot settle is warned of once for these rows."""
        state = self._current_state(reading=True)
        result = state.result()
        if not result.settled and self._warned_at != state.n_samples_seen:
            for category, text in cautions(result, self._entry_names):
                warn(text, category)
            self._warned_at = state.n_samples_seen
        return result

    def _shaped(self, values: Floats, shape: tuple[int, ...] | None = None) -> Any:
        return values.copy().reshape(self._shape() if shape is None else shape)[()]

    def _column_names(self) -> list[str]:
        if self._names is not None:
            return [str(name) for name in self._names]
        return ["x"] if self._flat else [f"x{j}" for j in range(self.n_features_in_)]

    def _state_to_save(self) -> Any:
        return self._new_state(None) if self._state is None else self._current_state(reading=True)

    @classmethod
    def _from_checkpoint(cls, state: Any, note: dict[str, Any], **callbacks: Any) -> Any:
        if callbacks:
            raise TypeError(f"a {cls._kind} takes no callbacks, got {', '.join(callbacks)}")
        options = python_options(state.options, note.get("listed", False))
        estimator = cls(**{name: options[name] for name in cls._get_param_names()})
        if state.n_features:
            estimator._adopt(state, note)
        return estimator
