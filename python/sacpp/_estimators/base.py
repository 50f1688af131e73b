"""What every estimator shares: taking rows, merging, reading results and storing state."""

import contextlib
import threading
import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sacpp import _core
from sacpp._common.arrays import Floats
from sacpp._common.errors import ConvergenceWarning, IdentifiabilityWarning, UnavailableError
from sacpp._common.options import PowerStep, real
from sacpp._common.summary import Summary
from sacpp._estimators.options import native_options, python_options
from sacpp._input.tables import Columns, columns_of, row_of, weights_of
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
    cov_type : {"robust", "classical", "serial"}
        The kind of standard error: sandwich, model-based, or batch means for dependent rows.
    n_jobs : int
        Threads; they never change a result.
    """

    _kind: ClassVar[str]
    _state: Any = None
    _direct: Any = _Indirect  # The state, once plain arrays need no conversion to reach it.
    _names: list[Any] | None = None
    _flat = False
    _warned_at = -1
    _options_changed = False

    def __init__(
        self,
        *,
        method: str = "newton",
        step: PowerStep | float | None = None,
        theta0: ArrayLike | None = None,
        nan_policy: str = "raise",
        cov_type: str = "robust",
        n_jobs: int = 1,
    ) -> None:
        self.method = method
        self.step = step
        self.theta0 = theta0
        self.nan_policy = nan_policy
        self.cov_type = cov_type
        self.n_jobs = n_jobs

    def fit(self: _Self, X: ArrayLike, y: Any = None, sample_weight: Any = None) -> _Self:
        """Start afresh on rows in memory; by default, with the exact M-estimate."""
        self._start(self._columns(X, None), y, sample_weight, exactly=True)
        self._result()
        return self

    def partial_fit(self: _Self, X: ArrayLike, y: Any = None, sample_weight: Any = None) -> _Self:
        """Take the next chunk of rows. Memory does not grow with the stream."""
        if not self._direct.take_chunk(X, y, sample_weight):
            self._take(self._columns(X, self._names), y, sample_weight)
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
        if self._names is not None and other._names not in (None, self._names):
            raise ValueError(f"other has the columns {other._names}, not {self._names}")
        if self._state is None:
            state = self._new_state(other._names)
            state.merge(other._state)
            self._adopt(state, other._note())
        else:
            self._check_mergeable(other)
            self._current_state().merge(other._state)
            self._names = self._names or other._names
        return self

    def set_params(self: _Self, **params: Any) -> _Self:
        """Change options. A stream goes on only if its rows so far do not depend on them."""
        super().set_params(**params)
        if self._state is not None:
            self._options_changed, self._direct = True, _Indirect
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
            notes.append(f"Standard errors: {kind}.")
        notes += [text for _, text in self._cautions(result)]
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

    def _columns(self, X: Any, names: Sequence[Any] | None) -> Columns:
        return columns_of(X, names)

    def _response(self, y: Any, note: dict[str, Any]) -> NDArray[Any] | None:
        """y for the core. What it shows about the stream goes in `note`."""
        return None

    def _check_mergeable(self: _Self, other: _Self) -> None:
        pass

    def _note(self) -> dict[str, Any]:
        """What Python knows of the stream and the core does not."""
        return {"names": self._names, "flat": self._flat}

    def _adopt(self, state: Any, note: dict[str, Any]) -> None:
        self._state = self._direct = state
        self._names = note.get("names", state.names or None)
        self._flat = note.get("flat", False)
        self._warned_at, self._options_changed = -1, False

    def _new_state(self, names: list[Any] | None) -> Any:
        options = native_options(vars(self))
        return getattr(_core, self._kind)(options, [str(name) for name in names or ()])

    def _fitted_state(self) -> Any:
        if self._state is None:
            raise NotFittedError(f"this {self._kind} has seen no rows: call fit or partial_fit")
        return self._state

    def _current_state(self) -> Any:
        if self._options_changed:
            self._state.set_options(native_options(vars(self)))
            self._adopt(self._state, self._note())
        return self._state

    def _start(self, X: Columns, y: Any, weights: Any, exactly: bool, **note: Any) -> None:
        rows = X.rows
        if X.width == 0:
            raise ValueError(
                f"X has 0 feature(s) (shape=({rows}, 0)) while a minimum of 1 is required."
            )
        if rows == 0 and exactly:
            raise ValueError("X has 0 sample(s), but fit needs at least one row")
        state = self._new_state(X.names)
        note |= {"names": X.names, "flat": X.flat}
        response = self._response(y, note)
        try:
            state.absorb(X.panels, response, weights_of(weights, rows), exactly)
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
        self._current_state().absorb(X.panels, response, weights_of(weights, X.rows), False)
        self._names = self._names or X.names

    def _result(self) -> Any:
        """The core's result. What the data cannot settle is warned of once for these rows."""
        state = self._fitted_state()
        if self._options_changed:
            with contextlib.suppress(TypeError, ValueError):  # These wait for the next fit.
                self._current_state()
        result = state.result()
        if not result.settled and self._warned_at != state.n_samples_seen:
            self._warned_at = state.n_samples_seen
            for category, text in self._cautions(result):
                warnings.warn(text, category, stacklevel=3)
        return result

    def _cautions(self, result: Any) -> list[tuple[type[Warning], str]]:
        def named(entries: list[int]) -> str:
            names = self._entry_names()
            return ", ".join(repr(names[entry]) for entry in entries)

        cautions: list[tuple[type[Warning], str]] = []
        if result.collinear:
            text = "constant, or explained by earlier columns; coefficient 0, standard error NaN"
            cautions.append((IdentifiabilityWarning, f"{named(result.collinear)}: {text}."))
        if result.separated:
            text = "the classes are separated, so no finite coefficient fits; a penalty gives one"
            cautions.append((IdentifiabilityWarning, f"{named(result.separated)}: {text}."))
        if not result.converged:
            cautions.append((ConvergenceWarning, "The solver did not converge on these rows."))
        return cautions

    def _shaped(self, values: Floats, shape: tuple[int, ...] | None = None) -> Any:
        return values.copy().reshape(self._shape() if shape is None else shape)[()]

    def _column_names(self) -> list[str]:
        if self._names is not None:
            return [str(name) for name in self._names]
        return ["x"] if self._flat else [f"x{j}" for j in range(self.n_features_in_)]

    def _checkpoint(self) -> tuple[Any, dict[str, Any]]:
        state = self._new_state(None) if self._state is None else self._state
        return state, self._note()

    @classmethod
    def _from_checkpoint(cls, state: Any, note: dict[str, Any], **callbacks: Any) -> Any:
        if callbacks:
            raise TypeError(f"a {cls._kind} takes no callbacks, got {', '.join(callbacks)}")
        options = python_options(state.options, note.get("listed", False))
        estimator = cls(**{name: options[name] for name in cls._get_param_names()})
        if state.n_features:
            estimator._adopt(state, note)
        return estimator
