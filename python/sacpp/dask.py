"""Fitting on Dask arrays and data frames. It needs the extra ``dask``."""

from typing import Any, NamedTuple, TypeVar

import dask
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from sacpp._common.options import whole
from sacpp._estimators.base import Estimator
from sacpp._estimators.regressions import LogisticRegression
from sacpp._input.labels import classes_in, distinct, label_array, two_classes
from sacpp._input.partitions import (
    Extent,
    check_extents,
    check_shuffles,
    is_dask,
    is_dask_array,
    partitions,
)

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
        Paired with the rows of X by position, or refused if their order may differ from that of X.
        For a data frame, each may name one of its columns.
    classes : optional
        The two labels of a logistic regression. Giving them saves a pass over y.
    split_every : int
        How many results one task merges.
    **compute_options
        For ``dask.compute``, such as ``scheduler``.
    """
    if not isinstance(estimator, Estimator):
        raise TypeError(f"estimator must be a sacpp estimator, got {type(estimator).__name__}")
    if not is_dask(X):
        raise TypeError(f"X must be a Dask array or data frame, got {type(X).__name__}")
    if X.ndim not in (1, 2):
        raise ValueError(f"X must have one or two axes, got {X.ndim}")
    if y is None and estimator._takes_y:
        raise ValueError(f"{estimator._kind} requires y")
    if classes is not None and not isinstance(estimator, LogisticRegression):
        raise TypeError(f"classes applies to LogisticRegression, not to {estimator._kind}")
    split_every = whole(split_every, "split_every", 2)
    blank = clone(estimator)
    blank._new_state(None)  # Bad options are refused before any work is sent out.

    given = _with_named_columns(X, {"y": y, "sample_weight": sample_weight})
    if np.isscalar(given.get("y")):
        raise ValueError(f"y must have one value a row, or be the text name of a column, got {y!r}")
    constants: dict[str, Any] = {name: value for name, value in given.items() if np.isscalar(value)}
    columns = {name: _column(value, name) for name, value in given.items() if name not in constants}
    check_shuffles({name: c.parts if is_dask(given[name]) else None for name, c in columns.items()})
    if isinstance(estimator, LogisticRegression):
        constants["classes"] = (
            _classes(columns["y"], compute_options) if classes is None else two_classes(classes)
        )

    def tree(parts: dict[str, list[Any]]) -> Any:
        rows = [dict(zip(parts, row, strict=True)) for row in zip(*parts.values(), strict=True)]
        fits = [
            dask.delayed(_fit_partition)(blank, number, row, constants)
            for number, row in enumerate(rows)
        ]
        while len(fits) > 1:
            groups = [fits[i : i + split_every] for i in range(0, len(fits), split_every)]
            fits = [dask.delayed(_merged)(*group) for group in groups]
        return fits[0]

    # Columns of one table are cut alike, so the pass that measures the partitions also fits them.
    # Only if the cuts prove to differ are the data read again.
    alike = len({len(column.parts) for column in columns.values()}) == 1
    total, extents = dask.compute(
        tree({name: column.parts for name, column in columns.items()}) if alike else None,
        {name: column.extents for name, column in columns.items() if len(columns) > 1},
        **compute_options,
    )
    check_extents(extents)
    if total is None:
        cut = {name: _cut_like(c.parts, extents[name], extents["X"]) for name, c in columns.items()}
        total = tree(cut).compute(**compute_options)
    if total is None:
        raise ValueError("the rows cannot be paired: a partition's length changed between passes")
    if total.n_samples_seen_ == 0:
        raise ValueError("X has no complete rows, but fit needs at least one")
    estimator._adopt(total._state, total._note())
    estimator._result()
    return estimator


class _Column(NamedTuple):
    """An argument's partitions and the `Extent` of each. Both may be delayed."""

    parts: list[Any]
    extents: list[Any]


def _with_named_columns(X: Any, beside: dict[str, Any]) -> dict[str, Any]:
    """The arguments that were given. Those that name a column of X take it out of X."""
    named = [column for column in beside.values() if isinstance(column, str)]
    if missing := [name for name in named if name not in getattr(X, "columns", ())]:
        raise ValueError(f"X has no column {missing[0]!r}")
    given = {name: X[c] if isinstance(c, str) else c for name, c in beside.items() if c is not None}
    return {"X": X.drop(columns=named) if named else X} | given


def _column(values: Any, name: str) -> _Column:
    if not is_dask(values):
        array = label_array(values, name)
        return _Column([array], [Extent.of(values if hasattr(values, "iloc") else array)])
    if name != "X" and is_dask_array(values) and values.ndim != 1:
        raise ValueError(f"{name} must have one value a row, got shape {values.shape}")
    parts = partitions(values)
    if is_dask_array(values) and not np.isnan(values.shape[0]):
        return _Column(parts, [Extent(rows) for rows in values.chunks[0]])
    return _Column(parts, [dask.delayed(Extent.of)(part) for part in parts])


def _cut_like(parts: list[Any], extents: list[Extent], pattern: list[Extent]) -> list[Any]:
    """The same rows, in partitions as long as those of `pattern`."""
    have, want = [extent.rows for extent in extents], [extent.rows for extent in pattern]
    if have == want:
        return parts
    starts, ends = np.cumsum([0, *have]), np.cumsum(want)
    cut = dask.delayed(_cut) if dask.is_dask_collection(parts[0]) else _cut

    def rows(first: int, last: int) -> Any:
        held = range(starts.searchsorted(first, "right") - 1, starts.searchsorted(last))
        slices = [cut(parts[k], max(first - starts[k], 0), last - starts[k]) for k in held]
        return dask.delayed(np.concatenate)(slices) if slices else np.empty(0)

    return [rows(end - length, end) for end, length in zip(ends, want, strict=True)]


def _cut(part: Any, first: int, last: int) -> NDArray[Any]:
    return label_array(part.iloc[first:last] if hasattr(part, "iloc") else part[first:last])


def _some_labels(part: Any) -> NDArray[Any]:
    """Three labels are enough to show that there are more than two."""
    return distinct(label_array(part))[:3]


def _classes(y: _Column, compute_options: dict[str, Any]) -> NDArray[Any]:
    seen = dask.compute(*map(dask.delayed(_some_labels), y.parts), **compute_options)
    found = distinct(np.concatenate([labels for labels in seen if len(labels)] or seen))
    if len(found) > 2:
        raise ValueError(f"y must have two classes, but its labels include {found[:3].tolist()}")
    return classes_in(found)


def _fit_partition(blank: _Model, number: int, rows: dict[str, Any], options: Any) -> _Model | None:
    """None if the arguments are cut differently here."""
    if len(set(map(len, rows.values()))) > 1:
        return None
    try:
        # Indexes are compared whole, by `check_extents`: here they may differ through the cuts.
        beside = {name: label_array(part, name) for name, part in rows.items() if name != "X"}
        return clone(blank).partial_fit(rows["X"], **beside, **options)
    except (TypeError, ValueError) as error:
        raise type(error)(f"in partition {number}: {error}") from None


def _merged(*parts: Any) -> Any:
    """The parts stay as they are, since Dask may use them again if it loses a worker."""
    if any(part is None for part in parts):
        return None
    total = clone(parts[0])
    for part in parts:
        total.merge(part)
    return total
