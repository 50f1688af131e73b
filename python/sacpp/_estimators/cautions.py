"""The warnings that go with an estimator's result."""

from collections.abc import Callable
from typing import Any

from sacpp._common.errors import ConvergenceWarning, IdentifiabilityWarning

_MOST_NAMES = 50
# For each list of entries in a result: what it says of them.
_ABOUT_ENTRIES: dict[str, tuple[type[Warning], str]] = {
    "collinear": (
        IdentifiabilityWarning,
        "constant, or explained by earlier columns; coefficient 0, standard error NaN",
    ),
    "separated": (
        IdentifiabilityWarning,
        "{separated}, so no finite coefficient fits; a penalty gives one",
    ),
    "undetermined": (
        IdentifiabilityWarning,
        "too few rows or clusters decide this to show its error, which is therefore infinite",
    ),
    "streamed": (
        ConvergenceWarning,
        "the error due to streaming exceeds the sampling error, and the standard error holds both."
        " `fit` gives the exact answer; shuffled rows or a larger reservoir_size come nearer to it",
    ),
}


def _about(entries: list[int], names: list[str], text: str) -> str:
    more = f" and {len(entries) - _MOST_NAMES} more" if len(entries) > _MOST_NAMES else ""
    return f"{', '.join(repr(names[j]) for j in entries[:_MOST_NAMES])}{more}: {text}."


def about_mixing(result: Any, entry_names: Callable[[], list[str]]) -> list[str]:
    """This is said only to those who read the errors of an average."""
    if result.unchecked:
        return [
            "With so many coefficients an average cannot show that its iterates have forgotten "
            "their start, so its errors are unknown, and infinite. The default method gives them."
        ]
    text = (
        "the iterates have not forgotten their start, so their error is unknown, and infinite. "
        "More rows may mend that, and the default method does"
    )
    return [_about(result.unmixed, entry_names(), text)] if result.unmixed else []


def cautions(
    result: Any, entry_names: Callable[[], list[str]], separated: str
) -> list[tuple[type[Warning], str]]:
    found: list[tuple[type[Warning], str]] = []
    for attribute, (category, text) in _ABOUT_ENTRIES.items():
        if entries := getattr(result, attribute):
            found.append(
                (category, _about(entries, entry_names(), text.format(separated=separated)))
            )
    if not result.converged:
        found.append((ConvergenceWarning, "The solver did not converge on these rows."))
    return found
