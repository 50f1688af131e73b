"""Expansions from few runs of a model, or from a table of runs that exists already."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

import numpy as np

from sacpp import _core, fields
from sacpp._basis.families import Seed
from sacpp._basis.laws import InputSpec
from sacpp._chaos.arguments import layout_of, require_executor, require_vectors, rows_of
from sacpp._chaos.expansion import ChaosExpansion, naming_inputs
from sacpp._chaos.runs import Runner, Runs
from sacpp._common.arrays import Floats, as_floats
from sacpp._common.errors import ConvergenceWarning
from sacpp._common.options import native_seed, whole
from sacpp._common.public import public
from sacpp._simulation.callbacks import Code, omits_failures
from sacpp._simulation.layout import Layout
from sacpp._simulation.names import are_positions, columns_of, names_in_order, stack
from sacpp._simulation.options import progress_bar

_MEAN = fields.Mean()
_SAME_POINT = 1e-4  # Of an input's range. A text file rounds by less.


@public
def design(inputs: Any, n: int, seed: Seed = None) -> Floats:
    """Well-spread points of the inputs, for runs that are made elsewhere.

    They are a scrambled Sobol sequence, so a longer design with the same seed starts with the
    shorter one. Give the points and their outputs to `expand_table`.

    Parameters
    ----------
    inputs : law, list or dict
        The laws of the inputs, as the `basis` of `ChaosLearner`.
    n : int
        The number of points. Discrete inputs may give one twice.
    seed : int or numpy.random.Generator, optional

    Returns
    -------
    ndarray of shape (n, inputs), or (n,) for a single law

    Examples
    --------
    >>> from scipy import stats
    >>> design({"load": stats.norm(), "span": stats.uniform(2, 1)}, 100, seed=0).shape
    (100, 2)
    """
    spec = InputSpec.of(inputs)
    return layout_of(spec).w(_core.design(spec.native(), whole(n, "n", 1), native_seed(seed)))


@public
def expand(
    model: Callable[..., Any],
    inputs: Any,
    n_runs: int,
    *,
    seed: Seed = None,
    executor: Executor | None = None,
    vectorized: bool = True,
    nan_policy: str = "raise",
    progress: bool = False,
    runs: tuple[Any, Any] | None = None,
) -> ChaosExpansion:
    """The expansion of a deterministic model, from one run at each of a few points.

    No run is repeated or lost: any exception, or Ctrl-C, carries those made so far as its `runs`.

    Parameters
    ----------
    model : callable
        ``model(w)`` gives an output for each row of w: a number, or up to 10,000 of them. w has a
        column an input, in the order of `inputs`, or shape (n,) for a single law.
    inputs : law, list or dict
        The laws of the inputs, as the `basis` of `ChaosLearner`.
    n_runs : int
        The most runs to make, at the points of `design`.
    seed : int or numpy.random.Generator, optional
        Of the design.
    executor : concurrent.futures.Executor, optional
        Makes the runs side by side, with the same result.
    vectorized : bool, default True
        If False, `model` takes one point and gives one output. Use it for a slow model: an error in
        a vectorized call loses that call's runs.
    nan_policy : {"raise", "omit"}, default "raise"
        With "omit", a run that gives NaN is left out, and counted in `n_omitted`.
    progress : bool, default False
        Shows a bar, which needs tqdm.
    runs : Runs, optional
        Earlier runs to go on from. They count towards `n_runs`, and are not made again.

    Returns
    -------
    ChaosExpansion
        Its `runs` are the table (w, y), and its `loo_error` says how accurate it is.

    Warns
    -----
    ConvergenceWarning
        If the runs are too few to resolve the model, or if failures gather in one region.

    Examples
    --------
    >>> from scipy import stats
    >>> e = expand(lambda w: w[:, 0] + 2 * w[:, 1], [stats.norm()] * 2, 30, seed=0)
    >>> e.sobol().total.round(3)
    array([0.2, 0.8])
    """
    if not callable(model):
        raise TypeError(f"model must be a function, got {model!r}")
    if not isinstance(vectorized, bool | np.bool_):
        raise TypeError(f"vectorized must be True or False, got {vectorized!r}")
    require_executor(executor)
    omits, count = omits_failures(nan_policy), whole(n_runs, "n_runs", 1)
    if count > _core.most_runs:
        raise ValueError(f"n_runs can be at most {_core.most_runs}, got {count}")
    spec = InputSpec.of(inputs)
    layout, native = layout_of(spec), spec.native()
    if runs is not None and not (isinstance(runs, tuple | list) and len(runs) == 2):
        raise TypeError(f"runs must be a pair (w, y), got {type(runs).__name__}")
    points = _core.design(native, count, native_seed(seed))
    known = points[:0] if runs is None else rows_of(layout, runs[0], runs[1], native.size)
    with _errors_by_name(layout):
        _core.require_runs(native, max(count, len(known)), known)
    points = _with_new_points(known, points)[: max(count, len(known))]
    runner = Runner(model, layout, points, bool(vectorized), omits)
    if runs is not None and len(known):
        runner.keep(0, len(known), runs[1])
    try:
        with progress_bar(progress, len(points) - len(known)) as runner.advance:
            if executor is None:
                runner.run_in_turn(len(known))
            else:
                runner.run_side_by_side(len(known), executor)
        return _fitted(spec, layout, *runner.runs(), _MEAN, omits, deterministic=True)
    except BaseException as error:
        w, y = runner.runs()
        vars(error)["runs"] = Runs(layout.w(w), y.reshape(len(y), *layout.x_shape or ()))
        if hasattr(error, "add_note"):  # From Python 3.11.
            error.add_note(runner.note())
        raise


@public
def expand_table(
    w: Any,
    x: Any,
    inputs: Any = None,
    *,
    field: fields.Field = _MEAN,
    nan_policy: str = "raise",
) -> ChaosExpansion:
    """The expansion from runs that exist already: noisy or not, with or without repeats.

    Parameters
    ----------
    w : array or frame
        The inputs, with a row a run. A frame's columns are matched by name to a dict of `inputs`,
        and by position to a list.
    x : array, series, frame, str or list of str
        The outputs, with a row a run, or the names of their columns in `w`. For the mean there may
        be up to 10,000.
    inputs : law, list or dict, optional
        The laws of the inputs, as the `basis` of `ChaosLearner`. The runs should cover them. By
        default each input has the law of its column, and they are independent.
    field : sacpp.fields.Field, default Mean()
        What to learn of a noisy output: its mean, a quantile, or another built-in field.
    nan_policy : {"raise", "omit"}, default "raise"
        With "omit", a run whose output has a NaN is left out, and counted in `n_omitted`.

    Returns
    -------
    ChaosExpansion
        Its `loo_error` includes the noise of the outputs, if they have any.

    Warns
    -----
    ConvergenceWarning
        If the runs do not settle theta(w) or do not cover the inputs' law, if failures gather in
        one region, or if columns that are taken as independent are not.

    Examples
    --------
    >>> from scipy import stats
    >>> w = design(stats.uniform(0, 2), 20, seed=0)
    >>> round(float(expand_table(w, w**3, stats.uniform(0, 2)).mean), 6)
    2.0
    """
    if not isinstance(field, fields.Field):
        raise TypeError(f"field must be one of sacpp.fields, like Quantile(0.95), got {field!r}")
    omits = omits_failures(nan_policy)
    if isinstance(x, str) or (isinstance(x, list) and x and all(isinstance(k, str) for k in x)):
        w, x = _split_columns(w, x)
    spec = InputSpec.of(_laws_of_columns(w) if inputs is None else inputs)
    layout, size = layout_of(spec), spec.native().size
    columns = columns_of(w, "w")
    if layout.names is None and columns is not None and len(columns) == size and not spec.flat:
        names = names_in_order(columns)
        layout.names = None if are_positions(names) else names
    points = rows_of(layout, w, x, size)
    if not len(points):
        raise ValueError("too few runs for any fit: the table is empty")
    outputs = layout.draw_rows(x, len(points), "x")
    require_vectors(layout)
    return _fitted(spec, layout, points, outputs, field, omits, observed=inputs is None)


def _with_new_points(known: Floats, points: Floats) -> Floats:
    """`known`, and then each distinct point that is not among them, but for their rounding."""
    points = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
    # Along a direction that favours no input, a known run lies next to the point that it repeats.
    spans = np.ptp(points, axis=0)
    direction = np.sqrt(np.arange(len(spans)) + np.pi) / np.where(spans > 0, spans, np.inf)
    order = np.argsort(keys := points @ direction)
    keys = keys[order]
    nearest = order[np.searchsorted((keys[1:] + keys[:-1]) / 2, known @ direction)]
    repeats = ((np.abs(points[nearest] - known) <= _SAME_POINT * spans) | (spans == 0)).all(axis=1)
    return np.concatenate([known, np.delete(points, nearest[repeats], axis=0)])


def _split_columns(w: Any, outputs: str | list[str]) -> tuple[Any, Any]:
    """The other columns of a frame, and those with these names."""
    columns = columns_of(w, "w") or {}
    names = [outputs] if isinstance(outputs, str) else outputs
    if missing := [name for name in names if name not in columns]:
        raise ValueError(f"x names the columns {missing}, but w has {list(columns)}")
    x = {name: columns.pop(name) for name in dict.fromkeys(names)}
    return columns, x[outputs] if isinstance(outputs, str) else x


@contextmanager
def _errors_by_name(layout: Layout) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(naming_inputs(str(error), layout)) from None


def _laws_of_columns(w: Any) -> Any:
    columns = columns_of(w, "w")
    names = None if columns is None else names_in_order(columns)
    table = as_floats(w, "w") if columns is None else stack(columns, names or (), "w")
    if table.ndim not in (1, 2) or not table.size:
        raise ValueError(f"w must have shape (n,) or (n, inputs), got {table.shape}")
    if not np.isfinite(table).all():
        raise ValueError(
            f"w must be finite, and row {np.argwhere(~np.isfinite(table))[0, 0]} is not"
        )
    if table.ndim == 1:
        return table
    laws: Mapping[str, Floats] | list[Floats] = list(table.T)
    return laws if names is None or are_positions(names) else dict(zip(names, laws, strict=True))


def _fitted(
    spec: InputSpec,
    layout: Layout,
    w: Floats,
    x: Floats,
    field: fields.Field,
    omits: bool,
    deterministic: bool = False,
    observed: bool = False,
) -> ChaosExpansion:
    code = Code(True, layout, field)
    native = None if isinstance(field, fields.Mean) else code.native_field()
    with _errors_by_name(layout):
        state = _core.expand_table(spec.native(), w, x, native, deterministic, omits, observed)
    layout.theta_names = layout.x_names
    expansion = ChaosExpansion._of(state, code, spec)
    if expansion.warning:
        warnings.warn(expansion.warning, ConvergenceWarning, stacklevel=3)
    return expansion
