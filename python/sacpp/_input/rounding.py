"""How finely each column was stored, which the core cannot see once it has been converted."""

import functools
import re
from collections.abc import Iterable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sacpp._common.arrays import Floats

# Libraries share no type for a narrow float, but they do share its names. Arrow's are the last two.
_EPSILONS = {"float32": 2.0**-23, "float16": 2.0**-10, "float": 2.0**-23, "halffloat": 2.0**-10}
_PLAIN = {float, int, bool}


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


def frame_epsilons(frame: nw.DataFrame[Any], order: list[int]) -> Floats | None:
    """Of the columns at these positions."""
    native = frame.to_native()
    dtypes = native.schema.types if frame.implementation.is_pyarrow() else list(native.dtypes)
    return type_epsilons(dtypes[j] for j in order)


def row_epsilons(row: Any, width: int) -> Floats | None:
    """Of a row, or of an array of rows. Where the values are objects, the first row's tell."""
    while (dtype := _dtype_of(row)) is None or dtype == np.dtype(object):
        if not isinstance(row, list | tuple | np.ndarray) or not np.iterable(row) or not len(row):
            return None
        if len(row) == width and not np.iterable(row[0]):
            plain = _PLAIN.issuperset(map(type, row))
            return None if plain else type_epsilons(map(_dtype_of, row))
        row = row[0]
    return np.full(width, epsilon) if (epsilon := _epsilon(dtype)) else None
