"""Rows are paired by position. That is refused where their indexes would pair them otherwise."""

import importlib
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np


def is_xarray(values: Any) -> bool:
    """Whether it is an xarray with coordinates, which are its index and its column names."""
    return hasattr(type(values), "coords") and len(values.indexes) > 0


def index_of(values: Any) -> Any:
    """The pandas index of the rows, or None."""
    if hasattr(type(values), "to_native"):  # Narwhals' wrappers.
        values = values.to_native()
    if is_xarray(values):
        return values.indexes.get(next(iter(values.dims)))
    return values.index if hasattr(type(values), "iloc") else None


def has_default_labels(index: Any) -> bool:
    """Whether a pandas index is 0, 1, 2, ..."""
    return index.equals(importlib.import_module("pandas").RangeIndex(len(index)))


def reordered(name: str, other: str) -> ValueError:
    return ValueError(
        f"the indexes of {name} and {other} hold the same labels in another order. Put {other} in "
        f"the order of {name}, or pass its values without the index to pair the rows by position"
    )


def require_same_rows(tables: Mapping[str, Any]) -> None:
    indexes = [(name, index_of(rows)) for name, rows in tables.items()]
    for one, two in combinations([pair for pair in indexes if pair[1] is not None], 2):
        _check_indexes(*one, *two)


def _check_indexes(name: str, index: Any, other_name: str, other: Any) -> None:
    """Two indexes disagree if a label that they share is on different rows.

    The index 0, 1, 2, ... is what pandas gives to rows without labels, so it disagrees only with
    its own labels in another order.
    """
    if len(index) != len(other) or index.equals(other):
        return  # Different lengths are reported where the rows are read.
    index, other = index.to_flat_index(), other.to_flat_index()
    shared = index.isin(other)
    same_labels = shared.all() and other.isin(index).all()
    if not same_labels and (has_default_labels(index) or has_default_labels(other)):
        return
    rows = np.flatnonzero(shared & ~(index.isna() & other.isna()))
    ours, theirs = (labels[rows].to_numpy(object, na_value=None) for labels in (index, other))
    if not (moved := ours != theirs).any():
        return
    if same_labels:
        raise reordered(name, other_name)
    row = moved.argmax()
    raise ValueError(
        f"the indexes of {name} and {other_name} put shared labels on different rows: row "
        f"{rows[row]} is {ours[row]!r} in one and {theirs[row]!r} in the other. Align them, or "
        f"pass {other_name}.to_numpy() to pair the rows by position"
    )
