"""Where the figures go, and how many runs are behind them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from PIL import Image


@dataclass(frozen=True)
class Figures:
    folder: Path
    quick: bool

    def runs(self, wanted: int) -> int:
        return 2 if self.quick else wanted

    @contextmanager
    def panels(self, name: str, columns: int, rows: int = 1, **options: Any) -> Iterator[Any]:
        """A grid of axes, saved as a small PNG. Each row of them keeps its last legend alone."""
        figure = Figure((3.5 * columns + 2, 3.2 * rows), layout="constrained")
        grid = figure.subplots(rows, columns, squeeze=False, **options)
        yield grid.squeeze()[()]
        for ax in grid[:, :-1].flat:
            if ax.get_legend():
                ax.get_legend().remove()
        picture = BytesIO()
        figure.savefig(picture, dpi=90)
        self.folder.mkdir(parents=True, exist_ok=True)
        small = Image.open(picture).convert("RGB").quantize(255, Image.Quantize.FASTOCTREE)
        small.save(self.folder / f"{name}.png", optimize=True)


def legend(ax: Any) -> None:
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def print_table(titles: list[str], rows: list[list[str]]) -> None:
    print(f"\n| {' | '.join(titles)} |\n|{'---|' * len(titles)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
