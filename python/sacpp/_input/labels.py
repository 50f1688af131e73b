"""Class labels of any type, as the 0, 1, ... that the core takes."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sacpp import _core
from sacpp._common.arrays import is_readable, plain_objects
from sacpp._input.containers import labelled
from sacpp._storage.notes import described, has_stand_in

_NUMBERS_OR_ROWS = (int, float, np.number, np.bool_, np.datetime64, list, tuple, np.ndarray)


def label_array(y: Any, name: str = "y") -> NDArray[Any]:
    """The labels as an array. A missing one is NaN, NaT or None."""
    table = labelled(y, name)
    if isinstance(table, nw.DataFrame):
        return np.column_stack([label_array(column.to_native()) for column in table.iter_columns()])
    if table is not None:
        labels = _series_labels(table)
    elif isinstance(y, np.ma.MaskedArray):
        labels = _with_missing(y.data, np.ma.getmaskarray(y))
    else:
        labels = _listed_labels(y) if isinstance(y, list | tuple) else np.asarray(y)
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}")
    return plain_objects(labels.astype(object, copy=False)) if labels.dtype.kind in "OT" else labels


def _listed_labels(y: Sequence[Any]) -> NDArray[Any]:
    """NumPy would turn a NaN among strings into "nan", and cut the zeros that end bytes."""
    kinds = set(map(type, y))
    alike = kinds <= {str, np.str_} or all(issubclass(kind, _NUMBERS_OR_ROWS) for kind in kinds)
    return np.asarray(y) if alike else np.fromiter(y, object, len(y))


def _series_labels(series: nw.Series[Any]) -> NDArray[Any]:
    if series.implementation.is_polars() and series.dtype in (nw.Int128, nw.UInt128):
        return np.array(series.to_list())  # NumPy has no such type.
    # Narwhals would drop the time zone of pandas' dates.
    values = series.to_native() if series.implementation.is_pandas_like() else series
    return _with_missing(values.to_numpy(), series.is_null().to_numpy())


def _with_missing(labels: NDArray[Any], missing: NDArray[np.bool_]) -> NDArray[Any]:
    if not missing.any():
        return labels
    kind = labels.dtype.kind
    blank = np.array("NaT", labels.dtype) if kind in "mM" else np.nan if kind == "f" else None
    return np.where(missing, np.asarray(blank), labels)


def _missing(labels: NDArray[Any]) -> NDArray[np.bool_]:
    missing = labels != labels
    return missing | np.equal(labels, np.array(None)) if labels.dtype.kind == "O" else missing


def distinct(labels: NDArray[Any]) -> NDArray[Any]:
    """The labels that are present, sorted; by their text if they have no order of their own."""
    present = labels[~_missing(labels)]
    if labels.dtype.kind != "O":
        return np.unique(present)
    try:
        found = sorted(set(present))
    except TypeError:
        found = sorted(set(present), key=str)
    kinds = {type(label.item() if isinstance(label, np.generic) else label) for label in found}
    plain = kinds == {str} or kinds <= {bool, int, float}
    return np.array(found) if plain else np.fromiter(found, object, len(found))


def count_from_zero(classes: NDArray[Any]) -> bool:
    return classes.dtype.kind in "biuf" and classes.tolist() == list(range(len(classes)))


def same_classes(ours: NDArray[Any], theirs: NDArray[Any]) -> bool:
    return len(ours) == len(theirs) and all(
        _equal(theirs, ours, k)[k] or _equal(ours, theirs, k)[k] for k in range(len(ours))
    )


def given_classes(classes: Any) -> NDArray[Any]:
    found = distinct(label_array(classes, "classes"))
    if len(found) < 2:
        raise ValueError(f"classes must be two or more different labels, got {classes!r}")
    return found


def classes_in(labels: NDArray[Any]) -> NDArray[Any]:
    """The classes that a first chunk shows. Zeros and ones need not both be there."""
    if labels.dtype.kind in "biuf":
        if _core.are_labels(labels if is_readable(labels) else labels.astype(float)):
            return np.array([0, 1], dtype=labels.dtype)
        if np.isinf(labels).any():
            raise ValueError(f"y contains infinity at row {np.isinf(labels).argmax()}")
    found = distinct(labels)
    if not len(found):
        return np.array([0, 1])
    if found.dtype.kind in "biufO" and set(found.tolist()) <= {0, 1}:
        return np.array([0, 1], dtype=found.dtype if found.dtype.kind != "O" else int)
    if found.dtype.kind == "f" and (found != np.round(found)).any():
        row = np.argmax(~_missing(labels) & (labels != np.round(labels.astype(float))))
        raise ValueError(f"Unknown label type: y is continuous, with {labels[row]} at row {row}")
    if len(found) == 1:
        raise ValueError(
            f"y has only one class, {found.tolist()[0]!r}: name all with partial_fit(classes=...)"
        )
    if len(found) > _core.max_classes:
        raise ValueError(f"y has {len(found)} classes, and at most {_core.max_classes} are taken")
    return found


def _equal(labels: NDArray[Any], classes: NDArray[Any], k: int) -> NDArray[np.bool_]:
    """Which labels are class k. A slice of `classes` keeps a tuple from being broadcast."""
    if has_stand_in(classes[k]):
        return np.array([described(label) == described(classes[k]) for label in labels], bool)
    return np.broadcast_to(labels == classes[k : k + 1], labels.shape)


def encode(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[Any]:
    """Each label's place among the classes, and NaN where it is missing."""
    if is_readable(labels) and count_from_zero(classes):
        return labels
    known = _equal(labels, classes, 0).copy()
    codes = np.zeros(len(labels), np.uint8)
    for k in range(1, len(classes)):
        found = _equal(labels, classes, k)
        known |= found
        codes += found * np.uint8(k)
    if known.all():
        return codes
    missing = _missing(labels)
    if not (known := known | missing).all():
        row = int(known.argmin())
        raise ValueError(
            f"y has the label {labels[row : row + 1].tolist()[0]!r} at row {row}, which is "
            f"{'neither' if len(classes) == 2 else 'no'} class of {classes.tolist()}: name them "
            "all in the first partial_fit(classes=...)"
        )
    return np.where(missing, np.nan, codes)
