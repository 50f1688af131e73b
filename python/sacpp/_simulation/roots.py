"""The root of an expectation."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sacpp import _core
from sacpp._common.arrays import Floats
from sacpp._common.errors import ConvergenceWarning
from sacpp._common.options import Ball, Box, PowerGrowth, PowerStep, real, whole
from sacpp._common.public import public
from sacpp._common.summary import Summary
from sacpp._simulation import plots
from sacpp._simulation.callbacks import Code
from sacpp._simulation.layout import Layout
from sacpp._simulation.options import native_options, progress_bar

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@public
@dataclass(frozen=True, repr=False, eq=False)
class Root:
    """What `find_root` found.

    Attributes
    ----------
    estimate : float or ndarray of shape (q,)
        The root.
    std_error : float or ndarray of shape (q,)
        The larger of `error_below` and `error_above`. It is infinite for an entry that the draws
        do not settle, and NaN for one that a bound clearly holds.
    converged : bool
        Whether the estimate is a root that its errors describe. If not, `note` says why.
    n_draws : int
        The draws spent.
    trace, trace_std_error : ndarray
        The estimate and its error as the run went on, a row for each of `trace_draws`.
    trace_draws : ndarray of int
        The draws spent at each row of `trace`.
    dof : float
        The degrees of freedom of the Student intervals.
    at_bound : bool
        Whether the bounds hold no root, so that the estimate is the constrained root.
    restarts : int
        How often `stabilize` sent the recursion back to its start.
    note : str
        Why it did not converge, or empty.
    method : str
        As it was given.
    names : tuple of str
        One for each entry.
    n_omitted : int
        The draws that failed under ``nan_policy="omit"``. They are part of `n_draws`.
    error_below, error_above : float or ndarray of shape (q,)
        The errors on each side. They differ where the estimate is skewed or the field is curved.
    correlation : ndarray of shape (q, q) or None
        Between the errors of the entries, where the method knows it.
    """

    estimate: Any
    std_error: Any
    converged: bool
    n_draws: int
    trace: Floats
    trace_std_error: Floats
    trace_draws: NDArray[np.int64]
    dof: float
    at_bound: bool
    restarts: int
    note: str
    method: str
    names: tuple[str, ...]
    # A root stored by release 0.1.0 has none of these.
    n_omitted: int = 0
    error_below: Any = None
    error_above: Any = None
    correlation: Floats | None = None

    @property
    def covariance(self) -> Any:
        """The covariance of `estimate`, of shape (q, q), or its variance if it is a scalar.

        The diagonal is ``std_error**2``. The rest is NaN if `correlation` is not known.
        """
        correlation = np.empty((0, 0)) if self.correlation is None else self.correlation
        matrix = _core.root_covariance(np.atleast_1d(self.std_error), correlation)
        return matrix if np.ndim(self.estimate) else matrix[0, 0]

    def conf_int(self, confidence: float = 0.95) -> Floats:
        """An interval for each entry, which need not be symmetric.

        Parameters
        ----------
        confidence : float, default 0.95
            The probability that an interval covers its entry of the root.

        Returns
        -------
        ndarray
            The shape of `estimate`, with a last axis (low, high).
        """
        sides = (self.std_error if e is None else e for e in (self.error_below, self.error_above))
        estimate, below, above = np.atleast_1d(self.estimate, *sides)
        ends = _core.root_intervals(
            estimate, below, above, self.dof, real(confidence, "confidence")
        )
        return ends.reshape(*np.shape(self.estimate), 2)

    def summary(self, confidence: float = 0.95) -> Summary:
        """A table of the estimates, their errors and their intervals.

        Parameters
        ----------
        confidence : float, default 0.95
            Of the intervals.

        Returns
        -------
        Summary
            It prints as text, and as HTML in a notebook.
        """
        low, high = np.atleast_2d(self.conf_int(confidence)).T
        columns = {
            "estimate": np.atleast_1d(self.estimate).tolist(),
            "std error": np.atleast_1d(self.std_error).tolist(),
            f"{(1 - confidence) / 2:.1%}": low.tolist(),
            f"{(1 + confidence) / 2:.1%}": high.tolist(),
        }
        notes = [] if self.converged else [f"Not converged: {self.note}."]
        notes += [f"Restarted {self.restarts} times."] if self.restarts else []
        notes += [f"Omitted {self.n_omitted:,} draws that failed."] if self.n_omitted else []
        title = f"Root by method={self.method!r}, from {self.n_draws:,} draws"
        return Summary(title, self.names, columns, notes)

    def plot(
        self, ax: "Axes | None" = None, *, entry: int | None = None, confidence: float = 0.95
    ) -> "Axes":
        """Plot the estimate against the draws spent, with its band.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.
        entry : int, optional
            The one entry of theta to draw. By default, all.
        confidence : float, default 0.95
            Of the band.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return plots.trace(self, ax, entry, confidence)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


@public
def find_root(
    field: Any,
    sample: Any,
    n_draws: int,
    theta0: ArrayLike = 0.0,
    *,
    method: str = "newton",
    step: PowerStep | float | None = None,
    batch: PowerGrowth | int = 1,
    bounds: Box | Ball | None = None,
    stabilize: bool | float = False,
    noise: Any = None,
    control: Any = None,
    transition: Any = None,
    x0: ArrayLike | None = None,
    vectorized: bool = True,
    nan_policy: str = "raise",
    seed: int | np.random.Generator | None = None,
    progress: bool = False,
) -> Root:
    """Solve E[H(theta, X)] = 0 with at most `n_draws` draws of X.

    Parameters
    ----------
    field : callable or sacpp.fields.Field
        ``H(theta, x)`` for one theta and a block of draws, giving a row for each. It may also be
        compiled, or one of `sacpp.fields`.
    sample : callable, TwoLevel, CompiledSampler or None
        ``sample(rng, n)`` gives n independent draws. None with `transition`.
    n_draws : int
        The budget.
    theta0 : array_like, default 0.0
        The start. Its shape is that of theta, unless the field is built in.
    method : {"newton", "averaged", "sgd"}, default "newton"
        ``"newton"`` needs no tuning. ``"sgd"`` is the Robbins-Monro recursion, and ``"averaged"``
        the mean of its iterates, which scales itself if `step` is None.
    step : PowerStep or float, optional
        The gains of the recursion.
    batch : PowerGrowth or int, default 1
        The draws in each of its steps.
    bounds : Box or Ball, optional
        A set that theta stays in.
    stabilize : bool or float, default False
        A radius, or True for one. A recursion that strays so far from `theta0` starts again there,
        and the radius doubles.
    noise : SciPy law or list of them, optional
        ``sample(z)`` is then given quasi-random draws of it.
    control : callable, optional
        ``control(x)`` gives variates of mean zero, whose effect on H is taken out.
    transition : callable, optional
        ``transition(rng, theta, x)`` gives the next states of a block of Markov chains.
    x0 : array_like, optional
        Their first states, one a row. A single row is repeated.
    vectorized : bool, default True
        If False, ``sample(rng)`` gives one draw a call, and `transition` moves one chain. The field
        still takes blocks.
    nan_policy : {"raise", "omit"}, default "raise"
        ``"omit"`` leaves out the draws that have a NaN, and counts them in `Root.n_omitted`. The
        root is then that of the draws that succeed.
    seed : int or numpy.random.Generator, optional
        The same seed gives the same result.
    progress : bool, default False
        Whether to show a progress bar.

    Returns
    -------
    Root

    Warns
    -----
    ConvergenceWarning
        If the draws do not settle some entry of the root. Its error is then infinite.

    Raises
    ------
    DivergenceError
        If the recursion blows up.

    Examples
    --------
    >>> import sacpp
    >>> field = sacpp.fields.Quantile(0.9)
    >>> root = sacpp.find_root(field, lambda rng, n: rng.poisson(20, n), 100_000, seed=0)
    >>> print(root.estimate, root.std_error)
    26.0 0.0
    """
    code = Code(False, Layout(), field, sample, noise, control, transition, vectorized, nan_policy)
    options = native_options(code, theta0, method, step, batch, bounds, stabilize, x0, seed)
    budget = whole(n_draws, "n_draws", 1)
    with code.running() as callbacks, progress_bar(progress, budget) as advance:
        found = _core.find_root(callbacks, budget, options, advance)
    code.settle_layout()
    names = tuple(code.entry_names(len(found["estimate"])))
    for name in ("estimate", "std_error", "error_below", "error_above", "trace", "trace_std_error"):
        found[name] = code.layout.theta(np.array(found[name]))
    found["correlation"] = np.array(found["correlation"]) if found["correlation"].size else None
    found["trace_draws"] = np.array(found["trace_draws"], dtype=np.int64)
    own_steps = found.pop("step_at_fault") and (step is not None or method == "sgd")
    root = Root(**found, method=method, names=names)
    if np.isinf(root.std_error).any() and not own_steps:
        warnings.warn(root.note, ConvergenceWarning, stacklevel=2)
    return root
