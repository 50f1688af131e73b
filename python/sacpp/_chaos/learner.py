"""The root of an expectation as a function of uncertain inputs."""

import warnings
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sacpp import _core
from sacpp._basis.families import Seed
from sacpp._basis.laws import InputSpec
from sacpp._chaos.expansion import ChaosExpansion
from sacpp._common.errors import ConvergenceWarning
from sacpp._common.options import Ball, Box, PowerGrowth, PowerStep, native_growth, whole
from sacpp._common.public import public
from sacpp._input.indexes import index_of, require_same_rows
from sacpp._simulation.callbacks import Code, TwoLevel, noise_at, noise_laws
from sacpp._simulation.layout import Layout
from sacpp._simulation.names import columns_of
from sacpp._simulation.options import native_options, progress_bar
from sacpp._storage.checkpoint import Checkpointable

_CALLBACKS = ("field", "sample", "noise", "control", "transition")


def _layout_of(spec: InputSpec) -> Layout:
    return Layout(flat_w=spec.flat, names=None if spec.names is None else list(spec.names))


def _require_same_inputs(given: Layout, known: Layout, source: str) -> None:
    if given.names is not None and known.names is not None and given.names != known.names:
        raise ValueError(
            f"{source} must have the inputs {known.names}, in that order, got {given.names}"
        )


def _any_column(table: Any) -> Any:
    """What carries the index of a table: for a mapping, one of its series."""
    if not isinstance(table, Mapping):
        return table
    return next((column for column in table.values() if index_of(column) is not None), None)


def _truncation(truncation: PowerGrowth | int | None) -> _core.PowerGrowth | None:
    return None if truncation is None else native_growth(truncation, "truncation")


def _wrap(state: _core.ChaosExpansion, code: Code, spec: InputSpec | None) -> ChaosExpansion:
    code.settle_layout()
    size = state.facts()[0]
    return ChaosExpansion(state, code.layout, spec, code.entry_names(size)[:size])


class ChaosLearner(Checkpointable):
    """Learns the root theta(w) of E[H(theta, X, w)] = 0 for all w at once, as a chaos expansion.

    Args:
        field: ``H(theta, x, w)``, with a row of each for each draw; or a compiled function, or one
            of `sacpp.fields`.
        sample: ``sample(rng, w)`` gives one x for each row of w. None if H has no noise, with
            `transition`, or if the draws come through `tell`.
        basis: A `Basis`, a SciPy law or observed values; a list or a dict of those for several
            inputs; or a multivariate normal law.
        theta0: A constant, or a `ChaosExpansion` on the same basis, to start from.
        truncation: The last index learnt: a number, a `PowerGrowth`, or None to choose it.

    The other arguments are those of `find_root`, and their callbacks take w last. The attributes
    `field`, `sample`, `noise`, `control` and `transition` may be replaced between runs.
    """

    _internal = frozenset({"_state", "_spec", "_layout"})

    def __init__(
        self,
        field: Any,
        sample: Any,
        basis: Any,
        theta0: ArrayLike | ChaosExpansion = 0.0,
        *,
        method: str = "newton",
        step: PowerStep | float | None = None,
        truncation: PowerGrowth | int | None = None,
        batch: PowerGrowth | int = 1,
        bounds: Box | Ball | None = None,
        stabilize: bool | float = False,
        noise: Any = None,
        control: Any = None,
        transition: Any = None,
        x0: ArrayLike | None = None,
        seed: Seed = None,
    ) -> None:
        self.field, self.sample, self.noise = field, sample, noise
        self.control, self.transition = control, transition
        spec = InputSpec.of(basis)
        self._spec: InputSpec | None = spec
        self._layout = _layout_of(spec)
        start = theta0 if isinstance(theta0, ChaosExpansion) else None
        if start is not None:
            _require_same_inputs(start._layout, self._layout, "theta0")
            self._layout.theta_names = start._layout.theta_names
        options = native_options(
            self._code(),
            theta0 if start is None else start.coefficients[0],
            method=method,
            step=step,
            batch=batch,
            bounds=bounds,
            stabilize=stabilize,
            x0=x0,
            seed=seed,
        )
        self._state = _core.ChaosLearner(
            spec.native(), options, _truncation(truncation), None if start is None else start._state
        )

    @property
    def n_draws(self) -> int:
        """The draws taken so far."""
        return self._state.facts()[0]

    @property
    def expansion(self) -> ChaosExpansion:
        """What the draws so far give."""
        return _wrap(self._state.expansion(), self._code(), self._spec)

    def run(
        self, n_draws: int, progress: bool = False, executor: Executor | None = None
    ) -> ChaosExpansion:
        """Spend at most `n_draws` more draws, and return the expansion.

        An `executor` runs the simulator, and does not change the result. After an error or Ctrl-C,
        the blocks already taken are kept and the learner can go on.
        """
        budget = whole(n_draws, "n_draws")
        if executor is not None and not hasattr(executor, "submit"):
            raise TypeError(f"executor must be a concurrent.futures executor, got {executor!r}")
        code = self._checked_code()
        with code.running(executor) as callbacks, progress_bar(progress, budget) as advance:
            self._state.run(callbacks, budget, advance)
        expansion = self.expansion
        if expansion.warning:
            warnings.warn(expansion.warning, ConvergenceWarning, stacklevel=2)
        return expansion

    def ask(self, n: int) -> Any:
        """The w of `n` draws to be made elsewhere; with `noise`, the pair (w, z).

        The default method repeats each w many times: it needs an independent draw for every row.
        """
        if self.transition is not None or isinstance(self.sample, TwoLevel):
            raise ValueError("ask and tell need independent draws of one simulator: use run")
        w, uniforms = self._state.ask(whole(n, "n", 1))
        points = self._layout.w(w)
        return (points, noise_at(self.noise, uniforms)) if uniforms.size else points

    def tell(self, w: Any, x: Any) -> "ChaosLearner":
        """Take a draw x for each row of w, in any order and in any number of calls.

        Read `expansion`, or call ``run(0)``, for the result.
        """
        code = replace(self._checked_code(), sample=None)
        points, shape = self._layout.points(w, self._state.facts()[1])
        if self._layout.flat_w and shape[1:] == (1,) and columns_of(w, "w") is not None:
            shape = shape[:1]
        require_same_rows({"w": _any_column(w), "x": _any_column(x)})
        if len(shape) != 1:
            raise ValueError(
                f"w must hold a row for each draw, as ask gives it, got shape {np.shape(w)}"
            )
        if len(points):
            rows, controls = (points[:, :0], 0) if x is None else code.draw_rows(x, points, "x")
            with code.running() as callbacks:
                self._state.tell(callbacks, points, rows, controls)
        return self

    def __repr__(self) -> str:
        draws, inputs, _, method, _ = self._state.facts()
        return f"ChaosLearner(method={method.name!r}, inputs={inputs}, n_draws={draws})"

    def _code(self) -> Code:
        return Code(True, self._layout, *(getattr(self, name) for name in _CALLBACKS))

    def _checked_code(self) -> Code:
        if self.field is None:
            raise ValueError(
                "a checkpoint holds no code: give field and the other callbacks to sacpp.load"
            )
        code = self._code()
        code.check()
        draws, _, noise, _, _ = self._state.facts()
        if len(noise_laws(self.noise)) != noise:
            raise ValueError(f"noise must have {noise} laws, as when the learner was made")
        if not draws and self.transition is None:
            # Draws that were refused settle nothing.
            self._layout.x_shape = self._layout.x_names = None
        return code

    def _note(self) -> dict[str, Any]:
        return self._layout.note()

    def _own_code(self) -> dict[str, Any]:
        return {} if self._spec is None else self._spec.own_code()

    def _adopt(self, state: Any, note: dict[str, Any], basis: Any = None) -> None:
        _, inputs, _, _, entries = state.facts()
        self._state, self._layout = state, Layout.from_note(note, entries, inputs)
        self._spec = None if basis is None else InputSpec.of(basis)
        if self._spec is not None:
            _require_same_inputs(_layout_of(self._spec), self._layout, "basis")
            state.attach(self._spec.native())

    @classmethod
    def _from_checkpoint(cls, state: Any, note: dict[str, Any], **callbacks: Any) -> Any:
        if unknown := sorted(set(callbacks) - {*_CALLBACKS, "basis"}):
            raise TypeError(f"a learner takes {', '.join(_CALLBACKS)} and basis, not {unknown}")
        learner = cls.__new__(cls)
        vars(learner).update({name: callbacks.get(name) for name in _CALLBACKS})
        learner._adopt(state, note, callbacks.get("basis"))
        return learner


@public
def nested_monte_carlo(
    field: Any,
    sample: Any,
    basis: Any,
    n_outer: int,
    n_inner: int,
    theta0: ArrayLike = 0.0,
    *,
    truncation: int | None = None,
    bounds: Box | Ball | None = None,
    seed: Seed = None,
) -> ChaosExpansion:
    """The double Monte Carlo that `ChaosLearner` replaces, with the same callbacks.

    It draws `n_outer` values of w, solves the equation of `n_inner` draws at each, and regresses
    the roots on the basis. Its errors leave out the bias of those roots, of order 1 / `n_inner`.
    """
    spec = InputSpec.of(basis)
    code = Code(True, _layout_of(spec), field, sample)
    options = native_options(code, theta0, bounds=bounds, seed=seed)
    sizes = whole(n_outer, "n_outer", 2), whole(n_inner, "n_inner", 1)
    with code.running() as callbacks:
        state = _core.nested_monte_carlo(
            callbacks, spec.native(), options, _truncation(truncation), *sizes
        )
    return _wrap(state, code, spec)
