"""The arguments that the learner and the fits of tables share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sacpp._basis.laws import InputSpec
from sacpp._common.arrays import Floats
from sacpp._input.indexes import index_of, require_same_rows
from sacpp._simulation.layout import Layout
from sacpp._simulation.names import columns_of


def layout_of(spec: InputSpec) -> Layout:
    return Layout(flat_w=spec.flat, names=None if spec.names is None else list(spec.names))


def require_executor(executor: Any) -> None:
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures executor, got {executor!r}")


def require_vectors(layout: Layout) -> None:
    if len(layout.x_shape or ()) > 1:
        raise ValueError(f"an output must be a number or a vector, got shape {layout.x_shape}")


def _any_column(table: Any) -> Any:
    """What carries the index of a table: for a mapping, one of its series."""
    if not isinstance(table, Mapping):
        return table
    return next((column for column in table.values() if index_of(column) is not None), None)


def rows_of(layout: Layout, w: Any, x: Any, inputs: int) -> Floats:
    """w as a matrix, whose rows go with those of x."""
    points, shape = layout.points(w, inputs)
    if layout.flat_w and shape[1:] == (1,) and columns_of(w, "w") is not None:
        shape = shape[:1]
    require_same_rows({"w": _any_column(w), "x": _any_column(x)})
    if len(shape) != 1:
        raise ValueError(f"w must hold a row for each draw, got shape {np.shape(w)}")
    return points
