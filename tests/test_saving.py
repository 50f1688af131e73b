"""Checkpoints and pickles keep any names and labels, and pickles name nothing private."""

import datetime as dt
import enum
import json
import pickle
import pickletools
import uuid
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal

import sacpp
from sacpp import _core
from stored_objects import OBJECTS
from streams import assert_same, every_estimator, rows_for

X, Y = rows_for(sacpp.LogisticRegression, 80, d=2)


class Colour(enum.Enum):
    BLUE, RED = "b", "r"


class Size(enum.IntEnum):
    SMALL, LARGE = 3, 5


class Side(str, enum.Enum):
    LEFT, RIGHT = "left", "right"


@dataclass(frozen=True)
class Sensor:
    number: int


def objects(*values):
    return pd.Index(values, dtype=object, tupleize_cols=False)


PAIRS = {
    "timestamps": pd.to_datetime(["2020-01-01 00:00:00.000000001", "2021-01-01 00:00:00.0"]),
    "zoned": pd.date_range("2020-10-25", periods=2, tz="Europe/Paris"),
    "offset": pd.date_range("2020", periods=2, tz=dt.timezone(dt.timedelta(hours=-5.5))),
    "utc": pd.date_range("2020", periods=2, tz="UTC"),
    "durations": pd.to_timedelta([1, 2], "h"),
    "periods": pd.period_range("2020-01", periods=2, freq="M"),
    "intervals": pd.interval_range(0, 2),
    "dated intervals": pd.interval_range(pd.Timestamp("2020"), periods=2),
    "levels": pd.MultiIndex.from_tuples([("a", 1), ("b", 2)]),
    "nested": objects(("a", (1, pd.Timestamp("2020"))), ("b", None)),
    "numpy integers": objects(np.int64(3), np.uint8(4)),
    "numpy dates": objects(np.datetime64("2020-01-01"), np.datetime64("2020-01-02")),
    "huge integers": objects(2**70, 2**70 + 1),
    "booleans": pd.Index([False, True]),
    "bytes": objects(b"\0", b"\xff\0"),
    "text": pd.Index(["$", "é\n\"'"]),
    "dates": objects(dt.date(2020, 1, 1), dt.date(2020, 1, 2)),
    "datetimes": objects(dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 2, 3, 4, 5, 6)),
    "times": objects(dt.time(1), dt.time(2)),
    "timedeltas": objects(dt.timedelta(1), dt.timedelta(2, 3, 4)),
    "decimals": objects(Decimal("2.5"), Decimal("3.10")),
    "fractions": objects(Fraction(1, 3), Fraction(2, 3)),
    "uuids": objects(uuid.UUID(int=1), uuid.UUID(int=2)),
    "mixed": objects(1, "a"),
}
OWN_PAIRS = {
    "enum": objects(*Colour),
    "int enum": objects(*Size),
    "text enum": objects(*Side),
    "objects": objects(Sensor(1), Sensor(2)),
    "objects in tuples": objects((Sensor(1), 1), (Sensor(2), 1)),
}
ODD_NAMES = {
    "floats": pd.Index([0.1, np.inf]),
    "NaN": pd.Index([1.5, np.nan]),
    "None": objects("a", None),
    "NA": objects("a", pd.NA),
    "NaT": pd.to_datetime(["2020", None]),
    "sets": objects(frozenset("ab"), frozenset()),
    "complex": pd.Index([1j, 2j]),
}


def resumed(model, folder):
    """The model after a checkpoint, after two, and after a pickle."""
    model.save(folder / "first")
    json.loads(_core.read_header((folder / "first").read_bytes())[1], parse_constant=pytest.fail)
    sacpp.load(folder / "first").save(folder / "second")
    return *map(sacpp.load, [folder / "first", folder / "second"]), pickle.loads(
        pickle.dumps(model)
    )


@pytest.mark.parametrize("names", [*PAIRS, *OWN_PAIRS, *ODD_NAMES])
def test_column_names_of_any_type(names, tmp_path):
    frame = pd.DataFrame(X, columns=(PAIRS | OWN_PAIRS | ODD_NAMES)[names])
    model = sacpp.Mean().fit(frame)
    expected = sacpp.Mean().fit(X).partial_fit(X).update(X[0]).merge(sacpp.Mean().fit(X))
    for twin in resumed(model, tmp_path):
        assert names.endswith(" enum") or twin.summary().names == model.summary().names
        twin.partial_fit(frame.iloc[:, ::-1]).update(frame.iloc[0, ::-1]).merge(model)
        assert_same(twin, expected)
        assert sacpp.Mean().fit(frame).merge(twin).n_samples_seen_ == 321
        with pytest.raises(ValueError, match="other columns"):
            twin.partial_fit(frame.set_axis(["p", "q"], axis=1))


@pytest.mark.parametrize("labels", [*PAIRS, *OWN_PAIRS])
@pytest.mark.parametrize("dtype", [None, "category"])
def test_labels_of_any_type(labels, dtype, tmp_path):
    classes = (PAIRS | OWN_PAIRS)[labels].to_flat_index()
    y = pd.Series(classes.take(Y.astype(int)), dtype=dtype)
    model, plain = sacpp.LogisticRegression().fit(X, y), sacpp.LogisticRegression().fit(X, Y)
    predicted = classes.take(plain.predict(X).astype(int))
    assert pd.Series(model.predict(X)).tolist() == pd.Series(predicted).tolist()
    *loaded, unpickled = resumed(model, tmp_path)
    for twin in [unpickled] + loaded * (labels in PAIRS):
        assert_array_equal(twin.classes_, model.classes_, strict=True)
        assert repr(twin.classes_) == repr(model.classes_)
    for twin in [unpickled, *loaded]:
        assert twin.score(X, y) == plain.score(X, Y)
        twin.partial_fit(X, y, classes=y.unique()).merge(model)
        assert_same(twin, sacpp.LogisticRegression().fit(X, Y).partial_fit(X, Y).merge(plain))


@pytest.mark.parametrize("dtype", ["S3", "U3", "i1", "u8", "f2", "g", ">i4", "M8[ns]", "m8[h]"])
def test_labels_keep_their_dtype(dtype, tmp_path):
    y = (Y.astype(int) + 2).astype(dtype)
    model = sacpp.LogisticRegression().fit(X, y)
    for twin in resumed(model, tmp_path):
        assert_array_equal(twin.predict(X), model.predict(X), strict=True)
        assert twin.partial_fit(X, y).n_samples_seen_ == 160


@pytest.mark.parametrize("note", ['{"names": [{"$": "os.system", "parts": ["x"]}]}', "[1]", "{"])
def test_a_note_that_is_not_one_is_refused(note, tmp_path):
    (tmp_path / "state").write_bytes(sacpp.Mean().fit(X)._state.to_bytes(note))
    with pytest.raises(ValueError, match="note cannot be read"):
        sacpp.load(tmp_path / "state")


def private_words(item):
    """The private modules, classes and attributes that its pickle names."""
    words = {word for _, word, _ in pickletools.genops(pickle.dumps(item)) if isinstance(word, str)}
    return {word for word in words if word.startswith(("sacpp._", "sacpp.theory._", "_"))} - {
        "_reconstruct",  # NumPy's.
        "_frombuffer",
        "__dict__",
    }


@every_estimator
def test_a_pickled_estimator_names_nothing_private(kind):
    model = kind(method="averaged", step=sacpp.PowerStep(0.1, 0.6))
    assert private_words(model) == set()
    assert private_words(kind().fit(*rows_for(kind, 50))) == set()


@pytest.mark.parametrize("name", [name for name in OBJECTS if name != "references"])
def test_no_other_pickle_names_anything_private(name):
    assert private_words(OBJECTS[name][0]()) <= {"_sklearn_version"}


def test_every_public_name_is_pickled_as_such():
    for module in (sacpp, sacpp.fields, sacpp.theory):
        items = [getattr(module, name) for name in module.__all__]
        assert {item.__module__ for item in items if callable(item)} == {module.__name__}


def test_a_pickle_keeps_what_users_and_scikit_learn_set():
    with sklearn.config_context(enable_metadata_routing=True):
        model = sacpp.LinearRegression().set_fit_request(sample_weight="w").fit(X, Y)
        model.owner, model._mark = "me", 3
        twin = pickle.loads(pickle.dumps(model))
        assert (twin.owner, twin._mark) == ("me", 3)
        assert twin.get_metadata_routing().fit.requests["sample_weight"] == "w"
