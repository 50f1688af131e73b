"""An estimator's parameters, to and from the core's options."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from sacpp import _core
from sacpp._common.arrays import as_floats
from sacpp._common.errors import UnavailableError
from sacpp._common.options import (
    PowerStep,
    choice,
    native_jobs,
    native_method,
    native_step,
    real,
    whole,
)

_SAME_ESTIMATE = 1e-4  # In standard errors: two solves of the same rows agree to this.
_NAN_POLICIES = {"raise": _core.NanPolicy.raise_, "omit": _core.NanPolicy.omit}


def _flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def _member(members: Mapping[str, Any]) -> Callable[[Any, str], Any]:
    return lambda value, name: members[choice(value, name, members)]


def _levels(value: Any, name: str) -> list[float]:
    if type(value) is float:
        return [value]
    levels = as_floats(value, name)
    if levels.ndim > 1:
        raise ValueError(f"{name} must be a number or a flat list, got shape {levels.shape}")
    return levels.ravel().tolist()


_CONVERTERS: dict[str, Callable[[Any, str], Any]] = {
    "method": lambda value, _: native_method(value),
    "step": lambda value, _: native_step(value),
    "nan_policy": _member(_NAN_POLICIES),
    "cov_type": _member(_core.CovType.__members__),
    "weight_type": _member(_core.WeightType.__members__),
    "n_jobs": lambda value, _: native_jobs(value),
    "theta0": lambda value, name: as_floats(value, name).ravel(),
    "penalty": real,
    "power": real,
    "reservoir_size": lambda value, name: whole(value, name, 1),
    "fit_intercept": _flag,
    "std_errors": _flag,
    "level": _levels,
}
# These very objects need no conversion: they are the core's defaults too.
_DEFAULTS = dict.fromkeys(("step", "theta0", "penalty", "reservoir_size")) | {
    "method": "newton",
    "nan_policy": "raise",
    "cov_type": "robust",
    "weight_type": "sampling",
    "n_jobs": 1,
    "fit_intercept": True,
    "std_errors": False,
    "level": 0.5,
    "power": 1.5,
}
OPTION_NAMES = frozenset(_CONVERTERS) | {"categorical"}


def can_change_in_place(params: Mapping[str, Any]) -> bool:
    """Whether an option is a list or an array, which can change with no assignment."""
    return any(hasattr(params.get(n), "__setitem__") for n in ("level", "theta0", "categorical"))


def listed_columns(categorical: Any) -> list[Any]:
    """`categorical` as a list of names and positions."""
    if categorical is None:
        return []
    if isinstance(categorical, str) or not isinstance(categorical, Iterable):
        return [categorical]
    return list(categorical)


def native_options(params: Mapping[str, Any]) -> _core.Options:
    """Checks the types; the core checks the values."""
    options = _core.Options()
    for name, value in params.items():
        if value is not _DEFAULTS.get(name, value):
            setattr(options, "levels" if name == "level" else name, _CONVERTERS[name](value, name))
    return options


def change_options(state: Any, options: _core.Options, reading: bool) -> None:
    """Gives a stream new options, or raises if its results would not be those of the options.

    `reading` says that results are wanted for the rows so far, and not after further rows.
    """
    old = state.options
    options.classes = old.classes
    try:
        if reading and options.cov_type != old.cov_type and _would_move(state, options):
            raise ValueError("cov_type cannot change after an exact fit of so many rows: call fit")
        state.set_options(options)
    except ValueError as error:
        raise UnavailableError(str(error)) from None


def _would_move(state: Any, options: _core.Options) -> bool:
    """New errors come from the rows that the stream kept. Whether those give another estimate."""
    trial = copy.copy(state)
    trial.set_options(options)
    before, after = state.result(), trial.result()
    tolerance = 0 if after.no_errors else _SAME_ESTIMATE * np.nan_to_num(after.std_error, posinf=0)
    rounding = np.isclose(after.estimate, before.estimate, rtol=1e-9, atol=0, equal_nan=True)
    return bool((~rounding & (np.abs(after.estimate - before.estimate) > tolerance)).any())


def python_options(options: _core.Options, listed: bool) -> dict[str, Any]:
    """The parameters of every estimator; `listed` says that a single level came in a list."""
    step, levels = options.step, options.levels
    return {
        "method": options.method.name,
        "step": step and PowerStep(step.scale, step.exponent),
        "theta0": options.theta0.tolist() or None,
        "nan_policy": options.nan_policy.name.rstrip("_"),
        "cov_type": options.cov_type.name,
        "weight_type": options.weight_type.name,
        "n_jobs": options.n_jobs,
        "fit_intercept": options.fit_intercept,
        "penalty": options.penalty,
        "power": options.power,
        "reservoir_size": options.reservoir_size or None,
        "std_errors": options.std_errors,
        "level": levels if listed or len(levels) > 1 else levels[0],
    }
