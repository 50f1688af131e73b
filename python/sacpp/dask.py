"""Fitting on Dask arrays and data frames. It needs the extra ``dask``."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from sacpp._common.options import whole
from sacpp._estimators.base import Estimator
from sacpp._estimators.regressions import LogisticRegression, Regression
from sacpp._input.labels import _missing, classes_in, label_array, two_classes

__all__ = ["fit"]

_Model = TypeVar("_Model", bound=Estimator)


def fit(
    estimator: _Model,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    classes: ArrayLike | None = None,
    split_every: int = 8,
    **compute_options: Any,
) -> _Model:
    """Fit `estimator` afresh: each partition is streamed, and the results are merged as a tree.

    Parameters
    ----------
    estimator
        Any sacpp estimator. It is returned, and after an error it is as it was.
    X : Dask array, data frame or series
    y, sample_weight : Dask array or series, or an array in memory
        Matched to the rows of X by position. For a data frame, each may name one of its columns.
    classes : optional
        The two labels of a logistic regression. Giving them saves a pass over y.
    split_every : int
        How many results one task merges.
    **compute_options
        For ``dask.compute``, such as ``scheduler``.
    """
    import dask

    if not isinstance(estimator, Estimator):
        raise TypeError(f"estimator must be a sacpp estimator, got {type(estimator).__name__}")
    if not (dask.is_dask_collection(X) and hasattr(X, "to_delayed") and hasattr(X, "ndim")):
        raise TypeError(f"X must be a Dask array or data frame, got {type(X).__name__}")
    if X.ndim not in (1, 2):
        raise ValueError(f"X must have one or two axes, got {X.ndim}")
    if y is None and isinstance(estimator, Regression):
        raise ValueError(f"{estimator._kind} requires y")
    split_every = whole(split_every, "split_every", 2)
    blank = clone(estimator)
    blank._new_state(None)  # Bad options are refused before any work is sent out.

    named = [column for column in (y, sample_weight) if isinstance(column, str)]
    if missing := [name for name in named if name not in getattr(X, "columns", ())]:
        raise ValueError(f"X has no column {missing[0]!r}")
    y, sample_weight = (X[c] if isinstance(c, str) else c for c in (y, sample_weight))
    X = X.drop(columns=named) if named else X
    if _is_array(X) and X.ndim == 2:
        X = X.rechunk({1: -1})
    ys = _beside(X, y, "y", compute_options)
    weights = _beside(X, sample_weight, "sample_weight", compute_options)

    options = {}
    if classes is not None and not isinstance(estimator, LogisticRegression):
        raise TypeError(f"classes applies to LogisticRegression, not to {estimator._kind}")
    if isinstance(estimator, LogisticRegression):
        options["classes"] = (
            _classes(ys, compute_options) if classes is None else two_classes(classes)
        )

    parts = [
        dask.delayed(_fit_partition)(blank, number, *columns, **options)
        for number, columns in enumerate(zip(_partitions(X), ys, weights, strict=True))
    ]
    while len(parts) > 1:
        groups = [parts[i : i + split_every] for i in range(0, len(parts), split_every)]
        parts = [dask.delayed(_merged)(*group) for group in groups]
    total = parts[0].compute(**compute_options)
    if total.n_samples_seen_ == 0:
        raise ValueError("X has no complete rows, but fit needs at least one")
    estimator._adopt(total._state, total._note())
    return estimator


def _is_array(collection: Any) -> bool:
    return hasattr(type(collection), "chunks")


def _partitions(collection: Any) -> list[Any]:
    # Optimised apart, X and y would each get their own copy of a shuffle, in another row order.
    parts = collection.to_delayed(optimize_graph=False)
    return list(np.ravel(parts)) if _is_array(collection) else parts


def _lengths(collection: Any, compute_options: dict[str, Any]) -> tuple[int, ...]:
    import dask

    if _is_array(collection) and not np.isnan(collection.shape[0]):
        return collection.chunks[0]
    return dask.compute(*map(dask.delayed(len), _partitions(collection)), **compute_options)


def _beside(X: Any, column: Any, name: str, compute_options: dict[str, Any]) -> list[Any]:
    """`column` in pieces that match the partitions of X."""
    import dask

    count = X.numblocks[0] if _is_array(X) else X.npartitions
    if column is None or np.isscalar(column):
        return [column] * count
    if dask.is_dask_collection(column):
        if _is_array(column) and column.ndim != 1:
            raise ValueError(f"{name} must have one value a row, got shape {column.shape}")
        pieces = _partitions(column)
        sized = any(_is_array(c) and not np.isnan(c.shape[0]) for c in (X, column))
        if len(pieces) == count and not sized:  # Columns of one table: no need to count rows.
            return pieces
        have = _lengths(column, compute_options)
    else:
        pieces, have = [label_array(column)], (len(column),)
    want = _lengths(X, compute_options)
    if sum(have) != sum(want):
        raise ValueError(f"{name} has {sum(have)} rows but X has {sum(want)}")
    if have == want:
        return pieces
    starts, ends = np.cumsum([0, *have]), np.cumsum(want)

    def rows(first: int, last: int) -> Any:
        held = range(starts.searchsorted(first, "right") - 1, starts.searchsorted(last))
        cuts = [(pieces[k], max(first - starts[k], 0), last - starts[k]) for k in held]
        cut = dask.delayed(_cut) if dask.is_dask_collection(column) else _cut
        slices = [cut(*arguments) for arguments in cuts]
        return dask.delayed(np.concatenate)(slices) if slices else np.empty(0)

    return [rows(end - length, end) for end, length in zip(ends, want, strict=True)]


def _cut(piece: Any, first: int, last: int) -> NDArray[Any]:
    return label_array(piece)[first:last]


def _some_labels(piece: Any) -> list[Any]:
    labels = label_array(piece).ravel()
    present = labels[~_missing(labels)]
    found = np.unique(present).tolist() if labels.dtype.kind != "O" else list(set(present))
    return found[:3]


def _classes(ys: list[Any], compute_options: dict[str, Any]) -> NDArray[Any]:
    import dask

    seen = dask.compute(*map(dask.delayed(_some_labels), ys), **compute_options)
    found = sorted({label for labels in seen for label in labels})
    if len(found) > 2:
        raise ValueError(f"y must have two classes, but its labels include {found[:3]}")
    return classes_in(np.array(found))


def _fit_partition(blank: _Model, number: int, X: Any, y: Any, weights: Any, **options: Any) -> Any:
    try:
        return clone(blank).partial_fit(X, y, weights, **options)
    except (TypeError, ValueError) as error:
        raise type(error)(f"in partition {number}: {error}") from None


def _merged(*parts: _Model) -> _Model:
    """The parts stay as they are, since Dask may use them again if it loses a worker."""
    total = clone(parts[0])
    for part in parts:
        total.merge(part)
    return total
