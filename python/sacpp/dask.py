"""Fitting on Dask arrays and data frames. It needs the extra ``dask``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import dask
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from tqdm.auto import tqdm

from sacpp import _core
from sacpp._common.options import whole
from sacpp._estimators.base import Estimator
from sacpp._estimators.logistic import LogisticRegression, classes_among, some_labels
from sacpp._estimators.state import Note
from sacpp._input.labels import given_classes, label_array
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
_CHANGED = "the rows cannot be paired: a partition's length changed between passes"


def fit(
    estimator: _Model,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    clusters: Any = None,
    exact: bool = True,
    progress: bool = False,
    classes: ArrayLike | None = None,
    split_every: int = 8,
    **compute_options: Any,
) -> _Model:
    """Fit `estimator` afresh: the same passes as its `fit`, with the partitions side by side.

    Parameters
    ----------
    estimator
        Any sacpp estimator. It is returned, and after an error it is as it was.
    X : Dask array, data frame or series
    y, sample_weight, offset, clusters : Dask array or series, or an array in memory
        Paired with the rows of X by position, or refused if their order may differ from that of X.
        For a data frame, each may name one of its columns.
    exact : bool
        If false, there is one pass: the partitions' streams are merged, as by `merge`.
    progress : bool
        Whether to show a bar that counts the passes.
    classes : optional
        The labels of a logistic regression. Giving them saves a pass over y.
    split_every : int
        How many results one task merges.
    **compute_options
        For ``dask.compute``, such as ``scheduler``.

    Returns
    -------
    estimator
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
    blank._new_state({})  # Bad options are refused before any work is sent out.

    beside = {"y": y, "sample_weight": sample_weight, "offset": offset, "clusters": clusters}
    named = {name: column for name, column in beside.items() if isinstance(column, str)}
    given = _with_named_columns(X, beside, estimator._left_out(named))
    if np.isscalar(given.get("y")):
        raise ValueError(f"y must have one value a row, or be the text name of a column, got {y!r}")
    constants: dict[str, Any] = {name: value for name, value in given.items() if np.isscalar(value)}
    columns = {name: _column(value, name) for name, value in given.items() if name not in constants}
    check_shuffles({name: c.parts if is_dask(given[name]) else None for name, c in columns.items()})
    note: Note = {}
    if classes is not None:
        note["classes"] = given_classes(classes)
    elif isinstance(estimator, LogisticRegression):
        labels = map(dask.delayed(some_labels), columns["y"].parts)
        note["classes"] = classes_among(list(dask.compute(*labels, **compute_options)))

    def tree(read: Callable[..., Any], join: Callable[..., Any], job: Any) -> Any:
        """`read(job, X, beside)` on each partition, and `join` of the results."""
        job = dask.delayed(job, traverse=False)
        rows = [dict(zip(parts, row, strict=True)) for row in zip(*parts.values(), strict=True)]
        results = [
            dask.delayed(_on_partition)(read, job, number, row, constants)
            for number, row in enumerate(rows)
        ]
        while len(results) > 1:
            groups = [results[i : i + split_every] for i in range(0, len(results), split_every)]
            results = [dask.delayed(join)(*group) for group in groups]
        return results[0]

    def make(one_pass: Any) -> Any:
        bar.update()
        job = _Job(blank, total._note(), one_pass.to_bytes())
        sums = tree(_summed, _added, job).compute(**compute_options)
        if sums is None:
            raise ValueError(_CHANGED)
        return _core.Pass(sums)

    parts = {name: column.parts for name, column in columns.items()}
    first = _Job(blank, note, "first_pass" if exact else "partial_fit")
    # Columns of one table are cut alike, so the pass that measures the partitions also fits them.
    # Only if the cuts prove to differ are the data read again.
    alike = len({len(column.parts) for column in columns.values()}) == 1
    total, extents = dask.compute(
        tree(_streamed, _merged, first) if alike else None,
        {name: column.extents for name, column in columns.items() if len(columns) > 1},
        **compute_options,
    )
    check_extents(extents)
    if total is None:
        parts = {name: _cut_like(own, extents[name], extents["X"]) for name, own in parts.items()}
        total = tree(_streamed, _merged, first).compute(**compute_options)
    if total is None:
        raise ValueError(_CHANGED)
    if total.n_samples_seen_ == 0:
        raise ValueError("X has no complete rows, but fit needs at least one")
    if exact:
        with tqdm(unit=" passes", disable=not progress) as bar:
            total._state.finish_fit(make)
            bar.update()
    estimator._adopt(total._state, total._note() | {"named": named})
    estimator._result()
    return estimator


class _Column(NamedTuple):
    """An argument's partitions and the `Extent` of each. Both may be delayed."""

    parts: list[Any]
    extents: list[Any]


def _with_named_columns(X: Any, beside: dict[str, Any], left_out: set[str]) -> dict[str, Any]:
    """The arguments that were given. Text stands for a column of X."""
    named = [column for column in beside.values() if isinstance(column, str)]
    if missing := [name for name in named if name not in getattr(X, "columns", ())]:
        raise ValueError(f"X has no column {missing[0]!r}")
    given = {name: X[c] if isinstance(c, str) else c for name, c in beside.items() if c is not None}
    return {"X": X.drop(columns=list(left_out)) if left_out else X} | given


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


@dataclass(frozen=True)
class _Job:
    """What a task needs: an estimator without rows, what is known of them, and what to do."""

    blank: Any
    note: Note
    work: Any


def _on_partition(read: Any, job: _Job, number: int, rows: dict[str, Any], constants: Any) -> Any:
    """None if the arguments are cut differently here."""
    if len(set(map(len, rows.values()))) > 1:
        return None
    try:
        # Indexes are compared whole, by `check_extents`: here they may differ through the cuts.
        beside = {name: label_array(part, name) for name, part in rows.items() if name != "X"}
        return read(job, rows["X"], beside | constants)
    except (TypeError, ValueError) as error:
        raise type(error)(f"in partition {number}: {error}") from None


def _streamed(job: _Job, X: Any, beside: dict[str, Any]) -> Any:
    estimator = clone(job.blank)
    estimator._take(job.work, X, beside, job.note)
    return estimator


def _summed(job: _Job, X: Any, beside: dict[str, Any]) -> bytes:
    one_pass = _core.Pass(job.work)
    one_pass.add(job.blank._chunk(X, beside, dict(job.note)))
    return one_pass.to_bytes()


def _added(*parts: Any) -> bytes | None:
    if any(part is None for part in parts):
        return None
    total = _core.Pass(parts[0])
    for part in parts[1:]:
        total.merge(_core.Pass(part))
    return total.to_bytes()


def _merged(*parts: Any) -> Any:
    """The parts stay as they are, since Dask may use them again if it loses a worker."""
    if any(part is None for part in parts):
        return None
    total = clone(parts[0])
    for part in parts:
        total.merge(part)
    return total
