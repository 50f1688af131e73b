"""A checkpoint's note as JSON, which holds column names and labels of any type, and no code.

A value that JSON lacks is written as {"$": tag, "parts": [...]}. Only the constructors listed here
are ever called on reading.
"""

import datetime as dt
import importlib
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np


@dataclass(frozen=True, repr=False)
class StandIn:
    """A name or label of the user's own class, after a checkpoint. It matches what prints alike."""

    kind: str
    text: str

    def __repr__(self) -> str:
        return self.text


def described(value: Any) -> Any:
    """What is equal for a value and for its copy from a checkpoint that has stand-ins."""
    if type(value) is tuple:
        return tuple(map(described, value))
    return value if isinstance(value, StandIn) else StandIn(type(value).__name__, str(value))


def has_stand_in(value: Any) -> bool:
    return any(map(has_stand_in, value)) if type(value) is tuple else isinstance(value, StandIn)


class _Codec(NamedTuple):
    parts: Callable[[Any], list[Any]]
    build: Callable[..., Any]


def _pandas() -> Any:
    return importlib.import_module("pandas")


def _text(build: Callable[[str], Any]) -> _Codec:
    return _Codec(lambda value: [str(value)], build)


def _array_parts(array: Any) -> list[Any]:
    items = array.astype(np.int64) if array.dtype.kind in "mM" else array
    return [array.dtype.str, *items.tolist()]


def _array(dtype: str, *items: Any) -> Any:
    return np.fromiter(items, dtype, len(items))


def _timestamp(instant: Any, zone: str | None) -> Any:
    stamp = _pandas().Timestamp(instant)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(zone)


def _timestamp_parts(stamp: Any) -> list[Any]:
    if stamp.tz is None:
        return [stamp.to_datetime64(), None]
    # A zone without a name in the time zone database is kept as its offset.
    name = getattr(stamp.tz, "key", None) or getattr(stamp.tz, "zone", None)
    return [stamp.to_datetime64(), name or str(dt.timezone(stamp.utcoffset()))]


_NUMPY_TIME = _Codec(lambda value: [np.array([value])], lambda array: array[0])

# By "package.class", since pandas is optional.
_CODECS = {
    "builtins.float": _text(float),
    "builtins.complex": _text(complex),
    "builtins.bytes": _Codec(lambda value: [value.hex()], bytes.fromhex),
    "builtins.tuple": _Codec(list, lambda *items: items),
    "builtins.frozenset": _Codec(list, lambda *items: frozenset(items)),
    "datetime.date": _text(dt.date.fromisoformat),
    "datetime.time": _text(dt.time.fromisoformat),
    "datetime.datetime": _text(dt.datetime.fromisoformat),
    "datetime.timedelta": _Codec(lambda t: [t.days, t.seconds, t.microseconds], dt.timedelta),
    "decimal.Decimal": _text(Decimal),
    "fractions.Fraction": _Codec(lambda q: [q.numerator, q.denominator], Fraction),
    "uuid.UUID": _text(UUID),
    "numpy.ndarray": _Codec(_array_parts, _array),
    "numpy.longdouble": _text(np.longdouble),
    "numpy.datetime64": _NUMPY_TIME,
    "numpy.timedelta64": _NUMPY_TIME,
    "pandas.NAType": _Codec(lambda _: [], lambda: _pandas().NA),
    "pandas.NaTType": _Codec(lambda _: [], lambda: _pandas().NaT),
    "pandas.Timestamp": _Codec(_timestamp_parts, _timestamp),
    "pandas.Timedelta": _Codec(lambda t: [t.to_timedelta64()], lambda t: _pandas().Timedelta(t)),
    "pandas.Period": _Codec(
        lambda period: [period.ordinal, period.freqstr],
        lambda ordinal, freq: _pandas().Period(ordinal=ordinal, freq=freq),
    ),
    "pandas.Interval": _Codec(
        lambda span: [span.left, span.right, span.closed], lambda *ends: _pandas().Interval(*ends)
    ),
}


def write_note(note: dict[str, Any]) -> tuple[str, list[Any]]:
    """The JSON, and the values that it holds only as stand-ins."""
    originals: list[Any] = []

    def written(value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return [written(item) for item in value]
        if kind is dict:
            return {key: written(item) for key, item in value.items()}
        tag = f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
        tag = "numpy.longdouble" if kind is np.longdouble else tag  # NumPy 1 names it by its size.
        if tag in _CODECS:
            return {"$": tag, "parts": written(_CODECS[tag].parts(value))}
        if isinstance(value, np.generic):
            return written(value.item())
        originals.append(value)
        stand_in = described(value)
        return {"$": "object", "parts": [stand_in.kind, stand_in.text, written(_plain(value))]}

    return json.dumps(written(note), allow_nan=False), originals


def _plain(value: Any) -> Any:
    """The plain value that equals a subclass's, such as an `IntEnum` or a named tuple; or None."""
    if isinstance(value, str):
        return str.__str__(value)
    bases: tuple[Any, ...] = (int, float, tuple)
    return next((base(value) for base in bases if isinstance(value, base)), None)


def read_note(text: str, originals: list[Any] | None = None) -> dict[str, Any]:
    """The inverse of `write_note`. A C++ program leaves the note empty."""
    remaining = list(reversed(originals or []))

    def read(value: Any) -> Any:
        if isinstance(value, list):
            return [read(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "$" not in value:
            return {key: read(item) for key, item in value.items()}
        if value["$"] != "object":
            return _CODECS[value["$"]].build(*read(value["parts"]))
        original = remaining.pop() if remaining else None
        kind, text, plain = read(value["parts"])
        return next(item for item in (original, plain, StandIn(kind, text)) if item is not None)

    try:
        return dict(read(json.loads(text or "{}")))
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"the checkpoint's note cannot be read: {error!r}") from None
