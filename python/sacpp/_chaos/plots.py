"""Plots of roots and expansions."""

from typing import TYPE_CHECKING, Any

import numpy as np

from sacpp import _core
from sacpp._common.options import real
from sacpp._common.plots import COLOURS, MARKERS, axes, banded, legend, look, name_rows, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from sacpp._chaos.expansion import ChaosExpansion, SobolIndices
    from sacpp._simulation.roots import Root

_MOST_CURVES = 12


def _entries(values: Any, names: Any, entry: int | None) -> list[tuple[str, Any]]:
    """Each entry of theta that is to be drawn, with its column of `values`."""
    columns = list(zip(map(plain, names), np.reshape(values, (len(values), -1)).T, strict=True))
    if entry is None:
        if len(columns) > _MOST_CURVES:
            raise ValueError(f"theta has {len(columns)} entries: choose one with entry=")
        return columns
    if entry not in range(len(columns)):
        raise ValueError(f"entry must be from 0 to {len(columns) - 1}, got {entry!r}")
    return [columns[entry]]


def _bands(ax: "Axes", x: Any, curves: Any, halves: Any, confidence: float, **style: Any) -> None:
    for (name, y), (_, half) in zip(curves, halves, strict=True):
        banded(ax, x, y, y - half, y + half, name, **style)
    title = curves[0][0] if len(curves) == 1 else "theta"
    has_band = any(np.isfinite(half).sum() > 1 for _, half in halves)
    ax.set_ylabel(f"{title}, with its {100 * confidence:g}% band" if has_band else title)
    legend(ax)


def trace(root: "Root", ax: "Axes | None", entry: int | None, confidence: float) -> "Axes":
    width = _core.critical_value(real(confidence, "confidence"), max(root.dof, 1))
    curves = _entries(root.trace, root.names, entry)
    halves = _entries(width * root.trace_std_error, root.names, entry)
    ax = axes(ax)
    _bands(ax, root.trace_draws, curves, halves, confidence)
    for line, (_, y), (_, half) in zip(ax.lines[-len(curves) :], curves, halves, strict=True):
        # The textbook methods have an error at their end alone.
        ends = y[-1] - half[-1], y[-1] + half[-1]
        ax.scatter(root.trace_draws[-1], y[-1], 12, line.get_color())
        if np.isfinite(half[-1]):
            ax.vlines(root.trace_draws[-1], *ends, color=line.get_color())
    ax.set(xscale="log", xlabel="draws" if root.converged else "draws (not converged)")
    return ax


def function(
    expansion: "ChaosExpansion",
    ax: "Axes | None",
    along: int | str,
    entry: int | None,
    confidence: float,
) -> "Axes":
    names = expansion.input_names
    index = names.index(along) if along in names else along
    if not isinstance(index, int) or index not in range(len(names)):
        raise ValueError(f"along must be one of {names} or its position, got {along!r}")
    spread = _core.even_inputs(expansion._state, 1024)
    grid = np.unique(spread[:, index])
    few = len(grid) <= 64  # A discrete input has no values between its own.
    if not few:
        grid = np.linspace(grid[0], grid[-1], 400)
    points = np.tile(np.quantile(spread, 0.5, axis=0, method="lower"), (len(grid), 1))
    points[:, index] = grid
    w = expansion._layout.w(points)
    theta = expansion(w)
    curves = _entries(theta, expansion._entries, entry)
    halves = _entries(expansion.conf_int(w, confidence)[..., 1] - theta, expansion._entries, entry)
    ax = axes(ax)
    _bands(ax, grid, curves, halves, confidence, marker="o" if few else "")
    ax.set_xlabel(plain(names[index]) + " (other inputs at their medians)" * (len(names) > 1))
    return ax


def law(expansion: "ChaosExpansion", ax: "Axes | None", entry: int | None) -> "Axes":
    levels = (np.arange(2**16) + 0.5) / 2**16
    curves = _entries(expansion.quantile(levels[66:-66]), expansion._entries, entry)
    if not all(np.isfinite(values).all() for _, values in curves):
        raise ValueError(f"theta(W) has no law to draw: {expansion.warning}")
    ax = axes(ax)
    for name, values in curves:
        room = max(1e-9 * np.abs(values).max() - np.ptp(values), 0)  # For a constant theta.
        counts, edges = np.histogram(values, 50, (values[0] - room, values[-1] + room))
        style = look(len(ax.patches))
        ax.stairs(counts / len(levels) / np.diff(edges), edges, label=name, linewidth=1.5, **style)
    ax.set(xlabel=f"{curves[0][0] if len(curves) == 1 else 'theta'}(W)", ylabel="density")
    legend(ax)
    return ax


def decay(expansion: "ChaosExpansion", ax: "Axes | None", entry: int | None) -> "Axes":
    degrees = expansion.multi_indices.sum(axis=1)
    sizes = _entries(np.abs(expansion.coefficients), expansion._entries, entry)
    errors = _entries(expansion.coefficient_std_errors, expansion._entries, entry)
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
    one_input = len(expansion.input_names) == 1
    ax.set(xlabel="index in the basis" if one_input else "total degree", ylabel="|coefficient|")
    legend(ax)
    return ax


def sobol(indices: "SobolIndices", ax: "Axes | None", entry: int) -> "Axes":
    numbers = range(np.size(indices.first) // len(indices.names))
    first, total = (_entries(x, numbers, entry)[0][1] for x in (indices.first, indices.total))
    ax = axes(ax)
    rows = np.arange(len(indices.names))
    ax.barh(rows - 0.2, first, 0.4, color=COLOURS[0], label="alone")
    ax.barh(rows + 0.2, total, 0.4, color=COLOURS[4], label="with interactions")
    name_rows(ax, indices.names)
    title = "theta" if len(numbers) == 1 else f"theta[{entry}]"
    ax.set(xlim=(0, 1), xlabel=f"Sobol index: share of the variance of {title}")
    if np.isnan(first).all():
        ax.text(0.5, 0.5, f"{title} does not vary", transform=ax.transAxes, ha="center")
    legend(ax)
    return ax
