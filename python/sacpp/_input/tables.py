"""Users' tables as arrays that the core reads in place."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sacpp._common.arrays import as_floats, is_readable
from sacpp._input.frames import frame_panels, in_windows, series_numbers, series_panel


class Columns(NamedTuple):
    """X as panels side by side: arrays, or windows that the core has converted as it reads."""

    panels: list[Any]
    rows: int
    width: int
    names: list[Any] | None = None
    flat: bool = False


def numbers(values: Any, name: str) -> NDArray[Any]:
    """An array in a dtype that the core reads, copied only if need be. Missing values are NaN."""
    if type(values) is np.ndarray or isinstance(values, np.memmap):
        if is_readable(values):
            return np.asarray(values)
    elif nw.dependencies.is_into_series(values):
        return series_numbers(nw.from_native(values, series_only=True), name)
    elif hasattr(values, "toarray"):
        raise TypeError(f"{name} is a sparse matrix: pass dense chunks, such as {name}.toarray()")
    return as_floats(values, name)


def _in_order(found: list[Any], expected: Sequence[Any] | None) -> list[Any]:
    """Columns are matched by name, so that another order is never misread."""
    if expected is None or found == expected:
        return found
    known, given = set(expected), set(found)
    if known != given:
        raise ValueError(
            "X has other columns than the earlier rows: "
            f"missing {[name for name in expected if name not in given]}, "
            f"unexpected {[name for name in found if name not in known]}"
        )
    return list(expected)


def columns_of(X: Any, expected: Sequence[Any] | None = None) -> Columns:
    """A data frame, a series, or an array of one or two axes."""
    if type(X) is np.ndarray or isinstance(X, np.memmap):
        array = np.asarray(X) if X.dtype.kind in "biuf" else numbers(X, "X")
    elif nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        names = _in_order(frame.columns, expected)
        panels = frame_panels(frame, names) if names else [np.empty((len(frame), 0))]
        return Columns(panels, len(frame), len(names), names)
    elif nw.dependencies.is_into_series(X):
        return Columns(
            [series_panel(nw.from_native(X, series_only=True), "X")], len(X), 1, flat=True
        )
    else:
        array = numbers(X, "X")
    if array.ndim not in (1, 2):
        raise ValueError(f"X must have one or two axes, got shape {array.shape}")
    rows, width = len(array), 1 if array.ndim == 1 else array.shape[1]
    panel = array
    if not is_readable(array):
        panel = in_windows(lambda first, last: as_floats(array[first:last], "X"), rows, width)
    return Columns([panel], rows, width, None, array.ndim == 1)


def row_of(x: Any, expected: Sequence[Any] | None) -> Columns:
    """One row as a table: a number, a flat sequence, or values by name."""
    names = None
    if isinstance(x, Mapping) or nw.dependencies.is_pandas_like_series(x):
        keys = list(x.keys())
        if isinstance(x, Mapping) or keys != list(range(len(keys))):
            names = _in_order(keys, expected)
            x = [x[name] for name in names] if isinstance(x, Mapping) else x.loc[names]
    array = numbers(x, "x")
    if array.ndim > 1:
        raise ValueError(f"x must be one flat row, got shape {array.shape}: use partial_fit")
    return Columns([array.reshape(1, -1)], 1, array.size, names, flat=array.ndim == 0)


def weights_of(sample_weight: Any, rows: int) -> NDArray[Any] | None:
    if sample_weight is None:
        return None
    weights = numbers(sample_weight, "sample_weight")
    if weights.ndim > 1:
        raise ValueError(f"sample_weight must have one axis, got shape {weights.shape}")
    return np.broadcast_to(weights, rows) if weights.ndim == 0 else weights
