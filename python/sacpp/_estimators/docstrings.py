"""The options that estimators share, described once and shown in the docstring of each."""

import inspect
import textwrap
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type[Any])

_OPTIONS = {
    "fit_intercept": """bool, default True
        Whether the model has an intercept.""",
    "categorical": """list of str or int, optional
        The names or positions of columns that are factors. Columns of a category, enum or
        dictionary type are factors without being named. Each level but the first has a
        coefficient.""",
    "penalty": """float, default 0
        Adds ``penalty * sum(coef_**2) / 2`` to the summed loss, in the units of X. The intercept
        is not penalised.""",
    "method": """{"newton", "averaged", "sgd"}, default "newton"
        The default has nothing to tune, and takes rows in any order. "averaged" is Polyak-Ruppert
        averaging, which costs O(d) a row and needs shuffled rows. "sgd" is the Robbins-Monro
        recursion, and gives no errors.""",
    "step": """PowerStep or float, optional
        The step size of "sgd" and "averaged". Without it, "averaged" scales itself.""",
    "theta0": """array-like, optional
        Where "sgd" and "averaged" start.""",
    "nan_policy": """{"raise", "omit"}, default "raise"
        With "omit", a row with a missing value is left out, and counted in `n_omitted_`.""",
    "cov_type": """{"robust", "HC0", "classical", "serial"}, default "robust"
        The kind of standard error: the sandwich corrected for leverage, the plain sandwich, the
        model's own variance, or batch means for rows that depend on their neighbours.""",
    "weight_type": """{"sampling", "frequency"}, default "sampling"
        Whether only the ratios of the weights matter, or a weight counts as that many rows.""",
    "n_jobs": """int, default 1
        Threads; -1 is every core and -2 all but one. They never change a result.""",
    "reservoir_size": """int, optional
        How many rows the default method keeps. More leave less error due to streaming.""",
}


def with_shared_options(cls: _Class) -> _Class:
    """Adds the section "Other Parameters" to an estimator's docstring, before its examples."""
    names = inspect.signature(cls.__init__).parameters
    entries = "\n".join(f"    {name} : {_OPTIONS[name]}" for name in names if name in _OPTIONS)
    text, heading, examples = inspect.cleandoc(cls.__doc__ or "").partition("\n\nExamples\n")
    section = f"Other Parameters\n----------------\n{textwrap.dedent(entries)}"
    cls.__doc__ = f"{text}\n\n{section}{heading}{examples}"
    return cls
