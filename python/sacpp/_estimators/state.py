"""An estimator's link to its core object: its options, its rows, and its stored state."""

import threading
from collections.abc import Collection
from typing import Any, ClassVar, TypeAlias
from weakref import WeakValueDictionary

from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sacpp import _core
from sacpp._common.errors import UnavailableError
from sacpp._estimators.options import (
    OPTION_NAMES,
    can_change_in_place,
    change_options,
    listed_columns,
    native_options,
    python_options,
)
from sacpp._input.factors import cluster_ids
from sacpp._input.pairing import paired, with_named_columns
from sacpp._input.tables import Columns, check_start, columns_of, one_a_row
from sacpp._storage.checkpoint import Checkpointable

# What Python knows of a stream, and the core does not: the names of X's columns, whether X is flat,
# which columns are factors, which were named for y and the like, and the classes.
Note: TypeAlias = dict[str, Any]
# Some of y, sample_weight, offset and clusters.
Beside: TypeAlias = dict[str, Any]

_starting: "WeakValueDictionary[int, Any]" = WeakValueDictionary()


class Indirect:
    """Stands where rows cannot go straight to the core: it takes none of them."""

    @staticmethod
    def take_chunk(X: Any, y: Any, sample_weight: Any) -> bool:
        return False

    @staticmethod
    def take_row(x: Any, y: Any) -> bool:
        return False


class Stateful(Checkpointable, BaseEstimator):
    _kind: ClassVar[str]
    _takes_y: ClassVar[bool] = False
    _internal = frozenset({"_state", "_direct", "_known", "_warned_at", "_unchecked"})
    _direct: Any = Indirect  # The state, once plain arrays need no conversion to reach it.
    _known: Note
    _warned_at = -1
    _unchecked = False  # Whether the parameters may differ from the options of the state.

    def __setattr__(self, name: str, value: Any) -> None:
        """A new option is checked against the stream when that is next used."""
        super().__setattr__(name, value)
        if name in OPTION_NAMES and self._state is not None:
            self._doubt_options()

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        super().__setstate__(pickled)
        if self._state is not None:
            self._doubt_options()

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def _chunk(self, X: Any, beside: Beside, note: Note) -> Any:
        """Rows for the core. The first rows of a stream complete its note."""
        X, beside, named = with_named_columns(X, beside)
        given = {name: values for name, values in beside.items() if values is not None}
        if not self._takes_y:
            given.pop("y", None)
        if given and not isinstance(X, Columns):
            X, *values = paired(X=X, **given)
            given = dict(zip(given, values, strict=True))
        columns = X if isinstance(X, Columns) else self._columns(X, note, self._left_out(named))
        if "flat" not in note:
            if columns.width == 0:
                shape = f"shape=({columns.rows}, 0)"
                raise ValueError(f"X has 0 feature(s) ({shape}) while a minimum of 1 is required.")
            check_start(vars(self)["theta0"], columns.names)
            factors = [factor.position for factor in columns.factors]
            note |= {"flat": columns.flat, "named": named, "factors": factors}
            note["categorical"] = listed_columns(vars(self).get("categorical"))
        note["names"] = note.get("names") or columns.names
        return columns.chunk(
            y=self._response(given.get("y"), note),
            weights=one_a_row(given.get("sample_weight"), columns.rows),
            offset=one_a_row(given.get("offset"), columns.rows, "offset"),
            clusters=cluster_ids(given["clusters"]) if "clusters" in given else None,
        )

    def _left_out(self, named: dict[str, str]) -> set[str]:
        """Columns that arguments name leave X, but for a listed factor that gives the clusters."""
        factors = listed_columns(vars(self).get("categorical"))
        return {name for role, name in named.items() if role != "clusters" or name not in factors}

    def _columns(self, X: Any, note: Note, left_out: Collection[Any]) -> Columns:
        return columns_of(X, note.get("names"), None, left_out)

    def _response(self, y: Any, note: Note) -> NDArray[Any] | None:
        """y for the core. What it shows about the stream goes in `note`."""
        return None

    def _start(self, how: str, X: Any, beside: Beside, note: Note) -> Any:
        """Starts afresh, by the core's method `how`. Returns the chunk."""
        chunk = self._chunk(X, beside, note)
        if how == "fit" and not len(chunk):
            raise ValueError("X has 0 sample(s), but fit needs at least one row")
        state = self._new_state(note)
        try:
            getattr(state, how)(chunk)
        finally:
            # An interruption keeps the rows taken; an error leaves none.
            if state.n_samples_seen or state.n_omitted:
                self._adopt(state, note)
        return chunk

    def _take(self, how: str, X: Any, beside: Beside, first_note: Note | None = None) -> Any:
        """The same for the next rows of a stream, which may be its first."""
        if self._state is None:
            # Two threads with a first chunk each must not both start a stream.
            with _starting.setdefault(id(self), threading.RLock()):
                if self._state is None:
                    return self._start(how, X, beside, dict(first_note or {}))
        note = self._note()
        chunk = self._chunk(X, beside, note)
        getattr(self._current_state(), how)(chunk)
        self._known["names"] = note["names"]
        return chunk

    def _note(self) -> Note:
        if self._state is None:
            return {"categorical": listed_columns(vars(self).get("categorical"))}
        return dict(self._known)

    def _adopt(self, state: Any, note: Note) -> None:
        own = self.__dict__
        blank: Note = {"names": state.names or None, "flat": False, "named": {}, "categorical": []}
        own["_known"] = blank | note | {"factors": state.factors}
        own["_warned_at"] = -1
        own["_unchecked"] = can_change_in_place(own)
        own["_state"] = state
        own["_direct"] = Indirect if self._known["factors"] else state

    def _new_state(self, note: Note) -> Any:
        options = native_options(vars(self))
        if note.get("classes") is not None:
            options.classes = len(note["classes"])
        return _core.Estimator(self._kind, options, [str(name) for name in note.get("names") or ()])

    def _fitted_state(self) -> Any:
        if self._state is None:
            raise NotFittedError(f"this {self._kind} has seen no rows: call fit or partial_fit")
        return self._state

    def _doubt_options(self) -> None:
        self.__dict__.update(_unchecked=True, _direct=Indirect)

    def _current_state(self, reading: bool = False) -> Any:
        """The state under the options that `repr` shows, or an error if its rows needed others."""
        state = self._fitted_state()
        if self._unchecked:
            if listed_columns(vars(self).get("categorical")) != self._known["categorical"]:
                raise UnavailableError(
                    "categorical cannot change in the middle of a stream: call fit"
                )
            change_options(state, native_options(vars(self)), reading)
            warned_at = self._warned_at
            self._adopt(state, self._note())
            self._warned_at = warned_at
        return state

    def _state_to_save(self) -> Any:
        return self._new_state({}) if self._state is None else self._current_state(reading=True)

    @classmethod
    def _from_checkpoint(cls, state: Any, note: Note, **callbacks: Any) -> Any:
        if callbacks:
            raise TypeError(f"a {cls._kind} takes no callbacks, got {', '.join(callbacks)}")
        options = python_options(state.options, note.get("listed", False))
        options["categorical"] = note.get("categorical") or None
        estimator = cls(**{name: options[name] for name in cls._get_param_names()})
        if state.n_features:
            estimator._adopt(state, note)
        return estimator
