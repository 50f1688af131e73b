"""Tables that are read a chunk at a time: lazy frames, data sets, queries, functions, iterators."""

import importlib
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

_CHUNK_ROWS = 2**17  # Enough to repay the work that Python does for each, and small beside memory.


class Source(NamedTuple):
    chunks: Callable[[], Iterable[Any]]
    restarts: bool = True


def source_of(X: Any) -> Source | None:
    """None for a table that is in memory, or a Dask collection."""
    if isinstance(X, np.ndarray | nw.DataFrame | nw.Series):
        return None
    if isinstance(X, nw.LazyFrame):
        return source_of(X.to_native())
    kind = type(X)
    if nw.dependencies.is_polars_lazyframe(X):
        return Source(lambda: X.collect_batches(chunk_size=_CHUNK_ROWS))
    if kind.__name__ == "DuckDBPyRelation":
        return Source(lambda: _duckdb_batches(X))
    if kind.__module__.startswith("pyarrow") and hasattr(kind, "scanner"):
        # By default it reads ahead without bound, if its chunks are used more slowly than made.
        ahead = {"batch_readahead": 2, "fragment_readahead": 1, "use_threads": False}
        return Source(lambda: X.to_batches(batch_size=_CHUNK_ROWS, **ahead))
    if kind.__module__.startswith("pyarrow") and hasattr(kind, "projected_schema"):
        return Source(X.to_batches)
    if isinstance(X, str | os.PathLike):
        raise TypeError(
            "X is a path, and sacpp reads no files: pass polars.scan_parquet(X) or the like"
        )
    if isinstance(X, Iterator) or hasattr(kind, "read_next_batch"):
        return Source(lambda: X, restarts=False)
    if isinstance(X, list | tuple) and X and all(map(nw.dependencies.is_into_dataframe, X)):
        return Source(lambda: X)
    return Source(lambda: _called(X)) if callable(X) else None


def _called(function: Callable[[], Any]) -> Iterable[Any]:
    chunks = function()
    if (source := source_of(chunks)) is not None:
        return source.chunks()
    if not isinstance(chunks, Iterable) or hasattr(chunks, "shape"):
        raise TypeError(
            f"X is a function, and must return an iterable of frames, got {type(chunks).__name__}"
        )
    return chunks


def _duckdb_batches(relation: Any) -> Iterator[Any]:
    """DuckDB's enums arrive as dictionaries, which do not say that their order counts."""
    arrow = importlib.import_module("pyarrow")
    for batch in relation.to_arrow_reader(_CHUNK_ROWS):
        columns = [
            arrow.DictionaryArray.from_arrays(column.indices, column.dictionary, ordered=True)
            if hasattr(column, "dictionary")
            else column
            for column in batch.columns
        ]
        yield arrow.table(columns, names=batch.schema.names)
