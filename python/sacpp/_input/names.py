"""Matching columns by name, so that another order is never misread."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from sacpp._storage.notes import described, has_stand_in


def _key(name: Any) -> Any:
    """Equal for equal names. All NaNs become one object, which a dict finds by identity."""
    if type(name) is str:
        return name
    if isinstance(name, list | tuple):
        return tuple(map(_key, name))
    return math.nan if isinstance(name, float) and math.isnan(name) else name


def positions(found: Sequence[Any], expected: Sequence[Any] | None, table: str = "X") -> list[int]:
    """Where each expected name is among those found. The first table expects its own names."""
    places = {_key(name): j for j, name in enumerate(found)}
    if len(places) < len(found):
        twice = Counter(map(_key, found)).most_common(1)[0][0]
        raise ValueError(f"{table} has more than one column named {twice!r}")
    if expected is None:
        return list(range(len(found)))
    order = [places.get(_key(name), -1) for name in expected]
    if -1 in order and any(map(has_stand_in, expected)):
        places = {described(name): j for j, name in enumerate(found)}
        order = [places.get(described(name), j) for name, j in zip(expected, order, strict=True)]
    if -1 in order or len(set(order)) != len(found):
        taken = set(order)
        raise ValueError(
            f"{table} has other columns than the earlier rows: "
            f"missing {[name for name, j in zip(expected, order, strict=True) if j < 0]}, "
            f"unexpected {[name for j, name in enumerate(found) if j not in taken]}"
        )
    return order


def same_names(found: Sequence[Any], expected: Sequence[Any]) -> bool:
    """Whether the names are the same, and in the same order."""
    for one, two in ((found, expected), (expected, found)):  # Either may hold stand-ins.
        try:
            return positions(one, two) == list(range(len(two)))
        except ValueError:
            continue
    return False


def check_order(labels: Sequence[Any], names: Sequence[Any], argument: str) -> None:
    """Refuses values read by position, if their labels put the columns in another order."""
    places = {_key(name): j for j, name in enumerate(names)}
    order = [places[key] for key in map(_key, labels) if key in places]
    if order != sorted(order):
        raise ValueError(
            f"{argument} is labelled {list(labels)}, but the columns are in the order {list(names)}"
        )
