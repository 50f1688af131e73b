"""The plot methods of `ChaosExpansion` and `SobolIndices`."""

from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from sacpp import _core
from sacpp._common.options import real
from sacpp._common.plots import (
    COLOURS,
    MARKERS,
    axes,
    bands,
    entries,
    legend,
    look,
    name_rows,
    plain,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEW_ENTRIES = 8


class PlotMethods:
    def plot(
        self: Any,
        ax: "Axes | None" = None,
        *,
        along: int | str = 0,
        entry: int | None = None,
        confidence: float = 0.95,
    ) -> "Axes":
        """Draw theta(w) with its band along one input, with the others at their medians.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.
        along : int or str, default 0
            The input's position or name.
        entry : int, optional
            The entry of a vector theta. By default, all of them.
        confidence : float, default 0.95

        Returns
        -------
        matplotlib.axes.Axes
        """
        names = self.input_names
        index = names.index(along) if along in names else along
        if not isinstance(index, int) or index not in range(len(names)):
            raise ValueError(f"along must be one of {names} or its position, got {along!r}")
        spread = _core.even_inputs(self._state, 1024)
        grid = np.unique(spread[:, index])
        few = len(grid) <= 64  # A discrete input has no values between its own.
        if not few:
            grid = np.linspace(grid[0], grid[-1], 400)
        points = np.tile(np.quantile(spread, 0.5, axis=0, method="lower"), (len(grid), 1))
        points[:, index] = grid
        w = self._layout.w(points)
        theta = self(w)
        curves = entries(theta, self._entries, entry)
        halves = entries(self.conf_int(w, confidence)[..., 1] - theta, self._entries, entry)
        ax = axes(ax)
        bands(ax, grid, curves, halves, confidence, marker="o" if few else "")
        ax.set_xlabel(plain(names[index]) + " (other inputs at their medians)" * (len(names) > 1))
        return ax

    def plot_law(self: Any, ax: "Axes | None" = None, *, entry: int | None = None) -> "Axes":
        """Draw the density of theta(W), between its 0.1% and 99.9% points.

        If theta has over 8 entries, it is drawn between its 1% and 99% points.

        Parameters
        ----------
        ax, entry
            As in `plot`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        # The law is worked out for every entry, so many get fewer levels, and none in the tails.
        count, tail = (2**16, 0.001) if len(self._entries) <= _FEW_ENTRIES else (2**11, 0.01)
        levels = (np.arange(count) + 0.5) / count
        shown = levels[(levels > tail) & (levels < 1 - tail)]
        curves = entries(self.quantile(shown), self._entries, entry)
        if not all(np.isfinite(values).all() for _, values in curves):
            raise ValueError(f"theta(W) has no law to draw: {self.warning}")
        ax = axes(ax)
        for name, values in curves:
            room = max(1e-9 * np.abs(values).max() - np.ptp(values), 0)  # For a constant theta.
            counts, edges = np.histogram(values, 50, (values[0] - room, values[-1] + room))
            style = look(len(ax.patches))
            ax.stairs(
                counts / len(levels) / np.diff(edges), edges, label=name, linewidth=1.5, **style
            )
        ax.set(xlabel=f"{curves[0][0] if len(curves) == 1 else 'theta'}(W)", ylabel="density")
        legend(ax)
        return ax

    def plot_coefficients(
        self: Any, ax: "Axes | None" = None, *, entry: int | None = None
    ) -> "Axes":
        """Draw the decay of the coefficients, beside their standard errors.

        Parameters
        ----------
        ax, entry
            As in `plot`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        degrees = self.multi_indices.sum(axis=1)
        sizes = entries(np.abs(self.coefficients), self._entries, entry)
        errors = entries(self.coefficient_std_errors, self._entries, entry)
        ax = axes(ax)
        for turn, ((name, size), (_, error)) in enumerate(zip(sizes, errors, strict=True)):
            colour = look(turn)["color"]
            marker = MARKERS[turn % len(MARKERS)]
            ax.plot(degrees, size, marker, color=colour, markersize=6, fillstyle="none", label=name)
            if (error > 0).any():
                ax.plot(degrees, error, "_", color=colour, label="its std error")
        if any((size > 0).any() for _, size in sizes):
            ax.set_yscale("log", nonpositive="mask")
        ax.locator_params(axis="x", integer=True)
        one_input = len(self.input_names) == 1
        ax.set(xlabel="index in the basis" if one_input else "total degree", ylabel="|coefficient|")
        legend(ax)
        return ax


def sobol(indices: Any, ax: "Axes | None", entry: int, confidence: float) -> "Axes":
    if not 0 < real(confidence, "confidence") < 1:
        raise ValueError(f"confidence must be between 0 and 1, got {confidence}")
    width = NormalDist().inv_cdf((1 + confidence) / 2)
    numbers = range(np.size(indices.first) // len(indices.names))
    first, total, first_error, total_error = (
        entries(np.broadcast_to(x, indices.first.shape), numbers, entry)[0][1]
        for x in (indices.first, indices.total, indices.first_std_error, indices.total_std_error)
    )
    ax = axes(ax)
    rows = np.arange(len(indices.names))
    for places, shares, errors, colour, label in (
        (rows - 0.2, first, first_error, COLOURS[0], "alone"),
        (rows + 0.2, total, total_error, COLOURS[4], "with interactions"),
    ):
        # An infinite error spans every share that is possible.
        reach = np.minimum(width * errors, [shares, 1 - shares])
        ax.barh(places, shares, 0.4, xerr=reach, capsize=2, color=colour, label=label)
    name_rows(ax, indices.names)
    title = plain(indices._entry_names()[entry])
    ax.set(xlim=(0, 1), xlabel=f"Sobol index: share of the variance of {title}")
    if np.isnan(first).all():
        ax.text(0.5, 0.5, f"{title} does not vary", transform=ax.transAxes, ha="center")
    legend(ax)
    return ax
