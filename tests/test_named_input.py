"""Whatever has column names or an index is matched by them, or refused with the cause."""

import sqlite3
from functools import partial

import dask.dataframe as dd
import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sacpp
from streams import assert_same, rows_for

X, Y = rows_for(sacpp.LinearRegression, 60, d=2)
FRAME = pd.DataFrame(X, columns=["a", "b"])


def database_rows(frame):
    database = sqlite3.connect(":memory:")
    frame.to_sql("rows", database, index=False)
    database.row_factory = sqlite3.Row
    rows = database.execute("select * from rows").fetchall()
    database.close()
    return rows


ROWS = {
    "dicts": lambda frame: frame.to_dict("records"),
    "series": lambda frame: [row for _, row in frame.iterrows()],
    "named tuples": lambda frame: list(frame.itertuples(index=False)),
    "records": lambda frame: list(frame.to_records(index=False)),
    "arrow structs": lambda frame: list(pa.record_batch(frame).to_struct_array()),
    "database rows": database_rows,
}
TABLES = ROWS | {
    "pandas": pd.DataFrame,
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "record batch": pa.record_batch,
    "narwhals": nw.from_native,
    "dask": partial(dd.from_pandas, npartitions=3),
    "structured": lambda frame: frame.to_records(index=False),
}


@pytest.mark.parametrize("table", TABLES)
def test_a_table_is_matched_by_name(table):
    hold = TABLES[table]
    swapped = hold(FRAME[["b", "a"]])
    model = sacpp.LinearRegression().fit(hold(FRAME), Y)
    plain = sacpp.LinearRegression().fit(X, Y)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert_allclose(model.predict(swapped), plain.predict(X))
    assert model.score(swapped, Y) == pytest.approx(plain.score(X, Y))
    assert_same(model.partial_fit(swapped, Y), plain.partial_fit(X, Y))
    with pytest.raises(ValueError, match=r"missing \['b'\], unexpected \['c'\]"):
        model.predict(hold(FRAME.rename(columns={"b": "c"})))


@pytest.mark.parametrize("rows", ROWS)
def test_a_row_is_matched_by_name(rows):
    row = ROWS[rows](FRAME[["b", "a"]])[0]
    assert_same(sacpp.Mean().fit(FRAME).update(row), sacpp.Mean().fit(X).update(X[0]))


def test_a_series_indexed_by_numbers_is_matched_by_name():
    row = pd.Series([10.0, 20.0])
    assert sacpp.Mean().fit(pd.DataFrame({1: [20], 0: [10]})).update(row).mean_.tolist() == [20, 10]
    assert sacpp.Mean().update(row).update(row[::-1]).mean_.tolist() == [10, 20]
    with pytest.raises(ValueError, match=r"missing \[2\], unexpected \[0\]"):
        sacpp.Mean().fit(pd.DataFrame({1: [1], 2: [2]})).update(row)
    # Beside names that are text, pandas' default index names nothing.
    assert sacpp.Mean().fit(pd.DataFrame({"a": [0], "b": [0]})).update(row).mean_.tolist() == [
        5,
        10,
    ]


def test_a_series_is_not_taken_for_a_column_of_another_name():
    model = sacpp.Mean().fit(FRAME[["a"]]).partial_fit(FRAME["a"])
    with pytest.raises(ValueError, match=r"missing \['a'\], unexpected \['b'\]"):
        model.partial_fit(FRAME["b"])


def test_other_named_tables_are_refused():
    with pytest.raises(TypeError, match="columns cannot be read by name"):
        sacpp.Mean().fit(FRAME.to_dict("list"))


def test_a_name_that_stands_twice_is_refused():
    model = sacpp.Mean().fit(FRAME)
    twice = FRAME[["a", "b", "a"]]
    arrow = pa.record_batch([X[:, 0], X[:, 1], X[:, 0]], names=[*"aba"])
    for call, argument in [(model.fit, twice), (model.fit, arrow), (model.update, twice.iloc[0])]:
        with pytest.raises(ValueError, match=r"(?s)(unique|more than one).*'a'"):
            call(argument)


def test_a_labelled_start_in_another_order_is_refused():
    start = FRAME.mean()
    sacpp.Mean(method="sgd", theta0=start).fit(FRAME)
    with pytest.raises(ValueError, match=r"theta0 is labelled \['b', 'a'\]"):
        sacpp.Mean(method="sgd", theta0=start[::-1]).fit(FRAME)
    with pytest.raises(ValueError, match="theta0 is labelled"):
        sacpp.weiszfeld(FRAME, theta0=start[::-1])


INDEXES = {
    "default": pd.RangeIndex(60),
    "text": pd.Index([f"row {k}" for k in range(60)]),
    "dates": pd.date_range("2020", periods=60, tz="UTC"),
    "levels": pd.MultiIndex.from_product([range(6), [*"abcdefghij"]]),
    "repeated": pd.Index([*range(30)] * 2),
    "missing": pd.Index([np.nan, *range(59)]),
    "categories": pd.CategoricalIndex([*"abc"] * 20),
}


@pytest.mark.parametrize("index", INDEXES)
def test_the_same_labels_in_another_order_are_refused(index):
    frame, y = FRAME.set_axis(INDEXES[index]), pd.Series(Y, INDEXES[index])
    weights, sorted_y = y.abs(), y.sort_values()
    model = sacpp.LinearRegression().fit(frame, y, weights)
    classifier = sacpp.LogisticRegression().fit(frame, y > 0)
    for call in [
        lambda: model.fit(frame, sorted_y),
        lambda: model.fit(frame, sorted_y.to_frame()),
        lambda: model.fit(nw.from_native(frame), sorted_y),
        lambda: model.partial_fit(frame, y, weights.sort_values()),
        lambda: model.partial_fit(X, y, weights.sort_values()),
        lambda: model.score(frame, sorted_y),
        lambda: classifier.partial_fit(frame, sorted_y > 0, classes=[False, True]),
        lambda: classifier.score(frame, y > 0, weights.sort_values()),
        lambda: sacpp.Quantile().fit(y, sample_weight=weights.sort_values()),
        lambda: sacpp.weiszfeld(frame, weights.sort_values()),
        lambda: sacpp.theory.regression_constants(frame, sorted_y),
    ]:
        with pytest.raises(ValueError, match="same labels in another order"):
            call()
    assert_same(model, sacpp.LinearRegression().fit(X, Y, np.abs(Y)))


def test_indexes_that_lost_different_rows_are_refused():
    with pytest.raises(
        ValueError, match="shared labels on different rows: row 3 is 4 in one and 3"
    ):
        sacpp.LinearRegression().fit(FRAME.drop(3), pd.Series(Y).drop(40))


def test_indexes_that_do_not_disagree_are_paired_by_position():
    frame = FRAME.sample(40, random_state=0)
    y = Y[frame.index]
    expected = sacpp.LinearRegression().fit(frame.to_numpy(), y)
    for index in [None, frame.index.astype("Int64"), frame.index + 100, frame.index.astype(str)]:
        model = sacpp.LinearRegression().fit(frame, pd.Series(y, index))
        assert_array_equal(model.estimate_, expected.estimate_)
    assert sacpp.Mean().fit(FRAME, pd.Series(Y)[::-1]).n_samples_seen_ == 60  # y is ignored.


def test_an_xarray_is_matched_by_its_coordinates():
    xarray = pytest.importorskip("xarray")
    table, y = xarray.DataArray(FRAME, dims=["row", "column"]), xarray.DataArray(pd.Series(Y))
    model, plain = sacpp.LinearRegression().fit(table, y), sacpp.LinearRegression().fit(X, Y)
    for swapped in (table[:, ::-1], FRAME[["b", "a"]].to_xarray()):
        assert_allclose(model.predict(swapped), plain.predict(X))
    assert_same(model.update(table[0, ::-1], 1), plain.update(X[0], 1))
    with pytest.raises(ValueError, match="same labels in another order"):
        model.fit(table, y[::-1])
