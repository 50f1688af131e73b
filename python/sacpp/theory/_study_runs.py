"""Estimators, `find_root` and the learner, as the runs that a convergence study replicates."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import sacpp
from sacpp import _core
from sacpp._chaos.learner import ChaosLearner
from sacpp._common.arrays import Floats, as_floats
from sacpp._common.options import native_growth
from sacpp._simulation.names import unnamed

_ERROR_POINTS = 2**13


@dataclass(frozen=True)
class Run:
    take: Callable[[int], object]
    squared_error: Callable[[], float]


@dataclass(frozen=True)
class Subject:
    name: str
    start: Callable[[int], Run]
    block: int
    batch: _core.PowerGrowth = field(default_factory=lambda: _core.PowerGrowth(1, 0))


def subject_of(subject: Any, truth: Any, sample: Any, options: dict[str, Any]) -> Subject:
    is_learner, is_estimator = isinstance(subject, ChaosLearner), hasattr(subject, "partial_fit")
    if isinstance(subject, type):
        raise TypeError(f"subject must be an object, such as {subject.__name__}(), not its class")
    if options and (is_learner or is_estimator):
        raise TypeError(f"give {', '.join(options)} to the {type(subject).__name__} itself")
    if is_learner:
        if sample is not None:
            raise TypeError("a learner has its own sample")
        return _of_learner(subject, truth)
    if is_estimator:
        return _of_estimator(subject, _finite(unnamed(truth, "truth")), sample)
    return _of_field(subject, _finite(unnamed(truth, "truth")), sample, options)


def _finite(truth: Any) -> Floats:
    values = as_floats(truth, "truth")
    if not np.isfinite(values).all():
        raise ValueError("truth must be finite")
    return values


def _squared_distance(estimate: Any, truth: Floats) -> float:
    if truth.ndim and truth.shape != np.shape(estimate) and truth.size * np.size(estimate) != 1:
        raise ValueError(f"truth must have shape {np.shape(estimate)}, got {truth.shape}")
    with np.errstate(over="ignore"):
        return float(np.sum(np.square(estimate - truth)))


def _of_estimator(pattern: Any, truth: Floats, sample: Any) -> Subject:
    from sklearn.base import clone

    from sacpp._estimators.base import Estimator

    if not isinstance(pattern, Estimator):
        raise TypeError(f"subject must be a sacpp estimator, got {type(pattern).__name__}")
    if not callable(sample):
        raise TypeError(f"sample must be a function sample(rng, n), got {sample!r}")

    def start(seed: int) -> Run:
        model, rng = clone(pattern), np.random.default_rng(seed)

        def take(count: int) -> None:
            rows = sample(rng, count)
            rows = rows if isinstance(rows, tuple) else (rows,)
            if len(rows[0]) != count:
                raise ValueError(f"sample must return {count} rows, got {len(rows[0])}")
            model.partial_fit(*rows)

        return Run(take, lambda: _squared_distance(model.estimate_, truth))

    return Subject(f"{pattern._kind} ({pattern.method})", start, 2**15)


def _of_field(function: Any, truth: Floats, sample: Any, options: dict[str, Any]) -> Subject:
    def start(seed: int) -> Run:
        budgets: list[int] = []

        # find_root plans for its budget, so each point is a run of its own.
        def squared_error() -> float:
            root = sacpp.find_root(function, sample, sum(budgets), seed=seed, **options)
            return _squared_distance(root.estimate, truth)

        return Run(budgets.append, squared_error)

    method = options.get("method", "newton")
    batch = native_growth(1 if method == "newton" else options.get("batch", 1), "batch", 1)
    return Subject(f"find_root ({method})", start, 2**62, batch)


def _of_learner(pattern: ChaosLearner, truth: Any) -> Subject:
    distance = _to_function(pattern, truth) if callable(truth) else _to_series(_finite(truth))
    pattern._checked_code()

    def start(seed: int) -> Run:
        learner = object.__new__(ChaosLearner)
        own = {
            "_state": _core.restarted(pattern._state, seed),
            "_layout": copy.copy(pattern._layout),
        }
        vars(learner).update(vars(pattern) | own)
        asked = [0]

        def take(count: int) -> None:
            asked[0] += count  # A run may spend less than it is offered.
            learner.run(asked[0] - learner.n_draws)

        return Run(take, lambda: distance(learner.expansion))

    name = f"ChaosLearner ({pattern._state.facts()[3].name})"
    return Subject(name, start, 2**20, _core.batch_of(pattern._state))


def _to_function(pattern: ChaosLearner, truth: Callable[[Floats], Any]) -> Callable[[Any], float]:
    """The mean squared distance over evenly spread values of w."""
    w = pattern._layout.w(_core.even_inputs(pattern.expansion._state, _ERROR_POINTS))
    exact = _finite(truth(w.copy()))
    return lambda expansion: _squared_distance(expansion(w), exact) / len(w)


def _to_series(truth: Floats) -> Callable[[Any], float]:
    """The same by Parseval's identity. Coefficients past those of `truth` should be 0."""

    def distance(expansion: Any) -> float:
        indices, learnt = expansion.multi_indices, expansion.coefficients
        if indices.shape[1] > 1:
            raise ValueError("with several inputs, truth must be a function of w")
        if truth.ndim != learnt.ndim or truth.shape[1:] != learnt.shape[1:]:
            raise ValueError(f"truth must be a function, or coefficients like {learnt.shape}")
        gap = np.zeros((max(indices.max() + 1, len(truth)), *truth.shape[1:]))
        gap[: len(truth)] = truth
        gap[indices[:, 0]] -= learnt
        return _squared_distance(gap, np.zeros(()))

    return distance
