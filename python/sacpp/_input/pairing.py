"""X, y and the weights, made ready to be paired by position."""

from typing import Any

import numpy as np

from sacpp._input.indexes import require_same_rows
from sacpp._input.partitions import gathered, is_dask

_UNLABELLED = {type(None), np.ndarray, list, float, int}


def paired(**columns: Any) -> list[Any]:
    """The arguments, in memory, once nothing shows that their rows are in different orders."""
    values = list(columns.values())
    if _UNLABELLED.issuperset(map(type, values)):
        return values
    if any(map(is_dask, values)):
        values = gathered(columns)
    require_same_rows(dict(zip(columns, values, strict=True)))
    return values
