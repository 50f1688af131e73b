"""The plot of a root's trace."""

from typing import TYPE_CHECKING, Any

import numpy as np

from sacpp import _core
from sacpp._common.options import real
from sacpp._common.plots import axes, bands, entries

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def trace(root: Any, ax: "Axes | None", entry: int | None, confidence: float) -> "Axes":
    """`Root.plot`."""
    width = _core.critical_value(real(confidence, "confidence"), max(root.dof, 1))
    curves = entries(root.trace, root.names, entry)
    halves = entries(width * root.trace_std_error, root.names, entry)
    ax = axes(ax)
    bands(ax, root.trace_draws, curves, halves, confidence)
    for line, (_, y), (_, half) in zip(ax.lines[-len(curves) :], curves, halves, strict=True):
        # The textbook methods have an error at their end alone.
        ends = y[-1] - half[-1], y[-1] + half[-1]
        ax.scatter(root.trace_draws[-1], y[-1], 12, line.get_color())
        if np.isfinite(half[-1]):
            ax.vlines(root.trace_draws[-1], *ends, color=line.get_color())
    ax.set(xscale="log", xlabel="draws" if root.converged else "draws (not converged)")
    return ax
