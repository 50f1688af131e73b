"""A function of uncertain inputs, on their orthonormal basis."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sacpp import _core
from sacpp._basis.laws import InputSpec
from sacpp._chaos.law import LawMethods
from sacpp._chaos.plots import PlotMethods
from sacpp._chaos.runs import Runs
from sacpp._chaos.sobol import SobolIndices
from sacpp._common.arrays import Floats
from sacpp._common.options import real
from sacpp._common.summary import Summary
from sacpp._simulation.callbacks import Code
from sacpp._simulation.layout import Layout
from sacpp._storage.checkpoint import Checkpointable

_MOST_SHOWN = 20  # Entries of theta in a table that is printed.
_MOST_NAMED = 8  # Inputs in its title.


def naming_inputs(text: str, layout: Layout) -> str:
    """A message of the core, which knows the inputs only by their positions."""
    names = ["w"] if layout.flat_w else layout.names
    if names is None:
        return text
    return re.sub(r"input w\[(\d+)\]", lambda found: f"input {names[int(found[1])]!r}", text)


class ChaosExpansion(LawMethods, PlotMethods, Checkpointable):
    """theta(w) as a sum of orthonormal terms. Call it to evaluate it.

    `expand`, `expand_table`, `ChaosLearner` and `nested_monte_carlo` make one. Results are numbers
    for a scalar theta, and have a last axis of its entries for a vector.

    Attributes
    ----------
    n_draws : int
        The draws or runs that went into it.
    n_omitted : int
        Of those, the ones that failed.
    warning : str
        Why it should not be trusted yet, or empty.
    """

    _internal = frozenset({"_state", "_layout", "_spec", "_inputs", "_entries", "_law"})

    def __init__(
        self,
        state: _core.ChaosExpansion,
        layout: Layout,
        spec: InputSpec | None,
        entries: list[str] | None = None,
    ) -> None:
        self._state = state
        self._layout = replace(layout)
        self._spec = spec
        size, self._inputs, self.n_draws, self.n_omitted, warning = state.facts()
        self.warning = naming_inputs(warning, layout)
        self._entries = entries or [f"theta[{j}]" for j in range(size)]
        self._law = None

    def __call__(self, w: Any) -> Any:
        """theta at one point or at many.

        Parameters
        ----------
        w : array, dict or frame
            With the inputs along its last axis, or by name.

        Returns
        -------
        float or ndarray
        """
        return self._at(self._state.evaluate, w)

    def std_error(self, w: Any) -> Any:
        """The error of theta(w): the noise, and the estimated effect of the terms left out.

        Parameters
        ----------
        w : array, dict or frame

        Returns
        -------
        float or ndarray
            Infinite or NaN where the draws do not settle it.
        """
        return self._at(self._state.std_error, w)

    def conf_int(self, w: Any, confidence: float = 0.95) -> Floats:
        """An interval for theta at each point.

        Parameters
        ----------
        w : array, dict or frame
        confidence : float, default 0.95

        Returns
        -------
        ndarray
            The shape of theta(w), with a last axis (low, high).
        """
        points, shape = self._layout.points(w, self._inputs)
        ends = self._state.conf_int(points, real(confidence, "confidence"))
        sides = ends.T.reshape(2, len(points), len(self._entries))
        return np.stack([self._shaped(side, shape) for side in sides], axis=-1)

    @property
    def coefficients(self) -> Floats:
        """Of shape (terms,), or (terms, q) for a vector theta."""
        return self._layout.theta(self._state.coefficients())

    @property
    def coefficient_std_errors(self) -> Floats:
        """The standard errors of `coefficients`."""
        return self._layout.theta(self._state.coefficient_errors())

    @property
    def multi_indices(self) -> NDArray[np.int64]:
        """Each term's index in the basis of each input, of shape (terms, inputs)."""
        return self._state.multi_indices().astype(np.int64)

    @property
    def input_names(self) -> tuple[str, ...]:
        """The names of the inputs, in the order of w's columns."""
        unnamed = ["w"] if self._layout.flat_w else [f"w[{i}]" for i in range(self._inputs)]
        return tuple(self._layout.names or unnamed)

    @property
    def loo_error(self) -> Any:
        """The leave-one-out squared error over the variance of the outputs.

        It estimates the error at a new point of the inputs' law, usually within a factor of 3. It
        allows for the choice of terms, and includes any noise of the outputs. Only `expand` and
        `expand_table` give it; otherwise it is NaN.
        """
        errors = self._state.loo_error()
        return self._layout.theta(errors if errors.size else np.full(len(self._entries), np.nan))

    @property
    def runs(self) -> Runs | None:
        """The table (w, y) of the runs that `expand` made, failed ones too. Otherwise None."""
        w, y = self._state.runs()
        return Runs(self._layout.w(w), self._layout.theta(y)) if len(w) else None

    @property
    def mean(self) -> Any:
        """The mean of theta(W)."""
        return self._layout.theta(self._state.mean())

    @property
    def mean_std_error(self) -> Any:
        """The standard error of `mean`."""
        return self._layout.theta(self._state.mean_std_error())

    @property
    def covariance(self) -> Any:
        """Of theta(W), less the estimation noise. For a scalar theta it is the variance."""
        return self._layout.theta(self._layout.theta(self._state.covariance()))

    @property
    def variance(self) -> Any:
        """The variance of theta(W), less the estimation noise."""
        return self._layout.theta(self._state.variance())

    @property
    def std(self) -> Any:
        """The root of `variance`."""
        return np.sqrt(self.variance)

    def sobol(self) -> SobolIndices:
        """The shares of theta's variance that are due to each input, with their errors.

        Returns
        -------
        SobolIndices
        """
        tables = self._state.sobol([[i] for i in range(self._inputs)])
        first, total, first_error, total_error = map(self._layout.theta, tables)
        return SobolIndices(first, total, self.input_names, first_error, total_error, self)

    def summary(self) -> Summary:
        """The mean, its error and the standard deviation, as a table with a row an entry."""
        return self._summary(None)

    def __repr__(self) -> str:
        return repr(self._summary(_MOST_SHOWN))

    def _repr_html_(self) -> str:
        return self._summary(_MOST_SHOWN)._repr_html_()

    def _summary(self, most: int | None) -> Summary:
        columns = {"mean": self.mean, "std error of mean": self.mean_std_error, "sd": self.std}
        if from_table := bool(self._state.loo_error().size):
            columns["loo error"] = self.loo_error
        names = ", ".join(self.input_names[:_MOST_NAMED]) + ", ..." * (self._inputs > _MOST_NAMED)
        source = f"{self.n_draws:,} {'runs' if from_table else 'draws'}"
        if self.n_omitted:
            source += f", of which {self.n_omitted:,} failed"
        title = f"Chaos expansion in {names}: {len(self.multi_indices)} terms from {source}"
        values = {name: np.atleast_1d(column)[:most].tolist() for name, column in columns.items()}
        size = len(self._entries)
        notes = [f"The first {most} of {size:,} entries."] * (size > (most or size))
        notes += [f"Warning: {self.warning}."] * bool(self.warning)
        return Summary(title, self._entries[:most], values, notes)

    @classmethod
    def _of(
        cls, state: _core.ChaosExpansion, code: Code, spec: InputSpec | None
    ) -> "ChaosExpansion":
        code.settle_layout()
        size = state.facts()[0]
        return cls(state, code.layout, spec, code.entry_names(size)[:size])

    def _at(self, function: Any, w: Any) -> Any:
        points, shape = self._layout.points(w, self._inputs)
        return self._shaped(function(points), shape)

    def _note(self) -> dict[str, Any]:
        return {**self._layout.note(), "entries": self._entries}

    def _own_code(self) -> dict[str, Any]:
        return {} if self._spec is None else self._spec.own_code()

    def _adopt(self, state: Any, note: dict[str, Any], basis: Any = None) -> None:
        spec = None if basis is None else InputSpec.of(basis)
        if spec is not None:
            state.attach(spec.native())
        layout = Layout.from_note(note, *state.facts()[:2])
        ChaosExpansion.__init__(self, state, layout, spec, note.get("entries"))

    @classmethod
    def _from_checkpoint(cls, state: Any, note: dict[str, Any], basis: Any = None) -> Any:  # type: ignore[override]
        expansion = cls.__new__(cls)
        expansion._adopt(state, note, basis)
        return expansion
