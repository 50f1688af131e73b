"""Simulators of one draw a call, made to give blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sacpp._common.arrays import as_floats
from sacpp._simulation.names import entries_of, matched, names_in_order

_REALS = (float, np.floating)


def stacked(draws: Sequence[Any], source: str) -> Any:
    """A block from its draws. Named ones give columns. A lone NaN or None fails a whole draw."""
    failed = [draw is None or (isinstance(draw, _REALS) and draw != draw) for draw in draws]
    first = next((draw for draw, bad in zip(draws, failed, strict=True) if not bad), np.nan)
    if (named := entries_of(first, source)) is not None:
        names = names_in_order(named)
        rows = [
            draw if bad else matched(entries_of(draw, source) or {}, names, source)
            for draw, bad in zip(draws, failed, strict=True)
        ]
        return dict(zip(names, stacked(rows, source).T, strict=True))
    shape = np.shape(first)
    rows = [
        np.full(shape, np.nan) if bad else draw for draw, bad in zip(draws, failed, strict=True)
    ]
    for row in rows:
        if np.shape(row) != shape:
            raise ValueError(f"{source} must keep one shape, got {shape} and {np.shape(row)}")
    block = np.array(rows)
    return block if block.dtype.kind in "iu" else as_floats(block, source)


@dataclass(frozen=True)
class EachDraw:
    """Calls `function` for each row of a block, whose first `shared` arguments go to every call.

    The others have a row a draw, or are the number of draws, which is not passed on.
    """

    function: Callable[..., Any]
    name: str
    shared: int

    def results(self, *arguments: Any) -> list[Any]:
        shared, blocks = arguments[: self.shared], arguments[self.shared :]
        rows = [()] * blocks[0] if isinstance(blocks[0], int) else zip(*blocks, strict=True)
        return [self.function(*shared, *row) for row in rows]

    def __call__(self, *arguments: Any) -> Any:
        return stacked(self.results(*arguments), f"the result of {self.name}")

    def pairs(self, *arguments: Any) -> Any:
        """For a function that returns a pair. Anything else is left for the caller to refuse."""
        results = self.results(*arguments)
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in results):
            return None
        sides = zip(*results, strict=True)
        return [stacked(side, f"each result of {self.name}") for side in sides]
