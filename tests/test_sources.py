"""The exact fit from files, queries, functions and Dask is that of the table in memory."""

import pickle

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sacpp
from streams import assert_same, every_regression
from tables import X_COLUMNS, assert_near, policies

COLUMNS = [*X_COLUMNS, "y", "exposure", "holder"]
OPTIONS = {"categorical": ["region", "car"], "reservoir_size": 8192}
SCANS = {
    "polars parquet": lambda path: pl.scan_parquet(path / "t.parquet"),
    "polars csv": lambda path: pl.scan_csv(path / "t.csv"),
    "arrow parquet": lambda path: pyarrow.dataset.dataset(path / "t.parquet"),
    "arrow csv": lambda path: pyarrow.dataset.dataset(path / "t.csv", format="csv"),
    "duckdb parquet": lambda path: duckdb.read_parquet(str(path / "t.parquet")),
    "duckdb csv": lambda path: duckdb.read_csv(str(path / "t.csv")),
    "function": lambda path: lambda: pd.read_csv(path / "t.csv", chunksize=7000),
}


def table_for(kind, n=50_000):
    return policies(kind, n)[COLUMNS].astype({"region": str})


def in_chunks(table, size=9000):
    return lambda: (table[first : first + size] for first in range(0, len(table), size))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    path, table = tmp_path_factory.mktemp("files"), table_for(sacpp.PoissonRegression)
    table.to_parquet(path / "t.parquet", row_group_size=12_000)
    table.to_csv(path / "t.csv", index=False)
    return path, table


@pytest.mark.parametrize("scan", SCANS.values(), ids=SCANS)
def test_every_library(scan, files):
    path, table = files
    named = {"y": "y", "offset": "exposure", "clusters": "holder"}
    model = sacpp.PoissonRegression(**OPTIONS).fit(scan(path), **named)
    assert_near(model, sacpp.PoissonRegression(**OPTIONS).fit(table, **named), 0.001, 0.003)
    assert model.n_passes_ in (2, 3)
    assert model.feature_names_in_.tolist() == X_COLUMNS
    once = sacpp.PoissonRegression(**OPTIONS).partial_fit(scan(path), **named)
    assert_near(once, sacpp.PoissonRegression(**OPTIONS).partial_fit(table, **named), 1e-6, 1e-6)
    assert once.n_passes_ == 1


@every_regression
@pytest.mark.parametrize("by", [None, "y", "car"])
def test_any_row_order(kind, by):
    table = table_for(kind, 140_000).drop(columns="holder")
    exact = kind(**OPTIONS).fit(table, "y", offset="exposure")
    table = table if by is None else table.sort_values(by, kind="stable")
    model = kind(**OPTIONS).fit(in_chunks(table), "y", offset="exposure")
    assert_near(model, exact, 0.01, 0.6 if kind is sacpp.QuantileRegression else 0.003)
    assert_allclose(model.deviance_, exact.deviance_, rtol=1e-9)
    assert model.n_passes_ <= (3 if by is None else 5)


@pytest.mark.parametrize(
    "kind", [sacpp.Mean, sacpp.Covariance, sacpp.Quantile, sacpp.GeometricMedian]
)
@pytest.mark.parametrize("on_dask", [False, True])
def test_the_other_estimators(kind, on_dask):
    table = pd.DataFrame(np.random.default_rng(0).lognormal(size=(600_000, 2)), columns=["a", "b"])
    ordered = table.sort_values("a", ignore_index=True)
    model = (
        sacpp.dask.fit(kind(), dd.from_pandas(ordered, 5))
        if on_dask
        else kind().fit(in_chunks(ordered, 70_000))
    )
    assert_allclose(model.estimate_, kind().fit(table).estimate_, rtol=1e-9)
    assert model.n_passes_ <= 4
    if kind is sacpp.Quantile:
        assert_array_equal(model.estimate_, np.quantile(table, 0.5, axis=0, method="inverted_cdf"))
    if kind is sacpp.GeometricMedian:
        gaps = table.to_numpy() - model.estimate_
        assert_allclose((gaps / np.linalg.norm(gaps, axis=1, keepdims=True)).mean(0), 0, atol=1e-9)


@every_regression
@pytest.mark.parametrize("errors", [{"clusters": "holder"}, {"sample_weight": "holder"}])
def test_on_dask(kind, errors):
    table = table_for(kind, 140_000 if kind is sacpp.QuantileRegression else 40_000).sort_values(
        "car", ignore_index=True
    )
    named = {"y": "y", "offset": "exposure"} | errors
    exact = kind(**OPTIONS).fit(table, **named)
    model = sacpp.dask.fit(kind(**OPTIONS), dd.from_pandas(table, 3), **named)
    assert_near(model, exact, 0.01, 0.6 if kind is sacpp.QuantileRegression else 0.003)
    assert_allclose(model.predict(table[:9]), exact.predict(table[:9]), atol=1e-3)


def test_serial_errors_follow_the_order_of_the_source():
    table = table_for(sacpp.LogisticRegression).sort_values("holder").drop(columns="holder")
    model, exact = (
        sacpp.LogisticRegression(**OPTIONS, cov_type="serial").fit(X, "y")
        for X in (in_chunks(table), table)
    )
    assert_near(model, exact, 0.001, 0.003)


def test_classes_that_come_late():
    table = table_for(sacpp.LinearRegression, 30_000)
    table = table.assign(
        y=np.array(["low", "middle", "top"])[np.digitize(table.y, [0, 1])]
    ).sort_values("y")
    model = sacpp.LogisticRegression(**OPTIONS).fit(in_chunks(table), "y")
    assert_near(model, sacpp.LogisticRegression(**OPTIONS).fit(table, "y"), 0.01)


def test_an_enum_of_duckdb_keeps_its_order():
    query = "select (['b', 'a'])[range % 2 + 1]::enum('b', 'a') f, range y from range(20)"
    assert sacpp.LinearRegression().fit(duckdb.sql(query), "y").estimate_names_ == [
        "intercept",
        "f[a]",
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table[:-1],
        lambda table: table.assign(age=table.age + (table.index == 77) * 1e-9),
        lambda table: table.assign(y=np.roll(table.y, 1)),
        lambda table: table.assign(car=np.roll(table.car, 1)),
        lambda table: table.assign(car="van"),
    ],
)
def test_a_source_that_changes_is_an_error(change, files):
    table = files[1]
    model = sacpp.PoissonRegression(**OPTIONS).fit(table[:900], "y")
    before, versions = pickle.dumps(model), iter([table, change(table)])
    with pytest.raises(ValueError, match="changed between passes"):
        model.fit(lambda: [next(versions)], "y")
    assert pickle.dumps(model) == before


def test_a_source_may_shuffle_its_rows_between_passes(files):
    table, rng = files[1], np.random.default_rng(0)
    model = sacpp.PoissonRegression(**OPTIONS).fit(
        lambda: [table.sample(frac=1, random_state=rng)], "y"
    )
    assert_near(model, sacpp.PoissonRegression(**OPTIONS).fit(table, "y"))


def test_an_iterator_is_read_once(files, capsys):
    table = files[1]
    with pytest.raises(TypeError, match="cannot be read again"):
        sacpp.PoissonRegression(**OPTIONS).fit(in_chunks(table)(), "y")
    model = sacpp.PoissonRegression(**OPTIONS).partial_fit(in_chunks(table)(), "y", progress=True)
    assert_same(model, sacpp.PoissonRegression(**OPTIONS).partial_fit(table, "y"))
    assert "pass 1" in capsys.readouterr().err


def test_chunks_of_arrays():
    X, y = np.random.default_rng(0).normal(size=(90, 2)), np.arange(90.0)
    model = sacpp.LinearRegression().fit(lambda: zip(np.split(X, 3), np.split(y, 3), strict=True))
    assert_same(model, sacpp.LinearRegression().fit(X, y))


@pytest.mark.parametrize("restarts", [True, False])
def test_a_bad_row_loses_nothing(restarts, files):
    table = files[1]
    source = in_chunks(table.assign(age=table.age.where(table.index != 20_000)))
    model = sacpp.PoissonRegression(**OPTIONS).partial_fit(table[:900], "y")
    with pytest.raises(ValueError, match=r"starts at row 18,000: .*NaN at row 2000, column 'age'"):
        model.partial_fit(source if restarts else source(), "y")
    assert model.n_samples_seen_ == (900 if restarts else 18_900)


def test_refusals(files):
    model, source = sacpp.PoissonRegression(**OPTIONS), in_chunks(files[1])
    with pytest.raises(TypeError, match="y must name one of its columns"):
        model.fit(source, files[1].y)
    with pytest.raises(ValueError, match="y is 'claims', but X has only"):
        model.fit(source, "claims")
    with pytest.raises(ValueError, match="no rows"):
        model.fit(lambda: [], "y")
