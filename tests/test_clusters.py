"""Cluster-robust errors: exact in `fit`, and near that in one pass."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

import sacpp
from streams import REGRESSIONS, assert_same, every_regression
from tables import X_COLUMNS, assert_near, every_family, policies, real, reference

TABLE = policies(sacpp.LinearRegression, 600)


def mean_error(values, clusters, weights=1):
    model = sm.WLS(np.asarray(values, float), np.ones(len(values)), weights)
    return model.fit(cov_type="cluster", cov_kwds={"groups": np.asarray(clusters)}).bse[0]


@every_family
@pytest.mark.parametrize("holders", [30, 9000])
def test_the_exact_errors_of_a_sampled_table(kind, holders):
    table = policies(kind, 20_000, holders=holders)
    model = kind(categorical=["car"], reservoir_size=2048)
    model.fit(table[[*X_COLUMNS, "y", "holder"]], "y", clusters="holder")
    groups = {"groups": table.holder.factorize()[0]}
    expected = reference(kind, table[X_COLUMNS], table.y, cov_type="cluster", cov_kwds=groups)
    assert_allclose(model.std_error_, expected.bse, rtol=2e-3)
    count = table.holder.nunique()
    assert_allclose(
        np.diff(model.conf_int())[:, 0], 2 * stats.t.ppf(0.975, count - 1) * model.std_error_
    )
    assert f"from {count:,} clusters" in str(model.summary())


@pytest.mark.parametrize("kind", [*REGRESSIONS, sacpp.GeometricMedian])
@pytest.mark.parametrize("by", [None, "holder", "age"])
@pytest.mark.parametrize("holders", [100, 20_000])
@pytest.mark.filterwarnings("ignore:.*due to streaming")
def test_one_pass(kind, by, holders):
    table = policies(kind, 100_000, holders=holders)
    table = table if by is None else table.sort_values(by, kind="stable")
    X = table[["age", "size", "region"] if kind in REGRESSIONS else ["y", "size"]]

    def part(verb, rows):
        model = kind(reservoir_size=16_384)
        return getattr(model, verb)(X[rows], table.y[rows], clusters=table.holder[rows])

    merged = pickle.loads(pickle.dumps(part("partial_fit", slice(60_000))))
    merged.merge(part("partial_fit", slice(60_000, None)))
    for model in (part("partial_fit", slice(None)), merged):
        assert_near(model, part("fit", slice(None)), 1.5, 0.2)


@pytest.mark.parametrize("holders", [50, 30_000])
def test_a_mean(holders):
    table = policies(sacpp.LinearRegression, 90_000, holders=holders)
    exact = sacpp.Mean().fit(table.y, sample_weight=table.weight, clusters=table.holder)
    assert_allclose(exact.std_error_, mean_error(table.y, table.holder, table.weight))
    halves = [
        sacpp.Mean().partial_fit(t.y, sample_weight=t.weight, clusters=t.holder)
        for t in (table[::2], table[1::2])
    ]
    once = pickle.loads(pickle.dumps(halves[0])).merge(halves[1])
    assert_allclose(once.std_error_, exact.std_error_, rtol=1e-9 if holders == 50 else 0.05)


@pytest.mark.parametrize("n", [20_000, 700_000])
def test_a_quantile(n):
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 2000, n)
    x = rng.normal(size=2000)[ids] + rng.normal(size=n)
    exact = sacpp.Quantile([0.5, 0.9]).fit(x, clusters=ids)
    shares = [mean_error(x <= value, ids) for value in exact.quantile_]
    half = stats.t.ppf(0.975, len(set(ids)) - 1) * np.outer(shares, [-1, 1])
    assert_allclose(exact.conf_int(), np.quantile(x, np.c_[[0.5, 0.9]] + half), atol=5e-3)
    once = pickle.loads(pickle.dumps(sacpp.Quantile([0.5, 0.9]).partial_fit(x, clusters=ids)))
    assert_allclose(once.std_error_, exact.std_error_, rtol=0.15)


def test_a_coin_tossed_for_each_user():
    ratings, rng, significant = real("dslabs", "movielens"), np.random.default_rng(0), []
    for _ in range(100):
        coin = rng.integers(0, 2, (ratings.userId.max() + 1, 1))[ratings.userId]
        model = sacpp.LinearRegression().fit(coin, ratings.rating, clusters=ratings.userId)
        significant.append(model.p_value_[1] < 0.05)
    assert np.mean(significant) < 0.15


@every_regression
def test_any_ids_of_the_same_clusters(kind):
    table = policies(kind, 600)
    X, text = table[["age", "size"]], table.holder.map("id {}".format)
    expected = kind().fit(X, table.y, clusters=table.holder).std_error_
    for ids in (
        text,
        text.tolist(),
        pl.Series(text),
        pa.array(text),
        text.astype("category"),
        table.holder + 2**62,
        table.holder / 8,
    ):
        assert_allclose(kind().fit(X, table.y, clusters=ids).std_error_, expected)


@pytest.mark.parametrize("ids", [TABLE.holder, TABLE.holder.astype(str)])
def test_a_null_id(ids):
    X, ids = TABLE[["age"]], ids.where(TABLE.index != 5)
    with pytest.raises(ValueError, match="clusters contains a null id at row 5"):
        sacpp.LinearRegression().fit(X, TABLE.y, clusters=ids)
    model = sacpp.LinearRegression(nan_policy="omit").fit(X, TABLE.y, clusters=ids)
    assert_same(
        model, sacpp.LinearRegression().fit(X.drop(5), TABLE.y.drop(5), clusters=ids.drop(5))
    )


@pytest.mark.parametrize("kind", [sacpp.Mean, sacpp.Quantile, sacpp.LinearRegression])
def test_one_cluster_shows_no_error(kind):
    with pytest.warns(sacpp.IdentifiabilityWarning, match="too few"):
        assert np.isinf(kind().fit(TABLE[["age"]], TABLE.y, clusters=np.ones(600)).std_error_).all()


@every_regression
@pytest.mark.parametrize("treated", [0, 7])
@pytest.mark.parametrize("hold", [float, "category"])
def test_a_treatment_of_one_cluster_shows_no_error(kind, treated, hold):
    table = policies(kind, 2000, holders=20)
    X = table[["size"]].assign(arm=((table.holder == 7) == bool(treated)).astype(int).astype(hold))
    with pytest.warns(sacpp.IdentifiabilityWarning, match="too few rows or clusters"):
        errors = kind().fit(X, table.y, clusters=table.holder).std_error_
    assert np.isinf(errors).tolist() == [not treated, False, True]
    assert np.isfinite(kind(cov_type="HC0").fit(X, table.y, clusters=table.holder).std_error_).all()


def test_a_factor_may_give_the_clusters_too():
    model = sacpp.LinearRegression(categorical=["car"], cov_type="HC0")
    model.fit(TABLE[["age", "car", "y"]], "y", clusters="car").predict(TABLE[["age", "car"]])
    assert len(model.estimate_) == 13
    on_dask = sacpp.dask.fit(
        clone(model), dd.from_pandas(TABLE[["age", "car", "y"]], 2), "y", clusters="car"
    )
    assert_allclose(on_dask.estimate_, model.estimate_)


def test_y_is_never_a_factor_of_its_own_model():
    model = sacpp.LogisticRegression(categorical=["region", "car"]).fit(
        TABLE[["region", "age"]].assign(car=TABLE.car > "c003"), "car"
    )
    assert model.feature_names_in_.tolist() == ["region", "age"]


def test_refusals():
    X, y, ids = TABLE[["age"]], TABLE.y, TABLE.holder
    for model, text in [
        (sacpp.LinearRegression(cov_type="serial"), "cov_type must be"),
        (sacpp.LinearRegression(method="sgd"), "takes no clusters with this method"),
        (sacpp.Covariance(), "takes no clusters"),
        (sacpp.LinearRegression().partial_fit(X, y), "came without clusters"),
    ]:
        with pytest.raises(ValueError, match=text):
            model.partial_fit(X, y, clusters=ids)
    with pytest.raises(ValueError, match="another order"):
        sacpp.Mean().fit(X, clusters=ids.sort_values())
    with pytest.raises(ValueError, match="clusters has 3 rows"):
        sacpp.Mean().fit(X, clusters=pd.Series([1, 2, 3]))


def test_two_way_clusters_are_refused_by_name():
    table = pd.DataFrame(np.random.default_rng(0).integers(9, size=(50, 4)), columns=list("abxy"))
    for clusters in (["a", "b"], table[["a", "b"]]):
        with pytest.raises(ValueError, match=r"lustering is one-way"):
            sacpp.LinearRegression().fit(table, "y", clusters=clusters)
