"""X, y and the weights are paired by position. This refuses them where that would be wrong."""

from itertools import combinations
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sacpp._input.containers import is_xarray
from sacpp._input.partitions import gathered, has_default_labels, is_dask, reordered

_UNLABELLED = {type(None), np.ndarray, list, float, int}


def paired(**columns: Any) -> list[Any]:
    """The arguments, in memory, once nothing shows that their rows are in different orders."""
    values = list(columns.values())
    if _UNLABELLED.issuperset(map(type, values)):
        return values
    if any(map(is_dask, values)):
        values = gathered(columns)
    indexes = zip(columns, map(_index_of, values), strict=True)
    for one, two in combinations([pair for pair in indexes if pair[1] is not None], 2):
        _check_indexes(*one, *two)
    return values


def _index_of(values: Any) -> Any:
    if isinstance(values, nw.DataFrame | nw.Series):
        values = values.to_native()
    if is_xarray(values):
        return values.indexes.get(next(iter(values.dims)))
    is_pandas = nw.dependencies.is_pandas_like_dataframe, nw.dependencies.is_pandas_like_series
    return values.index if any(test(values) for test in is_pandas) else None


def _check_indexes(name: str, index: Any, other_name: str, other: Any) -> None:
    """Two indexes disagree if a label that they share is on different rows.

    The index 0, 1, 2, ... is what pandas gives to rows without labels, so it disagrees only with
    its own labels in another order.
    """
    if len(index) != len(other) or index.equals(other):
        return  # The core reports different lengths.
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
