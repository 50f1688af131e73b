"""Pickles of format 1, which name the private modules of release 0.1.0.

No other Python module knows those names. `sacpp` imports this one at once, so it stays light.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# For each module of that release: where the names that a pickle can ask of it are now.
_HOMES: dict[str, dict[str, str]] = {
    "sacpp._bases": {
        "sacpp": "Basis Hermite Legendre Trigonometric",
        "sacpp._basis.families": "LawBasis",
    },
    "sacpp._callbacks": {"sacpp": "TwoLevel"},
    "sacpp._checkpoint": {"sacpp": "load", "sacpp._storage.checkpoint": "restore"},
    "sacpp._compiled": {"sacpp": "CompiledSampler"},
    "sacpp._config": {"sacpp": "get_cmake_dir get_include show_config"},
    "sacpp._descent": {"sacpp": "gradient_descent weiszfeld"},
    "sacpp._errors": {
        "sacpp": "ConvergenceWarning DivergenceError IdentifiabilityWarning UnavailableError"
    },
    "sacpp._estimator": {"sacpp._estimators.base": "Estimator", __name__: "_Indirect"},
    "sacpp._expansion": {"sacpp": "ChaosExpansion SobolIndices"},
    "sacpp._laws": {"sacpp": "basis_for", "sacpp._basis.laws": "InputSpec"},
    "sacpp._layout": {"sacpp._simulation.layout": "Layout"},
    "sacpp._learner": {"sacpp": "ChaosLearner nested_monte_carlo"},
    "sacpp._options": {"sacpp": "Ball Box PowerGrowth PowerStep"},
    "sacpp._regressions": {"sacpp": "LinearRegression LogisticRegression QuantileRegression"},
    "sacpp._roots": {"sacpp": "Root find_root"},
    "sacpp._schedule_check": {
        "sacpp.theory": "ScheduleCheck check_schedule",
        "sacpp.theory._schedule": "Condition",
    },
    "sacpp._statistics": {"sacpp": "Covariance GeometricMedian Mean Quantile"},
    "sacpp._study": {"sacpp": "ConvergenceStudy convergence_study"},
    "sacpp._summary": {"sacpp": "Summary"},
}


class _Indirect:
    """Estimators were pickled with a reference to this class, which holds nothing."""


def take_state(attributes: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Takes the private attributes out of a pickled `__dict__`, as a core object and a note."""
    for name in ("_direct", "_listed", "_options_changed", "_warned_at"):
        attributes.pop(name, None)
    kept = [name for name in ("names", "flat", "classes") if f"_{name}" in attributes]
    note = {name: attributes.pop(f"_{name}") for name in kept}
    return attributes.pop("_state", None), note


class _OldModules:
    """An import hook that makes each of those modules when a pickle first asks for it."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _HOMES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The default module will do."""

    def exec_module(self, module: ModuleType) -> None:
        for home, names in _HOMES[module.__name__].items():
            for name in names.split():
                setattr(module, name, getattr(importlib.import_module(home), name))


def serve_old_modules() -> None:
    sys.meta_path.append(_OldModules())
