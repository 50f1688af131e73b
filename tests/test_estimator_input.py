"""Data as users hold it, and what is refused."""

import tracemalloc
from decimal import Decimal
from functools import partial
from operator import methodcaller
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

import sacpp
from sacpp._input import frames
from streams import assert_same, every_estimator, every_method, make, rows_for


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def misaligned(X):
    return np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape)


LAYOUTS = {
    "list": np.ndarray.tolist,
    **{name: methodcaller("astype", name) for name in ["f4", "f2", "i8", "i4", "i1", ">f8", "O"]},
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=-1)[::2, ::3],
    "sliced": lambda X: np.c_[X, np.full_like(X, np.nan)][:, :3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "misaligned": misaligned,
    "masked": np.ma.array,
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "Float32", 2: "int64[pyarrow]"}),
    "polars": lambda X: pl.DataFrame(X, orient="row").cast({"column_1": pl.Int16}),
}


@every_method
def test_every_layout_gives_the_same_result(kind, method):
    X, *y = rows_for(kind, 2500)
    X = X.round()
    expected = make(kind, method).fit(X, *y)
    for convert in LAYOUTS.values():
        model = make(kind, method).fit(convert(X), *y)
        assert_same(model, expected)
        if y:
            np.testing.assert_allclose(model.predict(convert(X)), expected.predict(X), atol=1e-12)


def test_booleans_decimals_and_missing_values_in_frames():
    expected = sacpp.Mean().fit([[1, 0.5, 1], [0, 2.5, 1]])
    columns = {"a": [True, None, False], "b": [Decimal("0.5"), 1, Decimal("2.5")], "c": [True] * 3}
    frames = [pd.DataFrame(columns), pd.DataFrame(columns).astype({"a": "boolean"})]
    for frame in [*frames, pl.DataFrame(columns, strict=False)]:
        assert_same(sacpp.Mean(nan_policy="omit").fit(frame), expected)
        with pytest.raises(ValueError, match="NaN at row 1, column 'a'"):
            sacpp.Mean().fit(frame)
    masked = np.ma.array([1, 99, 3], mask=[0, 1, 0])
    assert sacpp.Mean(nan_policy="omit").update(2).partial_fit(masked).mean_ == 2


@pytest.mark.parametrize(
    "layout", [np.asarray, *map(LAYOUTS.get, ["f4", "fortran", "pandas", "polars"])]
)
def test_tables_are_not_copied(layout):
    X, y = rows_for(sacpp.LinearRegression, 200_000)
    X = layout(X)
    sacpp.LinearRegression().fit(X, y)
    tracemalloc.start()
    sacpp.LinearRegression().fit(X, y).partial_fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 4


WINDOWED = {
    "float16": methodcaller("astype", "f2"),
    "nullable": LAYOUTS["nullable"],
    "polars chunks": lambda X: pl.concat(map(pl.DataFrame, np.array_split(X, 7)), rechunk=False),
    "arrow chunks": lambda X: pa.concat_tables(
        pa.table(dict(zip("abc", rows.T, strict=True))) for rows in np.array_split(X, 7)
    ),
}


@pytest.mark.parametrize("layout", WINDOWED)
def test_what_needs_converting_is_converted_a_window_at_a_time(layout, monkeypatch):
    X, y = rows_for(sacpp.LinearRegression, 200_000)
    X = X.round()
    held, expected = WINDOWED[layout](X), sacpp.LinearRegression().fit(X, y)
    lengths = []

    def spied(convert, *sizes):
        def spy(first, last):
            lengths.append(last - first)
            return convert(first, last)

        return windows(spy, *sizes)

    windows = frames._core.Windows
    monkeypatch.setattr(frames, "_WINDOW", 30_000)
    monkeypatch.setattr(frames, "_core", SimpleNamespace(Windows=spied))
    model = sacpp.LinearRegression(n_jobs=2).fit(held, y)
    assert_same(model, expected)
    np.testing.assert_allclose(model.predict(held), expected.predict(X), atol=1e-12)
    assert_same(*(make(sacpp.LinearRegression, "sgd").fit(rows, y) for rows in (held, X)))
    assert max(lengths) == 10_000


@pytest.mark.parametrize("hold", [partial(pd.Series, dtype="Int32"), pl.Series])
def test_a_missing_value_in_a_late_window_is_named_and_nothing_is_lost(hold):
    series = hold([1] * 1_100_000 + [None, 1])
    model = sacpp.Mean().fit([3.0, 5.0])
    with pytest.raises(ValueError, match="NaN at row 1100000"):
        model.partial_fit(series)
    assert (model.mean_, model.n_samples_seen_) == (4, 2)
    assert sacpp.Mean(nan_policy="omit").fit(series).n_samples_seen_ == 1_100_001


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
class TestFrames:
    def test_columns_are_matched_by_name(self, frame):
        X, y = rows_for(sacpp.LinearRegression, 50)
        named = dict(zip(["b", "<i>a</i>", "c"], X.T, strict=True))
        model = sacpp.LinearRegression().partial_fit(frame(named), y)
        model.partial_fit(frame(dict(sorted(named.items()))), y)
        model.update({name: named[name][0] for name in sorted(named)}, y[0])
        expected = sacpp.LinearRegression().fit(np.r_[X, X, X[:1]], np.r_[y, y, y[:1]])
        assert_same(model, expected)
        assert model.feature_names_in_.tolist() == list(named)
        assert "<i>a</i>" in str(model.summary())
        assert "&lt;i&gt;a&lt;/i&gt;" in model.summary()._repr_html_()
        named["d"] = named.pop("c")
        with pytest.raises(ValueError, match=r"missing \['c'\], unexpected \['d'\]"):
            model.partial_fit(frame(named), y)
        with pytest.raises(ValueError, match="other has the columns"):
            model.merge(sacpp.LinearRegression().fit(frame(named), y))

    @pytest.mark.parametrize("values", [["1", "2"], np.array(["2020", "2021"], "datetime64[ms]")])
    def test_text_and_dates_are_refused(self, frame, values):
        with pytest.raises(TypeError, match="column 'when' must hold numbers"):
            sacpp.Mean().fit(frame({"x": [1, 2], "when": values}))


@pytest.mark.parametrize("classes", [["no", "yes"], [-1, 1], [1, 2], [False, True]])
@pytest.mark.parametrize("hold", [np.array, list, pd.Series, pl.Series, pd.Categorical])
def test_labels_of_any_type(classes, hold, tmp_path):
    X, y = rows_for(sacpp.LogisticRegression, 100)
    labels = hold([classes[int(value)] for value in y])
    expected = sacpp.LogisticRegression().fit(X, y).partial_fit(X, y)
    sacpp.LogisticRegression().fit(X, labels).save(tmp_path / "state")
    model = sacpp.load(tmp_path / "state").partial_fit(X, labels)
    assert_same(model, expected)
    assert_array_equal(model.predict(X), np.array(classes)[expected.predict(X).astype(int)])
    with pytest.raises(ValueError, match=r"label 7 at row 0.*neither class"):
        model.update(X[0], 7)


def test_a_first_chunk_of_one_class_needs_both_named():
    model = sacpp.LogisticRegression(nan_policy="omit")
    with pytest.raises(ValueError, match="only one class, 'b'"):
        model.partial_fit([[0], [1]], ["b", "b"])
    model.partial_fit([[0], [1]], ["b", "b"], classes=["b", "a"])
    model.partial_fit([[0], [1], [1], [5], [5]], ["a", "a", "b", None, np.nan])
    assert model.coef_[0] == pytest.approx(np.log(2))
    assert model.n_omitted_ == 2


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"level": 1}, ValueError, "level must be strictly between"),
        ({"level": np.nan}, ValueError, "level"),
        ({"level": "high"}, TypeError, "level"),
        ({"level": [0.1, 0.2]}, ValueError, "level must be one number"),
        ({"method": "adam"}, ValueError, "method must be one of"),
        ({"step": 0.1}, ValueError, "step applies to"),
        ({"method": "sgd", "step": -1}, ValueError, "step scale"),
        ({"method": "sgd", "step": "fast"}, TypeError, "step"),
        ({"method": "sgd", "theta0": [1, 2]}, ValueError, "theta0 has 2 values"),
        ({"penalty": -1}, ValueError, "penalty"),
        ({"cov_type": "HC9"}, ValueError, "cov_type"),
        ({"nan_policy": None}, ValueError, "nan_policy"),
        ({"n_jobs": 0}, ValueError, "n_jobs"),
        ({"fit_intercept": "no"}, TypeError, "fit_intercept"),
        ({"reservoir_size": 5}, ValueError, "reservoir_size"),
    ],
)
def test_bad_options(options, error, text):
    with pytest.raises(error, match=text):
        sacpp.QuantileRegression(**options).fit(*rows_for(sacpp.QuantileRegression, 20))


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ((np.ones(3), np.ones(3)), ValueError, "X must be 2-D"),
        ((np.ones((2, 3, 1)), [1, 2]), ValueError, "X must have one or two axes"),
        ((np.ones((2, 4)), np.ones(2)), ValueError, "X has 4 features"),
        (([[1, 2, 3], [1]], [1, 2]), ValueError, "X must be a rectangular"),
        (([["1", "2", "3"]], [1]), TypeError, "X must hold numbers"),
        ((np.ones((2, 3), complex), [1, 2]), ValueError, "Complex"),
        ((np.ones((2, 3)), np.ones(3)), ValueError, "y has 3 rows but X has 2"),
        ((np.ones((2, 3)), np.ones((2, 2))), ValueError, "y must have one value a row"),
        ((np.ones((2, 3)), None), ValueError, "requires y"),
        ((np.ones((2, 3)), [1, np.inf]), ValueError, "y contains infinity at row 1"),
        ((np.ones((2, 3)), [1, 2], [1, -1]), ValueError, "sample_weight.*-1 at row 1"),
        ((np.ones((2, 3)), [1, 2], [1]), ValueError, "sample_weight has 1 rows"),
    ],
)
def test_bad_chunks(arguments, error, text):
    data = rows_for(sacpp.LinearRegression, 20)
    model = sacpp.LinearRegression().fit(*data)
    with pytest.raises(error, match=text):
        model.partial_fit(*arguments)
    assert_same(model, sacpp.LinearRegression().fit(*data))


@every_estimator
def test_before_any_rows(kind):
    model = make(kind).partial_fit(*rows_for(kind, 0))
    with pytest.raises(NotFittedError):
        model.summary()
    with pytest.raises(ValueError, match="sample_weight is not zero"):
        model.fit(*rows_for(kind, 5), sample_weight=0)


def test_options_that_the_rows_depend_on_cannot_change_or_merge():
    data = rows_for(sacpp.LinearRegression, 50)
    model = sacpp.LinearRegression().fit(*data).set_params(cov_type="classical")
    classical = sacpp.LinearRegression(cov_type="classical").fit(*data)
    assert_array_equal(model.std_error_, classical.std_error_)
    with pytest.raises(ValueError, match="fit_intercept cannot change"):
        model.set_params(fit_intercept=False).partial_fit(*data)
    with pytest.raises(ValueError, match="differ in fit_intercept"):
        classical.merge(model.fit(*data))
    with pytest.raises(TypeError, match="other must be a LinearRegression"):
        classical.merge(sacpp.Mean())


def test_errors_of_a_covariance_are_kept_on_request():
    with pytest.raises(ValueError, match="std_errors=True"):
        sacpp.Covariance().fit(np.eye(3)).conf_int()
