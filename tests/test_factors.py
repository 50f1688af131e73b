"""Factors and sparse input give the fit of their dummies, however they are held and arrive."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import sacpp
from streams import assert_same, every_regression, stream
from tables import X_COLUMNS, assert_near, dummies, policies, real

Linear = sacpp.LinearRegression
TABLE = policies(Linear, 500)
CARS = TABLE[["age", "car"]]
ROWS = [{"age": age, "car": car} for age, car in CARS.to_numpy()]
HOLDERS = {
    "text": (CARS, ["car"]),
    "objects": (CARS.astype({"car": object}), "car"),
    "category": (CARS.astype({"car": "category"}), None),
    "polars text": (pl.from_pandas(CARS), [1]),
    "polars categorical": (pl.from_pandas(CARS).cast({"car": pl.Categorical}), None),
    "polars enum": (
        pl.from_pandas(CARS).cast({"car": pl.Enum(["unused", *sorted(set(CARS.car))])}),
        None,
    ),
    "arrow text": (pa.table(CARS), [-1]),
    "arrow dictionaries": (
        pa.table(
            {
                "age": CARS.age,
                "car": pa.chunked_array(
                    [
                        pa.array(part).dictionary_encode()
                        for part in (CARS.car[:7].tolist(), CARS.car[7:].tolist())
                    ]
                ),
            }
        ),
        None,
    ),
    "array": (CARS.to_numpy(), [1]),
    "lists": (CARS.to_numpy().tolist(), [1]),
    "dicts": (ROWS, ["car"]),
    "records": (CARS.to_records(index=False), ["car"]),
}


@pytest.mark.parametrize(("X", "categorical"), HOLDERS.values(), ids=HOLDERS)
def test_however_a_factor_is_held(X, categorical):
    model, expected = (
        Linear(categorical=categorical).fit(X, TABLE.y),
        Linear().fit(dummies(CARS), TABLE.y),
    )
    assert_allclose(model.estimate_, expected.estimate_)
    assert_allclose(model.std_error_, expected.std_error_)
    assert_allclose(model.predict(X), expected.predict(dummies(CARS)))
    assert model.n_features_in_ == 2
    assert model.coef_.shape == (12,)
    assert model.estimate_names_[2].endswith("[c001]")


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("levels", "names"),
    [
        ([10, 9, -1], ["9", "10"]),
        ([10.0, 2.5, 9.0], ["9", "10"]),
        ([2**60 + 1, 2**60, 0], [str(2**60), str(2**60 + 1)]),
        ([True, False, True], ["True"]),
        (list(pd.to_datetime(["2021-01-02", "2020-05-06", "2021-01-02"]).date), ["2021-01-02"]),
    ],
)
def test_levels_are_sorted_by_value(library, levels, names):
    model = Linear(categorical=["f"]).fit(library({"f": levels * 9}), TABLE.y[:27].to_numpy())
    assert model.estimate_names_ == ["intercept", *(f"f[{name}]" for name in names)]


@every_regression
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array, sparse.coo_matrix])
def test_dummies_that_users_made(kind, hold):
    table = policies(kind, 40_000, cars=40)
    X, small = hold(dummies(table[X_COLUMNS]).to_numpy()), {"reservoir_size": 16_384}
    exact = kind(categorical=["car"], **small).fit(table[X_COLUMNS], table.y)
    model = kind(**small).fit(X, table.y)
    kinked = kind is sacpp.QuantileRegression  # A level's median need not be unique.
    assert_allclose(model.deviance_, exact.deviance_, rtol=1e-10)
    assert np.max(np.abs(model.estimate_ - exact.estimate_) / exact.std_error_) < (
        0.05 if kinked else 1e-3
    )
    assert_allclose(model.std_error_, exact.std_error_, rtol=0.01)
    assert_allclose(
        model.predict_conf_int(X)[:99], exact.predict_conf_int(table[X_COLUMNS][:99]), atol=0.01
    )
    once = kind(**small).partial_fit(X, table.y)
    assert np.max(np.abs(once.estimate_ - exact.estimate_) / exact.std_error_) < (
        1.5 if kinked else 0.2
    )
    assert_allclose(once.std_error_, exact.std_error_, rtol=0.4 if kinked else 0.1)


@every_regression
@pytest.mark.parametrize("by", [None, "car", "region"])
@pytest.mark.filterwarnings("ignore:.*due to streaming")
def test_levels_arrive_in_any_chunk_or_shard(kind, by):
    table = policies(kind, 60_000, cars=20)
    table = table if by is None else table.sort_values(by, ascending=False, kind="stable")
    data, options = (table[X_COLUMNS], table.y), {"categorical": ["car"], "reservoir_size": 8192}
    exact, whole = kind(**options).fit(*data), kind(**options).partial_fit(*data)
    first = pickle.loads(pickle.dumps(stream(kind(**options), [c[:33_000] for c in data], 7000)))
    rest = [column[33_000:] for column in data]
    merged = kind(**options).partial_fit(*rest).merge(first)
    assert_same(first.partial_fit(*rest), whole)
    assert_same(kind(**options, n_jobs=2).partial_fit(*data), whole)
    for model in (whole, merged):
        assert_near(model, exact, *((3, 1.2) if kind is sacpp.QuantileRegression else (0.5, 0.12)))


def test_rows_one_at_a_time_and_a_checkpoint(tmp_path):
    model = Linear(categorical=["car"])
    for row, y in zip(ROWS, TABLE.y, strict=True):
        model.update(row, y)
    model.save(tmp_path / "state")
    loaded = sacpp.load(tmp_path / "state")
    assert loaded.categorical == ["car"]
    assert_same(loaded, Linear(categorical=["car"]).partial_fit(CARS, TABLE.y))
    with pytest.raises(sacpp.UnavailableError, match="categorical cannot change"):
        loaded.set_params(categorical=["age"]).predict(CARS)


@pytest.mark.filterwarnings("ignore:.*too few rows")
def test_a_factor_nested_in_another():
    X = CARS.assign(make=CARS.car > "c005")[["make", "car"]]
    with pytest.warns(
        sacpp.IdentifiabilityWarning, match=r"^'car\[c011\]': constant, or explained"
    ):
        model = Linear(categorical=["make", "car"]).fit(X, TABLE.y)
    assert_allclose(model.predict(X), TABLE.y.groupby(X.car).transform("mean"))


@every_regression
@pytest.mark.parametrize("verb", ["fit", "partial_fit"])
@pytest.mark.filterwarnings("ignore:.*due to streaming")
def test_a_factor_that_is_nested_in_the_early_rows_only(kind, verb):
    table = policies(kind, 60_000)
    late = np.arange(60_000) > 40_000
    # Early on, the make is just the commonest car. The rare cars come only then.
    car = np.where(table.car > "c008", np.where(late, "a", table.car), "z")
    X = table[["size"]].assign(make=np.where(late, table.age > 50, car == "z"), car=car)
    options = {"categorical": ["make", "car"]}
    model = getattr(kind(**options, reservoir_size=8192), verb)(X, table.y)
    kinked = kind is sacpp.QuantileRegression
    assert_near(
        model,
        kind(**options, reservoir_size=65_536).fit(X, table.y),
        3 if kinked else 0.5,
        1.2 if kinked else 0.2,
    )


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_null_level(library):
    X = library(CARS.assign(car=CARS.car.where(CARS.index != 3)))
    with pytest.raises(ValueError, match="null level at row 3, column 'car'"):
        Linear(categorical=["car"]).fit(X, TABLE.y)
    model = Linear(categorical=["car"], nan_policy="omit").fit(X, TABLE.y)
    assert_same(model, Linear(categorical=["car"]).fit(CARS.drop(3), TABLE.y.drop(3)))
    assert np.isnan(model.predict(X)).nonzero()[0].tolist() == [3]


@pytest.mark.parametrize(
    ("X", "error", "text"),
    [
        (CARS.assign(car=1), ValueError, "'car' is a factor whose type changed"),
        (CARS.astype({"age": "category"}), ValueError, "'age' is a factor, but was not"),
        (CARS.assign(car="new", age=[*[1.0] * 499, np.inf]), ValueError, "infinity at row 499"),
        (CARS.assign(car=[1, "a"] * 250), TypeError, "both numbers and text"),
    ],
)
def test_a_bad_chunk_changes_nothing(X, error, text):
    model = Linear(categorical=["car"]).partial_fit(CARS, TABLE.y)
    before = pickle.dumps(model)
    with pytest.raises(error, match=text):
        model.partial_fit(X, TABLE.y)
    assert pickle.dumps(model) == before


def test_refusals_name_their_cause():
    model = Linear(categorical=["car"]).fit(CARS, TABLE.y, (CARS.car != "c003") * 1.0)
    for level in ("van", "c003"):
        with pytest.raises(ValueError, match=f"level '{level}' at row 0, column 'car'"):
            model.predict(CARS.assign(car=level))
    with pytest.raises(TypeError, match=r"'car' must hold numbers.*categorical="):
        Linear().fit(CARS, TABLE.y)
    with pytest.raises(ValueError, match="categorical has 'cra'"):
        Linear(categorical=["cra"]).fit(CARS, TABLE.y)
    with pytest.raises(ValueError, match="'car' is a factor, which only the default method"):
        Linear(categorical=["car"], method="sgd").fit(CARS, TABLE.y)
    for rows, text in ((500, "an id is no factor"), (50_000, "at most 10000 coefficients")):
        with pytest.raises(ValueError, match=f"column 'id' .*{text}"):
            Linear(categorical=["id"]).fit(pd.DataFrame({"id": range(rows)}), np.ones(rows))


def test_a_level_stays_text_in_html():
    X = pd.DataFrame({"f": pd.Categorical(["<a>", "<script>"] * 250)})
    assert "f[&lt;script&gt;]" in Linear().fit(X, TABLE.y).summary()._repr_html_()


def test_a_sparse_matrix_is_left_as_it_was():
    X = sparse.csr_matrix(([1.0, 2.0, 3.0, 4.0], [1, 0, 1, 0], [0, 3, 4]), (2, 2))
    assert_array_equal(sacpp.Mean().fit(X).mean_, [3, 2])
    assert X.indices.tolist() == [1, 0, 1, 0]


def flight_dummies(flights, least):
    flights = flights[flights.groupby("dest").dest.transform("size") > least]
    return flights, dummies(
        flights[["sched_dep_time", "month", "day", "carrier", "origin", "dest"]]
    )


@pytest.mark.filterwarnings("ignore:.*due to streaming")
def test_the_median_delay_of_the_flights_in_one_pass():
    flights, X = flight_dummies(real("nycflights13", "flights").dropna(subset="arr_delay"), 200)
    exact = sacpp.QuantileRegression().fit(X, flights.arr_delay)
    model = sacpp.QuantileRegression().partial_fit(X, flights.arr_delay)
    low, high = model.conf_int().T
    assert np.mean((exact.estimate_ < low) | (exact.estimate_ > high)) <= 0.1
    assert np.max(np.abs(model.estimate_ - exact.estimate_) / model.std_error_) < 4
    assert np.min(model.std_error_ / exact.std_error_) > 0.8


@pytest.mark.filterwarnings("ignore:.*separated")
def test_the_cancellations_of_two_million_flights_in_one_pass():
    flights, X = flight_dummies(real("nycflights13", "flights"), 200)
    X, y = X.to_numpy(np.float32), flights.dep_time.isna().to_numpy()
    model = sacpp.LogisticRegression(cov_type="HC0")
    for _ in range(6):
        model.partial_fit(X, y)
    exact = sacpp.LogisticRegression(cov_type="HC0", weight_type="frequency").fit(X, y, 6)
    known = np.isfinite(exact.std_error_)
    assert_allclose(model.std_error_, exact.std_error_, rtol=0.1)
    assert np.max((np.abs(model.estimate_ - exact.estimate_) / exact.std_error_)[known]) < 0.5
