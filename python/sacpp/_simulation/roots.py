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
    """What `find_root` found. Unless it `converged`, `note` says why.

    The errors are then not finite, except `at_bound`: the estimate is the constrained root, and
    only an entry that a bound clearly holds has no error.

    `trace` holds the estimate as the run went on, after `trace_draws` draws.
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

    def conf_int(self, confidence: float = 0.95) -> Floats:
        """The shape of `estimate`, with a last axis (low, high)."""
        estimate, error = np.atleast_1d(self.estimate, self.std_error)
        ends = _core.root_intervals(estimate, error, self.dof, real(confidence, "confidence"))
        return ends.reshape(*np.shape(self.estimate), 2)

    def summary(self, confidence: float = 0.95) -> Summary:
        low, high = np.atleast_2d(self.conf_int(confidence)).T
        columns = {
            "estimate": np.atleast_1d(self.estimate).tolist(),
            "std error": np.atleast_1d(self.std_error).tolist(),
            f"{(1 - confidence) / 2:.1%}": low.tolist(),
            f"{(1 + confidence) / 2:.1%}": high.tolist(),
        }
        notes = [] if self.converged else [f"Not converged: {self.note}."]
        notes += [f"Restarted {self.restarts} times."] if self.restarts else []
        title = f"Root by method={self.method!r}, from {self.n_draws:,} draws"
        return Summary(title, self.names, columns, notes)

    def plot(
        self, ax: "Axes | None" = None, *, entry: int | None = None, confidence: float = 0.95
    ) -> "Axes":
        """The trace with its band, for every entry of theta or for one."""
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
    seed: int | np.random.Generator | None = None,
    progress: bool = False,
) -> Root:
    """Solve E[H(theta, X)] = 0 with at most `n_draws` draws of X.

    Args:
        field: ``H(theta, x)`` for one theta and a block of draws, giving a row for each; or a
            compiled function, or one of `sacpp.fields`.
        sample: ``sample(rng, n)`` gives n draws. None with `transition`.
        theta0: The start. Its shape is that of theta, unless the field is built in.
        method: ``"newton"`` needs no tuning. ``"sgd"`` is the Robbins-Monro recursion, and
            ``"averaged"`` the mean of its iterates, which scales itself if `step` is None.
        step, batch: The schedules of those two.
        bounds: A set that theta stays in.
        stabilize: A radius, or True for one. A recursion that strays so far from theta0 starts
            again there, and the radius doubles.
        noise: A SciPy law, or a list. ``sample(z)`` is then given quasi-random draws of it.
        control: ``control(x)`` gives variates of mean zero, whose effect on H is taken out.
        transition: ``transition(rng, theta, x)`` gives the next states of a block of chains.
        x0: Their first states, one a row. A single row is repeated.
    """
    code = Code(False, Layout(), field, sample, noise, control, transition)
    options = native_options(
        code,
        theta0,
        method=method,
        step=step,
        batch=batch,
        bounds=bounds,
        stabilize=stabilize,
        x0=x0,
        seed=seed,
    )
    budget = whole(n_draws, "n_draws", 1)
    with code.running() as callbacks, progress_bar(progress, budget) as advance:
        found = _core.find_root(callbacks, budget, options, advance)
    code.settle_layout()
    names = tuple(code.entry_names(len(found["estimate"])))
    for name in ("estimate", "std_error", "trace", "trace_std_error"):
        found[name] = code.layout.theta(np.array(found[name]))
    found["trace_draws"] = np.array(found["trace_draws"], dtype=np.int64)
    root = Root(**found, method=method, names=names)
    if not (root.converged or root.at_bound or step is not None or method == "sgd"):
        warnings.warn(root.note, ConvergenceWarning, stacklevel=2)
    return root
