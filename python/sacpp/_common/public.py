"""The names under which pickles, `repr` and `help` know the package's classes and functions."""

from typing import TypeVar

_Item = TypeVar("_Item")


def public(item: _Item) -> _Item:
    """Makes it `sacpp.<name>`, so that a pickle does not depend on the file that defines it."""
    item.__module__ = "sacpp"
    return item


def public_in_theory(item: _Item) -> _Item:
    """The same, for `sacpp.theory.<name>`."""
    item.__module__ = "sacpp.theory"
    return item
