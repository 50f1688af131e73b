"""Dask collections as lists of partitions, and the checks that their rows can be paired."""

import importlib
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from sacpp._input.indexes import has_default_labels, reordered

# Dask names a task after its operation. The order of the rows that these give depends on timing
# or on how the graph was optimised, so it repeats only within one task.
_REORDERING = {
    "blockwisemerge",
    "broadcastjoin",
    "diskshuffle",
    "hashjoinp2p",
    "p2pshuffle",
    "simpleshuffle",
    "taskshuffle",
}


def is_dask(values: Any) -> bool:
    return hasattr(type(values), "to_delayed") and hasattr(values, "ndim")


def is_dask_array(values: Any) -> bool:
    return is_dask(values) and hasattr(type(values), "chunks")


def partitions(collection: Any) -> list[Any]:
    """Delayed blocks of whole rows."""
    # Optimised apart, X and y would each get their own copy of a shuffle, in another row order.
    if not is_dask_array(collection):
        return collection.to_delayed(optimize_graph=False)
    whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return list(np.ravel(whole_rows.to_delayed(optimize_graph=False)))


def _name(key: Any) -> str:
    return str(key[0] if isinstance(key, tuple) else key)


def _reorders(key: Any, task: Any) -> bool:
    """Whether the task is such an operation. A fused task holds the graph of its operations."""
    if _REORDERING.intersection(_name(key).split("-")):
        return True
    inner = next(iter(task.args), None) if hasattr(type(task), "args") else None
    return type(inner) is dict and any(map(_reorders, inner, inner.values()))


def _last_shuffles(parts: Sequence[Any]) -> set[Any]:
    """The operations that last set the order of the rows: none for rows in their stored order."""
    from dask.core import get_dependencies

    graph = dict(parts[0].dask)
    waiting = [part.key for part in parts]
    seen, shuffles = set(waiting), set()
    while waiting:
        key = waiting.pop()
        if _reorders(key, graph.get(key)):
            shuffles.add(_name(key))
        elif key in graph:
            earlier = get_dependencies(graph, key) - seen
            seen |= earlier
            waiting += earlier
    return shuffles


def check_shuffles(columns: Mapping[str, Sequence[Any] | None]) -> None:
    """The partitions of each argument, or None for one in memory, must share their shuffles."""
    if len(columns) < 2:
        return
    shuffles = {name: _last_shuffles(parts) if parts else set() for name, parts in columns.items()}
    for one, two in combinations(shuffles, 2):
        if shuffles[one] != shuffles[two]:
            raise ValueError(
                f"the rows of {one} and {two} cannot be paired: they do not come from the same "
                "shuffle, merge or sort, and Dask may order the rows of each run differently. "
                "Pass columns of one Dask data frame, without .values or to_dask_array"
            )


def gathered(columns: Mapping[str, Any]) -> list[Any]:
    """The arguments in memory. Dask collections are computed in one graph."""
    import dask

    rows = {name: c for name, c in columns.items() if c is not None and not np.isscalar(c)}
    parts = {name: partitions(c) if is_dask(c) else None for name, c in rows.items()}
    check_shuffles(parts)
    blocks = dask.compute(parts)[0]
    return [_joined(blocks[name]) if blocks.get(name) else c for name, c in columns.items()]


def _joined(blocks: list[Any]) -> Any:
    if hasattr(blocks[0], "iloc"):
        return importlib.import_module("pandas").concat(blocks)
    masked = any(isinstance(block, np.ma.MaskedArray) for block in blocks)
    return (np.ma.concatenate if masked else np.concatenate)(blocks)


class Extent(NamedTuple):
    """A partition's length, and sums modulo 2**64 that compare indexes without moving them.

    With h[i] the hash of label i, `labels` is the sum of h[i], which no order changes, and `order`
    is the sum of i * h[i]. `labels` is None without an index.
    """

    rows: int
    labels: int | None = None
    order: int = 0
    default: bool = False

    @classmethod
    def of(cls, part: Any) -> "Extent":
        if not hasattr(part, "iloc"):
            return cls(len(part))
        hashes = importlib.import_module("pandas").util.hash_pandas_object(part.index).to_numpy()
        order = hashes @ np.arange(len(part), dtype=np.uint64)
        return cls(len(part), int(hashes.sum()), int(order), has_default_labels(part.index))


def _index_sums(extents: Sequence[Extent]) -> tuple[int, int] | None:
    """`labels` and `order` of a whole column. Partitions that each count from 0 have no labels."""
    filled = [extent for extent in extents if extent.rows]
    if len(filled) > 1 and all(extent.default for extent in filled):
        return None
    first = labels = order = 0
    for extent in filled:
        if extent.labels is None:
            return None
        labels += extent.labels
        order += extent.order + first * extent.labels
        first += extent.rows
    return labels % 2**64, order % 2**64


def check_extents(columns: Mapping[str, Sequence[Extent]]) -> None:
    """The arguments must be equally long, and must not hold the same labels in other orders."""
    for one, two in combinations(columns, 2):
        rows, other_rows = (sum(extent.rows for extent in columns[name]) for name in (one, two))
        if rows != other_rows:
            raise ValueError(f"{two} has {other_rows} rows but {one} has {rows}")
        ours, theirs = _index_sums(columns[one]), _index_sums(columns[two])
        if ours and theirs and ours[0] == theirs[0] and ours[1] != theirs[1]:
            raise reordered(one, two)
