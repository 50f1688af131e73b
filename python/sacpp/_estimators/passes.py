"""Reading a source: once for a stream, and as often as the core asks for an exact fit."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from sacpp._estimators.state import Beside, Note, Stateful
from sacpp._input.sources import Source

Take = Callable[[Any, Beside], Any]  # It returns the core's chunk.


def chunks_of(source: Source, beside: Beside) -> Iterator[tuple[Any, Beside]]:
    """Each chunk's X, and what goes with it. A chunk may be a tuple (X, y) or (X, y, weights)."""
    for name, given in beside.items():
        if given is not None and not np.isscalar(given):
            raise TypeError(
                f"with a source, {name} must name one of its columns, got {type(given).__name__}"
            )
    for chunk in source.chunks():
        if type(chunk) is tuple and len(chunk) in (2, 3):
            yield chunk[0], beside | dict(zip(("y", "sample_weight"), chunk[1:], strict=False))
        else:
            yield chunk, beside


def read(
    source: Source,
    beside: Beside,
    take: Take,
    progress: bool,
    number: int = 1,
    total: int | None = None,
) -> None:
    from tqdm.auto import tqdm

    rows = 0
    bar = (
        tqdm(desc=f"pass {number}", total=total, unit=" rows", unit_scale=True)
        if progress
        else None
    )
    try:
        for X, own in chunks_of(source, beside):
            try:
                count = len(take(X, own))
            except (TypeError, ValueError) as error:
                if type(error) not in (TypeError, ValueError) or not rows:
                    raise
                raise type(error)(f"in the chunk that starts at row {rows:,}: {error}") from None
            rows += count
            if bar is not None:
                bar.update(count)
    finally:
        if bar is not None:
            bar.close()


def stream(estimator: Stateful, source: Source, beside: Beside, note: Note, progress: bool) -> None:
    """A bad row changes nothing, unless the chunks before it cannot be read again: those stay."""
    state, known = copy.copy(estimator._state), estimator._note()
    try:
        read(source, beside, lambda X, own: estimator._take("partial_fit", X, own, note), progress)
    except Exception:
        if source.restarts and state is not None:
            estimator._adopt(state, known)
        elif source.restarts:
            for name in estimator._internal:
                estimator.__dict__.pop(name, None)
        raise


def fitted(estimator: Stateful, source: Source, beside: Beside, note: Note, progress: bool) -> Any:
    """A copy of the estimator, with the exact fit of the source."""
    if not source.restarts:
        raise TypeError(
            "X is an iterator, which cannot be read again, and fit reads its rows more than once: "
            "pass a function that returns a fresh one, or use partial_fit"
        )
    fresh = clone(estimator)
    read(source, beside, lambda X, own: fresh._take("first_pass", X, own, note), progress)
    if fresh._state is None:
        raise ValueError("X has no rows, but fit needs at least one")
    known, total = fresh._note(), fresh._state.n_samples_seen + fresh._state.n_omitted

    def make(one_pass: Any) -> Any:
        def take(X: Any, own: Beside) -> Any:
            one_pass.add(chunk := fresh._chunk(X, own, known))
            return chunk

        read(source, beside, take, progress, one_pass.number, total)
        return one_pass

    fresh._state.finish_fit(make)
    return fresh
