"""Users' tables as arrays that the core reads in place."""

from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sacpp import _core
from sacpp._common.arrays import Floats, as_floats, is_readable
from sacpp._input.containers import labelled, named_row
from sacpp._input.factors import Factor, factor_of, flat_values, is_categorical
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
    factors: Sequence[Factor] = ()  # The columns that are in no panel.

    def chunk(self, **beside: NDArray[Any] | None) -> Any:
        """For the core, with any of y, weights, offset and clusters."""
        return _core.Chunk(self.panels, self.epsilons, self.factors, **beside)


class Categorical(NamedTuple):
    """The columns that are factors, beside those whose type says so: by name, or by position."""

    named: Sequence[Any] = ()
    positions: Sequence[int] = ()

    def among(self, names: Sequence[Any] | None, width: int) -> set[int]:
        found = set(self.positions)
        for column in self.named:
            if names is not None and column in names:
                found.add(list(names).index(column))
            elif (
                isinstance(column, Integral)
                and not isinstance(column, bool)
                and -width <= int(column) < width
            ):
                found.add(int(column) % width)
            else:
                has = f"{width} columns without names" if names is None else f"the columns {names}"
                raise ValueError(f"categorical has {column!r}, but X has {has}")
        return found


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


def columns_of(
    X: Any,
    expected: Sequence[Any] | None = None,
    categorical: Categorical | None = None,
    left_out: Collection[Any] = (),
) -> Columns:
    """A data frame, a series, an array of one or two axes, a sparse matrix, or a list of rows.

    Without `categorical`, no column may be a factor. A frame's `left_out` columns are not X's.
    """
    has_factors = categorical is not None and any(map(len, categorical))
    if type(X) is np.ndarray and X.dtype.kind in "biuf" and not has_factors:
        return _array_columns(X)
    if hasattr(type(X), "tocsr"):
        return _sparse_columns(X, has_factors)
    table = labelled(X, "X")
    if isinstance(table, nw.DataFrame):
        return _frame_columns(table, expected, categorical, left_out)
    if categorical is not None and has_factors and table is None:
        return _mixed_columns(X, expected, categorical)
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


def _frame_columns(
    frame: nw.DataFrame[Any],
    expected: Sequence[Any] | None,
    categorical: Categorical | None,
    left_out: Collection[Any],
) -> Columns:
    found, dtypes = frame.columns, native_dtypes(frame)
    own = [j for j, name in enumerate(found) if name not in left_out]
    order = [own[k] for k in positions([found[j] for j in own], expected)]
    names = [found[j] for j in order]
    coded = set()
    if categorical is not None:
        coded = categorical.among(names, len(names))
        coded |= {k for k, j in enumerate(order) if is_categorical(dtypes[j])}
    factors = [
        factor_of(frame.get_column(names[k]), k, f"X column {names[k]!r}")
        for k in sorted(coded)
        if k < len(names)
    ]
    order = [j for k, j in enumerate(order) if k not in coded]
    panels = frame_panels(frame, dtypes, order) if order else [np.empty((len(frame), 0))]
    epsilons = type_epsilons(dtypes[j] for j in order)
    return Columns(panels, len(frame), len(names), names, False, epsilons, factors)


def _mixed_columns(X: Any, expected: Sequence[Any] | None, categorical: Categorical) -> Columns:
    """An array, or rows that may have names, of which some columns are factors."""
    names = None
    if isinstance(X, np.ndarray) and X.dtype.names:
        names = [X.dtype.names[j] for j in positions(X.dtype.names, expected)]
        columns = [X[name] for name in names]
    else:
        if isinstance(X, list | tuple) and X and named_row(X[0]) is not None:
            names = _in_order(X[0], expected)[0]
            X = [_in_order(row, names or expected)[1] for row in X]
        array = flat_values(X)
        if array.ndim != 2:
            raise ValueError(f"X must be 2-D to have factors, got shape {array.shape}")
        columns = list(array.T)
    coded = categorical.among(names, len(columns))
    panels, factors, dtypes = [np.empty((len(X), 0))], [], []
    for k, column in enumerate(columns):
        name = f"X column {names[k] if names else k!r}"
        if k in coded:
            factors.append(factor_of(column, k, name))
        else:
            panels.append(numbers(column, name))
            dtypes.append(column.dtype)
    return Columns(panels, len(X), len(columns), names, False, type_epsilons(dtypes), factors)


def _sparse_columns(X: Any, has_factors: bool) -> Columns:
    if X.ndim != 2:
        raise ValueError(f"a sparse X must have two axes, got shape {X.shape}")
    if has_factors:
        raise ValueError("a sparse X has no factors: pass a frame, or leave out categorical=")
    rows = X.tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    panel = _core.Compressed(rows.indptr, rows.indices, numbers(rows.data, "X"), X.shape[1])
    return Columns([panel], X.shape[0], X.shape[1])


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
    names, x = _in_order(x, expected)
    array = numbers(x, "x")
    if array.ndim > 1:
        raise ValueError(f"x must be one flat row, got shape {array.shape}: use partial_fit")
    epsilons = row_epsilons(x, array.size)
    return Columns([array.reshape(1, -1)], 1, array.size, names, array.ndim == 0, epsilons)


def _in_order(x: Any, expected: Sequence[Any] | None) -> tuple[list[Any] | None, Any]:
    """A row's names, if it has any, and its values in the order expected."""
    named = named_row(x)
    if named is None or _is_unlabelled(x, named[0], expected):
        return None, x
    keys, values = named[0], list(named[1])
    order = positions(keys, expected, "x")
    return [keys[j] for j in order], [values[j] for j in order]


def _is_unlabelled(x: Any, keys: list[Any], expected: Sequence[Any] | None) -> bool:
    """Whether x is a series with pandas' default index, where no column is named by a number."""
    if expected is None or not hasattr(x, "iloc") or not all(type(key) is int for key in keys):
        return False
    return keys == list(range(len(keys))) and not any(isinstance(n, Integral) for n in expected)


def check_start(theta0: Any, names: Sequence[Any] | None) -> None:
    """`theta0` is read by position, so labels on it must not say otherwise."""
    if theta0 is not None and names is not None and (named := named_row(theta0)) is not None:
        check_order(named[0], names, "theta0")


def one_a_row(values: Any, rows: int, name: str = "sample_weight") -> NDArray[Any] | None:
    """Weights or offsets. One number stands for every row's."""
    if values is None:
        return None
    array = numbers(values, name)
    if array.ndim > 1:
        raise ValueError(f"{name} must have one axis, got shape {array.shape}")
    return np.broadcast_to(array, rows) if array.ndim == 0 else array
