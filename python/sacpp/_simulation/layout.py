"""The shapes that users see, and the matrices that the core works on."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from sacpp._common.arrays import Floats, as_floats
from sacpp._simulation.names import (
    are_positions,
    columns_of,
    entries_of,
    matched,
    names_in_order,
    stack,
)

FLOAT64 = np.dtype(np.float64)


@dataclass
class Layout:
    """Which of theta, w and x are scalars, which stay flat, and the names of their entries."""

    flat_theta: bool = True
    flat_w: bool = True
    names: list[str] | None = None  # Of the inputs.
    x_shape: list[int] | None = None  # Of one draw, once one has been seen.
    x_dtype: str = "float64"
    x_names: list[str] | None = None  # Of the first frame of draws.
    theta_names: list[str] | None = None

    @classmethod
    def from_note(cls, note: Mapping[str, Any], entries: int, inputs: int) -> "Layout":
        """A checkpoint that C++ wrote has no note."""
        return cls(**note["layout"]) if "layout" in note else cls(entries == 1, inputs == 1)

    def note(self) -> dict[str, Any]:
        return {"layout": asdict(self)}

    def theta(self, rows: Floats) -> Any:
        """Drops the last axis if theta is a scalar; a lone number becomes a float."""
        if not self.flat_theta or rows.shape[-1] != 1:
            return rows
        return rows[0] if rows.ndim == 1 else rows[..., 0]

    def w(self, rows: Floats) -> Floats:
        return rows[:, 0] if self.flat_w else rows

    def x(self, rows: Floats) -> Any:
        """Draws as the sampler gave them: integers, for instance, may be used as indices."""
        if not rows.shape[1]:
            return None
        if self.x_shape == [] and self.x_dtype == "float64" and rows.shape[1] == 1:
            return rows[:, 0]
        shape = self.x_shape if self.x_shape is not None else [] if rows.shape[1] == 1 else [-1]
        return rows.reshape(len(rows), *shape).astype(self.x_dtype, copy=False)

    def draw_rows(self, draws: Any, n: int, source: str) -> Floats:
        """A matrix of `n` draws. Their shape, type and names are noted."""
        plain = type(draws) is np.ndarray and draws.dtype == FLOAT64
        if not plain and (columns := columns_of(draws, source)) is not None:
            self.x_names = self.x_names or names_in_order(columns)
            draws = matched(columns, self.x_names, source)
        x = draws if plain else as_floats(draws, source)
        if n == 1:
            x = np.atleast_1d(x)  # SciPy's `rvs` gives a number for parameters of length 1.
        if x.shape[:1] != (n,) or not x.size:
            raise ValueError(f"{source} must have shape ({n},) or ({n}, d), got {x.shape}")
        dtype = None if plain else getattr(draws, "dtype", None)
        whole = isinstance(dtype, np.dtype) and dtype.kind in "iu"
        first = self.x_shape is None
        self.x_dtype = "int64" if whole and (first or self.x_dtype == "int64") else "float64"
        if first:
            self.x_shape = list(x.shape[1:])
        return x.reshape(n, -1)

    def points(self, w: Any, inputs: int) -> tuple[Floats, tuple[int, ...]]:
        """A matrix of points, and the shape that they were given in."""
        plain = type(w) is np.ndarray and w.dtype == FLOAT64
        array = w if plain else self._in_order(w, inputs)
        if self.flat_w:
            return array.reshape(-1, 1), array.shape
        if array.shape[-1:] != (inputs,):
            raise ValueError(f"w must have shape (n, {inputs}) or ({inputs},), got {array.shape}")
        return array.reshape(-1, inputs), array.shape[:-1]

    def _in_order(self, w: Any, inputs: int) -> Floats:
        """w as numbers, with the inputs along its last axis unless there is only one."""
        if self.flat_w:
            columns = columns_of(w, "w")
            return as_floats(w, "w") if columns is None else stack(columns, list(columns), "w")
        if isinstance(w, list | tuple) and w and entries_of(w[0], "w") is not None:
            return np.stack([self._in_order(point, inputs) for point in w])
        if (named := entries_of(w, "w")) is None:
            return as_floats(w, "w")
        names = self.names or [f"w[{i}]" for i in range(inputs)]
        if self.names is None and not set(names) <= set(named):
            names = names_in_order(named)
            if inputs > 1 and not are_positions(names):
                raise ValueError(
                    f"w has the names {names}, but the inputs have none to match them with: "
                    "give basis as a dict, or pass w as an array"
                )
        if missing := [name for name in names if name not in named]:
            raise ValueError(f"w lacks the inputs {missing}")
        return stack(named, names, "w")
