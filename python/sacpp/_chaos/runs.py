"""The runs of a deterministic model, made so that none is lost."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, as_completed
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sacpp import _core
from sacpp._chaos.arguments import require_vectors
from sacpp._common.arrays import Floats
from sacpp._common.public import public
from sacpp._simulation.layout import Layout
from sacpp._simulation.names import require_own_order
from sacpp._simulation.single_draws import stacked

_SOURCE = "the result of model"
# Two sizes show a result whose first axis only happens to have the length of one.
_FIRST_BLOCKS = (2, 3)
_QUICK = 0.25  # Seconds. A block of runs doubles while it takes less, and halves otherwise.
_BLOCKS = 64  # For an executor, so that each of many workers has some.


@public
class Runs(NamedTuple):
    """The table ``(w, y)`` of a model's runs, as `expand_table` takes it.

    Attributes
    ----------
    w : ndarray
        The inputs, with a row a run.
    y : ndarray
        The outputs. A run that failed has NaN.
    """

    w: Floats
    y: Floats


@dataclass
class Runner:
    """Calls a model at the rows of `points`, and keeps each result as it comes."""

    model: Callable[..., Any]
    layout: Layout
    points: Floats
    vectorized: bool
    omits_failures: bool
    advance: Callable[[int], object] | None = None
    _blocks: dict[int, Floats] = field(default_factory=dict)  # The outputs, by their first row.

    def runs(self) -> tuple[Floats, Floats]:
        """Those made so far, in the order of the points. A lone NaN stands for a whole output."""
        blocks = sorted(self._blocks.items())
        width = max((y.shape[1] for _, y in blocks), default=1)
        rows = [row for first, y in blocks for row in range(first, first + len(y))]
        outputs = [np.broadcast_to(y, (len(y), width)) for _, y in blocks]
        return self.points[rows], np.concatenate([np.empty((0, width)), *outputs])

    def note(self) -> str:
        """What to do after an error."""
        if count := sum(map(len, self._blocks.values())):
            return f"This error's `runs` are the {count} made so far. To go on, give them as runs=."
        if self.vectorized:
            return "The model gets an array with a row a run; with vectorized=False, one point."
        return "The model gets one point, with the inputs in their order."

    def keep(self, first: int, count: int, result: Any) -> None:
        """Takes a block of outputs. One that failed is kept too, before it is refused."""
        require_own_order(result, _SOURCE)
        self._blocks[first] = outputs = self._rows(result, count)
        if self.advance is not None:
            self.advance(count)
        require_vectors(self.layout)
        if outputs.shape[1] > _core.most_outputs:
            raise ValueError(
                f"a run can have at most {_core.most_outputs} outputs, got {outputs.shape[1]}"
            )
        omitted = np.isnan(outputs).any(axis=1) & self.omits_failures
        if (bad := ~np.isfinite(outputs).all(axis=1) & ~omitted).any():
            row = int(np.argmax(bad))
            point = self.layout.w(self.points)[first + row].tolist()
            if np.isnan(outputs[row]).any():
                raise ValueError(
                    f'model gave NaN at w = {point}: nan_policy="omit" leaves failed runs out'
                )
            raise ValueError(f"model gave an infinite output at w = {point}: a failed run is NaN")

    def run_in_turn(self, first: int) -> None:
        """The blocks of a slow model shrink to one row, so that an error loses no other run."""
        planned, size = iter(_FIRST_BLOCKS if self.vectorized else ()), 1
        while count := min(next(planned, size), len(self.points) - first):
            start = time.perf_counter()
            self._keep_result(first, count, self.model(self._argument(first, count)))
            first += count
            if self.vectorized:
                size = 2 * count if time.perf_counter() - start < _QUICK else max(count // 2, 1)

    def run_side_by_side(self, first: int, executor: Executor) -> None:
        """After an error, the runs that have started are waited for. A second Ctrl-C ends that."""
        total = len(self.points)
        size = max((total - first) // _BLOCKS, 1) if self.vectorized else 1
        # The second block is one row longer, as in `_FIRST_BLOCKS`.
        second = first + 2 * size + (size > 1)
        starts = [start for start in (first, first + size) if start < total]
        starts += range(second, total, size)
        pending: dict[Future[Any], tuple[int, int]] = {}

        def collect(future: Future[Any]) -> None:
            self._keep_result(*pending[future], future.result())
            del pending[future]

        try:
            for start, end in pairwise([*starts, total]):
                block = start, end - start
                pending[executor.submit(self.model, self._argument(*block))] = block
            for future in as_completed(list(pending)):
                collect(future)
        except BaseException:
            started = [future for future in pending if not future.cancel()]
            for future in as_completed(started):
                if future.exception() is None:
                    with suppress(Exception):
                        collect(future)
            raise

    def _rows(self, result: Any, count: int) -> Floats:
        shape = self.layout.x_shape
        if isinstance(result, np.ndarray) and result.shape == (count,) and np.all(result != result):
            return np.full((count, 1), np.nan)
        is_array = isinstance(result, np.ndarray | np.generic | float)
        if count == 1 and is_array and np.shape(result) == tuple(shape or ()):
            result = np.expand_dims(result, 0)  # A model may squeeze a block of one row.
        try:
            rows = self.layout.draw_rows(result, count, _SOURCE).copy()
        except ValueError as error:
            if not self.vectorized:
                raise
            raise ValueError(f"{error}. For a model of one point, give vectorized=False") from None
        if shape is not None and rows.shape[1] != math.prod(shape):
            raise ValueError(
                f"each output of model must keep the shape {tuple(shape)}, got {rows.shape[1:]}"
            )
        return rows

    def _argument(self, first: int, count: int) -> Any:
        """A copy, which the model may change."""
        block = self.layout.w(self.points[first : first + count].copy())
        return block if self.vectorized else block[0]

    def _keep_result(self, first: int, count: int, result: Any) -> None:
        self.keep(first, count, result if self.vectorized else stacked([result], _SOURCE))
