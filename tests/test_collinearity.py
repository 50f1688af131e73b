"""A column is dropped when what is its own lies within its rounding, and not before."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sacpp
from streams import (
    LOG_LINKS,
    assert_same,
    distance,
    every_regression,
    make,
    part,
    rows_for,
    stream,
    unmixed_errors,
)

YEAR = 365 * 86400


def response(kind, signal, rng):
    if kind is sacpp.LogisticRegression:
        return (rng.logistic(size=len(signal)) < signal).astype(float)
    if kind in LOG_LINKS:
        return rng.gamma(4, np.exp(np.tanh(signal / 4)))
    return signal + rng.normal(size=len(signal))


def times(kind, n, seed=0):
    """X, y, the same model in well-conditioned columns, and how their coefficients map to X's."""
    rng = np.random.default_rng(seed)
    start, other = 1.7e9 + YEAR * rng.random(n), rng.normal(size=n)
    end = start + rng.exponential(10, n)
    y = response(kind, 0.2 * (end - start) - 2 + other, rng)
    back = np.array([[1, -1.7e9, 0, 0], [0, 1, -1, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    return np.c_[start, end, other], y, np.c_[start - 1.7e9, end - start, other], back


def cubic(kind, n, seed=0):
    rng = np.random.default_rng(seed)
    year, powers = rng.integers(2012, 2021, (n, 1)).astype(float), np.arange(1, 4)
    easy = (year - 2016) ** powers
    back = np.zeros((4, 4))
    for k in range(4):
        back[: k + 1, k] = np.polynomial.polynomial.polypow([-2016, 1], k)
    return year**powers, response(kind, easy @ [-0.8, 0.05, 0.08], rng), easy, back


def temperatures(kind, n, dtype=np.float32):
    X, y = rows_for(kind, n, d=2)
    celsius = (15 + 8 * X[:, 0]).astype(dtype)
    return {"c": celsius, "f": celsius * dtype(1.8) + dtype(32), "z": X[:, 1]}, y


def assert_drops(name, read):
    with pytest.warns(sacpp.IdentifiabilityWarning, match=f"^'{name}': constant, or explained"):
        return read()


designs = pytest.mark.parametrize("design", [times, cubic])


@every_regression
@designs
@pytest.mark.parametrize("n", [400, 30_000])
def test_an_ill_conditioned_fit_is_that_of_easy_columns(kind, design, n):
    X, y, easy, back = design(kind, n)
    model, right = make(kind).fit(X, y), make(kind).fit(easy, y)
    assert np.all(np.abs(model.estimate_ - back @ right.estimate_) < 1e-3 * model.std_error_)
    shared = np.count_nonzero(back, axis=1) == 1
    assert_allclose(model.std_error_[shared], right.std_error_[shared], rtol=1e-3)


@designs
@pytest.mark.parametrize("n", [400, 30_000])
def test_every_error_of_an_ill_conditioned_logistic_fit(design, n):
    X, y, easy, back = design(sacpp.LogisticRegression, n)
    p = sacpp.LogisticRegression().fit(easy, y).predict_proba(easy)[:, 1]
    r = np.linalg.qr(np.c_[np.ones(n), easy] * np.sqrt(p * (1 - p))[:, None], mode="r")
    model = make(sacpp.LogisticRegression, cov_type="classical").fit(X, y)
    assert_allclose(model.std_error_, np.linalg.norm(back @ np.linalg.inv(r), axis=1), rtol=1e-4)


@every_regression
@designs
@pytest.mark.parametrize("order", ["shuffled", "sorted", "merged"])
def test_one_pass_over_ill_conditioned_rows(kind, design, order):
    data = design(kind, 100_000)[:2]
    if order != "shuffled":
        data = part(data, np.argsort(data[0][:, 0], kind="stable"))
    first, rest = part(data, slice(60_000)), part(data, slice(60_000, None))
    model = pickle.loads(pickle.dumps(stream(make(kind, reservoir_size=8192), first, 7000)))
    if order == "merged":
        model.merge(make(kind, reservoir_size=8192).partial_fit(*rest))
    else:
        assert_same(model.partial_fit(*rest), make(kind, reservoir_size=8192).partial_fit(*data))
    exact = kind().fit(*data)
    assert distance(model, exact) < 1
    assert_allclose(model.std_error_, exact.std_error_, rtol=0.2)


@every_regression
def test_columns_that_part_only_late_in_the_stream(kind):
    rng = np.random.default_rng(0)
    start, others = 1.7e9 + YEAR * rng.random(60_000), rng.normal(size=(60_000, 10))
    length = rng.exponential(10, 60_000) * (np.arange(60_000) > 40_000)
    data = np.c_[start, start + length, others], response(kind, 0.1 * length + others[:, 0], rng)
    assert distance(make(kind, reservoir_size=8192).partial_fit(*data), kind().fit(*data)) < 1


@pytest.mark.parametrize("penalty", [1e-3, 1e4])
@pytest.mark.parametrize("kind", [sacpp.LinearRegression, sacpp.LogisticRegression])
def test_a_penalty_is_on_the_raw_coefficients(kind, penalty):
    X, y, _, _ = times(kind, 5000)
    turn = np.array([[1, -1, 0], [1, 1, 0], [0, 0, np.sqrt(2)]]) / np.sqrt(2)  # It keeps |coef|.
    model, right = kind(penalty=penalty).fit(X, y), kind(penalty=penalty).fit(X @ turn, y)
    assert_allclose(model.coef_, turn @ right.coef_, rtol=1e-5)
    assert_allclose(model.std_error_[[0, 3]], right.std_error_[[0, 3]], rtol=1e-4)


def test_a_penalised_quantile_regression_of_ill_conditioned_rows():
    X, y, _, _ = times(sacpp.QuantileRegression, 5000)
    turn = np.array([[1, -1, 0], [1, 1, 0], [0, 0, np.sqrt(2)]]) / np.sqrt(2)
    model, right = (sacpp.QuantileRegression(penalty=1e4).fit(Z, y) for Z in (X, X @ turn))
    assert_allclose(model.coef_, turn @ right.coef_, rtol=1e-5)


@every_regression
@pytest.mark.parametrize("method", ["newton", "self-scaled"])
@pytest.mark.parametrize("n", [300, 20_000])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@unmixed_errors
def test_a_column_that_is_constant_but_for_rounding(kind, method, n, dtype):
    X, y = rows_for(kind, n, d=2)
    values = np.resize([dtype(0.3), np.nextafter(dtype(0.3), dtype(1))], n)
    wide = np.c_[values, X].astype(dtype)
    model = assert_drops("x0", lambda: make(kind, method).fit(wide, y))
    wide[:, 0] = values[0]
    right = assert_drops("x0", lambda: make(kind, method).fit(wide, y))
    assert model.coef_[0] == 0
    assert_allclose(model.estimate_, right.estimate_, rtol=1e-5)
    assert_allclose(model.std_error_, right.std_error_, rtol=1e-4)


def as_array(columns):
    return np.column_stack(list(columns.values())).astype(columns["c"].dtype)


CONTAINERS = {
    "array": as_array,
    "big-endian": lambda columns: as_array(columns).astype(columns["c"].dtype.newbyteorder()),
    "masked": lambda columns: np.ma.array(as_array(columns)),
    "list of arrays": lambda columns: list(as_array(columns)),
    "list of tuples": lambda columns: list(zip(*columns.values(), strict=True)),
    "objects": lambda columns: np.array(list(zip(*columns.values(), strict=True)), object),
    "records": lambda columns: np.rec.fromarrays(list(columns.values()), names=list(columns)),
    "dicts": lambda c: [dict(zip(c, row, strict=True)) for row in zip(*c.values(), strict=True)],
    "pandas": pd.DataFrame,
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "Arrow": pa.table,
}


@every_regression
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("container", CONTAINERS)
def test_celsius_beside_fahrenheit_in_a_narrow_type(kind, dtype, container):
    if (container, dtype) == ("polars", np.float16) and not hasattr(pl, "Float16"):
        pytest.skip("this polars has no float16")
    columns, y = temperatures(kind, 501, dtype)
    model = assert_drops("(f|x1)", lambda: kind().fit(CONTAINERS[container](columns), y))
    right = kind().fit(np.c_[columns["c"], columns["z"]], y)
    assert np.all(np.abs(np.delete(model.estimate_, 2) - right.estimate_) < 0.02 * right.std_error_)


@every_regression
def test_the_coarsest_type_lasts_through_chunks_merges_and_pickles(kind):
    columns, y = temperatures(kind, 70_000)
    frame = pd.DataFrame(columns)
    model = make(kind, reservoir_size=8192).partial_fit(frame[:2000].astype(float), y[:2000])
    narrow = make(kind, reservoir_size=8192).partial_fit(frame[2000:3000], y[2000:3000])
    model = pickle.loads(pickle.dumps(model.merge(narrow)))
    model.partial_fit(frame[3000:].astype(float), y[3000:])
    exact = assert_drops("f", lambda: make(kind).fit(frame[["z", "c", "f"]], y))
    right = kind().fit(frame[["z", "c"]], y)
    assert np.all(np.abs(exact.estimate_[:3] - right.estimate_) < 1e-3 * right.std_error_)
    streamed = assert_drops("f", lambda: model.estimate_)[[0, 3, 1]]
    assert np.all(np.abs(streamed - right.estimate_) < right.std_error_)
    assert_allclose(model.std_error_[[0, 3, 1]], right.std_error_, rtol=0.2)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "as_row", [np.asarray, list, tuple, pd.Series, lambda x: dict(enumerate(x))]
)
def test_single_rows_keep_their_type(dtype, as_row):
    columns, y = temperatures(sacpp.LinearRegression, 50, dtype)
    model = sacpp.LinearRegression().partial_fit(as_array(columns)[:1].astype(float), y[:1])
    for row, value in zip(as_array(columns)[1:], y[1:], strict=True):
        model.update(as_row(row), value)
    assert_drops("x?1", lambda: model.coef_)


@pytest.mark.parametrize("library", ["pandas", "polars", "Arrow"])
@pytest.mark.parametrize("n", [90, 600_000])
def test_a_column_with_missing_values_keeps_its_type(library, n):
    x = pd.array(np.resize(np.float32([0.3, 0.30000004, np.nan]), n), dtype="Float32")
    frame = CONTAINERS[library](pd.DataFrame({"x": x}))
    assert_drops("x", lambda: sacpp.LinearRegression(nan_policy="omit").fit(frame, np.arange(n)))


def test_a_refused_chunk_leaves_no_rounding():
    X, y, _, _ = times(sacpp.LinearRegression, 3000)
    model = sacpp.LinearRegression().partial_fit(X, y)
    for rows in (1, 3000):
        with pytest.raises(ValueError, match="NaN"):
            model.partial_fit(X[-rows:].astype(np.float32), np.r_[y[1:], np.nan][-rows:])
    assert_same(model, sacpp.LinearRegression().partial_fit(X, y))


@every_regression
@pytest.mark.parametrize(
    "case", ["years", "float16 years", "identifiers", "above rounding", "beside"]
)
def test_real_columns_of_a_narrow_type_stay(kind, case):
    rng = np.random.default_rng(0)
    k, z = rng.integers(0, 3, 2000), rng.normal(size=2000)
    X = {
        "years": np.c_[2018 + k, (2018 + k) ** 2].astype(np.float32),
        "float16 years": np.c_[2018 + k, z].astype(np.float16),
        "identifiers": np.c_[16_000_000 + k, z].astype(np.float32),
        "above rounding": np.c_[z, z + 2e-6 * k].astype(np.float32),
        "beside": pd.DataFrame({"a": z, "b": z + 1e-9 * k, "c": np.float32(rng.normal(size=2000))}),
    }[case]
    y = response(kind, k - 1.0, rng)
    assert_array_equal(kind().fit(X, y).estimate_, kind().fit(X.astype(float), y).estimate_)


def test_the_self_scaled_method_keeps_whole_numbers():
    rng = np.random.default_rng(0)
    k = rng.integers(0, 2, (20_000, 1))
    y = k[:, 0] + rng.normal(size=20_000)
    model = sacpp.LinearRegression(method="averaged").fit(np.float16(2019 + k), y)
    assert_allclose(model.coef_, 1, atol=0.05)
