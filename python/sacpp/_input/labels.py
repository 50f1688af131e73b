"""Two class labels of any type, as the 0 and 1 that the core takes."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sacpp import _core
from sacpp._common.arrays import is_readable


def label_array(y: Any) -> NDArray[Any]:
    """The labels as an array. A missing one is NaN or None."""
    if type(y) is not np.ndarray and nw.dependencies.is_into_series(y):
        series = nw.from_native(y, series_only=True)
        labels = series.to_numpy()
        if labels.dtype.kind == "O":
            return np.where(series.is_null().to_numpy(), np.array(None), labels)
        return labels
    if isinstance(y, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(y), np.array(None), y.data)
    labels = np.asarray(y)
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported in y")
    # NumPy would turn a NaN among strings into the label "nan".
    mixed = labels.dtype.kind == "U" and isinstance(y, list | tuple) and (labels == "nan").any()
    return np.array(y, dtype=object) if mixed else labels


def _missing(labels: NDArray[Any]) -> NDArray[np.bool_]:
    missing = labels != labels
    return missing | np.equal(labels, np.array(None)) if labels.dtype.kind == "O" else missing


def are_zero_and_one(classes: NDArray[Any]) -> bool:
    return classes.tolist() == [0, 1]


def two_classes(classes: Any) -> NDArray[Any]:
    found = np.unique(classes)
    if len(found) != 2:
        raise ValueError(f"classes must be two different labels, got {classes!r}")
    return found


def classes_in(labels: NDArray[Any]) -> NDArray[Any]:
    """The two classes that a first chunk shows. Zeros and ones need not both be there."""
    if labels.dtype.kind in "biuf":
        if _core.are_labels(labels if is_readable(labels) else labels.astype(float)):
            return np.array([0, 1], dtype=labels.dtype)
        if np.isinf(labels).any():
            raise ValueError(f"y contains infinity at row {np.isinf(labels).argmax()}")
    present = labels[~_missing(labels)]
    found = np.unique(present) if labels.dtype.kind != "O" else np.array(sorted(set(present)))
    if set(found.tolist()) <= {0, 1}:
        return np.array([0, 1], dtype=found.dtype)
    if found.dtype.kind == "f" and (found != np.round(found)).any():
        row = np.argmax(~_missing(labels) & (labels != np.round(labels.astype(float))))
        raise ValueError(f"Unknown label type: y is continuous, with {labels[row]} at row {row}")
    if len(found) == 1:
        raise ValueError(
            f"y has only one class, {found.tolist()[0]!r}: name both with partial_fit(classes=...)"
        )
    if len(found) > 2:
        rarest = min(found[:10].tolist(), key=lambda label: np.count_nonzero(labels == label))
        raise ValueError(
            f"Only binary classification is supported. y has {len(found)} classes, "
            f"among them the label {rarest!r} at row {np.argmax(labels == rarest)}"
        )
    return found


def encode(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[Any]:
    """1 for the second class, 0 for the first, and NaN where a label is missing."""
    if is_readable(labels) and are_zero_and_one(classes):
        return labels
    first, second = (np.asarray(labels == label) for label in classes.tolist())
    if (first | second).all():
        return second
    missing = _missing(labels)
    if not (known := first | second | missing).all():
        row = int(known.argmin())
        raise ValueError(
            f"y has the label {labels[row : row + 1].tolist()[0]!r} at row {row}, "
            f"which is neither class of {classes.tolist()}"
        )
    return np.where(missing, np.nan, second)
