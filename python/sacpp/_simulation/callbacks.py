"""The code of a problem, adapted to the core's blocks."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from dataclasses import field as attribute
from typing import Any

import numpy as np

from sacpp import _core
from sacpp._basis.laws import is_law, quantile_function
from sacpp._common.arrays import Floats, as_floats
from sacpp._common.options import whole
from sacpp._common.public import public
from sacpp._simulation.compiled import CompiledSampler, compiled_field, hidden_errors, is_compiled
from sacpp._simulation.layout import FLOAT64, Layout
from sacpp._simulation.names import (
    are_positions,
    columns_of,
    entries_of,
    matched,
    names_in_order,
    require_own_order,
)
from sacpp._simulation.single_draws import EachDraw
from sacpp._simulation.streams import BlockStreams, Words
from sacpp.fields import Field

_LOOKAHEAD = 64  # Blocks given to an executor before their turn.


@public
@dataclass(frozen=True)
class TwoLevel:
    """A `sample` that corrects many draws of a cheap simulator by a few of the exact one.

    Parameters
    ----------
    cheap : callable
        The cheap simulator, called like `sample`.
    coupled : callable
        Called like `sample`, it returns a pair: exact draws, and cheap ones made from the same
        random numbers.
    ratio : int, default 16
        Each counted draw is one such pair and so many more cheap draws. At most 4096.
    """

    cheap: Callable[..., Any]
    coupled: Callable[..., Any]
    ratio: int = 16

    def __post_init__(self) -> None:
        if whole(self.ratio, "ratio", 1) > 4096:
            raise ValueError(f"ratio can be at most 4096, got {self.ratio}")


def omits_failures(nan_policy: str) -> bool:
    if not isinstance(nan_policy, str) or nan_policy not in ("raise", "omit"):
        raise ValueError(f'nan_policy must be "raise" or "omit", got {nan_policy!r}')
    return nan_policy == "omit"


def noise_laws(noise: Any) -> list[Any]:
    laws = [] if noise is None else list(noise) if isinstance(noise, list | tuple) else [noise]
    if not all(map(is_law, laws)) or (noise is not None and not laws):
        raise TypeError(
            f"noise must be a SciPy law of one variable or a list of them, got {noise!r}"
        )
    return laws


def noise_at(noise: Any, uniforms: Floats) -> Floats:
    columns = [
        quantile_function(law)(u) for law, u in zip(noise_laws(noise), uniforms.T, strict=True)
    ]
    return np.column_stack(columns) if isinstance(noise, list | tuple) else columns[0]


@dataclass(frozen=True)
class _Simulation:
    """Makes one block of draws. It is all that an executor's workers need."""

    sample: Any
    noise: Any
    has_w: bool
    flat_w: bool

    def __call__(
        self, words: Words, w: Floats, uniforms: Floats, stream: BlockStreams | None = None
    ) -> Any:
        points = w[:, 0] if self.has_w and self.flat_w else w
        if self.noise is not None:
            return self.sample(noise_at(self.noise, uniforms), *[points] * self.has_w)
        rng = (stream or BlockStreams()).at(words)
        if not isinstance(self.sample, TwoLevel):
            return self.sample(rng, points if self.has_w else len(w))
        ratio = int(self.sample.ratio)
        many = np.repeat(points, ratio, axis=0) if self.has_w else ratio * len(w)
        return self.sample.coupled(rng, points if self.has_w else len(w)), self.sample.cheap(
            rng, many
        )


@dataclass
class Code:
    """A problem's callbacks. `has_w` tells a learner's from those of `find_root`."""

    has_w: bool
    layout: Layout
    field: Any
    sample: Any = None
    noise: Any = None
    control: Any = None
    transition: Any = None
    vectorized: bool = True
    nan_policy: str = "raise"
    _control_layout: Layout = attribute(default_factory=Layout)
    _equations: list[str] | None = None  # The columns of the first frame that the field gave.

    def check(self) -> None:
        if isinstance(self.field, type) or not (callable(self.field) or is_compiled(self.field)):
            raise TypeError(
                f"field must be a function or like sacpp.fields.Mean(), got {self.field!r}"
            )
        special = isinstance(self.sample, TwoLevel | CompiledSampler) or is_compiled(self.sample)
        for name in ("control", "transition") if special else ("sample", "control", "transition"):
            if (function := getattr(self, name)) is not None and not callable(function):
                raise TypeError(f"{name} must be a function, got {function!r}")
        noise_laws(self.noise)
        if not isinstance(self.vectorized, bool | np.bool_):
            raise TypeError(f"vectorized must be True or False, got {self.vectorized!r}")
        if special and not (self.vectorized or isinstance(self.sample, TwoLevel)):
            raise ValueError("vectorized=False needs a sample that is a Python function")
        omits_failures(self.nan_policy)
        if self.transition is not None and self.sample is not None:
            raise ValueError("give sample or transition, not both")
        if (special or self.transition is not None) and (
            self.noise is not None or self.control is not None
        ):
            raise ValueError("noise and control need a sample that is a plain Python function")

    def theta_entries(self, values: Any, source: str) -> Floats:
        """A number or a vector like theta. The first that has names sets the entries' order."""
        if (named := entries_of(values, source)) is None:
            vector = as_floats(values, source)
        else:
            names = names_in_order(named)
            if not are_positions(names):
                names = self._built_in_entries() or names
                names = self.layout.theta_names = self.layout.theta_names or names
            vector = matched(named, names, source)
        if vector.ndim > 1 and source == "theta0":
            raise ValueError(f"theta0 must be a number or have shape (q,), got {vector.shape}")
        return vector

    def _built_in_entries(self) -> list[str]:
        return list(self.field._entries) if isinstance(self.field, Field) else []

    def entry_names(self, size: int) -> list[str]:
        if names := self._built_in_entries():
            return names
        if self.layout.theta_names is not None and len(self.layout.theta_names) == size:
            return self.layout.theta_names
        return ["theta"] if size == 1 else [f"theta[{j}]" for j in range(size)]

    def settle_layout(self) -> None:
        """A built-in field's theta is a scalar when its draws are, unless it names its entries."""
        if isinstance(self.field, Field):
            self.layout.flat_theta = not (self.layout.x_shape or self.field._entries)

    def native_field(self) -> _core.Callbacks:
        if isinstance(self.field, Field):
            callbacks = self.field._native()
        elif is_compiled(self.field):
            callbacks = compiled_field(self.field, self.has_w)
        else:
            callbacks = _core.Callbacks.function(self._field)
        if isinstance(self.sample, TwoLevel):
            callbacks.use_two_levels(int(self.sample.ratio))
        callbacks.omit_failed = omits_failures(self.nan_policy)
        return callbacks

    def _of_blocks(self) -> tuple[Any, Any]:
        """`sample` and `transition`, as functions of a block."""
        if self.vectorized:
            return self.sample, self.transition
        sample: Any = EachDraw(self.sample, "sample", 1 if self.noise is None else 0)
        if isinstance(self.sample, TwoLevel):
            coupled = EachDraw(self.sample.coupled, "coupled", 1).pairs
            sample = TwoLevel(EachDraw(self.sample.cheap, "cheap", 1), coupled, self.sample.ratio)
        return sample, EachDraw(self.transition, "transition", 1 if self.has_w else 2)

    @contextmanager
    def running(self, executor: Executor | None = None) -> Iterator[_core.Callbacks]:
        """The callbacks of one run. A search may try a field far out, so NumPy is kept quiet."""
        callbacks = self.native_field()
        stream, layout = BlockStreams(), self.layout
        sample, transition = self._of_blocks()
        simulate = _Simulation(sample, self.noise, self.has_w, layout.flat_w)
        pending: deque[Future[Any]] = deque()

        def announce(*request: Any) -> None:
            assert executor is not None
            pending.append(executor.submit(simulate, *request))

        def draw(words: Words, w: Floats, uniforms: Floats) -> tuple[Floats, int]:
            if executor is not None and not pending:
                announce(words, w.copy(), uniforms)
            kept = w.copy() if self.control is not None else w
            x = pending.popleft().result() if pending else simulate(words, w, uniforms, stream)
            if self.has_w:
                require_own_order(x, "the result of sample")
            return self.draw_rows(x, kept, "the result of sample")

        def advance(words: Words, theta: Floats, x: Floats, w: Floats) -> Floats:
            states = layout.x(x)
            if self.has_w:
                moved = transition(stream.at(words), layout.theta(theta), states, layout.w(w))
            else:
                moved = transition(stream.at(words), layout.theta(theta[0]), states)
            plain = type(moved) is np.ndarray and moved.dtype is states.dtype
            return moved if plain and moved.shape == states.shape else self._states(moved, states)

        compiled = is_compiled(self.sample) or isinstance(self.sample, CompiledSampler)
        if executor is not None and (compiled or self.sample is None):
            raise ValueError("executor needs a sample that is a Python function")
        if self.transition is not None:
            callbacks.use_transition(advance)
        elif compiled:
            sampler = CompiledSampler(self.sample) if is_compiled(self.sample) else self.sample
            sampler._attach(callbacks, self.has_w)
        elif self.sample is not None:
            callbacks.use_sampler(draw, announce, 0 if executor is None else _LOOKAHEAD)
        watch = hidden_errors(callbacks) if compiled or is_compiled(self.field) else nullcontext()
        try:
            with np.errstate(all="ignore"), watch:
                yield callbacks
        finally:
            for future in pending:
                future.cancel()

    def draw_rows(self, x: Any, w: Floats, source: str) -> tuple[Floats, int]:
        """The core's rows for a block of draws, and how many columns are control variates."""
        n = len(w)
        if isinstance(self.sample, TwoLevel):
            pair, cheap = x
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise ValueError("coupled must return a pair: the exact draws and the cheap ones")
            parts = [self.layout.draw_rows(part, n, "each result of coupled") for part in pair]
            many = self.layout.draw_rows(cheap, n * int(self.sample.ratio), "the result of cheap")
            if len({part.shape[1] for part in (*parts, many)}) > 1:
                raise ValueError("exact and cheap draws must have the same shape")
            return np.hstack([*parts, many.reshape(n, -1)]), 0
        rows = self.layout.draw_rows(x, n, source)
        if self.layout.x_names is not None:
            self._match_theta_to_draws(self.layout.x_names)
        if self.control is None:
            return rows, 0
        found = self.control(self.layout.x(rows.copy()), *self._w(w))
        require_own_order(found, "the result of control")
        variates = self._control_layout.draw_rows(found, n, "the result of control")
        return np.hstack([rows, variates]), variates.shape[1]

    def _match_theta_to_draws(self, columns: list[str]) -> None:
        """A built-in field of vectors pairs entry j of theta with column j of the draws."""
        names = self.layout.theta_names
        if isinstance(self.field, Field) and len(columns) > 1 and names not in (None, columns):
            raise ValueError(
                f"theta0 and bounds must name the columns of the draws in their order, {columns}, "
                f"got {names}"
            )

    def _states(self, moved: Any, given: Any) -> Floats:
        """The core's rows for what `transition` returned."""
        if np.shape(moved) != given.shape:
            raise ValueError(
                f"transition must return states of shape {given.shape}, as it was given, "
                f"got {np.shape(moved)}; x0 sets that shape"
            )
        require_own_order(moved, "the result of transition")
        return self.layout.draw_rows(moved, len(given), "the result of transition")

    def _w(self, rows: Floats) -> tuple[Floats, ...]:
        return (self.layout.w(rows),) if self.has_w else ()

    def _field(self, theta: Floats, x: Floats, w: Floats) -> Floats:
        layout = self.layout
        if self.has_w:
            h = self.field(layout.theta(theta), layout.x(x), layout.w(w))
        else:
            h = self.field(layout.theta(theta[0]), layout.x(x))
        if type(h) is not np.ndarray or h.dtype != FLOAT64:
            h = self._field_values(h)
        n, size = len(x), theta.shape[1]
        if not (size == 1 and h.shape == (n,)) and h.shape != (n, size):
            expected = (n,) if size == 1 else (n, size)
            raise ValueError(
                f"field must return shape {expected}, a row for each draw and an entry for each "
                f"of theta0, got {h.shape}"
            )
        return h

    def _field_values(self, h: Any) -> Floats:
        """Columns that are named as the entries of theta are take their places."""
        source = "the result of field"
        require_own_order(h, source)
        if (columns := columns_of(h, source)) is None:
            return as_floats(h, source)
        if self._equations is None:
            names = self.layout.theta_names or []
            self._equations = names if set(names) == set(columns) else names_in_order(columns)
        return matched(columns, self._equations, source)
