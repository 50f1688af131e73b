"""Data frames and series as numbers, in place where they lie as plain arrays.

A column gives the same numbers by every route here, so a result never depends on a frame's length.
"""

from collections.abc import Callable, Iterator
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sacpp import _core
from sacpp._common.arrays import as_floats, is_readable
from sacpp._common.errors import NotNumbersError

_WINDOW = 2**19  # The values converted at a time.
_LONG = 2**16  # The rows from which it pays to fetch the columns one by one.


def in_windows(convert: Callable[[int, int], NDArray[Any]], rows: int, columns: int) -> Any:
    """A panel for the core, of rows that `convert(first, last)` turns into an array."""
    length = max(_WINDOW // max(columns, 1), 1024)
    return convert(0, rows) if rows <= length else _core.Windows(convert, rows, columns, length)


def series_of(frame: nw.DataFrame[Any]) -> Iterator[nw.Series[Any]]:
    return cast("Iterator[nw.Series[Any]]", frame.iter_columns())


def is_typed(series: nw.Series[Any]) -> bool:
    """Whether its type says that it holds numbers. Narwhals does not know all of NumPy's types."""
    if series.implementation.is_pandas_like() and series.to_native().dtype.kind in "biuf":
        return True
    return series.dtype.is_numeric() or series.dtype.is_boolean()


def _typed_numbers(series: nw.Series[Any]) -> NDArray[Any]:
    native = series.to_native()
    if series.implementation.is_pandas_like():
        plain = isinstance(native.dtype, np.dtype)
        return native.to_numpy() if plain else native.to_numpy(np.float64, na_value=np.nan)
    if _has_numpy_type(series):
        return series.to_numpy()
    return series.cast(nw.Float64).to_numpy()


def _has_numpy_type(series: nw.Series[Any]) -> bool:
    """Of a numeric polars or Arrow series. NumPy gets its nulls as NaN."""
    dtype = series.dtype
    return dtype.is_float() or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128))


def series_numbers(series: nw.Series[Any], name: str) -> NDArray[Any]:
    """An array that the core reads, with NaN for each missing value."""
    if is_typed(series):
        values = _typed_numbers(series)
        return values if is_readable(values) else as_floats(values, name)
    if series.null_count() == len(series):
        return np.full(len(series), np.nan)
    # Narwhals guesses the type of pandas' objects from the first rows.
    objects = series.implementation.is_pandas_like() and series.to_native().dtype == object
    if objects or series.dtype in (nw.Object, nw.Unknown):
        return as_floats(series.to_numpy(), name)
    raise NotNumbersError(
        f"{name} must hold numbers, got {series.dtype}: encode it or leave it out"
    )


def _lies_as_array(series: nw.Series[Any]) -> bool:
    """Whether `series_numbers` is a view."""
    native = series.to_native()
    if series.implementation.is_pandas_like():
        return isinstance(native.dtype, np.dtype) and is_readable(native.to_numpy())
    chunks = native.n_chunks() if series.implementation.is_polars() else native.num_chunks
    return chunks == 1 and not series.null_count() and _has_numpy_type(series)


def series_panel(series: nw.Series[Any], name: str) -> Any:
    """A column for the core. Objects are converted whole, so that a bad one is refused at once."""
    if len(series) <= _WINDOW or not is_typed(series) or _lies_as_array(series):
        return series_numbers(series, name)
    return in_windows(lambda first, last: series_numbers(series[first:last], name), len(series), 1)


def native_dtypes(frame: nw.DataFrame[Any]) -> list[Any]:
    """Each column's type, in the frame's own library."""
    native = frame.to_native()
    return list(native.schema.types if frame.implementation.is_pyarrow() else native.dtypes)


def _is_numeric(frame: nw.DataFrame[Any], dtypes: list[Any]) -> bool:
    if frame.implementation.is_pandas_like():
        return all(dtype.kind in "biuf" for dtype in set(dtypes))
    return all(dtype.is_numeric() or dtype.is_boolean() for dtype in frame.schema.dtypes())


def _frame_numbers(frame: nw.DataFrame[Any]) -> NDArray[Any]:
    if frame.implementation.is_pandas_like():
        return frame.to_native().to_numpy(np.float64, na_value=np.nan)
    if set(frame.schema.dtypes()) == {nw.Float64()}:
        return frame.to_numpy()
    if frame.implementation.is_pyarrow():  # Narwhals' cast would refuse integers past 2**53.
        columns = frame.to_native().columns
        return np.array([column.cast("float64", safe=False).to_numpy() for column in columns]).T
    return frame.select(nw.all().cast(nw.Float64)).to_numpy()


def frame_panels(frame: nw.DataFrame[Any], dtypes: list[Any], order: list[int]) -> list[Any]:
    """The columns at these positions, for the core."""
    rows = len(frame)
    whole = len(order) == len(dtypes) and _is_numeric(frame, dtypes)
    if not whole or (rows >= _LONG and all(map(_lies_as_array, series_of(frame)))):
        names, columns = frame.columns, list(series_of(frame))
        return [series_panel(columns[j], f"X column {names[j]!r}") for j in order]
    taken = slice(None) if order == sorted(order) else order

    def convert(first: int, last: int) -> NDArray[Any]:
        return _frame_numbers(frame if last - first == rows else frame[first:last])[:, taken]

    return [in_windows(convert, rows, len(order))]
