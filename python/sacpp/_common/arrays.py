"""Conversion of numeric arguments. Missing values stay missing, and only numbers are numbers."""

import datetime
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sacpp._common.errors import NotNumbersError

Floats: TypeAlias = NDArray[np.float64]

# `float` takes some of these: it parses text, and reads a duration as a count of its own unit.
_NOT_NUMBERS = {
    "text": (str, bytes),
    "dates": (np.datetime64, datetime.date, datetime.time),
    "durations": (np.timedelta64, datetime.timedelta),
    "complex numbers": (complex, np.complexfloating),
}
# The types of pandas' NA and NaT, and of NumPy's `masked`. By name, since pandas is optional.
_MISSING_TYPES = {"NAType", "NaTType", "MaskedConstant"}


def is_readable(array: NDArray[Any]) -> bool:
    """Whether the core reads this dtype in place."""
    return array.dtype.char in "?bBhHiIlLqQfd" and array.dtype.isnative


def decoded(values: Any) -> Any:
    """An Arrow array without its dictionary, whose nulls NumPy would read as the first value."""
    kind = getattr(values, "type", None) if hasattr(type(values), "null_count") else None
    return values.cast(kind.value_type) if kind and hasattr(kind, "index_type") else values


def plain_objects(objects: NDArray[np.object_]) -> NDArray[np.object_]:
    """With None for each library's missing value, and Python's values for Arrow's scalars."""
    kinds = set(map(type, objects.flat))
    missing = {kind for kind in kinds if kind.__name__ in _MISSING_TYPES}
    boxed = {kind for kind in kinds if hasattr(kind, "as_py")}
    if not missing and not boxed:
        return objects

    def plain(item: Any) -> Any:
        return None if type(item) in missing else item.as_py() if type(item) in boxed else item

    return np.vectorize(plain, otypes=[object])(objects)


def as_floats(values: Any, name: str) -> Floats:
    """`values` as float64, with no copy if they are already. Missing and masked entries are NaN.

    Text, dates, durations and complex numbers are refused rather than guessed at.
    """
    try:
        array = np.asarray(values if type(values) is np.ndarray else decoded(values))
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    kind = array.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported in {name}")
    if kind == "O":
        array = plain_objects(array)
        _refuse_non_numbers(set(map(type, array.flat)), name)
    elif kind not in "biuf":
        raise NotNumbersError(f"{name} must hold numbers, got dtype {array.dtype}")
    try:
        floats = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise NotNumbersError(f"{name} must hold numbers: {error}") from None
    if hasattr(values, "_mask") and isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, floats)
    return floats


def _refuse_non_numbers(kinds: set[type], name: str) -> None:
    for what, refused in _NOT_NUMBERS.items():
        if any(issubclass(kind, refused) for kind in kinds):
            raise NotNumbersError(f"{name} must hold numbers, not {what}")
