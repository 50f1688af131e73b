"""`expand` and `design`: few runs of a deterministic model, none of them repeated or lost."""

import pickle
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sacpp
from further_models import FURTHER, ROUGH
from sacpp import design, expand, expand_table
from standard_models import BOREHOLE, MODELS, borehole, ishigami

UNIT = stats.uniform(-1, 2)
BY_NAME = {model.name: model for model in MODELS + FURTHER}


class Counted:
    """The borehole model, which notes its points and fails once it has made `most` runs."""

    def __init__(self, most=np.inf, error=RuntimeError):
        self.seen, self.most, self.error, self.lock = [], most, error, threading.Lock()

    def __call__(self, w):
        with self.lock:
            if len(self.seen) >= self.most:
                raise self.error("no licence")
            self.seen.extend(np.atleast_2d(w).tolist())
        return borehole(w)


def true_error(e, model):
    w = model.points(4000, 0)
    return np.mean((e(w) - model.function(w)) ** 2) / model.function(w).var()


def test_the_borehole_model_from_100_runs():
    model = Counted()
    e = expand(model, BOREHOLE.laws, 100, seed=0)
    assert_array_equal(model.seen, design(BOREHOLE.laws, 100, seed=0))
    assert_array_equal(e.runs.w, model.seen)
    assert_array_equal(e.runs.y, borehole(e.runs.w))
    assert true_error(e, BOREHOLE) < 1e-4
    assert abs(e.mean - 77.6513) < 3 * e.mean_std_error < 0.1
    assert "100 runs" in repr(e)


def test_ishigami_with_17_inert_inputs_from_200_runs():
    model = BY_NAME["Ishigami, 17 inert inputs"]
    for seed in range(5):
        assert true_error(expand(ishigami, model.laws, 200, seed=seed), model) < 0.01


@pytest.mark.parametrize("name", ["Ishigami, 17 inert inputs", "Welch"])
def test_a_sparse_model_of_20_inputs_is_found_from_100_runs(name):
    model = BY_NAME[name]
    for seed in range(8):
        assert true_error(expand(model.function, model.laws, 100, seed=seed), model) < 1e-6


def test_more_runs_than_the_corners_of_a_square_can_bear():
    """Its series has degree 40, and random points do not tell those terms apart."""
    model = BY_NAME["Franke"]
    w = model.points(1000, 3)
    assert true_error(expand_table(w, model.function(w), model.laws), model) < 1e-5


def test_the_errors_of_standard_models_are_honest():
    ratios, covered = [], []
    for name in ("Borehole", "Wing weight", "Sobol's g", "OTL circuit", "Piston"):
        model = BY_NAME[name]
        w = model.points(300, 0)
        for seed in range(8):
            e = expand(model.function, model.laws, 150, seed=seed)
            ratios.append(e.loo_error / true_error(e, model))
            covered.append(np.mean(np.abs(e(w) - model.function(w)) < 1.96 * e.std_error(w)))
    assert np.mean(np.abs(np.log(ratios)) < np.log(3)) >= 0.9
    assert 0.92 < np.mean(covered) < 0.995


def test_a_design_is_even_and_starts_a_longer_one():
    laws = {"a": stats.gamma(2), "fixed": 3.0, "b": stats.norm(5)}
    w = design(laws, 64, seed=1)
    assert_array_equal(np.sort(np.floor(64 * laws["a"].cdf(w[:, 0]))), np.arange(64))
    assert (w[:, 1] == 3).all()
    assert_array_equal(design(laws, 100, seed=1)[:64], w)
    assert not np.array_equal(design(laws, 64, seed=2), w)
    assert design(stats.norm(), 5).shape == (5,)


@pytest.mark.parametrize("vectorized", [True, False])
@pytest.mark.parametrize("threads", [0, 3])
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_an_error_carries_the_runs_and_a_study_goes_on_from_them(error, threads, vectorized):
    model = Counted(30, error)
    with ThreadPoolExecutor(threads or 1) as pool:
        options = {"seed": 0, "vectorized": vectorized, "executor": pool if threads else None}
        with pytest.raises(error, match="no licence") as caught:
            expand(model, BOREHOLE.laws, 80, **options)
        w, y = caught.value.runs
        assert sorted(w.tolist()) == sorted(model.seen)
        assert_array_equal(y, borehole(w))
        model.most = np.inf
        e = expand(model, BOREHOLE.laws, 80, runs=(w, y), **options)
    assert sorted(model.seen) == sorted(design(BOREHOLE.laws, 80, seed=0).tolist())
    assert_allclose(e.mean, expand(borehole, BOREHOLE.laws, 80, seed=0).mean, rtol=1e-9)


def test_runs_that_went_through_a_text_file_are_not_made_again():
    w = design(BOREHOLE.laws, 30, seed=0)
    rounded = np.char.mod("%.7g", w).astype(float)
    model = Counted()
    expand(model, BOREHOLE.laws, 50, seed=0, runs=(rounded, borehole(w)))
    assert_array_equal(model.seen, design(BOREHOLE.laws, 50, seed=0)[30:])


def test_bad_earlier_runs_are_refused_before_a_new_one_is_made():
    w, model = 2 * design(BOREHOLE.laws, 30, seed=0), Counted()
    with pytest.raises(ValueError, match="outside the support"):
        expand(model, BOREHOLE.laws, 50, runs=(w, borehole(w)))
    assert not model.seen


@pytest.mark.parametrize("threads", [0, 2])
@pytest.mark.parametrize("model", [lambda w: w[0] * w[1], lambda w: (w[:, 0], w[:, 1])])
def test_a_result_whose_first_axis_is_not_the_runs_is_refused(model, threads):
    with ThreadPoolExecutor(2) as pool, pytest.raises(ValueError, match="vectorized=False"):
        expand(model, [UNIT] * 2, 130, executor=pool if threads else None)


def test_a_slow_model_gets_one_row_a_call_and_may_squeeze_it(monkeypatch):
    monkeypatch.setattr("sacpp._chaos.runs._QUICK", -1)
    sizes = []
    e = expand(lambda w: sizes.append(len(w)) or np.squeeze(w * w), UNIT, 12)
    assert sizes == [2, 3] + [1] * 7
    assert e.mean == pytest.approx(1 / 3)


def test_a_fixed_input_is_not_known_at_another_value():
    e = expand(lambda w: w.prod(axis=1), [UNIT, 2.0], 20, seed=0)
    assert_array_equal(np.isinf(e.std_error([[0.5, 2], [0.5, 3]])), [False, True])


def test_runs_go_out_side_by_side():
    meeting = threading.Barrier(2, timeout=60)

    def model(w):
        meeting.wait()
        return w * w

    with ThreadPoolExecutor(2) as pool:
        assert expand(model, UNIT, 20, executor=pool).mean == pytest.approx(1 / 3)
    with ProcessPoolExecutor(2) as pool:
        e = expand(borehole, BOREHOLE.laws, 50, seed=0, executor=pool)
    assert_allclose(e.coefficients, expand(borehole, BOREHOLE.laws, 50, seed=0).coefficients)


def test_discrete_inputs_are_run_once_at_each_value():
    e = expand(lambda w: np.exp(w.prod(axis=1)), [stats.bernoulli(0.5), stats.randint(0, 3)], 64)
    assert len(e.runs.w) == 6
    assert e.mean == pytest.approx((4 + np.e + np.e**2) / 6)


def failing(where):
    return lambda w: np.where(where(w), np.nan, borehole(w))


def test_runs_that_fail_at_random_leave_the_accuracy_of_the_others():
    model = failing(lambda w: w[:, 1] * 1e3 % 1 < 0.1)
    with pytest.raises(ValueError, match=r"NaN at w = .*omit") as caught:
        expand(model, BOREHOLE.laws, 200, seed=0, vectorized=True)
    assert np.isnan(caught.value.runs.y).any()
    e = expand(model, BOREHOLE.laws, 200, seed=0, nan_policy="omit")
    good = ~np.isnan(e.runs.y)
    assert 10 < e.n_omitted == 200 - good.sum() < 35
    rest = expand_table(e.runs.w[good], e.runs.y[good], BOREHOLE.laws)
    assert_allclose(e.coefficients, rest.coefficients)


def test_failures_that_gather_name_their_input():
    laws = dict(zip("abcdefgh", BOREHOLE.laws, strict=True))
    with pytest.warns(sacpp.ConvergenceWarning, match="gather where input 'd' is above 109"):
        e = expand(failing(lambda w: w[:, 3] > 1095), laws, 200, seed=0, nan_policy="omit")
    assert e.mean_std_error == np.inf


def test_one_run_a_call_with_named_outputs_and_lone_nans():
    def model(w):
        return np.nan if w[0] * 1e6 % 1 < 0.2 else {"sum": w[0] + w[1], "product": w[0] * w[1]}

    e = expand(model, [UNIT, 2.0], 40, seed=3, vectorized=False, nan_policy="omit")
    assert_allclose(e([0.5, 2]), [2.5, 1])
    assert e.summary().names == ["sum", "product"]
    assert "total[product]" in e.sobol().summary().columns
    assert e.runs.y.shape == (40, 2)
    assert_allclose(e.sobol().total, [[1, 1], [0, 0]], atol=1e-9)


def test_a_model_that_the_runs_do_not_resolve_warns():
    with pytest.warns(sacpp.ConvergenceWarning, match="too few runs to resolve"):
        expand(lambda w: np.sin(20 * w.sum(axis=1)), [UNIT] * 4, 100, seed=0)
    with pytest.warns(sacpp.ConvergenceWarning, match="too few runs"):
        assert expand(np.exp, UNIT, 6, seed=0).mean_std_error == np.inf


@pytest.mark.parametrize("edge", [0.99, 1])
def test_an_event_that_few_runs_show_warns(edge):
    with pytest.warns(sacpp.ConvergenceWarning, match="so rare an event"):
        assert expand(lambda w: w[:, 0] > edge, [UNIT] * 2, 300, seed=0).mean_std_error == np.inf


def test_the_runs_are_saved_with_the_expansion(tmp_path):
    e = expand(borehole, BOREHOLE.laws, 40, seed=0)
    e.save(tmp_path / "e")
    for kept in (sacpp.load(tmp_path / "e"), pickle.loads(pickle.dumps(e))):
        assert_array_equal(kept.runs.y, e.runs.y)
        assert kept.loo_error == e.loo_error
        assert_array_equal(kept.sobol().total_std_error, e.sobol().total_std_error)


def test_a_time_series_of_10000_outputs():
    times = np.linspace(0, 3, 10_000)

    def swing(w):
        return w[:, :1] * np.exp(-w[:, 1:2] * times) * np.sin(w[:, 2:] * times)

    laws = [stats.uniform(1, 1), stats.uniform(0.1, 0.4), stats.uniform(2, 1)]
    e = expand(swing, laws, 60, seed=0)
    w = design(laws, 200, seed=1)
    gaps = (e(w) - swing(w))[:, 1:]
    errors = np.mean(gaps**2, axis=0) / swing(w)[:, 1:].var(axis=0)
    assert errors.max() < 1e-3
    assert 1 / 3 < np.median(e.loo_error[1:] / errors) < 10
    assert np.mean(np.abs(gaps) < 1.96 * e.std_error(w)[:, 1:]) > 0.9
    assert e.mean[0] == e.variance[0] == 0
    alone = expand(lambda w: swing(w)[:, 7000], laws, 150, seed=0)
    assert_allclose(e.sobol().total[:, 7000], alone.sobol().total, atol=1e-3)
    assert len(repr(e).splitlines()) < 30


def test_an_easy_output_does_not_share_the_error_of_hard_ones():
    times = np.linspace(0, 3, 40)
    e = expand(lambda w: w[:, :1] * np.exp(-((w[:, 1:] * times) ** 2)), [UNIT] * 2, 100, seed=0)
    assert e([0.5, 0.9])[0] == pytest.approx(0.5, abs=1e-12)


def test_many_outputs_share_the_points_of_their_tails():
    scales = np.linspace(1, 2, 300)
    e = expand(lambda w: np.outer(w, scales), stats.norm(), 20, seed=0)
    with pytest.warns(sacpp.ConvergenceWarning, match="so many outputs"):
        ratios = e.sf(4.0) / stats.norm.sf(4 / scales)
    assert np.median(np.abs(np.log(ratios))) < 0.2


@pytest.mark.parametrize(
    ("model", "arguments", "error", "words"),
    [
        (np.exp, {"n_runs": 3}, ValueError, "too few runs for any fit"),
        (np.exp, {"n_runs": 10**7}, ValueError, "at most 1000000"),
        (np.exp, {"nan_policy": "skip"}, ValueError, "nan_policy"),
        (np.exp, {"executor": 4}, TypeError, "executor"),
        (np.exp, {"runs": np.ones((5, 2))}, TypeError, "pair"),
        (lambda w: np.ones((len(w), 2, 2)), {}, ValueError, "a number or a vector"),
        (3, {}, TypeError, "model must be a function"),
        (np.sum, {}, ValueError, "must have shape"),
        (lambda w: w + np.inf, {}, ValueError, "infinite output at w"),
        (lambda w: np.outer(w, w), {}, ValueError, "keep the shape"),
        (lambda w: np.outer(w, np.ones(10_001)), {}, ValueError, "at most 10000 outputs"),
        (lambda w: w * np.nan, {"nan_policy": "omit"}, ValueError, "got 0 after 20 failed"),
    ],
)
def test_bad_input(model, arguments, error, words):
    with pytest.raises(error, match=words):
        expand(model, UNIT, **{"n_runs": 20, **arguments})


@pytest.mark.parametrize("law", [stats.norm(), stats.randint(0, 2000)])
def test_as_many_runs_as_a_basis_has_terms_are_not_interpolated(law):
    runs = sacpp.basis_for(law).max_terms
    test = law.rvs(2000, random_state=0)

    def model(w):
        return np.abs(np.ravel(w) - law.median()) / law.std()

    e = expand(model, law, runs, seed=1)
    assert e.loo_error > 0
    assert np.mean((e(test) - model(test)) ** 2) < 0.05 * model(test).var()


@pytest.mark.parametrize("model", ROUGH, ids=lambda model: model.name)
def test_a_rough_model_of_unbounded_inputs_keeps_its_variance(model):
    test = model.points(50_000, 0)
    exact = model.function(test)
    for seed in range(3):
        e = expand(model.function, model.bases, 1000, seed=seed)
        assert np.mean((e(test) - exact) ** 2) < 0.04 * exact.var()
        assert e.variance == pytest.approx(exact.var(), rel=0.06)
