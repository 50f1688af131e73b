"""The shapes that users see, and the matrices that the core works on."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from sacpp._common.arrays import Floats, as_floats

FLOAT64 = np.dtype(np.float64)


@dataclass
class Layout:
    """Scalars stay flat: this records which of theta, w and x are scalars."""

    flat_theta: bool = True
    flat_w: bool = True
    names: list[str] | None = None
    x_shape: list[int] | None = None  # Of one draw, once one has been seen.
    x_dtype: str = "float64"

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
        """A matrix of `n` draws. Their shape and type are noted."""
        plain = type(draws) is np.ndarray and draws.dtype == FLOAT64
        x = draws if plain else as_floats(draws, source)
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
        if self.names is not None and (isinstance(w, Mapping) or hasattr(w, "columns")):
            given = {str(name): name for name in (w if isinstance(w, Mapping) else w.columns)}
            if missing := [name for name in self.names if name not in given]:
                raise ValueError(f"w lacks the inputs {missing}")
            columns = (as_floats(w[given[name]], name) for name in self.names)
            w = np.stack(np.broadcast_arrays(*columns), axis=-1)
        array = as_floats(w, "w")
        if self.flat_w:
            return array.reshape(-1, 1), array.shape
        if array.shape[-1:] != (inputs,):
            raise ValueError(f"w must have shape (n, {inputs}) or ({inputs},), got {array.shape}")
        return array.reshape(-1, inputs), array.shape[:-1]
