"""Pickles of format 1, which name the private modules of release 0.1.0.

No other Python module knows those names. `sacpp` imports this one at once, so it stays light.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

TYPE_CHECKING = False  # Importing `typing` would add half to the time of `import sacpp`.
if TYPE_CHECKING:
    from typing import Any

# For each module of that release: where the names that a pickle can ask of it are now.
_HOMES: dict[str, dict[str, str]] = {
    "sacpp._bases": {"sacpp": "Basis Hermite LawBasis Legendre Trigonometric"},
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
    "sacpp._laws": {"sacpp": "basis_for", __name__: "InputSpec"},
    "sacpp._layout": {__name__: "Layout"},
    "sacpp._learner": {"sacpp": "ChaosLearner nested_monte_carlo"},
    "sacpp._options": {"sacpp": "Ball Box PowerGrowth PowerStep"},
    "sacpp._regressions": {"sacpp": "LinearRegression LogisticRegression QuantileRegression"},
    "sacpp._roots": {"sacpp": "Root find_root"},
    "sacpp._schedule_check": {"sacpp.theory": "Condition ScheduleCheck check_schedule"},
    "sacpp._statistics": {"sacpp": "Covariance GeometricMedian Mean Quantile"},
    "sacpp._study": {"sacpp": "ConvergenceStudy convergence_study"},
    "sacpp._summary": {"sacpp": "Summary"},
}


class _Record:
    """Takes the attributes of a private class of that release."""


InputSpec = Layout = _Indirect = _Record


def take_state(attributes: dict[str, Any]) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """Takes the private attributes out of a pickled `__dict__`.

    They give the core object, its note, and the user's bases, which no checkpoint holds.
    """
    for name in ("_direct", "_inputs", "_laws", "_listed", "_options_changed", "_warned_at"):
        attributes.pop(name, None)
    if "cov_type" in attributes:  # An estimator, whose weights counted as rows.
        attributes.setdefault("weight_type", "frequency")
    kept = [name for name in ("names", "flat", "classes", "entries") if f"_{name}" in attributes]
    note = {name: attributes.pop(f"_{name}") for name in kept}
    if "_layout" in attributes:
        note["layout"] = vars(attributes.pop("_layout"))
    spec = attributes.pop("_spec", None)
    code = {"basis": list(spec.bases)} if spec is not None and spec.bases else {}
    return attributes.pop("_state", None), note, code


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
