"""Data frames and series as numbers, in place where they lie as plain arrays."""

from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sacpp import _core
from sacpp._common.arrays import as_floats, is_readable

_WINDOW = 2**19  # The values converted at a time.
_LONG = 2**16  # The rows from which it pays to fetch the columns one by one.


def in_windows(convert: Callable[[int, int], NDArray[Any]], rows: int, columns: int) -> Any:
    """A panel for the core, of rows that `convert(first, last)` turns into an array."""
    length = max(_WINDOW // max(columns, 1), 1024)
    return convert(0, rows) if rows <= length else _core.Windows(convert, rows, columns, length)


def series_numbers(series: nw.Series[Any], name: str) -> NDArray[Any]:
    dtype = series.dtype
    if dtype == nw.Object:
        return as_floats(np.where(series.is_null().to_numpy(), np.nan, series.to_numpy()), name)
    if not (dtype.is_numeric() or dtype.is_boolean()) and series.null_count() < len(series):
        raise TypeError(f"{name} must hold numbers, got {dtype}: encode it or leave it out")
    values = series.to_numpy()
    if values.dtype.kind not in "biuf":
        values = series.cast(nw.Float64).to_numpy()
    return values if is_readable(values) else as_floats(values, name)


def _lies_as_array(series: nw.Series[Any]) -> bool:
    """Whether its `to_numpy` is a view."""
    native = series.to_native()
    if series.implementation.is_pandas_like():
        return isinstance(native.dtype, np.dtype)
    chunks = native.n_chunks() if series.implementation.is_polars() else native.num_chunks
    return chunks == 1 and not series.null_count() and not series.dtype.is_boolean()


def series_panel(series: nw.Series[Any], name: str) -> Any:
    """A column for the core. Objects are converted whole, so that a bad one is refused at once."""
    typed = series.dtype.is_numeric() or series.dtype.is_boolean()
    if not typed or len(series) <= _WINDOW or _lies_as_array(series):
        return series_numbers(series, name)
    return in_windows(lambda first, last: series_numbers(series[first:last], name), len(series), 1)


def _is_numeric(frame: nw.DataFrame[Any]) -> bool:
    if frame.implementation.is_pandas_like():
        return all(dtype.kind in "biuf" for dtype in set(frame.to_native().dtypes))
    return all(dtype.is_numeric() or dtype.is_boolean() for dtype in frame.schema.dtypes())


def _frame_numbers(frame: nw.DataFrame[Any]) -> NDArray[Any]:
    if frame.implementation.is_pandas_like():
        return frame.to_native().to_numpy(np.float64, na_value=np.nan)
    if set(frame.schema.dtypes()) != {nw.Float64()}:
        frame = frame.select(nw.all().cast(nw.Float64))
    return frame.to_numpy()


def frame_panels(frame: nw.DataFrame[Any], names: list[Any]) -> list[Any]:
    """The named columns for the core."""
    rows, columns = len(frame), map(frame.get_column, names)
    if not _is_numeric(frame) or (rows >= _LONG and all(map(_lies_as_array, columns))):
        return [series_panel(frame.get_column(name), f"X column {name!r}") for name in names]
    places = {name: j for j, name in enumerate(frame.columns)}
    order = slice(None) if names == frame.columns else [places[name] for name in names]

    def convert(first: int, last: int) -> NDArray[Any]:
        return _frame_numbers(frame if last - first == rows else frame[first:last])[:, order]

    return [in_windows(convert, rows, len(names))]
