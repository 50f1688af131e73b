"""The arguments that `find_root` and `ChaosLearner` share."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from sacpp import _core
from sacpp._common.options import (
    Box,
    native_bounds,
    native_growth,
    native_method,
    native_seed,
    native_step,
    real,
)
from sacpp._simulation.callbacks import Code, noise_laws


def native_options(
    code: Code,
    theta0: Any,
    method: str = "newton",
    step: Any = None,
    batch: Any = 1,
    bounds: Any = None,
    stabilize: bool | float = False,
    x0: Any = None,
    seed: Any = None,
) -> _core.RootOptions:
    """Checks the arguments, and notes the shapes of theta and of the chains' states."""
    code.check()
    start = code.theta_entries(theta0, "theta0")
    code.layout.flat_theta = start.ndim == 0
    if isinstance(bounds, Box):
        bounds = Box(code.theta_entries(bounds.low, "low"), code.theta_entries(bounds.high, "high"))
    states = np.empty((0, 0))
    if x0 is not None:
        if code.transition is None:
            raise ValueError("x0 is the start of a transition, and none was given")
        block: Any = x0 if np.ndim(x0) else [x0]
        states = code.layout.draw_rows(block, len(block), "x0")
    if isinstance(stabilize, bool | np.bool_):
        stabilize = 1 + float(np.linalg.norm(start)) if stabilize else math.inf
    return _core.RootOptions(
        start.ravel(),
        native_method(method),
        native_step(step),
        native_growth(batch, "batch", 1),
        native_bounds(bounds),
        real(stabilize, "stabilize"),
        len(noise_laws(code.noise)),
        states,
        native_seed(seed),
    )


@contextmanager
def progress_bar(wanted: bool, total: int) -> Iterator[Callable[[int], object] | None]:
    """The function that advances the bar, if one is wanted."""
    if not wanted:
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit="draw", unit_scale=True) as bar:
        yield bar.update
