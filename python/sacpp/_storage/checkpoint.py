"""Checkpoints: the core's state as bytes, with a JSON note of what only Python knows."""

import copy
import json
import os
from pathlib import Path
from typing import Any, TypeVar

import sacpp
from sacpp import _core

_Self = TypeVar("_Self", bound="Checkpointable")


class Checkpointable:
    """Gives `save` to a public class whose core object has the same name."""

    def _checkpoint(self) -> tuple[Any, dict[str, Any]]:
        """The core object, and the note to store with it."""
        raise NotImplementedError

    @classmethod
    def _from_checkpoint(cls, state: Any, note: dict[str, Any], **callbacks: Any) -> Any:
        """The inverse of `_checkpoint`. The note is empty if a C++ program wrote the file."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint that `sacpp.load` and C++ can open, replacing `path` atomically."""
        state, note = self._checkpoint()
        _core.replace_file(os.fspath(path), state.to_bytes(json.dumps(note)))

    def __copy__(self: _Self) -> _Self:
        """A copy never shares its running state with the original."""
        return copy.deepcopy(self)


def _core_class(kind: str) -> Any:
    found = getattr(_core, kind, None)
    if not hasattr(found, "from_bytes") or not isinstance(found, type):
        raise ValueError(f"the checkpoint holds an unknown kind of object, {kind!r}")
    return found


def restore(data: bytes) -> Any:
    """The core object in a checkpoint. Stored pickles name this function: never move it."""
    return _core_class(_core.read_header(data)[0]).from_bytes(data)


def load(path: str | os.PathLike[str], **callbacks: Any) -> Any:
    """Open a checkpoint. It holds no code, so a learner's callbacks are given again by name."""
    data = Path(path).read_bytes()
    kind, note = _core.read_header(data)
    state = _core_class(kind).from_bytes(data)
    return getattr(sacpp, kind)._from_checkpoint(state, json.loads(note or "{}"), **callbacks)
