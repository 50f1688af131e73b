"""The package's exceptions and warnings."""


class DivergenceError(RuntimeError):
    """The iterates blew up."""


class UnavailableError(ValueError, AttributeError):
    """The chosen options do not provide this result; the message says which do."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before it had settled."""


class IdentifiabilityWarning(UserWarning):
    """The data cannot settle a parameter; its standard error is infinite or NaN."""
