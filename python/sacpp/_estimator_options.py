"""An estimator's parameters, to and from the core's options."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sacpp import _core
from sacpp._arrays import as_floats
from sacpp._options import PowerStep, choice, native_method, native_step, real, whole

_NAN_POLICIES = {"raise": _core.NanPolicy.raise_, "omit": _core.NanPolicy.omit}


def _flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def native_options(params: Mapping[str, Any]) -> _core.Options:
    """Checks the types; the core checks the values."""
    options = _core.Options()
    options.method = native_method(params["method"])
    options.step = native_step(params["step"])
    options.nan_policy = _NAN_POLICIES[choice(params["nan_policy"], "nan_policy", _NAN_POLICIES)]
    cov_types = _core.CovType.__members__
    options.cov_type = cov_types[choice(params["cov_type"], "cov_type", cov_types)]
    if params["n_jobs"] is not None:
        options.n_jobs = min(whole(params["n_jobs"], "n_jobs", -1), 2**16)
    if params["theta0"] is not None:
        options.theta0 = as_floats(params["theta0"], "theta0").ravel()
    if params.get("penalty") is not None:
        options.penalty = real(params["penalty"], "penalty")
    if params.get("reservoir_size") is not None:
        options.reservoir_size = whole(params["reservoir_size"], "reservoir_size", 1)
    options.fit_intercept = _flag(params.get("fit_intercept", True), "fit_intercept")
    options.std_errors = _flag(params.get("std_errors", False), "std_errors")
    levels = as_floats(params.get("level", 0.5), "level")
    if levels.ndim > 1:
        raise ValueError(f"level must be a number or a flat list, got shape {levels.shape}")
    options.levels = levels.ravel().tolist()
    return options


def python_options(options: _core.Options, listed: bool) -> dict[str, Any]:
    """The parameters of every estimator; `listed` says that a single level came in a list."""
    step, levels = options.step, options.levels
    return {
        "method": options.method.name,
        "step": step and PowerStep(step.scale, step.exponent),
        "theta0": options.theta0.tolist() or None,
        "nan_policy": options.nan_policy.name.rstrip("_"),
        "cov_type": options.cov_type.name,
        "n_jobs": options.n_jobs,
        "fit_intercept": options.fit_intercept,
        "penalty": options.penalty,
        "reservoir_size": options.reservoir_size or None,
        "std_errors": options.std_errors,
        "level": levels if listed or len(levels) > 1 else levels[0],
    }
