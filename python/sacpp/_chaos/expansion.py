"""A function of uncertain inputs, on their orthonormal basis."""

import warnings
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sacpp import _core
from sacpp._basis.families import Seed
from sacpp._basis.laws import InputSpec
from sacpp._chaos import plots
from sacpp._common.arrays import Floats, as_floats
from sacpp._common.errors import ConvergenceWarning
from sacpp._common.options import native_seed, real, whole
from sacpp._common.public import public
from sacpp._common.summary import Summary
from sacpp._simulation.layout import Layout
from sacpp._storage.checkpoint import Checkpointable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _warned(result: Floats, warning: str) -> Floats:
    if warning:
        warnings.warn(warning, ConvergenceWarning, stacklevel=3)
    return result


@public
@dataclass(frozen=True, repr=False, eq=False)
class SobolIndices:
    """The shares of theta's variance due to each input: alone, and with its interactions."""

    first: Floats
    total: Floats
    names: tuple[str, ...]

    def summary(self) -> Summary:
        columns = {}
        for title, indices in (("first", self.first), ("total", self.total)):
            for j, column in enumerate(indices.reshape(len(indices), -1).T):
                columns[title if indices.ndim == 1 else f"{title}[{j}]"] = column.tolist()
        return Summary("Sobol indices", self.names, columns)

    def plot(self, ax: "Axes | None" = None, *, entry: int = 0) -> "Axes":
        """Bars of both indices, for one entry of theta."""
        return plots.sobol(self, ax, entry)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class ChaosExpansion(Checkpointable):
    """theta(w) as a sum of orthonormal terms, made by `ChaosLearner` or `nested_monte_carlo`.

    `n_draws` went into it. `warning` says why it should not be trusted yet, or is empty.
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
        size, self._inputs, self.n_draws, self.warning = state.facts()
        self._entries = entries or [f"theta[{j}]" for j in range(size)]
        self._law: _core.OutputLaw | None = None

    def __call__(self, w: Any) -> Any:
        """theta at one point or at many. Named inputs may come as a dict or a data frame."""
        return self._at(self._state.evaluate, w)

    def std_error(self, w: Any) -> Any:
        """The error of theta(w): the noise, and the estimated effect of the terms left out."""
        return self._at(self._state.std_error, w)

    def conf_int(self, w: Any, confidence: float = 0.95) -> Floats:
        """The shape of theta(w), with a last axis (low, high)."""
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
        return self._layout.theta(self._state.coefficient_errors())

    @property
    def multi_indices(self) -> NDArray[np.int64]:
        """Each term's index in the basis of each input, of shape (terms, inputs)."""
        return self._state.multi_indices().astype(np.int64)

    @property
    def input_names(self) -> tuple[str, ...]:
        unnamed = ["w"] if self._layout.flat_w else [f"w[{i}]" for i in range(self._inputs)]
        return tuple(self._layout.names or unnamed)

    @property
    def mean(self) -> Any:
        """Of theta(W)."""
        return self._layout.theta(self._state.mean())

    @property
    def mean_std_error(self) -> Any:
        return self._layout.theta(self._state.mean_std_error())

    @property
    def covariance(self) -> Any:
        """Of theta(W), less the estimation noise. For a scalar theta it is the variance."""
        return self._layout.theta(self._layout.theta(self._state.covariance()))

    @property
    def variance(self) -> Any:
        return self._layout.theta(self._state.covariance().diagonal().copy())

    @property
    def std(self) -> Any:
        return np.sqrt(self.variance)

    def moment(self, k: int) -> Any:
        """E[theta(W)**k], for each entry of theta."""
        if whole(k, "k") > 1000:
            raise ValueError(f"k can be at most 1000, got {k}")
        return self._layout.theta(_warned(*self._state.moment(int(k))))

    def quantile(self, p: ArrayLike) -> Any:
        """Of each entry of theta(W). A tail is within 10% in probability down to 1e-9."""
        levels = as_floats(p, "p")
        return self._shaped(_warned(*self._output_law().quantile(levels.ravel())), levels.shape)

    def cdf(self, t: ArrayLike) -> Any:
        """P(theta(W) <= t), for each entry of theta."""
        thresholds = as_floats(t, "t")
        return self._shaped(_warned(*self._output_law().cdf(thresholds.ravel())), thresholds.shape)

    def sf(self, t: ArrayLike) -> Any:
        """P(theta(W) > t), for each entry of theta. It keeps its digits where 1 - cdf would not."""
        thresholds = as_floats(t, "t")
        return self._shaped(_warned(*self._output_law().sf(thresholds.ravel())), thresholds.shape)

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """Independent draws of theta(W)."""
        return self._layout.theta(self._state.sample(whole(n, "n"), native_seed(seed)))

    def sobol(self) -> SobolIndices:
        """One entry an input; NaN if theta does not vary."""
        first, total = map(self._layout.theta, self._state.sobol())
        return SobolIndices(first, total, self.input_names)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        along: int | str = 0,
        entry: int | None = None,
        confidence: float = 0.95,
    ) -> "Axes":
        """theta(w) with its band, `along` one input, with the others at their medians."""
        return plots.function(self, ax, along, entry, confidence)

    def plot_law(self, ax: "Axes | None" = None, *, entry: int | None = None) -> "Axes":
        """The density of theta(W), between its 0.1% and 99.9% points."""
        return plots.law(self, ax, entry)

    def plot_coefficients(self, ax: "Axes | None" = None, *, entry: int | None = None) -> "Axes":
        """The decay of the coefficients, beside their standard errors."""
        return plots.decay(self, ax, entry)

    def summary(self) -> Summary:
        columns = {"mean": self.mean, "std error of mean": self.mean_std_error, "sd": self.std}
        title = (
            f"Chaos expansion in {', '.join(self.input_names[:8])}{', ...' * (self._inputs > 8)}: "
            f"{len(self.coefficients)} terms from {self.n_draws:,} draws"
        )
        values = {name: np.atleast_1d(column).tolist() for name, column in columns.items()}
        return Summary(
            title, self._entries, values, [f"Warning: {self.warning}."] * bool(self.warning)
        )

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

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
