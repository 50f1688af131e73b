"""What every estimator shares: taking rows, merging, and reading results."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sacpp import _core
from sacpp._common.arrays import Floats, as_floats
from sacpp._common.errors import ConvergenceWarning, UnavailableError, warn
from sacpp._common.options import PowerStep, real
from sacpp._common.public import public
from sacpp._common.summary import Summary
from sacpp._estimators import passes
from sacpp._estimators.cautions import about_mixing, cautions
from sacpp._estimators.state import Beside, Note, Stateful
from sacpp._input.names import same_names
from sacpp._input.sources import Source, source_of
from sacpp._input.tables import row_of

_Self = TypeVar("_Self", bound="Estimator")


@public
class WaldTest(NamedTuple):
    """The result of `wald_test`.

    Attributes
    ----------
    statistic : float
        On the scale of a chi-square.
    df : int
        The contrasts tested. Those that others imply, or that have no finite error, are left out.
    p_value : float
        From the F law where the errors have finite degrees of freedom, and else the chi-square.
    """

    statistic: float
    df: int
    p_value: float


class Estimator(Stateful):
    """The base of the streaming estimators. `docstrings` describes their options."""

    _separated = "its rows are separated, since all their y are 0"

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

    def fit(
        self: _Self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        clusters: Any = None,
        progress: bool = False,
    ) -> _Self:
        """Start afresh, and find the exact estimate of these rows.

        Parameters
        ----------
        X : array, sparse matrix, data frame or source
            A source is read two or three times, a chunk at a time: a polars ``LazyFrame``, a
            pyarrow ``Dataset``, a DuckDB relation, or a function that returns a fresh iterable of
            frames.
        y, sample_weight : array-like or str, optional
            One value a row. Text names a column of X, which then leaves X.
        offset : array-like or str, optional
            Added to a regression's linear predictor.
        clusters : array-like or str, optional
            An id for each row, numbers or text. The errors are then cluster-robust.
        progress : bool
            Whether to show a bar for each pass over a source.

        Returns
        -------
        self
            After an error, it is as it was.
        """
        beside = {"y": y, "sample_weight": sample_weight, "offset": offset, "clusters": clusters}
        if (source := source_of(X)) is None:
            self._start("fit", X, beside, {})
        else:
            fresh = self._fitted_on(source, beside, progress)
            self._adopt(fresh._state, fresh._note())
        self._result()
        return self

    def partial_fit(
        self: _Self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        clusters: Any = None,
        progress: bool = False,
    ) -> _Self:
        """Take the next rows, in one pass. Memory does not grow with the stream.

        Parameters
        ----------
        X : array, sparse matrix, data frame, source or iterator of frames
            A source is read once. After a bad row the estimator is as it was, except that it keeps
            the earlier chunks of an iterator.
        y, sample_weight, offset, clusters, progress
            As in `fit`. If the first rows have an offset or clusters, so must all others.

        Returns
        -------
        self
        """
        if offset is clusters is None and self._direct.take_chunk(X, y, sample_weight):
            return self
        beside = {"y": y, "sample_weight": sample_weight, "offset": offset, "clusters": clusters}
        return self._stream(X, beside, {}, progress)

    def update(self: _Self, x: Any, y: Any = None) -> _Self:
        """Take one row.

        Parameters
        ----------
        x : number, flat array, or dict of values by name
        y : number or label, optional
            For a regression.

        Returns
        -------
        self
        """
        if not self._direct.take_row(x, y):
            note = self._note()
            mixed = note["categorical"] or note.get("factors")
            row = [x] if mixed else row_of(x, note.get("names"))
            self._take("partial_fit", row, {"y": None if y is None else [y]})
        return self

    def merge(self: _Self, other: _Self) -> _Self:
        """Absorb an estimator that saw other rows.

        Parameters
        ----------
        other : estimator
            Of the same class, options and columns. It does not change.

        Returns
        -------
        self
        """
        if not isinstance(other, Estimator) or other._kind != self._kind:
            raise TypeError(f"other must be a {self._kind}, got {type(other).__name__}")
        if other._state is None:
            return self
        ours, theirs = self._note().get("names"), other._known["names"]
        if ours and theirs and not same_names(theirs, ours):
            raise ValueError(f"other has the columns {theirs}, not {ours}")
        if self._state is None:
            state = self._new_state(other._known)
            state.merge(other._current_state())
            self._adopt(state, other._known | self._note())
        else:
            self._check_mergeable(other)
            self._current_state().merge(other._current_state())
            self._known["names"] = ours or theirs
        return self

    @property
    def estimate_(self) -> Any:
        """The parameter; a regression's is flat, with the intercept first."""
        return self._shaped(self._result().estimate)

    @property
    def std_error_(self) -> Any:
        """The standard error of `estimate_`, including any error due to streaming."""
        result = self._errors()
        if result.no_errors:
            raise UnavailableError(result.no_errors)
        return self._shaped(result.std_error)

    @property
    def estimate_names_(self) -> list[str]:
        """A name for each entry of the flat estimate, such as ``"age"`` or ``"dest[SJU]"``."""
        self._current_state(reading=True)
        return self._entry_names()

    @property
    def estimate_covariance_(self) -> Floats:
        """The covariance of the flat estimate. Its diagonal is the square of `std_error_`."""
        self._errors()
        return self._state.covariance()

    @property
    def p_value_(self) -> Any:
        """Two-sided, for each entry of `estimate_` being 0."""
        self._errors()
        return self._shaped(self._state.p_values())

    def conf_int(self, confidence: float = 0.95) -> Floats:
        """A confidence interval for each entry of the estimate.

        Parameters
        ----------
        confidence : float, default 0.95
            The confidence level.

        Returns
        -------
        ndarray
            The shape of `estimate_`, with a last axis (low, high).
        """
        self._errors()
        return self._state.conf_int(real(confidence, "confidence")).reshape(*self._shape(), 2)

    def wald_test(self, what: Any) -> WaldTest:
        """Test that some entries of the estimate, or contrasts of them, are all 0.

        Parameters
        ----------
        what : str, list of str, or array-like
            A column of X, with all its levels and classes; an entry of `estimate_names_`; a list
            of those; or a matrix R, one contrast a row, to test ``R @ estimate_ == 0``.

        Returns
        -------
        WaldTest
        """
        size = len(self._result().estimate)
        listed = [what] if np.ndim(what) == 0 else list(what)
        if np.ndim(what) > 0 and not any(isinstance(item, str) for item in listed):
            return WaldTest(*self._state.wald_test(np.atleast_2d(as_floats(what, "what"))))
        entries = sorted({j for name in listed for j in self._entries_of(str(name))})
        contrasts = np.zeros((len(entries), size))
        contrasts[range(len(entries)), entries] = 1
        return WaldTest(*self._state.wald_test(contrasts))

    def summary(self, confidence: float = 0.95) -> Summary:
        """A table of the estimates, their standard errors, intervals and p-values.

        Parameters
        ----------
        confidence : float, default 0.95
            The confidence level.

        Returns
        -------
        Summary
        """
        result, options = self._result(), self._state.options
        columns = {"estimate": result.estimate}
        notes = [result.no_errors] if result.no_errors else []
        if not result.no_errors:
            low, high = self.conf_int(confidence).reshape(-1, 2).T
            share = f"{100 * confidence:g}%"
            columns |= {"std error": result.std_error, f"{share} low": low, f"{share} high": high}
            columns["p-value"] = self._state.p_values()
            exact = options.method == _core.Method.newton or self._kind in ("Mean", "Covariance")
            kind = options.cov_type.name if exact and not options.step else "batch means"
            if result.clusters:
                groups = "groups of clusters" if result.grouped else "clusters"
                kind = f"cluster-robust, from {result.clusters:,} {groups}"
            notes.append(f"Standard errors: {kind}. Weights, if any: {options.weight_type.name}.")
        notes += [
            *self._remarks(),
            *(text for _, text in cautions(result, self._entry_names, self._separated)),
        ]
        notes += about_mixing(result, self._entry_names)
        omitted = f", {self.n_omitted_:,} omitted" if self.n_omitted_ else ""
        title = f"{self._kind} ({options.method.name}): {self.n_samples_seen_:,} rows{omitted}"
        table = {name: values.tolist() for name, values in columns.items()}
        return Summary(title, self._entry_names(), table, notes)

    @property
    def n_passes_(self) -> int:
        """How often `fit` read the rows; 1 for a stream."""
        return self._fitted_state().n_passes + self._known.get("scans", 0)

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
        """The columns of X. A factor counts once."""
        return self._fitted_state().n_features

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """Their names, if X had text ones."""
        names = self._note().get("names")
        if names is None or not all(isinstance(name, str) for name in names):
            raise AttributeError("the columns of X had no text names")
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        tags.input_tags.sparse = True
        return tags

    def _stream(self: _Self, X: Any, beside: Beside, note: Note, progress: bool) -> _Self:
        if (source := source_of(X)) is None:
            self._take("partial_fit", X, beside, note)
        else:
            passes.stream(self, source, beside, note, progress)
        return self

    def _fitted_on(self, source: Source, beside: Beside, progress: bool) -> Any:
        return passes.fitted(self, source, beside, {}, progress)

    def _check_mergeable(self: _Self, other: _Self) -> None:
        pass

    def _shape(self) -> tuple[int, ...]:
        return () if self._known["flat"] else (self.n_features_in_,)

    def _entry_names(self) -> list[str]:
        return self._column_names()

    def _entry_groups(self) -> Sequence[Sequence[str]]:
        """The names by which `wald_test` knows each entry."""
        return [[name] for name in self._entry_names()]

    def _entries_of(self, name: str) -> list[int]:
        if entries := [j for j, names in enumerate(self._entry_groups()) if name in names]:
            return entries
        raise ValueError(f"{name!r} is neither a column with a coefficient nor in estimate_names_")

    def _remarks(self) -> list[str]:
        return []

    def _result(self) -> Any:
        """The core's result. What the data cannot settle is warned of once for these rows."""
        state = self._current_state(reading=True)
        result = state.result()
        if not result.settled and self._warned_at != state.n_samples_seen:
            for category, text in cautions(result, self._entry_names, self._separated):
                warn(text, category)
            self._warned_at = state.n_samples_seen
        return result

    def _errors(self) -> Any:
        """The same, for one who reads the errors."""
        result = self._result()
        for text in about_mixing(result, self._entry_names):
            warn(text, ConvergenceWarning)
        return result

    def _shaped(self, values: Floats, shape: tuple[int, ...] | None = None) -> Any:
        return values.copy().reshape(self._shape() if shape is None else shape)[()]

    def _column_names(self) -> list[str]:
        if self._known["names"] is not None:
            return [str(name) for name in self._known["names"]]
        return ["x"] if self._known["flat"] else [f"x{j}" for j in range(self.n_features_in_)]
