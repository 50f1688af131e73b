"""Logistic regression, of two classes or more."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sacpp import _core
from sacpp._common.arrays import Floats
from sacpp._estimators import passes
from sacpp._estimators.docstrings import with_shared_options
from sacpp._estimators.regressions import Regression
from sacpp._estimators.scores import ClassifierMixin
from sacpp._estimators.state import Beside, Indirect, Note
from sacpp._input.labels import (
    classes_in,
    count_from_zero,
    distinct,
    encode,
    given_classes,
    label_array,
    same_classes,
)
from sacpp._input.pairing import with_named_columns
from sacpp._input.sources import Source

_Self = TypeVar("_Self", bound="LogisticRegression")


def some_labels(y: Any) -> NDArray[Any]:
    """The distinct ones, or enough of them to show that they are too many."""
    return distinct(label_array(y))[: _core.max_classes + 1]


def classes_among(parts: list[NDArray[Any]]) -> NDArray[Any]:
    return classes_in(np.concatenate([labels for labels in parts if len(labels)] or [np.empty(0)]))


@with_shared_options
class LogisticRegression(ClassifierMixin, Regression):
    """Classes, by maximum likelihood. The coefficients are log-odds against ``classes_[0]``.

    With K > 2 classes, up to 100, the model is multinomial: `coef_` has K rows, of which the first
    is 0, and `estimate_` has the other classes' coefficients one class after the other.
    """

    _kind = "LogisticRegression"
    _separated = "the classes are separated"

    def partial_fit(
        self: _Self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        classes: ArrayLike | None = None,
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
        classes : array-like, optional
            Every label. It is needed if the first chunk may lack one, unless they are 0 and 1.

        Returns
        -------
        self
        """
        if classes is None:
            return super().partial_fit(
                X, y, sample_weight, offset=offset, clusters=clusters, progress=progress
            )
        given = given_classes(classes)
        if self._state is not None and not same_classes(self.classes_, given):
            raise ValueError(f"classes is {given.tolist()}, not {self.classes_.tolist()} as before")
        beside = {"y": y, "sample_weight": sample_weight, "offset": offset, "clusters": clusters}
        return self._stream(X, beside, {"classes": given}, progress)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, sorted."""
        self._fitted_state()
        return np.array(self._known["classes"])

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The log-odds against ``classes_[0]``.

        Parameters
        ----------
        X, offset
            As in `predict`.

        Returns
        -------
        ndarray of shape (rows,), or (rows, K) for K > 2 classes
        """
        log_odds = self._fitted_values(X, offset, linear=True)
        return log_odds if log_odds.ndim == 1 else np.insert(log_odds, 0, 0.0, axis=1)

    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """The probability of each of `classes_`.

        Parameters
        ----------
        X, offset
            As in `predict`.

        Returns
        -------
        ndarray of shape (rows, K)
        """
        return self._fitted_values(X, offset)

    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """The likeliest class at each row.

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
        log_odds = self.decision_function(X, offset)
        if self.nan_policy == "omit" and np.isnan(log_odds).any():
            row = np.nonzero(np.isnan(log_odds))[0][0]
            raise ValueError(f"X contains NaN at row {row}: it has no class")
        binary = log_odds.ndim == 1
        return self.classes_.take((log_odds > 0).view(np.uint8) if binary else log_odds.argmax(1))

    def _fitted_on(self, source: Source, beside: Beside, progress: bool) -> Any:
        """A source whose first chunk lacks a class is read once more, for its labels."""
        try:
            return super()._fitted_on(source, beside, progress)
        except ValueError as error:
            if "class" not in str(error):
                raise
        chunks = passes.chunks_of(source, beside)
        labels = [some_labels(with_named_columns(X, own)[1]["y"]) for X, own in chunks]
        note = {"classes": classes_among(labels), "scans": 1}
        return passes.fitted(self, source, beside, note, progress)

    def _predictor_names(self) -> list[str]:
        classes = self._known["classes"].tolist()
        return [""] if len(classes) == 2 else [f"{label}: " for label in classes[1:]]

    def _remarks(self) -> list[str]:
        first, second, *more = self._known["classes"].tolist()
        if more:
            return [f"Coefficients are log-odds of each class against {first!r}."]
        return [
            f"The positive class is {second!r}: coefficients are its log-odds against {first!r}."
        ]

    def _response(self, y: Any, note: Note) -> NDArray[Any] | None:
        labels = self._one_a_row(y if y is None else label_array(y))
        if note.get("classes") is None:
            note["classes"] = classes_in(labels)
        return encode(labels, np.asarray(note["classes"]))

    def _check_mergeable(self, other: "LogisticRegression") -> None:
        if not same_classes(self.classes_, other.classes_):
            raise ValueError(f"other has the classes {other.classes_}, not {self.classes_}")

    def _adopt(self, state: Any, note: Note) -> None:
        classes = np.asarray(note.get("classes", range(state.options.classes)))
        super()._adopt(state, note | {"classes": classes})
        if not count_from_zero(classes):
            self._direct = Indirect
