"""Users' tables as arrays that the core reads in place."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sacpp._common.arrays import Floats, as_floats, is_readable
from sacpp._input.containers import labelled, named_row
from sacpp._input.frames import (
    frame_panels,
    in_windows,
    native_dtypes,
    series_numbers,
    series_of,
    series_panel,
)
from sacpp._input.names import check_order, positions
from sacpp._input.rounding import row_epsilons, type_epsilons

_BARE_ROWS = {float, int, list, tuple, np.ndarray}  # They have neither names nor masks.


class Columns(NamedTuple):
    """X as panels side by side: arrays, or windows that the core has converted as it reads."""

    panels: list[Any]
    rows: int
    width: int
    names: list[Any] | None = None
    flat: bool = False
    epsilons: Floats | None = None  # Of the columns' types, if some were narrow before conversion.


def numbers(values: Any, name: str) -> NDArray[Any]:
    """An array in a dtype that the core reads, copied only if need be. Missing values are NaN."""
    if (type(values) is np.ndarray or isinstance(values, np.memmap)) and is_readable(values):
        return np.asarray(values)
    table = labelled(values, name)
    if table is None:
        return as_floats(values, name)
    if isinstance(table, nw.Series):
        return series_numbers(table, name)
    columns = [series_numbers(c, f"{name} column {c.name!r}") for c in series_of(table)]
    return np.array(columns, np.float64).reshape(len(columns), len(table)).T


def columns_of(X: Any, expected: Sequence[Any] | None = None) -> Columns:
    """A data frame, a series, an array of one or two axes, or a list of rows."""
    if type(X) is np.ndarray and X.dtype.kind in "biuf":
        return _array_columns(X)
    table = labelled(X, "X")
    if isinstance(table, nw.DataFrame):
        found, dtypes = table.columns, native_dtypes(table)
        order = positions(found, expected)
        panels = frame_panels(table, dtypes, order) if order else [np.empty((len(table), 0))]
        names, epsilons = [found[j] for j in order], type_epsilons(dtypes[j] for j in order)
        return Columns(panels, len(table), len(order), names, epsilons=epsilons)
    if table is not None:
        if expected is not None and len(expected) == 1 and table.name not in (None, ""):
            positions([table.name], expected)
        return Columns([series_panel(table, "X")], len(table), 1, flat=True)
    if isinstance(X, np.ndarray) and X.dtype.names and {X[n].ndim for n in X.dtype.names} == {1}:
        names = [X.dtype.names[j] for j in positions(X.dtype.names, expected)]
        panels = [numbers(X[name], f"X column {name!r}") for name in names]
        epsilons = type_epsilons(X.dtype[name] for name in names)
        return Columns(panels, len(X), len(names), names, epsilons=epsilons)
    if isinstance(X, list | tuple) and not _BARE_ROWS.issuperset(map(type, X)) and _is_row(X[0]):
        return _row_columns(X, expected)
    if isinstance(X, np.memmap) and X.dtype.kind in "biuf":
        return _array_columns(np.asarray(X))
    columns = _array_columns(numbers(X, "X"))
    epsilons = row_epsilons(X, columns.width)
    return columns if epsilons is None else columns._replace(epsilons=epsilons)


def _array_columns(array: NDArray[Any]) -> Columns:
    if array.ndim not in (1, 2):
        raise ValueError(f"X must have one or two axes, got shape {array.shape}")
    rows, width = len(array), 1 if array.ndim == 1 else array.shape[1]
    if is_readable(array):
        return Columns([array], rows, width, None, array.ndim == 1)
    panel = in_windows(lambda first, last: as_floats(array[first:last], "X"), rows, width)
    return Columns([panel], rows, width, None, array.ndim == 1, row_epsilons(array, width))


def _is_row(item: Any) -> bool:
    return named_row(item) is not None or np.ndim(item) == 1


def _row_columns(rows: Sequence[Any], expected: Sequence[Any] | None) -> Columns:
    """Rows that may each have their own names or mask."""
    values, names, epsilons = [], None, None
    for row in rows:
        one = row_of(row, expected if names is None else names)
        values.append(one.panels[0][0])
        names = names or one.names
        epsilons = one.epsilons if epsilons is None else epsilons
    return _array_columns(as_floats(values, "X"))._replace(names=names, epsilons=epsilons)


def row_of(x: Any, expected: Sequence[Any] | None) -> Columns:
    """One row as a table: a number, a flat sequence, or values by name."""
    names, named = None, named_row(x)
    if named is not None and not _is_unlabelled(x, named[0], expected):
        keys, values = named[0], list(named[1])
        order = positions(keys, expected, "x")
        names, x = [keys[j] for j in order], [values[j] for j in order]
    array = numbers(x, "x")
    if array.ndim > 1:
        raise ValueError(f"x must be one flat row, got shape {array.shape}: use partial_fit")
    epsilons = row_epsilons(x, array.size)
    return Columns([array.reshape(1, -1)], 1, array.size, names, array.ndim == 0, epsilons)


def _is_unlabelled(x: Any, keys: list[Any], expected: Sequence[Any] | None) -> bool:
    """Whether x is a series with pandas' default index, where no column is named by a number."""
    if expected is None or not hasattr(x, "iloc") or not all(type(key) is int for key in keys):
        return False
    return keys == list(range(len(keys))) and not any(isinstance(n, Integral) for n in expected)


def check_start(theta0: Any, names: Sequence[Any] | None) -> None:
    """`theta0` is read by position, so labels on it must not say otherwise."""
    if theta0 is not None and names is not None and (named := named_row(theta0)) is not None:
        check_order(named[0], names, "theta0")


def weights_of(sample_weight: Any, rows: int) -> NDArray[Any] | None:
    if sample_weight is None:
        return None
    weights = numbers(sample_weight, "sample_weight")
    if weights.ndim > 1:
        raise ValueError(f"sample_weight must have one axis, got shape {weights.shape}")
    return np.broadcast_to(weights, rows) if weights.ndim == 0 else weights
