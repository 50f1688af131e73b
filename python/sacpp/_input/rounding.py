"""How finely each column was stored, which the core cannot see once it has been converted."""

import functools
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from sacpp._common.arrays import Floats

# Libraries share no type for a narrow float, but they do share its names. Arrow's are the last two.
_EPSILONS = {"float32": 2.0**-23, "float16": 2.0**-10, "float": 2.0**-23, "halffloat": 2.0**-10}
_PLAIN = {float, int, bool, np.float64}
_SEQUENCES = (list, tuple)


@functools.lru_cache(maxsize=64, typed=True)
def _epsilon(dtype: Any) -> float:
    """The machine epsilon of any library's dtype, or 0 if it is no coarser than float64."""
    name = dtype.name if isinstance(dtype, np.dtype) else str(dtype)
    return max((_EPSILONS.get(word, 0.0) for word in re.findall(r"\w+", name.lower())), default=0.0)


def _dtype_of(values: Any) -> Any:
    """Of an array, a series or a scalar of NumPy's or Arrow's; None for Python's own objects."""
    return getattr(values, "dtype", getattr(values, "type", None))


def type_epsilons(dtypes: Iterable[Any]) -> Floats | None:
    """One for each column of these dtypes, or None if none is narrow."""
    epsilons = list(map(_epsilon, dtypes))
    return np.array(epsilons) if any(epsilons) else None


def row_epsilons(row: Any, width: int) -> Floats | None:
    """Of a row, or of an array of rows. Where the values are objects, the first row's tell."""
    if not isinstance(row, _SEQUENCES):
        dtype = _dtype_of(row)
        if not (isinstance(row, np.ndarray) and dtype.kind == "O"):
            return np.full(width, epsilon) if (epsilon := _epsilon(dtype)) else None
        row = list(row.flat[:width])
    if not row or _PLAIN.issuperset(map(type, row[:width])):
        return None
    if isinstance(row[0], _SEQUENCES) or np.ndim(row[0]):
        return row_epsilons(row[0], width)
    return type_epsilons(map(_dtype_of, row[:width]))
