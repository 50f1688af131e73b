"""Points, draws, starts and bounds that carry names or an index are matched by them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sacpp
from sacpp import Box, ChaosLearner, Legendre, fields, find_root, theory

INPUTS = {"a": Legendre(0, 1), "b": Legendre(0, 1)}
TABLES = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "batch": pa.RecordBatch.from_pydict,
    "records": lambda columns: pd.DataFrame(columns).to_records(index=False),
}


def linear(basis):
    field = lambda theta, x, w: theta - w @ [1, 10]  # noqa: E731
    return ChaosLearner(field, None, basis, seed=0).run(100)


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_tell_matches_the_columns_of_w_and_x(table):
    named, plain = (ChaosLearner(fields.Mean(), None, INPUTS, seed=0) for _ in range(2))
    for order in (1, -1, -1):
        w, _ = named.ask(2000), plain.ask(2000)
        x = w * [1, 10] + np.random.default_rng(0).standard_normal(w.shape)
        columns = list(zip("uv", x.T, strict=True))[::order]
        named.tell(table({"b": w[:, 1], "a": w[:, 0]}), table(dict(columns)))
        named = pickle.loads(pickle.dumps(named))
        plain.tell(w, x)
    assert_array_equal(named.expansion.coefficients, plain.expansion.coefficients)
    with pytest.raises(ValueError, match=r"names \['u', 'v'\]"):
        named.tell(w, table({"u": x[:, 0], "z": x[:, 1]}))


def test_a_point_is_matched_by_its_names():
    e, frame = linear(INPUTS), pd.DataFrame({"b": [0.5, 0.2], "a": [1.0, 0.0]})
    rows = list(frame.itertuples(index=False))
    for point in (frame.iloc[0], rows[0], frame.to_records(index=False)[0]):
        assert e(point) == pytest.approx(6)
    for points in (rows, [frame.iloc[0], frame.iloc[1]], frame.to_dict("records")):
        assert_allclose(e(points), [6, 2])
    with pytest.raises(ValueError, match="another order"):
        e({"a": frame["a"], "b": frame["b"][::-1]})
    with pytest.raises(ValueError, match=r"unique|twice"):
        e(frame[["a", "b", "a"]])
    with pytest.raises(TypeError, match="collect it"):
        e(pl.LazyFrame({"a": [1.0], "b": [0.5]}))


def test_inputs_without_names_match_only_their_positions():
    e = linear(list(INPUTS.values()))
    for labels in ([1, 0], ["w[1]", "w[0]"]):
        assert_allclose(e(pd.DataFrame([[0.5, 1.0]], columns=labels)), [6])
    with pytest.raises(ValueError, match="basis as a dict"):
        e(pd.DataFrame({"b": [0.5], "a": [1.0]}))


def test_tell_refuses_indexes_that_disagree():
    learner = ChaosLearner(fields.Mean(), None, Legendre(), seed=0)
    runs = pd.DataFrame({"w": learner.ask(3000)}).assign(x=lambda table: 2 * table["w"])
    for w in (runs["w"], runs[["w"]], {"w": runs["w"]}):
        with pytest.raises(ValueError, match="same labels in another order"):
            learner.tell(w, runs["x"].sort_values())
    runs = runs.sample(frac=1, random_state=0)
    assert learner.tell(runs[["w"]], runs["x"]).expansion(0.5) == pytest.approx(1)


def test_a_result_whose_index_was_reordered_is_refused():
    def sample(rng, w):
        return pd.Series(w + rng.standard_normal(len(w))).sort_values()

    with pytest.raises(ValueError, match="sort_index"):
        ChaosLearner(fields.Mean(), sample, Legendre(), seed=0).run(2000)


def pair(rng, n):
    return rng.normal([3, 4], 1, (n, 2))


def test_frames_of_draws_and_of_the_field_may_change_their_order():
    def shuffled(rng, n):
        return pd.DataFrame(pair(rng, n), columns=["u", "v"])[["u", "v"][:: 1 if n == 512 else -1]]

    def field(theta, x):
        return pd.DataFrame(theta - x, columns=["p", "q"])[["p", "q"][:: -1 if theta[0] else 1]]

    found, expected = (
        find_root(h, sample, 20_000, [0, 0], seed=0)
        for h, sample in ((field, shuffled), (np.subtract, pair))
    )
    assert_array_equal(found.estimate, expected.estimate)


def test_bounds_are_matched_to_the_start():
    start, high = pd.Series({"u": 0.0, "v": 0.0}), pd.Series({"v": 9.0, "u": 1.0})
    root = find_root(np.subtract, pair, 20_000, start, bounds=Box(0, high), seed=0)
    assert root.names == ("u", "v")
    assert_allclose(root.estimate, [1, 4], atol=0.03)
    with pytest.raises(ValueError, match="high must have the names"):
        find_root(np.subtract, pair, 100, start, bounds=Box(0, pd.Series({"v": 9, "z": 1})))
    with pytest.raises(ValueError, match="columns of the draws"):
        find_root(
            fields.Mean(), lambda r, n: pd.DataFrame(pair(r, n), columns=["v", "u"]), 100, start
        )


@pytest.mark.parametrize("start", [pd.Series({"ES": 2.0, "VaR": 1.0}), pd.Series({1: 2.0, 0: 1.0})])
def test_a_start_is_matched_to_the_entries(start):
    field, options = fields.ExpectedShortfall(0.9), {"method": "sgd", "step": 1e-12}
    root = find_root(field, lambda rng, n: rng.random(n), 1000, start, seed=0, **options)
    assert_allclose(root.estimate, [1, 2])


def test_inputs_in_another_order_are_refused_for_a_start_and_a_checkpoint(tmp_path):
    swapped = dict(reversed(INPUTS.items()))
    with pytest.raises(ValueError, match="theta0 must have the inputs"):
        ChaosLearner(fields.Mean(), None, swapped, linear(INPUTS))
    ChaosLearner(fields.Mean(), None, INPUTS).save(tmp_path / "learner")
    with pytest.raises(ValueError, match="basis must have the inputs"):
        sacpp.load(tmp_path / "learner", field=fields.Mean(), basis=swapped)


def test_called_fields_and_the_theory_match_too():
    x = pd.DataFrame({"u": [1.0, 2.0, 4.0], "v": [10.0, 30.0, 20.0]})
    assert_allclose(fields.Mean()(pd.Series({"v": 10, "u": 1}), x)[0], [0, 0])
    with pytest.raises(ValueError, match="another order"):
        theory.regression_constants(x[["u"]], x["v"].sort_values())
    with pytest.raises(ValueError, match="nothing to match"):
        fields.Mean()(pd.Series({"v": 10, "u": 1}), x.to_numpy())
