"""The plot of a root's trace."""

from typing import TYPE_CHECKING, Any

import numpy as np

from sacpp import _core
from sacpp._common.options import real
from sacpp._common.plots import axes, banded, entries, label_bands

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def trace(root: Any, ax: "Axes | None", entry: int | None, confidence: float) -> "Axes":
    """`Root.plot`."""
    width = _core.critical_value(real(confidence, "confidence"), max(root.dof, 1))
    low, high = (root.trace + sign * width * root.trace_std_error for sign in (-1, 1))
    low[-1], high[-1] = root.conf_int(confidence).T
    curves, lows, highs = (entries(y, root.names, entry) for y in (root.trace, low, high))
    ax = axes(ax)
    for (name, y), (_, below), (_, above) in zip(curves, lows, highs, strict=True):
        banded(ax, root.trace_draws, y, below, above, name)
        # The textbook methods have an error at their end alone.
        colour = ax.lines[-1].get_color()
        ax.scatter(root.trace_draws[-1], y[-1], 12, colour)
        if np.isfinite(above[-1]):
            ax.vlines(root.trace_draws[-1], below[-1], above[-1], color=colour)
    label_bands(ax, curves, highs, confidence)
    ax.set(xscale="log", xlabel="draws" if root.converged else "draws (not converged)")
    return ax
