"""Conversion of small numeric arguments."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]


def is_readable(array: NDArray[Any]) -> bool:
    """Whether the core reads this dtype in place."""
    return array.dtype.char in "?bBhHiIlLqQfd" and array.dtype.isnative


def as_floats(values: Any, name: str) -> Floats:
    """`values` as float64, with no copy if they are already. Missing and masked entries are NaN.

    Text, dates and complex numbers are refused rather than guessed at.
    """
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}")
    if array.dtype.kind == "O" and any(isinstance(item, str | bytes) for item in array.flat):
        raise TypeError(f"{name} must hold numbers, not text")
    if array.dtype.kind not in "biufO":
        raise TypeError(f"{name} must hold numbers, got dtype {array.dtype}")
    try:
        floats = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold numbers: {error}") from None
    if hasattr(values, "_mask") and isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, floats)
    return floats
