"""Every type of column gives its numbers, its missing values or a refusal, at any length."""

import datetime as dt
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import sacpp
from sacpp._input import frames

LABELS = [1, 0, None, None, 1, 0, 1, 0]
X = np.array([[0.0], [1], [2], [3], [4], [5], [6], [7]])


def dictionary(values, **options):
    return pa.array(values).dictionary_encode(**options)


WITH_NULLS = {
    "arrow": pa.array,
    "arrow dictionary": dictionary,
    "null in the dictionary": partial(dictionary, null_encoding="encode"),
    "chunked dictionary": lambda values: pa.chunked_array([dictionary(values)]),
    "dictionary in a table": lambda values: pa.table({"y": dictionary(values)}),
    "dictionary in pandas": lambda v: pd.Series(pd.arrays.ArrowExtensionArray(dictionary(v))),
    "arrow scalars": lambda values: list(pa.array(values)),
    "polars": pl.Series,
    "pandas": pd.Series,
    "pandas objects": partial(pd.Series, dtype=object),
    "pandas array": pd.array,
    "nullable": lambda values: pd.Series(pd.array(values)),
    "categorical": pd.Categorical,
    "category": partial(pd.Series, dtype="category"),
    "NA in a list": lambda values: [pd.NA if value is None else value for value in values],
    "NaN in a list": lambda values: [np.nan if value is None else value for value in values],
    "masked": lambda v: np.ma.array([x or v[1] for x in v], mask=[x is None for x in v]),
}


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("classes", [(0, 1), (False, True), (3, 7), ("no", "yes"), (b"n", b"y")])
@pytest.mark.parametrize("container", WITH_NULLS)
def test_missing_labels_stay_missing(container, classes):
    y = WITH_NULLS[container]([None if k is None else classes[k] for k in LABELS])
    expected = sacpp.LogisticRegression(nan_policy="omit").fit(X, np.array(LABELS, float))
    model = sacpp.LogisticRegression(nan_policy="omit").fit(X, y)
    assert (model.n_omitted_, model.classes_.tolist()) == (2, list(classes))
    assert_allclose(model.estimate_, expected.estimate_)
    for call in (sacpp.LogisticRegression().fit, model.score):
        with pytest.raises(ValueError, match="NaN at row 2"):
            call(X, y)


CATEGORIES = ("category", "dictionary in a table", "dictionary in pandas")


@pytest.mark.parametrize("container", [name for name in WITH_NULLS if name not in CATEGORIES])
def test_missing_numbers_stay_missing(container):
    values = WITH_NULLS[container](LABELS)
    assert sacpp.Mean(nan_policy="omit").fit(values).n_omitted_ == 2
    assert sacpp.LinearRegression(nan_policy="omit").fit(X, values).n_omitted_ == 2
    with pytest.raises(ValueError, match=r"sample_weight.*(NaN|nan) at row 2"):
        sacpp.Mean().fit(X, sample_weight=values)


def test_missing_values_in_rows_stay_missing():
    model = sacpp.Mean(nan_policy="omit").update({"a": 1, "b": 2})
    model.update({"a": pd.NA, "b": 1}).update({"a": None, "b": 1})
    model.update(pd.Series({"a": None, "b": 1}, dtype="Int64"))
    model.partial_fit(list(np.ma.array([[1, 2], [9, 9]], mask=[[0, 0], [1, 0]])))
    model.partial_fit(pd.DataFrame({"a": pd.to_datetime([None]), "b": [9]}))
    assert (model.mean_.tolist(), model.n_omitted_) == ([1, 2], 5)


TIMES = [np.timedelta64(1, "h"), np.timedelta64(60, "ns"), np.datetime64(5, "ns")]
TIMES += [dt.timedelta(1), dt.date(2020, 1, 1), pd.Timestamp(2020, 1, 1), pd.Timedelta(5)]


@pytest.mark.parametrize("value", [*TIMES, pa.scalar(5, pa.duration("s")), np.complex64(1j), "1"])
def test_times_and_other_non_numbers_are_refused_in_every_container(value):
    model = sacpp.LinearRegression().fit(pd.DataFrame({"a": [1, 2, 4], "b": [0, 1, 0]}), [1, 2, 3])
    objects = np.array([[0.5, value]], dtype=object)
    for call in [
        lambda: model.update({"a": 0.5, "b": value}, 1),
        lambda: model.update((0.5, value), 1),
        lambda: model.update(pd.Series({"a": 0.5, "b": value}), 1),
        lambda: model.update({"a": 0.5, "b": 1}, value),
        lambda: model.partial_fit([[0.5, value]], [1]),
        lambda: model.partial_fit(objects, [1]),
        lambda: model.partial_fit(pd.DataFrame(objects, columns=["a", "b"], dtype=object), [1]),
        lambda: model.partial_fit(np.eye(2), objects[0]),
        lambda: model.partial_fit(np.eye(2), [1, 2], objects[0]),
        lambda: model.predict(objects),
        lambda: sacpp.weiszfeld(objects),
        lambda: sacpp.theory.regression_constants(objects, [1]),
    ]:
        with pytest.raises((TypeError, ValueError), match=r"must hold numbers|Complex data"):
            call()
    assert model.n_samples_seen_ == 3


def test_dates_in_a_frame_are_refused_by_the_theory_too():
    frame = pl.DataFrame({"x": [1.0, 2, 4], "when": [dt.date(2020, 1, day) for day in (1, 3, 4)]})
    with pytest.raises(TypeError, match="column 'when' must hold numbers"):
        sacpp.theory.regression_constants(frame, [1, 2, 3])


def in_pandas(dtype):
    return lambda values: pd.DataFrame({"v": pd.Series(values).astype(dtype), "w": 1.0})


def in_polars(dtype):
    return lambda values: pl.DataFrame({"v": pl.Series(values).cast(dtype), "w": 1.0})


def in_arrow(column):
    return lambda values: pa.table({"v": column(values), "w": np.ones(len(values))})


COLUMNS = {
    **{name: in_pandas(name) for name in [">f8", ">i4", "longdouble", "f2", "O", "UInt8"]},
    **{name: in_pandas(name) for name in ["Float32", "Sparse[float]", "int16[pyarrow]"]},
    "pandas decimal": lambda values: in_pandas(pd.ArrowDtype(pa.decimal128(22, 1)))(
        [Decimal(int(value)) for value in values]
    ),
    "Int128": in_polars(pl.Int128),
    "polars decimal": in_polars(pl.Decimal(20, 2)),
    "polars UInt8": in_polars(pl.UInt8),
    "arrow half": in_arrow(lambda values: values.astype("f2")),
    "arrow decimal": in_arrow(lambda values: pa.array(values).cast(pa.decimal128(22, 1))),
}


@pytest.mark.parametrize("rows", [100, 1500, 5000])
@pytest.mark.parametrize("column", COLUMNS)
def test_a_column_reads_the_same_at_any_length(column, rows, monkeypatch):
    monkeypatch.setattr(frames, "_LONG", 1200)
    monkeypatch.setattr(frames, "_WINDOW", 4000)
    values = np.arange(rows) % 7
    frame = COLUMNS[column](values)
    assert_allclose(sacpp.Mean().fit(frame).mean_, [values.mean(), 1])
    assert sacpp.Mean().fit(frame["v"]).mean_ == pytest.approx(values.mean())
    line = sacpp.LinearRegression().fit(values[:, None], frame["v"], frame["v"])
    assert line.coef_[0] == pytest.approx(1)


@pytest.mark.parametrize("column", [">f8", "longdouble", "Int128"])
def test_a_long_frame_of_a_rare_type(column):
    assert_allclose(sacpp.Mean().fit(COLUMNS[column](np.arange(70_000) % 7)).mean_, [3, 1])


@pytest.mark.parametrize("rows", [100, 70_000])
def test_large_integers_and_late_objects(rows):
    large = pa.table({"v": np.full(rows, 2**60 + 1)})
    assert sacpp.Mean().fit(large).mean_ == pytest.approx([2.0**60])
    late = pd.DataFrame({"v": pd.Series([None] * (rows - 1) + [2], dtype=object)})
    assert sacpp.Mean(nan_policy="omit").fit(late).mean_ == [2]
