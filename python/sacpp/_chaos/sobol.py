"""The shares of an expansion's variance that are due to its inputs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sacpp._chaos import plots
from sacpp._common.arrays import Floats
from sacpp._common.public import public
from sacpp._common.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SHOWN = 4  # Entries of theta in a table that is printed.


class _Pair(NamedTuple):
    first: Any
    total: Any


@public
class GroupIndices(_Pair):
    """The pair ``(first, total)`` of Sobol indices of a group of inputs.

    Attributes
    ----------
    first : float or ndarray
        The share of the variance that the group explains, with the interactions inside it.
    total : float or ndarray
        The share that is left when all the other inputs are known.
    first_std_error, total_std_error : float or ndarray
        Their standard errors.
    """

    first_std_error: Any
    total_std_error: Any


@public
@dataclass(frozen=True, repr=False, eq=False)
class SobolIndices:
    """The shares of theta's variance due to each input, from `ChaosExpansion.sobol`.

    Each array has a row an input, and for a vector theta a last axis of its entries. An index is
    NaN if theta does not vary. Dependent inputs keep the same definitions, so a first-order index
    may then exceed the total one.

    Attributes
    ----------
    first : ndarray
        ``Var E[theta | w_i] / Var theta``: the input alone.
    total : ndarray
        ``E Var[theta | the other inputs] / Var theta``: the input with its interactions.
    names : tuple of str
        Of the inputs.
    first_std_error, total_std_error : ndarray
        Their standard errors, from the errors of the coefficients and the terms left out.
    expansion : ChaosExpansion
        The one that they are of.
    """

    first: Floats
    total: Floats
    names: tuple[str, ...]
    first_std_error: Any = np.nan
    total_std_error: Any = np.nan
    expansion: Any = None

    @property
    def second(self) -> Floats:
        """The index of each pair's interaction: a symmetric matrix with 0 on its diagonal."""
        return self._second_order[0]

    @property
    def second_std_error(self) -> Floats:
        """The standard errors of `second`."""
        return self._second_order[1]

    def group(self, inputs: Iterable[int | str] | int | str) -> GroupIndices:
        """The indices of several inputs, taken as one.

        Parameters
        ----------
        inputs : list of str or int
            Their names or positions.

        Returns
        -------
        GroupIndices
        """
        members = [inputs] if isinstance(inputs, str | int | np.integer) else list(inputs)
        expansion = self._source()
        rows = expansion._state.sobol([[self._position(member) for member in members]])
        first, total, *errors = (expansion._layout.theta(row[0]) for row in rows)
        found = GroupIndices(first, total)
        found.first_std_error, found.total_std_error = errors
        return found

    def summary(self) -> Summary:
        """Both indices and their errors, as a table with a row an input."""
        return self._summary(None)

    def plot(self, ax: "Axes | None" = None, *, entry: int = 0, confidence: float = 0.95) -> "Axes":
        """Draw both indices as bars, with their intervals.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.
        entry : int, default 0
            The entry of a vector theta.
        confidence : float, default 0.95
            Of the error bars.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return plots.sobol(self, ax, entry, confidence)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_second_order"}

    def __repr__(self) -> str:
        return repr(self._summary(_MOST_SHOWN))

    def _repr_html_(self) -> str:
        return self._summary(_MOST_SHOWN)._repr_html_()

    def _summary(self, most: int | None) -> Summary:
        names = self._entry_names()
        labels = [j if name in ("theta", f"theta[{j}]") else name for j, name in enumerate(names)]
        columns, size = {}, len(labels)
        for title in ("first", "total"):
            errors = np.broadcast_to(getattr(self, f"{title}_std_error"), self.first.shape)
            both = np.reshape([getattr(self, title), errors], (2, len(self.names), size))
            for j in range(size)[:most]:
                name = title if self.first.ndim == 1 else f"{title}[{labels[j]}]"
                columns[name] = both[0, :, j].tolist()
                if self.expansion is not None:
                    columns[f"{name} std error"] = both[1, :, j].tolist()
        notes = [f"The first {most} of {size:,} entries."] * (size > (most or size))
        return Summary("Sobol indices", self.names, columns, notes)

    def _entry_names(self) -> list[str]:
        if self.expansion is not None:
            return list(self.expansion._entries)
        size = self.first.size // len(self.names)
        return ["theta"] if size == 1 else [f"theta[{j}]" for j in range(size)]

    def _source(self) -> Any:
        if self.expansion is None:
            raise ValueError("these indices do not hold their expansion: call its sobol() again")
        return self.expansion

    def _position(self, member: int | str) -> int:
        if member in self.names:
            return self.names.index(member)
        whole = isinstance(member, Integral) and not isinstance(member, bool)
        if whole and -len(self.names) <= int(member) < len(self.names):
            return int(member) % len(self.names)
        raise ValueError(f"inputs must be among {self.names} or their positions, got {member!r}")

    @cached_property
    def _second_order(self) -> list[Floats]:
        expansion, count = self._source(), len(self.names)
        tables = expansion._state.second_order()
        return [expansion._layout.theta(table.reshape(count, count, -1)) for table in tables]
