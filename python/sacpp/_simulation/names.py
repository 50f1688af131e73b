"""Values that carry names or an index are matched by them, or refused."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sacpp._common.arrays import Floats, as_floats
from sacpp._input.indexes import index_of, require_same_rows

Named = dict[str, Any]


def _by_text(labels: Any, parts: Any, source: str) -> Named:
    named = dict(zip(map(str, labels), parts, strict=True))
    if len(named) < len(labels):
        raise ValueError(f"{source} has a name twice, so it cannot be matched: {list(labels)}")
    return named


def _is_plain(values: Any) -> bool:
    """Whether it has no names, which is known without importing the readers of frames."""
    if isinstance(values, np.ndarray | np.generic):
        return values.dtype.names is None
    return type(values) in (int, float, list, tuple)


def columns_of(values: Any, source: str) -> Named | None:
    """The columns of a mapping, a record array or a frame of any library, or None."""
    if _is_plain(values):
        return None
    if isinstance(values, Mapping | np.ndarray | np.void):
        labels = list(values if isinstance(values, Mapping) else values.dtype.names or ())
        return _by_text(labels, (values[label] for label in labels), source)
    from sacpp._input.containers import labelled

    if hasattr(type(values), "npartitions"):  # Two computations need not give rows in one order.
        raise TypeError(f"{source} is a Dask collection: compute it first")
    frame: Any = labelled(values, source)
    if not hasattr(frame, "columns"):
        return None
    return _by_text(frame.columns, (part.to_native() for part in frame.iter_columns()), source)


def entries_of(values: Any, source: str) -> Named | None:
    """The entries of one vector, from a series, a named tuple or `columns_of`, or None."""
    if (columns := columns_of(values, source)) is not None or _is_plain(values):
        return columns
    from sacpp._input.containers import named_row

    row = named_row(values)
    return None if row is None else _by_text(*row, source)


def names_in_order(named: Named) -> list[str]:
    """The names as they come, except that the labels 0, 1, ... stand for those positions."""
    positions = [str(j) for j in range(len(named))]
    return positions if set(named) == set(positions) else list(named)


def are_positions(names: Sequence[str]) -> bool:
    return all(name == str(j) for j, name in enumerate(names))


def stack(named: Named, names: Sequence[str], source: str) -> Floats:
    """The parts with these names, along a last axis."""
    require_same_rows({f"{source}[{name!r}]": named[name] for name in names})
    parts = (as_floats(named[name], f"{source}[{name!r}]") for name in names)
    return np.stack(np.broadcast_arrays(*parts), axis=-1)


def matched(named: Named, names: Sequence[str], source: str) -> Floats:
    """`stack`, for a value that must have these names and no other."""
    if set(named) != set(names):
        raise ValueError(f"{source} must have the names {list(names)}, got {list(named)}")
    return stack(named, names, source)


def require_own_order(result: Any, source: str) -> None:
    """Row i of a callback's result belongs to row i of its arguments."""
    index = index_of(result)
    if index is None or index.dtype.kind not in "iu" or index.is_monotonic_increasing:
        return
    if np.array_equal(np.sort(index), np.arange(len(index))):
        raise ValueError(
            f"{source} has its index out of order, so its rows would be paired with other "
            "arguments: return it after sort_index(), or return an array"
        )


def unnamed(values: Any, source: str) -> Floats:
    """A vector that has no names to be matched with."""
    if (named := entries_of(values, source)) is None:
        return as_floats(values, source)
    if len(named) > 1 and not are_positions(names_in_order(named)):
        raise ValueError(
            f"{source} has the names {list(named)}, and nothing to match them with: pass an array"
        )
    return stack(named, names_in_order(named), source)
