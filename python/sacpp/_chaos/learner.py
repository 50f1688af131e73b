"""The root of an expectation as a function of uncertain inputs."""

import warnings
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from sacpp import _core
from sacpp._basis.families import Seed
from sacpp._basis.laws import InputSpec
from sacpp._chaos.arguments import layout_of, require_executor, rows_of
from sacpp._chaos.expansion import ChaosExpansion
from sacpp._common.errors import ConvergenceWarning
from sacpp._common.options import Ball, Box, PowerGrowth, PowerStep, native_growth, whole
from sacpp._common.public import public
from sacpp._simulation.callbacks import Code, TwoLevel, noise_at, noise_laws
from sacpp._simulation.layout import Layout
from sacpp._simulation.options import native_options, progress_bar
from sacpp._storage.checkpoint import Checkpointable

_CALLBACKS = ("field", "sample", "noise", "control", "transition")
_POLICIES = ("vectorized", "nan_policy")


def _require_same_inputs(given: Layout, known: Layout, source: str) -> None:
    if given.names is not None and known.names is not None and given.names != known.names:
        raise ValueError(
            f"{source} must have the inputs {known.names}, in that order, got {given.names}"
        )


def _truncation(truncation: PowerGrowth | int | None) -> _core.PowerGrowth | None:
    return None if truncation is None else native_growth(truncation, "truncation")


class ChaosLearner(Checkpointable):
    """Learns the root theta(w) of E[H(theta, X, w)] = 0 for all w at once, as a chaos expansion.

    It chooses its own terms and its own split of the draws. For a model with no noise, `expand`
    needs far fewer runs.

    Parameters
    ----------
    field : sacpp.fields.Field or callable
        A built-in field, or ``H(theta, x, w)`` with a row of each for each draw, or a compiled
        function.
    sample : callable or None
        ``sample(rng, w)`` gives one x for each row of w. None if H has no noise, with `transition`,
        or if the draws come through `tell`.
    basis : law, list or dict
        A SciPy law, observed values or a `Basis`; or a list or dict of those, in which a
        `GaussianCopula` or a multivariate normal law is several inputs, and a number a fixed one.
    theta0 : array or ChaosExpansion, default 0
        The start: a constant, or an expansion on the same basis.
    truncation : int or PowerGrowth, optional
        The last index learnt. By default the data choose the terms.
    method, step, batch, bounds, stabilize, noise, control, transition, x0, seed
        As in `find_root`. Their callbacks take w last. Only the default method gives errors: with
        "sgd" or "averaged" they are NaN, since the iterates do not show their own bias.
    vectorized : bool, default True
        If False, `sample` takes one w and gives one draw.
    nan_policy : {"raise", "omit"}, default "raise"
        With "omit", a draw that has a NaN is left out, and counted in `n_omitted`.

    Attributes
    ----------
    field, sample, noise, control, transition, vectorized, nan_policy
        As given. They may be replaced between runs.

    Examples
    --------
    >>> from scipy import stats
    >>> from sacpp import fields
    >>> def loss(rng, sigma):
    ...     return sigma * rng.standard_normal(len(sigma))
    >>> learner = ChaosLearner(fields.Quantile(0.975), loss, stats.uniform(1, 1), seed=0)
    >>> round(float(learner.run(200_000)(1.5)), 1)
    2.9
    """

    _internal = frozenset({"_state", "_spec", "_layout"})
    vectorized = True  # These two stand in for what an older pickle lacks.
    nan_policy = "raise"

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
        vectorized: bool = True,
        nan_policy: str = "raise",
        seed: Seed = None,
    ) -> None:
        self.field, self.sample, self.noise = field, sample, noise
        self.control, self.transition = control, transition
        self.vectorized, self.nan_policy = vectorized, nan_policy
        spec = InputSpec.of(basis)
        self._spec: InputSpec | None = spec
        self._layout = layout_of(spec)
        start = theta0 if isinstance(theta0, ChaosExpansion) else None
        if start is not None:
            _require_same_inputs(start._layout, self._layout, "theta0")
            self._layout.theta_names = start._layout.theta_names
        constant = theta0 if start is None else start.coefficients[0]
        options = native_options(
            self._code(), constant, method, step, batch, bounds, stabilize, x0, seed
        )
        self._state = _core.ChaosLearner(
            spec.native(), options, _truncation(truncation), None if start is None else start._state
        )

    @property
    def n_draws(self) -> int:
        """The draws taken so far."""
        return self._state.facts()[0]

    @property
    def n_omitted(self) -> int:
        """Of the draws taken, those that failed and were left out."""
        return self._state.n_omitted()

    @property
    def expansion(self) -> ChaosExpansion:
        """What the draws so far give."""
        return ChaosExpansion._of(self._state.expansion(), self._code(), self._spec)

    def run(
        self, n_draws: int, progress: bool = False, executor: Executor | None = None
    ) -> ChaosExpansion:
        """Spend more draws, and return the expansion.

        After an error or Ctrl-C, the blocks already taken are kept and the learner can go on.

        Parameters
        ----------
        n_draws : int
            The most to spend.
        progress : bool, default False
            Shows a bar, which needs tqdm.
        executor : concurrent.futures.Executor, optional
            Runs the simulator, and does not change the result.

        Returns
        -------
        ChaosExpansion

        Warns
        -----
        ConvergenceWarning
            If the draws so far do not settle theta(w). It names the cause.
        """
        budget = whole(n_draws, "n_draws")
        require_executor(executor)
        code = self._checked_code()
        with code.running(executor) as callbacks, progress_bar(progress, budget) as advance:
            self._state.run(callbacks, budget, advance)
        expansion = self.expansion
        if expansion.warning:
            warnings.warn(expansion.warning, ConvergenceWarning, stacklevel=2)
        return expansion

    def ask(self, n: int) -> Any:
        """The w of some draws to be made elsewhere.

        A value of w is repeated where repeats pay. Each row needs its own independent draw.

        Parameters
        ----------
        n : int
            The number of draws.

        Returns
        -------
        ndarray
            w, with a row a draw. With `noise`, the pair (w, z).
        """
        if self.transition is not None or isinstance(self.sample, TwoLevel):
            raise ValueError("ask and tell need independent draws of one simulator: use run")
        w, uniforms = self._state.ask(whole(n, "n", 1))
        points = self._layout.w(w)
        return (points, noise_at(self.noise, uniforms)) if uniforms.size else points

    def tell(self, w: Any, x: Any) -> "ChaosLearner":
        """Take the draws that `ask` called for, in any order and in any number of calls.

        For runs at points of your own, use `expand_table`.

        Parameters
        ----------
        w : array, dict or frame
            Rows that `ask` gave.
        x : array or frame
            A draw for each.

        Returns
        -------
        ChaosLearner
            This learner. Read its `expansion`, or call ``run(0)``, for the result.
        """
        code = replace(self._checked_code(), sample=None)
        points = rows_of(self._layout, w, x, self._state.facts()[1])
        if len(points):
            rows, controls = (points[:, :0], 0) if x is None else code.draw_rows(x, points, "x")
            with code.running() as callbacks:
                self._state.tell(callbacks, points, rows, controls)
        return self

    def __repr__(self) -> str:
        draws, inputs, _, method, _ = self._state.facts()
        return f"ChaosLearner(method={method.name!r}, inputs={inputs}, n_draws={draws})"

    def _code(self) -> Code:
        given = {name: getattr(self, name) for name in (*_CALLBACKS, *_POLICIES)}
        return Code(True, self._layout, **given)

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
        return self._layout.note() | {name: getattr(self, name) for name in _POLICIES}

    def _own_code(self) -> dict[str, Any]:
        return {} if self._spec is None else self._spec.own_code()

    def _adopt(self, state: Any, note: dict[str, Any], basis: Any = None) -> None:
        _, inputs, _, _, entries = state.facts()
        self._state, self._layout = state, Layout.from_note(note, entries, inputs)
        self._spec = None if basis is None else InputSpec.of(basis)
        if self._spec is not None:
            _require_same_inputs(layout_of(self._spec), self._layout, "basis")
            state.attach(self._spec.native())

    @classmethod
    def _from_checkpoint(cls, state: Any, note: dict[str, Any], **callbacks: Any) -> Any:
        if unknown := sorted(set(callbacks) - {*_CALLBACKS, *_POLICIES, "basis"}):
            known = ", ".join((*_CALLBACKS, *_POLICIES))
            raise TypeError(f"a learner takes {known} and basis, not {unknown}")
        learner = cls.__new__(cls)
        vars(learner).update({name: callbacks.get(name) for name in _CALLBACKS})
        for source in (note, callbacks):
            vars(learner).update({name: source[name] for name in _POLICIES if name in source})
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

    It draws values of w, solves the equation of an inner sample at each, and regresses the roots on
    the basis. Its errors leave out the bias of those roots, of order 1 / `n_inner`.

    Parameters
    ----------
    field, sample, basis, theta0, bounds, seed
        As in `ChaosLearner`.
    n_outer : int
        The values of w.
    n_inner : int
        The draws at each.
    truncation : int, optional
        The last index fitted. By default the data choose the terms.

    Returns
    -------
    ChaosExpansion
    """
    spec = InputSpec.of(basis)
    code = Code(True, layout_of(spec), field, sample)
    options = native_options(code, theta0, bounds=bounds, seed=seed)
    sizes = whole(n_outer, "n_outer", 2), whole(n_inner, "n_inner", 1)
    with code.running() as callbacks:
        state = _core.nested_monte_carlo(
            callbacks, spec.native(), options, _truncation(truncation), *sizes
        )
    return ChaosExpansion._of(state, code, spec)
