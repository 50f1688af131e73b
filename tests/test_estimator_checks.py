"""One suite that every estimator passes, under every method."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sacpp
from streams import (
    ESTIMATORS,
    METHODS,
    REGRESSIONS,
    assert_same,
    distance,
    every_estimator,
    every_method,
    every_regression,
    make,
    part,
    rows_for,
    stream,
    unmixed_errors,
)

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
kinds, seeds = st.sampled_from(ESTIMATORS), st.integers(0, 2**32)


def long_rows(kind):
    """Enough to pass the exact phase of `make(kind)` several times over."""
    return rows_for(kind, 600_000, d=1) if kind is sacpp.Quantile else rows_for(kind, 15_000)


@every_method
def test_chunks_reads_and_threads_change_nothing(kind, method):
    data = long_rows(kind)
    whole = make(kind, method).partial_fit(*data)
    pieces = stream(make(kind, method), part(data, slice(700)), 1)
    for row in range(700, 900):
        pieces.update(*part(data, row))
    assert np.isfinite(pieces.estimate_).all()
    assert_same(stream(pieces, part(data, slice(900, None)), 137), whole)
    assert_same(make(kind, method, n_jobs=2).partial_fit(*data), whole)
    assert_same(make(kind, method, n_jobs=2).fit(*data), make(kind, method).fit(*data))


@every_method
@unmixed_errors
def test_shapes_and_summary(kind, method):
    model = make(kind, method).fit(*rows_for(kind, 500))
    assert model.n_samples_seen_ == 500
    assert f"{np.ravel(model.estimate_)[-1]:.6g}" in str(model.summary())
    if method == "sgd":
        with pytest.raises(ValueError, match='use method="newton"'):
            model.conf_int()
        return
    assert model.std_error_.shape == model.estimate_.shape
    low, high = np.moveaxis(model.conf_int(), -1, 0)
    assert np.all((low < model.estimate_) & (model.estimate_ < high))
    narrow, wide = (np.diff(model.conf_int(confidence)) for confidence in (0.5, 0.99))
    assert np.all((narrow < wide) | (np.isinf(narrow) & (method != "newton")))


@every_method
@pytest.mark.parametrize("verb", ["fit", "partial_fit"])
def test_a_stored_or_copied_estimator_goes_on_exactly(kind, method, verb, tmp_path):
    data = long_rows(kind)
    cut = len(data[0]) * 2 // 3
    model = getattr(make(kind, method), verb)(*part(data, slice(cut)))
    model.save(tmp_path / "state")
    twins = [sacpp.load(tmp_path / "state"), pickle.loads(pickle.dumps(model)), copy.copy(model)]
    for twin in twins:
        assert twin.get_params() == model.get_params()
        assert_same(twin, model)
    model.partial_fit(*part(data, slice(cut, None)))
    for twin in twins:
        assert_same(twin.partial_fit(*part(data, slice(cut, None))), model)


@every_method
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("n", [3, 3000, 400_000])
def test_a_bad_value_is_named_and_nothing_is_lost(kind, method, bad, n):
    first = rows_for(kind, 9000)
    model = make(kind, method).partial_fit(*first)
    data = rows_for(kind, n, seed=1)
    data[0][-1, 2] = bad
    for verb in (model.partial_fit, model.fit):
        with pytest.raises(ValueError, match=f"X contains (NaN|infinity) at row {n - 1}, column 2"):
            verb(*data)
    assert_same(model.partial_fit(*first), stream(make(kind, method).fit(*first), first, 9000))


@every_regression
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("column", "bad"), [(0, np.nan), (0, -np.inf), (1, np.nan), (1, np.inf)])
def test_a_bad_value_inside_a_whole_block_is_found(kind, method, column, bad):
    data = rows_for(kind, 20_000, d=9)
    data[column][15_000] = bad
    with pytest.raises(ValueError, match=f"^{'Xy'[column]} contains .* at row 15000"):
        make(kind, method, **({"step": 1e-3} if "step" in METHODS[method] else {})).fit(*data)


@every_method
def test_omitted_and_weightless_rows_are_as_if_absent(kind, method):
    data = rows_for(kind, 9000)
    dropped = np.random.default_rng(0).random(9000) < 0.05
    expected = make(kind, method).partial_fit(*part(data, ~dropped))
    weighted = make(kind, method).partial_fit(*data, sample_weight=~dropped)
    assert_allclose(weighted.estimate_, expected.estimate_, rtol=1e-9)
    data[-1][dropped] = np.nan
    omitting = make(kind, method, nan_policy="omit").partial_fit(*data)
    assert_same(omitting, expected)
    assert omitting.n_omitted_ == dropped.sum()


@every_method
def test_merged_parts_give_the_fit_of_the_whole(kind, method):
    data = rows_for(kind, 40_000)
    merged = make(kind, method)
    for rows in np.split(np.arange(40_000), [0, 10, 9000, 25_000]):
        merged.merge(make(kind, method).partial_fit(*part(data, rows)))
    assert merged.n_samples_seen_ == 40_000
    whole = make(kind).fit(*data)
    if "step" in METHODS[method]:
        assert_allclose(merged.estimate_, whole.estimate_, atol=0.15)
    else:
        assert distance(merged, whole) < (1.5 if method == "newton" else 4)


@every_estimator
def test_partial_fit_continues_from_fit(kind):
    data = rows_for(kind, 30_000)
    model = make(kind).fit(*part(data, slice(20_000))).partial_fit(*part(data, slice(20_000, None)))
    assert_same(model, make(kind).partial_fit(*data))


@every_estimator
@pytest.mark.parametrize("cov_type", ["robust", "serial"])
def test_state_does_not_grow_with_the_stream(kind, cov_type):
    """A reservoir is between half full and full, so the greatest of many sizes is compared."""
    n = 600_000 if kind is sacpp.Quantile else 2**16
    model, sizes = make(kind, cov_type=cov_type), []
    data = rows_for(kind, 9 * n, d=2)
    readings = 20 if kind is sacpp.Quantile else 128  # In n rows: several for each filling.
    for first in range(0, 9 * n, n // readings):
        model.partial_fit(*part(data, slice(first, first + n // readings)))
        if first // n < 2 or first // n >= 7:
            sizes.append(len(pickle.dumps(model)))
    early, late = np.split(np.array(sizes), 2)
    assert late.max() < (1.05 if cov_type == "robust" else 1.5) * early.max()


@quick
@given(kinds, seeds, st.lists(st.integers(0, 400), max_size=5))
def test_any_split_merges_to_the_whole(kind, seed, cuts):
    data = rows_for(kind, 401, seed)
    merged = make(kind)
    for rows in np.split(np.arange(401), sorted(cuts)):
        merged = make(kind).partial_fit(*part(data, rows)).merge(merged)
    whole = make(kind).fit(*data)
    assert_allclose(merged.estimate_, whole.estimate_, atol=1e-7)
    assert_allclose(
        merged.std_error_, whole.std_error_, rtol=0.1 if kind is sacpp.Quantile else 1e-4
    )


@quick
@given(kinds, seeds, st.integers(1, 3000))
def test_any_chunk_size_gives_the_same_bits(kind, seed, size):
    data = rows_for(kind, 7000, seed)
    assert_same(stream(make(kind), data, size), make(kind).partial_fit(*data))


@quick
@given(kinds, seeds)
def test_a_frequency_weight_counts_as_that_many_rows(kind, seed):
    data = rows_for(kind, 150, seed)
    weights = np.random.default_rng(seed).integers(0, 4, 150)
    weighted = make(kind, weight_type="frequency").partial_fit(*data, sample_weight=weights)
    repeated = make(kind).partial_fit(*part(data, np.repeat(np.arange(150), weights)))
    assert_allclose(weighted.estimate_, repeated.estimate_, atol=1e-7)
    assert_allclose(weighted.std_error_, repeated.std_error_, rtol=1e-4)


@quick
@given(kinds, seeds, st.integers(-100, 100), st.sampled_from(["newton", "self-scaled"]))
@unmixed_errors
def test_a_change_of_unit_changes_only_the_unit(kind, seed, power, method):
    X, *y = rows_for(kind, 8000, seed)
    unit = 10.0**power
    plain = make(kind, method).partial_fit(X, *y)
    scaled = make(kind, method).partial_fit(X * unit, *y)
    if kind in REGRESSIONS:
        unit = np.array([1, *[1 / unit] * 3])
    elif kind is sacpp.Covariance:
        unit = unit**2
    assert np.all(np.abs(scaled.estimate_ / unit - plain.estimate_) < 0.3 * plain.std_error_)
    assert_allclose(scaled.std_error_ / unit, plain.std_error_, rtol=0.1)


def test_scalars_stay_flat_and_levels_lead():
    values = np.arange(9.0)
    for kind in (sacpp.Mean, sacpp.Covariance, sacpp.Quantile, sacpp.GeometricMedian):
        assert np.shape(make(kind).fit(values).estimate_) == ()
        assert make(kind).fit(values).conf_int().shape == (2,)
    assert sacpp.Quantile([0.5]).fit(values).quantile_.shape == (1,)
    assert sacpp.Quantile([0.1, 0.9]).fit(values.reshape(3, 3)).conf_int().shape == (2, 3, 2)


@pytest.mark.parametrize("method", ["newton", "self-scaled", "averaged", "sgd"])
def test_levels_never_cross(method):
    levels = np.array([0.502, 0.5, 0.501, 0.499])
    found = make(sacpp.Quantile, method, level=levels).fit(*rows_for(sacpp.Quantile, 300)).quantile_
    assert_array_equal(found[np.argsort(levels)], np.sort(found, axis=0))
