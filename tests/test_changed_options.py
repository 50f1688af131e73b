"""Results are those of the options that `repr` shows, and every way of reading them warns alike."""

import copy
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sacpp
from streams import ESTIMATORS, REGRESSIONS, assert_same, rows_for

CHANGES = {
    "level": 0.9,
    "penalty": 50.0,
    "fit_intercept": False,
    "method": "averaged",
    "cov_type": "serial",
    "reservoir_size": 2048,
    "std_errors": True,
}
SETTERS = [setattr, lambda model, name, value: model.set_params(**{name: value})]


@pytest.mark.parametrize("setter", SETTERS)
@pytest.mark.parametrize(
    ("kind", "name"),
    [(kind, name) for kind in ESTIMATORS for name in CHANGES if name in kind().get_params()],
)
def test_an_option_that_the_rows_needed_asks_for_a_new_fit(kind, name, setter, tmp_path):
    data = rows_for(kind, 200)
    model, before = kind().fit(*data), kind().fit(*data)
    setter(model, name, CHANGES[name])
    uses = [
        lambda: model.estimate_,
        model.summary,
        model.conf_int,
        lambda: model.partial_fit(*data),
        lambda: model.update(*(column[0] for column in data)),
        lambda: model.merge(before),
        lambda: before.merge(model),
        lambda: kind().merge(model),
        lambda: model.save(tmp_path / "state"),
        lambda: pickle.loads(pickle.dumps(model)).estimate_,
        lambda: copy.copy(model).estimate_,
    ]
    if kind in REGRESSIONS:
        uses += [lambda: model.predict(data[0]), lambda: model.score(*data), lambda: model.coef_]
    for use in uses:
        with pytest.raises(ValueError, match=f"{name} cannot change.*call fit"):
            use()
    assert_same(copy.copy(model).fit(*data), kind(**{name: CHANGES[name]}).fit(*data))
    setter(model, name, getattr(before, name))
    assert_same(model, before)


@pytest.mark.parametrize("change", [{"theta0": 5.0}, {"step": 0.5}])
def test_a_recursion_keeps_its_start_and_step(change):
    model = sacpp.Mean(method="sgd", step=0.1).fit([1.0, 2.0]).set_params(**change)
    with pytest.raises(ValueError, match=f"{next(iter(change))} cannot change"):
        model.summary()


def test_a_list_of_levels_that_changes_in_place_is_noticed():
    model = sacpp.Quantile([0.5]).fit([1, 2, 3])
    assert model.quantile_ == [2]
    model.level[0] = 0.9
    with pytest.raises(ValueError, match="level cannot change"):
        model.summary()
    model.level = 0.5
    assert model.quantile_.shape == ()


@pytest.mark.parametrize("setter", SETTERS)
def test_other_options_apply_at_once_and_are_saved(setter, tmp_path):
    data = rows_for(sacpp.LinearRegression, 200)
    changes = {"cov_type": "classical", "nan_policy": "omit", "n_jobs": 2}
    model, expected = sacpp.LinearRegression().fit(*data), sacpp.LinearRegression(**changes)
    for name, value in changes.items():
        setter(model, name, value)
    unpickled = pickle.loads(pickle.dumps(model))
    model.save(tmp_path / "state")
    for each in (model, unpickled, sacpp.load(tmp_path / "state")):
        assert repr(each) == repr(expected)
        assert_allclose(each.std_error_, expected.fit(*data).std_error_)
        assert each.update(np.ones(3), np.nan).n_omitted_ == 1


def test_a_bad_option_is_not_passed_over():
    model = sacpp.Mean().fit([1, 2]).set_params(cov_type="HC9")
    with pytest.raises(ValueError, match="cov_type must be one of"):
        model.summary()


def test_a_new_cov_type_never_trades_the_exact_fit_for_one_pass():
    data = rows_for(sacpp.QuantileRegression, 20_000)
    model = sacpp.QuantileRegression(reservoir_size=1024).fit(*data)
    exact = model.estimate_
    with pytest.raises(ValueError, match="cov_type cannot change after an exact fit"):
        model.set_params(cov_type="classical").summary()
    assert_array_equal(model.set_params(cov_type="robust").estimate_, exact)


READINGS = {
    "coef_": lambda model, X, y: model.coef_,
    "predict": lambda model, X, y: model.predict(X),
    "predict_proba": lambda model, X, y: model.predict_proba(X),
    "decision_function": lambda model, X, y: model.decision_function(X),
    "score": lambda model, X, y: model.score(X, y),
    "conf_int": lambda model, X, y: model.conf_int(),
    "summary": lambda model, X, y: model.summary(),
}


@pytest.mark.parametrize("reading", READINGS)
@pytest.mark.parametrize("fault", ["separated", "explained by earlier"])
def test_every_reading_warns_at_the_callers_line(reading, fault):
    X, y = rows_for(sacpp.LogisticRegression, 200)
    X, y = (X, X[:, 0] > 0) if fault == "separated" else (X[:, [0, 1, 0]], y)
    model = sacpp.LogisticRegression().partial_fit(X, y)
    for _ in range(2):  # A warning that was raised as an error has not been given.
        with pytest.raises(sacpp.IdentifiabilityWarning, match=fault):
            READINGS[reading](model, X, y)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        READINGS[reading](model, X, y)
    assert {warning.filename for warning in caught} == {__file__}
