"""Categorical columns as codes and named levels, and clusters as numbers.

A level's name and type depend on its value alone, so chunks from any library agree.
"""

import datetime as dt
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sacpp import _core
from sacpp._common.arrays import is_readable, plain_objects
from sacpp._input.containers import labelled
from sacpp._input.frames import is_typed, series_numbers

_SHORT_RANGE = 4096  # Whole numbers within it are their own codes, and need no sorting.
_EXACT = 2**53
_TYPES: dict[str, Any] = {
    "text": str,
    "booleans": bool | np.bool_,
    "numbers": Real | Decimal,
    "dates": dt.date,
}


class Factor(NamedTuple):
    """The members of the core's `FactorColumn`."""

    position: int
    codes: NDArray[Any]
    levels: list[str]
    ranks: list[float]
    ordered: bool
    type: str


class _Coded(NamedTuple):
    """A negative or NaN code is a missing value. `declared` says that the values' order counts."""

    codes: NDArray[Any]
    values: list[Any]
    declared: bool = False


def is_categorical(dtype: Any) -> bool:
    """Whether a dtype of any library is a category, enum or dictionary type."""
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    return type(dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum", "DictionaryType")


def factor_of(column: Any, position: int, name: str) -> Factor:
    """Of a series or a flat array."""
    codes, values, declared = _coded(column)
    if {str}.issuperset(map(type, values)):
        return Factor(position, codes, values, [], declared, "text")
    values = plain_objects(np.fromiter(values, object, len(values))).tolist()
    present = [value is not None and value == value for value in values]
    if not all(present):
        kept = np.append(np.where(present, np.cumsum(present) - 1, -1), -1)
        codes = kept[np.nan_to_num(codes, nan=-1).astype(np.intp)]
        values = [value for value, is_there in zip(values, present, strict=True) if is_there]
    kinds = sorted(set(map(_kind, set(map(type, values))))) or ["text"]
    if len(kinds) > 1:
        raise TypeError(f"{name} holds both {kinds[0]} and {kinds[1]}: give its values one type")
    if kinds != ["numbers"]:
        return Factor(position, codes, list(map(str, values)), [], declared, kinds[0])
    names = [str(int(value)) if value % 1 == 0 else str(float(value)) for value in values]
    return Factor(position, codes, names, list(map(float, values)), declared, "numbers")


def cluster_ids(clusters: Any) -> NDArray[Any]:
    """A number for each row's id, or NaN where it is missing."""
    column: Any = labelled(clusters, "clusters")
    if isinstance(column, nw.DataFrame):
        column = column[:, 0] if len(column.columns) == 1 else column.to_numpy()
    elif column is None:
        column = flat_values(clusters)
    if len(column.shape) != 1:
        raise ValueError(
            f"clusters must have one id a row, got shape {column.shape}. Clustering is one-way"
        )
    typed = isinstance(column, nw.Series) and is_typed(column)
    numbers = series_numbers(column, "clusters") if typed else column
    if type(numbers) is np.ndarray and is_readable(numbers):
        ends = np.fmin.reduce(numbers, initial=0), np.fmax.reduce(numbers, initial=0)
        if max(-float(ends[0]), float(ends[1])) < _EXACT or np.isinf(ends).any():
            return numbers
    factor = factor_of(column, 0, "clusters")
    ids = np.append(_core.cluster_ids(factor.levels), np.nan)
    return ids[np.nan_to_num(factor.codes, nan=-1).astype(np.intp)]


def flat_values(values: Any) -> NDArray[Any]:
    """An array in which a list's NaN stays apart from its text, and masked entries are None."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    if hasattr(values, "categories"):
        return np.asarray(values, object)
    return np.array(values, object) if isinstance(values, list | tuple) else np.asarray(values)


def _kind(of: type) -> str:
    return next((kind for kind, base in _TYPES.items() if issubclass(of, base)), of.__name__)


def _coded(column: Any) -> _Coded:
    if not isinstance(column, nw.Series):
        return _array_codes(column)
    native = column.to_native()
    if column.implementation.is_pandas_like():
        return _pandas_codes(native)
    return _polars_codes(native) if column.implementation.is_polars() else _arrow_codes(native)


def _array_codes(array: NDArray[Any]) -> _Coded:
    if array.dtype.kind in "OT":
        codes: dict[Any, int] = {}
        objects = plain_objects(array.astype(object))
        found = [codes.setdefault(value, len(codes)) for value in objects]
        return _Coded(np.array(found, np.intp), list(codes))
    if array.dtype.kind in "iu" and len(array):
        low, high = int(array.min()), int(array.max())
        if high - low < min(_SHORT_RANGE, len(array)) and high < _EXACT:
            return _Coded(np.subtract(array, low, dtype=np.int64), list(range(low, high + 1)))
    values, inverse = np.unique(array, return_inverse=True)
    # NumPy would list finer dates and durations as numbers.
    timed = values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] == "ns"
    return _Coded(
        inverse, (values.astype(f"{values.dtype.kind}8[us]") if timed else values).tolist()
    )


def _pandas_codes(series: Any) -> _Coded:
    if hasattr(series.dtype, "categories"):
        return _Coded(series.array.codes, series.dtype.categories.tolist(), True)
    if hasattr(series.dtype, "pyarrow_dtype"):
        return _arrow_codes(nw.dependencies.get_pyarrow().chunked_array(series))
    codes, values = series.factorize()
    return _Coded(codes, values.tolist())


def _polars_codes(series: Any) -> _Coded:
    polars = nw.dependencies.get_polars()
    if series.dtype == polars.Enum:
        return _Coded(series.to_physical().to_numpy(), series.dtype.categories.to_list(), True)
    if (
        series.dtype in (polars.Int8, polars.Int16, polars.Int32, polars.Int64)
        and not series.has_nulls()
    ):
        return _array_codes(series.to_numpy())
    if series.dtype in (polars.Object, polars.Null):
        return _array_codes(np.array(series.to_list(), object))
    if series.dtype in (polars.String, polars.Categorical):
        # The codes of its categories are shared with other columns, so only those in use are named.
        shared = (
            (series.cast(polars.Categorical) if series.dtype == polars.String else series)
            .to_physical()
            .to_numpy()
        )
        shared = (np.nan_to_num(shared, nan=-1) if series.has_nulls() else shared).astype(np.intp)
        rows = np.full(int(shared.max(initial=0)) + 2, -1)
        rows[shared] = np.arange(len(shared))
        codes = np.cumsum(rows >= 0, dtype=np.int32) - 1
        return _Coded(codes.take(shared), series.gather(rows[rows >= 0]).to_list())
    values = series.unique().drop_nulls()
    if values.is_empty():
        return _Coded(np.full(len(series), -1), [])
    codes = series.to_physical().replace_strict(values.to_physical(), np.arange(len(values)))
    return _Coded(codes.to_numpy(), values.to_list())


def _arrow_codes(chunked: Any) -> _Coded:
    if not hasattr(chunked.type, "index_type"):
        chunked = chunked.dictionary_encode()
    whole = chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()
    codes = whole.indices.to_numpy(zero_copy_only=False)
    return _Coded(codes, whole.dictionary.to_pylist(), chunked.type.ordered)
