"""`expand_table`: runs that exist already, with or without noise."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sacpp
from sacpp import ConvergenceWarning, expand_table, fields
from standard_models import BOREHOLE, borehole

UNIT = stats.uniform(-1, 2)
GRID = np.linspace(-0.95, 0.95, 39)


def noisy_table(seed, n=2000, repeats=1):
    rng = np.random.default_rng(seed)
    w = np.repeat(rng.uniform(-1, 1, n // repeats), repeats)
    return w, np.exp(w) + (1 + w / 2) * rng.standard_normal(len(w))


def test_256_borehole_runs_that_tell_refuses():
    w = BOREHOLE.points(256, 1)
    with pytest.raises(ValueError, match="expand_table"):
        sacpp.ChaosLearner(fields.Mean(), None, BOREHOLE.laws).tell(w, borehole(w))
    e = expand_table(w, borehole(w), BOREHOLE.laws)
    assert abs(e.mean - 77.6513) < 3 * e.mean_std_error + 1e-4 < 0.02


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize(
    ("field", "scores"),
    [
        (fields.Mean(), [0]),
        (fields.Quantile(0.9), [1.281552]),
        (fields.ExpectedShortfall(0.9), [1.281552, 1.754983]),
    ],
    ids=["mean", "quantile", "shortfall"],
)
def test_intervals_cover_noisy_tables(field, scores, repeats):
    truth = np.squeeze(np.exp(GRID)[:, None] + np.outer(1 + GRID / 2, scores))
    fits = [
        expand_table(*noisy_table(seed, 1000, repeats), UNIT, field=field) for seed in range(40)
    ]
    gaps = np.array([(e(GRID) - truth) / e.std_error(GRID) for e in fits])
    assert np.mean(np.abs(gaps) < 1.96) > 0.9
    assert np.sqrt(np.mean(gaps**2)) > 0.6


def test_noise_is_in_the_leave_one_out_error_and_not_in_the_variance():
    w, x = noisy_table(0, 10_000)
    e = expand_table(w, x, UNIT)
    assert e.variance == pytest.approx(0.4323, rel=0.08)
    assert e.loo_error == pytest.approx(13 / 12 / (13 / 12 + 0.4323), rel=0.04)
    assert e.runs is None


def test_what_a_jump_leaves_is_not_taken_for_noise():
    w = np.random.default_rng(0).uniform(-1, 1, 3000)
    e = expand_table(w, 1.0 * (w > 0.2), UNIT)
    grid = np.linspace(-1, 1, 2000)
    assert np.mean(np.abs(e(grid) - (grid > 0.2)) < 1.96 * e.std_error(grid)) > 0.9


def test_several_levels_never_cross():
    levels = [0.52, 0.5, 0.51]
    e = expand_table(*noisy_table(0, 500), UNIT, field=fields.Quantile(levels))
    assert (np.diff(e(np.linspace(-1, 1, 500))[:, [1, 2, 0]]) >= 0).all()
    assert_allclose(e(0.0), 1 + stats.norm.ppf(levels), atol=0.25)


def test_a_geometric_median():
    rng = np.random.default_rng(0)
    w = rng.uniform(-1, 1, 3000)
    x = np.column_stack([w, w * w]) + rng.standard_t(1, (3000, 2)) / 4
    e = expand_table(w, x, UNIT, field=fields.GeometricMedian())
    assert_allclose(e(0.5), [0.5, 0.25], atol=0.05)


def test_neither_the_order_of_runs_nor_their_copies_matter():
    w = BOREHOLE.points(100, 1)
    e = expand_table(w, borehole(w), BOREHOLE.laws)
    again = np.tile(w[np.argsort(w[:, 0])], (3, 1))
    other = expand_table(again, borehole(again), BOREHOLE.laws)
    assert other.loo_error == pytest.approx(e.loo_error)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_frames_are_matched_by_name(frame):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0, 1, 60), rng.uniform(10, 20, 60)
    laws = {"a": stats.uniform(), "b": stats.uniform(10, 10)}
    e = expand_table(frame({"b": b, "other": a, "a": a}), frame({"y": a * b, "z": a}), laws)
    assert_allclose(e.mean, [7.5, 0.5])
    assert e.summary().names == ["y", "z"]
    e = expand_table(frame({"a": a, "y": a * b, "b": b}), "y")
    assert e.input_names == ("a", "b")
    assert e([0.5, 12]) == pytest.approx(6)
    for inputs in (None, list(laws.values())):
        e = expand_table(frame({"a": a, "b": b}), a * b, inputs)
        assert e({"b": 12, "a": 0.5}) == pytest.approx(6)
        assert e.mean == pytest.approx(7.5 if inputs else a.mean() * b.mean())


def test_columns_that_are_not_independent_warn():
    rng = np.random.default_rng(0)
    w = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 300)
    with pytest.warns(ConvergenceWarning, match="'a' and input 'b' have a rank correlation"):
        expand_table({"a": w[:, 0], "b": w[:, 1]}, w.sum(axis=1))
    e = expand_table(w, w.sum(axis=1), sacpp.GaussianCopula([stats.norm()] * 2, 0.6))
    assert e.variance == pytest.approx(3.2)


@pytest.mark.parametrize(
    ("draw", "field", "words"),
    [
        (lambda rng, n: rng.pareto(1.2, n), fields.Mean(), "too heavy"),
        (lambda rng, n: np.zeros(n), fields.Mean(), "so rare an event"),
        (lambda rng, n: np.arange(n) < 2, fields.Mean(), "so rare an event"),
        (lambda rng, n: rng.random(n), fields.Quantile(0.9999), "too few"),
        (lambda rng, n: rng.poisson(3, n), fields.Quantile(0.5), "jump"),
    ],
)
def test_what_a_table_cannot_settle_has_no_error(draw, field, words):
    rng = np.random.default_rng(0)
    with pytest.warns(ConvergenceWarning, match=words):
        e = expand_table(rng.uniform(-1, 1, 3000), draw(rng, 3000), UNIT, field=field)
    assert not np.isfinite([e.mean_std_error, e.std_error(0), *e.sobol().first_std_error]).any()


def test_runs_that_miss_part_of_a_law_warn():
    w, x = noisy_table(0)
    with pytest.warns(ConvergenceWarning, match="do not cover the law of input 'w'"):
        assert expand_table(np.abs(w), x, UNIT).mean_std_error == np.inf


def grid(levels, inputs):
    return np.array(np.meshgrid(*[np.linspace(-1, 1, levels)] * inputs)).reshape(inputs, -1).T


@pytest.mark.parametrize(
    ("w", "words"),
    [
        (grid(2, 6), "only 2 values"),
        (np.kron(np.eye(3), GRID).T, "one at a time"),
        (0.3 + 0.7 * np.kron(np.eye(2), GRID[::4]).T, "one at a time"),
        (np.c_[GRID, -GRID], "in step"),
        (np.c_[GRID[::3], np.full(13, 0.1)], "never varies"),
    ],
)
def test_points_that_leave_terms_unseen_warn_though_the_fit_is_exact(w, words):
    with pytest.warns(ConvergenceWarning, match=words):
        e = expand_table(w, (w + w * w).sum(axis=1), [UNIT] * w.shape[1])
    assert e.mean_std_error == np.inf


@pytest.mark.parametrize("levels", [6, 9])
def test_the_errors_of_a_grid_count_what_lies_between_its_points(levels):
    w = grid(levels, 2)
    e = expand_table(w, np.exp(w).sum(axis=1), [UNIT] * 2)
    assert abs(e.mean - 2 * np.sinh(1)) < 2 * e.mean_std_error < 1e-2


def test_many_noisy_outputs():
    rng = np.random.default_rng(0)
    w, times = rng.uniform(-1, 1, 300), np.linspace(1, 2, 200)
    e = expand_table(w, np.exp(np.outer(w, times)) + rng.standard_normal((300, 200)) / 4, UNIT)
    gaps = (e(GRID) - np.exp(np.outer(GRID, times))) / e.std_error(GRID)
    assert np.mean(np.abs(gaps) < 1.96) > 0.9
    assert e.std_error(GRID).mean() < 0.06


W = np.linspace(0.1, 0.9, 20)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((W + 0.2, W, stats.uniform()), "input 'w' is 1.01.* in row 17, outside the support"),
        (({"k": -W}, W, {"k": stats.gamma(2)}), "input 'k' is -0.1 in row 0, outside"),
        ((np.c_[W, W], W, [stats.uniform(), 0.1]), "w.1. is 0.14.* outside"),
        ((np.c_[W, -W], W, sacpp.GaussianCopula([stats.expon()] * 2, 0.5)), "outside"),
        ((1e9 + 2 * W, W, stats.uniform(1e9, 1)), "outside"),
        (({"a": W}, "y"), "names the columns"),
        ((W[:3], W[:3], stats.uniform()), "too few runs for any fit"),
        ((W[:0], W[:0], stats.uniform()), "too few runs for any fit"),
        ((W, W[1:], stats.uniform()), r"x must have shape \(20,\)"),
        ((W, np.where(W > 0.89, np.nan, W)), 'row 19 is NaN: nan_policy="omit"'),
        ((W, W + np.inf), "row 0 is infinite"),
        ((np.where(W > 0.89, np.nan, W), W), "finite"),
        (({"a": W}, W, {"b": stats.uniform()}), "lacks the inputs"),
        ((pd.DataFrame({"a": W}), pd.Series(W)[::-1]), "order"),
    ],
)
def test_bad_input(arguments, words):
    with pytest.raises(ValueError, match=words):
        expand_table(*arguments)


def test_the_field_must_be_built_in():
    with pytest.raises(TypeError, match=r"sacpp\.fields"):
        expand_table(W, W, field=sacpp.Quantile(0.9))


@pytest.mark.parametrize(
    ("law", "theta"),
    [(stats.gumbel_r(), lambda w: np.maximum(w, 0.5)), (stats.norm(), np.abs)],
)
def test_errors_count_what_a_noisy_fit_leaves_of_a_rough_function(law, theta):
    rng = np.random.default_rng(0)
    test, covered = law.rvs(1000, random_state=rng), []
    for _ in range(5):
        w = law.rvs(3000, random_state=rng)
        e = expand_table(w, theta(w) + 0.05 * rng.standard_normal(3000), law)
        covered.append(np.abs(e(test) - theta(test)) < 1.96 * e.std_error(test))
    assert np.mean(covered) > 0.9


def test_the_mean_of_a_quantile_counts_the_bias_of_a_poor_fit():
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(10):
        w = rng.uniform(-1, 1, (1000, 2))
        x = np.abs(w.sum(axis=1)) + 0.02 * rng.standard_normal(1000)
        e = expand_table(w, x, [UNIT] * 2, field=fields.Quantile(0.9))
        errors.append((e.mean - 2 / 3 - 0.02 * stats.norm.ppf(0.9)) / e.mean_std_error)
    assert np.sum(np.abs(errors) > 1.96) <= 2


def test_a_mean_that_does_not_vary_does_not_widen_the_errors_of_a_quantile():
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(10):
        w = rng.uniform(-1, 1, 4000)
        e = expand_table(w, (3 + w) * rng.standard_normal(4000), UNIT, field=fields.Quantile(0.9))
        errors.append(e.std_error(GRID).mean())
    assert np.median(errors) < 0.2  # A line's is 0.11.


def test_a_value_of_a_discrete_input_that_no_run_has():
    w = np.column_stack([np.arange(200) % 4, np.random.default_rng(0).uniform(-1, 1, 200)])
    laws = [stats.binom(4, 0.3), UNIT]
    assert expand_table(w, w.sum(axis=1), laws).mean == pytest.approx(1.2)
    with pytest.warns(ConvergenceWarning, match="only 4 values of input"):
        expand_table(w, np.cos(2 * w[:, 0]) + w[:, 1], laws)
