"""A function of uncertain inputs, on their orthonormal basis."""

import re
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sacpp import _core
from sacpp._basis.families import Seed
from sacpp._basis.laws import InputSpec
from sacpp._chaos import plots
from sacpp._chaos.runs import Runs
from sacpp._chaos.sobol import SobolIndices
from sacpp._common.arrays import Floats, as_floats
from sacpp._common.errors import ConvergenceWarning
from sacpp._common.options import native_seed, real, whole
from sacpp._common.summary import Summary
from sacpp._simulation.callbacks import Code
from sacpp._simulation.layout import Layout
from sacpp._storage.checkpoint import Checkpointable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SHOWN = 20  # Entries of theta in a table that is printed.


def _warned(result: Floats, warning: str) -> Floats:
    if warning:
        warnings.warn(warning, ConvergenceWarning, stacklevel=3)
    return result


def naming_inputs(text: str, layout: Layout) -> str:
    """A message of the core, which knows the inputs only by their positions."""
    names = ["w"] if layout.flat_w else layout.names
    if names is None:
        return text
    return re.sub(r"input w\[(\d+)\]", lambda found: f"input {names[int(found[1])]!r}", text)


class ChaosExpansion(Checkpointable):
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
        self._law: _core.OutputLaw | None = None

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

        It allows for the choice of terms, and includes any noise of the outputs. Only `expand` and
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

    def moment(self, k: int) -> Any:
        """``E[theta(W)**k]``.

        Parameters
        ----------
        k : int
            From 0 to 1,000.

        Returns
        -------
        float or ndarray
        """
        if whole(k, "k") > 1000:
            raise ValueError(f"k can be at most 1000, got {k}")
        return self._layout.theta(_warned(*self._state.moment(int(k))))

    def quantile(self, p: ArrayLike) -> Any:
        """Quantiles of theta(W). A tail is within 10% in probability down to 1e-9.

        Parameters
        ----------
        p : float or array
            The levels.

        Returns
        -------
        float or ndarray
        """
        levels = as_floats(p, "p")
        return self._shaped(_warned(*self._output_law().quantile(levels.ravel())), levels.shape)

    def cdf(self, t: ArrayLike) -> Any:
        """``P(theta(W) <= t)``.

        Parameters
        ----------
        t : float or array

        Returns
        -------
        float or ndarray
        """
        thresholds = as_floats(t, "t")
        return self._shaped(_warned(*self._output_law().cdf(thresholds.ravel())), thresholds.shape)

    def sf(self, t: ArrayLike) -> Any:
        """``P(theta(W) > t)``, which keeps its digits where ``1 - cdf`` would not.

        Parameters
        ----------
        t : float or array

        Returns
        -------
        float or ndarray
        """
        thresholds = as_floats(t, "t")
        return self._shaped(_warned(*self._output_law().sf(thresholds.ravel())), thresholds.shape)

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """Independent draws of theta(W).

        Parameters
        ----------
        n : int
        seed : int or numpy.random.Generator, optional

        Returns
        -------
        ndarray
        """
        return self._layout.theta(self._state.sample(whole(n, "n"), native_seed(seed)))

    def sobol(self) -> SobolIndices:
        """The shares of theta's variance that are due to each input, with their errors.

        Returns
        -------
        SobolIndices
        """
        tables = self._state.sobol([[i] for i in range(self._inputs)])
        first, total, first_error, total_error = map(self._layout.theta, tables)
        return SobolIndices(first, total, self.input_names, first_error, total_error, self)

    def plot(
        self,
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
        return plots.function(self, ax, along, entry, confidence)

    def plot_law(self, ax: "Axes | None" = None, *, entry: int | None = None) -> "Axes":
        """Draw the density of theta(W), between its 0.1% and 99.9% points.

        Parameters
        ----------
        ax, entry
            As in `plot`.

        Returns
        -------
        matplotlib Axes
        """
        return plots.law(self, ax, entry)

    def plot_coefficients(self, ax: "Axes | None" = None, *, entry: int | None = None) -> "Axes":
        """Draw the decay of the coefficients, beside their standard errors.

        Parameters
        ----------
        ax, entry
            As in `plot`.

        Returns
        -------
        matplotlib Axes
        """
        return plots.decay(self, ax, entry)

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
        title = (
            f"Chaos expansion in {', '.join(self.input_names[:8])}{', ...' * (self._inputs > 8)}: "
            f"{len(self.multi_indices)} terms from {self.n_draws:,} "
            f"{'runs' if from_table else 'draws'}"
            + f", of which {self.n_omitted:,} failed"
            * bool(self.n_omitted)
        )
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

    def _shaped(self, rows: Floats, shape: tuple[int, ...]) -> Any:
        return self._layout.theta(rows.reshape(*shape, rows.shape[1]))

    def _at(self, function: Any, w: Any) -> Any:
        points, shape = self._layout.points(w, self._inputs)
        return self._shaped(function(points), shape)

    def _output_law(self) -> _core.OutputLaw:
        if self._law is None:
            self._law = self._state.law()
        return self._law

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
