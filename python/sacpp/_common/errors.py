"""The package's exceptions and warnings."""

import inspect
import warnings

from sacpp._common.public import public


@public
class DivergenceError(RuntimeError):
    """The iterates blew up."""


@public
class UnavailableError(ValueError, AttributeError):
    """The chosen options do not provide this result; the message says which do."""


@public
class ConvergenceWarning(UserWarning):
    """A solver stopped before it had settled."""


@public
class IdentifiabilityWarning(UserWarning):
    """The data cannot settle a parameter; its standard error is infinite or NaN."""


class NotNumbersError(TypeError):
    """Text or other objects where numbers are needed. A regression adds advice on factors."""


def warn(text: str, category: type[Warning]) -> None:
    """Warns at the caller's own line. Python shows a warning once a line, so one that named a
    line of this package would be shown for the first model only."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("sacpp."):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, category, stacklevel=level)
