"""X and the columns beside it, made ready to be paired by position."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sacpp._input.containers import column_names, labelled
from sacpp._input.indexes import require_same_rows
from sacpp._input.partitions import gathered, is_dask

_UNLABELLED = {type(None), np.ndarray, list, float, int}


def with_named_columns(
    X: Any, beside: dict[str, Any]
) -> tuple[Any, dict[str, Any], dict[str, str]]:
    """X, the arguments with a column of it for each that names one, and those names."""
    ids = beside.get("clusters")
    is_pair = type(ids) is list and len(ids) == 2
    if is_pair and all(isinstance(name, str) and name in column_names(X) for name in ids or ()):
        raise ValueError(f"clusters names the two columns {ids}, but clustering is one-way")
    named = {argument: name for argument, name in beside.items() if isinstance(name, str)}
    if not named:
        return X, beside, named
    frame = labelled(X, "X")
    for argument, name in named.items():
        if not isinstance(frame, nw.DataFrame):
            raise TypeError(
                f"{argument} is the text {name!r}, but X is no frame with such a column"
            )
        if name not in frame.columns:
            raise ValueError(f"{argument} is {name!r}, but X has only the columns {frame.columns}")
        beside = beside | {argument: frame.get_column(name).to_native()}
    return frame, beside, named


def paired(**columns: Any) -> list[Any]:
    """The arguments, in memory, once nothing shows that their rows are in different orders."""
    values = list(columns.values())
    if _UNLABELLED.issuperset(map(type, values)):
        return values
    if any(map(is_dask, values)):
        values = gathered(columns)
    require_same_rows(dict(zip(columns, values, strict=True)))
    return values
