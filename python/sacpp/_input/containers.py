"""What kind of container an argument is. Whatever has names is found here, or refused."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sacpp._common.arrays import decoded
from sacpp._input.indexes import is_xarray
from sacpp._input.partitions import gathered, is_dask

# An object with one of these has named columns, which `np.asarray` would drop.
_SIGNS_OF_NAMES = ("columns", "column_names", "schema", "__dataframe__")


def labelled(values: Any, name: str) -> nw.DataFrame[Any] | nw.Series[Any] | None:
    """A frame or a series of any library, or None for what is at most a plain array."""
    if isinstance(values, np.ndarray | list | tuple | int | float):
        return None
    kind = type(values)
    if nw.dependencies.is_into_dataframe(values):
        return nw.from_native(values, eager_only=True)
    if nw.dependencies.is_into_series(values):
        return nw.from_native(decoded(values), series_only=True)
    if is_dask(values):
        return labelled(gathered({name: values})[0], name)
    if kind.__module__.startswith("pyarrow") and hasattr(kind, "__arrow_c_array__"):
        # Narwhals takes the chunked forms of record batches and arrays.
        arrow = nw.dependencies.get_pyarrow()
        chunked = arrow.table(values) if hasattr(kind, "schema") else arrow.chunked_array([values])
        return labelled(chunked, name)
    if is_xarray(values):
        return labelled(values.to_pandas(), name)
    if hasattr(kind, "toarray"):
        raise TypeError(f"{name} is a sparse matrix, which only X may be: pass {name}.toarray()")
    if isinstance(values, Mapping) or any(hasattr(kind, sign) for sign in _SIGNS_OF_NAMES):
        raise TypeError(
            f"{name} is a {kind.__name__}, whose columns cannot be read by name: collect it into a "
            "pandas, polars or Arrow frame, whole or a chunk at a time"
        )
    return None


def column_names(X: Any) -> list[Any]:
    """Those of a frame in memory, and none of anything else."""
    frame = None if hasattr(type(X), "tocsr") or is_dask(X) else labelled(X, "X")
    return frame.columns if isinstance(frame, nw.DataFrame) else []


def named_row(row: Any) -> tuple[list[Any], list[Any]] | None:
    """The names and values of a dict, pandas series, named tuple, record or database row."""
    if isinstance(row, Mapping):
        return list(row), list(row.values())
    if is_xarray(row):
        row = row.to_pandas()
    if nw.dependencies.is_pandas_like_series(row):
        return row.index.tolist(), row.array
    if hasattr(row, "_fields"):
        return list(row._fields), list(row)
    if isinstance(row, np.void) and row.dtype.names:
        return list(row.dtype.names), [row[name] for name in row.dtype.names]
    if hasattr(row, "keys") and not hasattr(row, "columns"):
        return list(row.keys()), [row[name] for name in row.keys()]  # noqa: SIM118
    return None
