"""A table of results, as text and as HTML."""

import importlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from sacpp._common.public import public


def _printable(text: str) -> str:
    """Control characters would move a terminal's cursor, so they are spelt out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _number(value: float, error: float) -> str:
    """Six digits, or enough more to show differences of a tenth of the error."""
    ratio = abs(value) / error if error > 0 else 0
    return f"{value:.{int(math.log10(min(ratio, 1e12))) + 3 if ratio >= 1e4 else 6}g}"


@public
@dataclass(frozen=True, repr=False)
class Summary:
    """A table of results, which prints as text and shows as HTML in a notebook.

    Parameters
    ----------
    title : str
    names : sequence of str
        One for each row.
    columns : mapping
        The values under each heading.
    notes : sequence of str
        The lines below the table.
    """

    title: str
    names: Sequence[str]
    columns: Mapping[str, Sequence[float]]
    notes: Sequence[str] = ()

    def to_frame(self) -> Any:
        """The table as a pandas frame, indexed by name."""
        return importlib.import_module("pandas").DataFrame(dict(self.columns), list(self.names))

    def _cells(self) -> list[list[str]]:
        body = []
        for name, *values in zip(self.names, *self.columns.values(), strict=True):
            error = dict(zip(self.columns, values, strict=True)).get("std error", 0)
            cells = zip(self.columns, values, strict=True)
            texts = (
                f"{x:.3g}" if column == "p-value" else _number(x, error) for column, x in cells
            )
            body.append([str(name), *texts])
        return [["", *self.columns], *body]

    def __repr__(self) -> str:
        cells = [[_printable(cell) for cell in row] for row in self._cells()]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, values, widths[1:])])
            for name, *values in cells
        ]
        return "\n".join([_printable(self.title), *lines, *map(_printable, self.notes)])

    def _repr_html_(self) -> str:
        header, *body = ([escape(cell) for cell in row] for row in self._cells())
        head = "".join(f"<th>{cell}</th>" for cell in header)
        rows = "".join(
            f"<tr><th>{name}</th>{''.join(f'<td>{value}</td>' for value in values)}</tr>"
            for name, *values in body
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return (
            f"<table><caption>{escape(self.title)}</caption><thead><tr>{head}</tr></thead>"
            f"<tbody>{rows}</tbody></table>{notes}"
        )
