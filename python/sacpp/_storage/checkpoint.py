"""Checkpoints and pickles: the core's state as bytes, with a note of what only Python knows."""

import copy
import inspect
import os
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import sacpp
from sacpp import _core
from sacpp._common.public import public
from sacpp._storage import format1
from sacpp._storage.notes import read_note, write_note

_Self = TypeVar("_Self", bound="Checkpointable")
# The keys of a pickle's state that are not attributes.
_BYTES, _ORIGINALS, _CODE = "checkpoint bytes", "names and labels", "own code"


class Checkpointable:
    """Gives `save` and pickling to a public class whose core object has the same name.

    A pickle holds the class, the checkpoint's bytes, and every attribute that is not `_internal`:
    the parameters, and whatever users and scikit-learn have set.
    """

    _internal: ClassVar[frozenset[str]]  # The attributes that `_adopt` rebuilds.
    _state: Any = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("sacpp.") and cls.__name__ in dir(sacpp):
            public(cls)

    def _note(self) -> dict[str, Any]:
        """What Python knows and the core does not."""
        raise NotImplementedError

    def _adopt(self, state: Any, note: dict[str, Any]) -> None:
        """Takes on a core object and its note, which is empty if a C++ program wrote the file."""
        raise NotImplementedError

    def _own_code(self) -> dict[str, Any]:
        """The user's objects that no attribute shows, as further arguments of `_adopt`."""
        return {}

    def _state_to_save(self) -> Any:
        return self._state

    @classmethod
    def _from_checkpoint(cls, state: Any, note: dict[str, Any], **callbacks: Any) -> Any:
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint that `sacpp.load` and C++ can open.

        Parameters
        ----------
        path : str or path
            It is replaced atomically. An existing file keeps its permissions, and a symbolic link
            is followed.
        """
        state = self._state_to_save()
        _core.replace_file(os.fspath(path), state.to_bytes(write_note(self._note())[0]))

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name not in self._internal}
        if self._state is None:
            return kept
        note, originals = write_note(self._note())
        stored = {_BYTES: self._state.to_bytes(note), _ORIGINALS: originals}
        return kept | stored | {_CODE: self._own_code()}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        attributes = dict(pickled)
        if _BYTES in attributes:
            state, note = _opened(attributes.pop(_BYTES), attributes.pop(_ORIGINALS))
            code = attributes.pop(_CODE)
        else:
            state, note, code = format1.take_state(attributes)
        vars(self).update(attributes)
        if state is not None:
            self._adopt(state, note, **code)

    def __copy__(self: _Self) -> _Self:
        """A copy never shares its running state with the original."""
        return copy.deepcopy(self)


def restore(data: bytes) -> Any:
    """The core object in a checkpoint."""
    return _core_object(_core.read_header(data)[0], data)


def _core_object(kind: str, data: bytes) -> Any:
    found: Any = _core.Estimator if kind in _core.estimator_kinds else getattr(_core, kind, None)
    if not inspect.isclass(found) or not hasattr(found, "from_bytes"):
        raise ValueError(f"the checkpoint holds an unknown kind of object, {kind!r}")
    return found.from_bytes(data)


def _opened(data: bytes, originals: list[Any] | None = None) -> tuple[Any, dict[str, Any]]:
    kind, note = _core.read_header(data)
    return _core_object(kind, data), read_note(note, originals)


@public
def load(path: str | os.PathLike[str], **callbacks: Any) -> Any:
    """Open a checkpoint of this release or an earlier one.

    Parameters
    ----------
    path : str or path
    **callbacks
        A checkpoint holds no code, so a learner's callbacks are given again, by name.

    Returns
    -------
    object
        Of the class that was saved. It goes on exactly as the original would.

    Raises
    ------
    ValueError
        If the file is truncated, altered, or of a newer format.
    """
    data = Path(path).read_bytes()
    state, note = _opened(data)
    return getattr(sacpp, _core.read_header(data)[0])._from_checkpoint(state, note, **callbacks)
