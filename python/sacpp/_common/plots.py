"""Plots of results. Each draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sacpp._common.arrays import Floats
from sacpp._common.summary import _printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which people with colour blindness can tell apart. Dashes back it up.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":")
MARKERS = "os^Dv"
_MOST_CURVES = 12


def axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('plots need matplotlib: install sacpp with the extra "plot"') from error
    return pyplot.subplots(layout="constrained")[1]


def plain(text: object) -> str:
    """A user's text, which matplotlib must not read as a formula or as a hidden label."""
    shown = _printable(str(text)).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{shown}" if shown.startswith("_") else shown


def legend(ax: "Axes", always: bool = False) -> None:
    """Beside the axes if the figure makes room there, or else where it hides least."""
    if len(ax.get_legend_handles_labels()[0]) < (1 if always else 2):
        return
    if ax.figure.get_constrained_layout():
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    else:
        ax.legend(loc="best", frameon=False)


def look(turn: int) -> dict[str, Any]:
    return {"color": COLOURS[turn % len(COLOURS)], "linestyle": DASHES[turn % len(DASHES)]}


def banded(
    ax: "Axes", x: Any, y: Floats, low: Floats, high: Floats, label: str | None, **style: Any
) -> None:
    """A line with its band, in the next colour and dash of these axes."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    (line,) = ax.plot(x, y, label=label, **(look(len(ax.lines)) | normalize_kwargs(style, Line2D)))
    known = np.isfinite(low) & np.isfinite(high)
    ax.fill_between(x, low, high, where=known, color=line.get_color(), alpha=0.2, linewidth=0)


def entries(values: Any, names: Any, entry: int | None) -> list[tuple[str, Any]]:
    """Each entry of theta that is to be drawn, with its column of `values`."""
    columns = list(zip(map(plain, names), np.reshape(values, (len(values), -1)).T, strict=True))
    if entry is None:
        if len(columns) > _MOST_CURVES:
            raise ValueError(f"theta has {len(columns)} entries: choose one with entry=")
        return columns
    if entry not in range(len(columns)):
        raise ValueError(f"entry must be from 0 to {len(columns) - 1}, got {entry!r}")
    return [columns[entry]]


def bands(ax: "Axes", x: Any, curves: Any, halves: Any, confidence: float, **style: Any) -> None:
    for (name, y), (_, half) in zip(curves, halves, strict=True):
        banded(ax, x, y, y - half, y + half, name, **style)
    label_bands(ax, curves, halves, confidence)


def label_bands(ax: "Axes", curves: Any, halves: Any, confidence: float) -> None:
    title = curves[0][0] if len(curves) == 1 else "theta"
    has_band = any(np.isfinite(half).sum() > 1 for _, half in halves)
    ax.set_ylabel(f"{title}, with its {100 * confidence:g}% band" if has_band else title)
    legend(ax)


def name_rows(ax: "Axes", names: Sequence[object]) -> None:
    ax.set_yticks(range(len(names)), [plain(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)


def intervals(
    ax: "Axes | None", names: Sequence[str], estimate: Floats, ends: Floats, confidence: float
) -> "Axes":
    """One row a name. An interval with no finite end is said to be so, and not drawn."""
    ax = axes(ax)
    rows, known = np.arange(len(names)), np.isfinite(ends).all(axis=1)
    ax.hlines(rows[known], *ends[known].T, color=COLOURS[0])
    ax.plot(estimate[known], rows[known], "o", color=COLOURS[0], markersize=4)
    for row in rows[~known]:
        text = f"{estimate[row]:.3g}, no interval"
        ax.text(0.5, row, text, transform=ax.get_yaxis_transform(), ha="center", va="center")
    name_rows(ax, names)
    ax.set_xlabel(f"estimate and {100 * confidence:g}% interval")
    return ax
