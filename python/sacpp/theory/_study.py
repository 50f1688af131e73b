"""How fast a method converges, from many independent runs."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sacpp import _core
from sacpp._common import plots
from sacpp._common.arrays import Floats, as_floats
from sacpp._common.errors import ConvergenceWarning, IdentifiabilityWarning
from sacpp._common.options import choice, native_jobs, native_seed, real, whole
from sacpp._common.public import public
from sacpp._common.summary import Summary
from sacpp.theory._study_runs import subject_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@public
class ConvergenceStudy:
    """The squared errors of independent runs. Each array has an entry for each of `draws`.

    Attributes
    ----------
    draws, iterations
        Where the error was read. They differ only if a step takes a batch of draws.
    errors
        One row a replication. It is infinite from where a run diverged.
    mse, median
        Over the replications.
    band
        An interval (low, high) for each `mse`.
    rate, rate_std_error
        The r in ``mse ~ draws**-r``, fitted on the later half of the points.
    iteration_rate
        The same against iterations.
    """

    def __init__(
        self,
        name: str,
        draws: NDArray[np.int64],
        iterations: NDArray[np.int64],
        errors: Floats,
        confidence: float,
    ) -> None:
        self.name, self.confidence = name, confidence
        self.draws, self.iterations, self.errors = draws, iterations, errors
        self.mse, low, high, self.median = _core.error_curve(errors, confidence)
        self.band = np.column_stack([low, high])
        self.rate, self.rate_std_error = _core.fitted_rate(errors, draws.tolist())
        self.iteration_rate = _core.fitted_rate(errors, iterations.tolist())[0]

    @property
    def n_diverged(self) -> int:
        """How many of the runs diverged."""
        return int(np.isinf(self.errors[:, -1]).sum())

    def summary(self) -> Summary:
        """The table, with a row for each number of draws."""
        share = f"{100 * self.confidence:g}%"
        columns = {
            "iterations": self.iterations,
            "mse": self.mse,
            f"{share} low": self.band[:, 0],
            f"{share} high": self.band[:, 1],
            "median": self.median,
        }
        notes = [
            f"Rate: {self.rate:.3f} ± {self.rate_std_error:.3f} in draws, "
            f"{self.iteration_rate:.3f} in iterations."
        ]
        if self.n_diverged:
            notes.append(f"{self.n_diverged} of the runs diverged.")
        return Summary(
            f"{self.name}: squared error over {len(self.errors)} runs",
            [f"{count:,} draws" for count in self.draws],
            {name: values.tolist() for name, values in columns.items()},
            notes,
        )

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        against: str = "draws",
        label: str | None = None,
        **style: Any,
    ) -> "Axes":
        """Draw the mean squared error and its band.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Studies drawn on one each get their own colour.
        against : {"draws", "iterations"}, default "draws"
        label : str, optional
            For the legend.
        **style
            For matplotlib's line.

        Returns
        -------
        matplotlib Axes
        """
        by_draws = choice(against, "against", ("draws", "iterations")) == "draws"
        x, rate = (self.draws, self.rate) if by_draws else (self.iterations, self.iteration_rate)
        ax = plots.axes(ax)
        label = f"{self.name}, rate {rate:.2f}" if label is None else label
        plots.banded(ax, x, self.mse, self.band[:, 0], self.band[:, 1], plots.plain(label), **style)
        ax.set(xscale="log", yscale="log", xlabel=against, ylabel="mean squared error")
        plots.legend(ax, always=True)
        return ax


def _points(n_draws: ArrayLike) -> NDArray[np.int64]:
    counts = [whole(count, "n_draws", 1) for count in as_floats(n_draws, "n_draws").ravel()]
    if not 1 <= len(counts) <= 10_000:
        raise ValueError(f"n_draws must have from 1 to 10,000 values, got {len(counts)}")
    if np.ndim(n_draws) == 0:
        grid = counts[0] / 10 ** (np.arange(4 * 19) / 4)
        counts = [round(count) for count in grid if count >= min(99.5, counts[0] / 10.01)]
    return np.unique(np.maximum(counts, 1)).astype(np.int64)


@public
def convergence_study(
    subject: Any,
    truth: Any,
    n_draws: ArrayLike,
    *,
    sample: Callable[..., Any] | None = None,
    replications: int = 50,
    confidence: float = 0.95,
    seed: int | np.random.Generator | None = 0,
    n_jobs: int = 1,
    **options: Any,
) -> ConvergenceStudy:
    """Run a method many times on fresh draws, and measure its squared distance from `truth`.

    Parameters
    ----------
    subject : estimator, ChaosLearner or field
        An estimator or a learner is only a pattern: each run starts afresh with its options. A
        field is solved by `find_root`, with `sample` and `options`.
    truth
        The exact estimate or root. For a learner, the function ``theta(w)``, or with one input its
        coefficients, as far as they matter.
    n_draws : int or list of ints
        Where to read the error. One number stands for four points a decade up to it.
    sample : callable
        ``sample(rng, n)``. For a regression it returns ``(X, y)``.
    replications : int, default 50
        The number of runs.
    confidence : float, default 0.95
        Of the band around the mean squared error.
    seed : int or numpy.random.Generator, default 0
    n_jobs : int
        Threads, which never change the result. They call the callbacks side by side.
    **options
        For `find_root`, if `subject` is a field.

    Returns
    -------
    ConvergenceStudy

    Examples
    --------
    >>> from sacpp import Mean
    >>> study = convergence_study(Mean(), 0, 10_000, sample=lambda rng, n: rng.normal(size=n))
    >>> abs(study.rate - 1) < 3 * study.rate_std_error
    True
    """
    _core.critical_value(real(confidence, "confidence"), 1)
    runs = subject_of(subject, truth, sample, options)
    draws = _points(n_draws)
    iterations = np.array([_core.completed_steps(runs.batch, count) for count in draws])
    settings = whole(replications, "replications", 2), native_seed(seed)
    threads = native_jobs(n_jobs)
    with warnings.catch_warnings():  # Early points are expected to be far off.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", IdentifiabilityWarning)
        errors = _core.replicate(runs.start, draws.tolist(), *settings, threads, runs.block)
    return ConvergenceStudy(runs.name, draws, iterations, errors, confidence)
