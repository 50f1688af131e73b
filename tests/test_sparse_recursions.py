"""The recursions on a sparse X: the results of its dense form, at the cost of its non-zeros."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import sacpp

pytestmark = pytest.mark.filterwarnings("ignore::sacpp.ConvergenceWarning")
STEP = sacpp.PowerStep(0.1, 0.2)


def table(rows, columns, entries=5, seed=0):
    rng = np.random.default_rng(seed)
    places = rng.integers(columns, size=rows * entries)
    starts = entries * np.arange(rows + 1)
    X = sparse.csr_array((rng.uniform(0.5, 1.5, len(places)), places, starts), (rows, columns))
    X.sum_duplicates()
    coef = rng.normal(size=columns) / np.sqrt(entries)
    return X, coef, 0.5 + X @ coef + rng.normal(size=rows)


RESPONSES = {
    "linear": (sacpp.LinearRegression, lambda y: y),
    "quantile": (sacpp.QuantileRegression, lambda y: y),
    "logistic": (sacpp.LogisticRegression, lambda y: y > 0),
    "multinomial": (sacpp.LogisticRegression, lambda y: np.digitize(y, [0, 1])),
    "Poisson": (sacpp.PoissonRegression, lambda y: np.floor(np.abs(y))),
}


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize(
    "options",
    [
        {"method": "sgd", "step": STEP},
        {"method": "averaged", "step": STEP, "fit_intercept": False},
        {"method": "averaged", "step": STEP, "penalty": 3000.0, "weight_type": "frequency"},
    ],
)
def test_textbook_steps_equal_those_on_the_dense_rows(family, options):
    kind, response = RESPONSES[family]
    X, _, y = table(3000, 150)
    rng = np.random.default_rng(1)
    rest = {"sample_weight": rng.uniform(0, 3, len(y)), "offset": rng.normal(0, 0.1, len(y))}
    kept, dense = (kind(**options).fit(x, response(y), **rest) for x in (X, X.toarray()))
    np.testing.assert_allclose(kept.estimate_, dense.estimate_, atol=1e-10)


@pytest.mark.parametrize("family", ["linear", "quantile", "logistic", "Poisson"])
@pytest.mark.parametrize("options", [{}, {"penalty": 3.0, "fit_intercept": False}])
def test_self_scaled_steps_equal_those_on_the_dense_rows(family, options):
    kind, response = RESPONSES[family]
    X, _, y = table(5000, 150)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y))
    kept, dense = (
        kind(method="averaged", **options).fit(x, response(y), sample_weight=weights)
        for x in (X, X.toarray())
    )
    np.testing.assert_allclose(kept.estimate_, dense.estimate_, atol=1e-6)


def test_a_table_whose_dense_form_would_take_32_gigabytes():
    X, coef, y = table(400_000, 10_000, entries=10)
    for options in ({}, {"step": STEP}):
        model = sacpp.LinearRegression(method="averaged", **options).fit(X, y)
        assert np.corrcoef(model.coef_, coef)[0, 1] > 0.9


def test_units_and_a_constant_column_do_not_change_the_self_scaled_fit():
    X, _, y = table(20_000, 400)
    plain = sacpp.LinearRegression(method="averaged").fit(X, y)
    units = 10.0 ** np.random.default_rng(2).integers(-100, 100, X.shape[1])
    scaled = sacpp.LinearRegression(method="averaged").fit(X @ sparse.diags_array(units), y)
    np.testing.assert_allclose(scaled.coef_ * units, plain.coef_, atol=1e-8)

    with_constant = sparse.hstack([X, np.full((len(y), 1), 0.3)])
    weights = np.random.default_rng(3).uniform(0.9, 1.1, len(y))
    model = sacpp.LinearRegression(method="averaged")
    with pytest.warns(sacpp.IdentifiabilityWarning, match="'x400': constant"):
        model.fit(with_constant, y, sample_weight=weights)
    assert model.coef_[-1] == 0
    np.testing.assert_allclose(model.coef_[:-1], plain.coef_, atol=0.1)


@pytest.mark.parametrize("options", [{}, {"step": STEP}])
def test_a_sparse_stream_resumes_merges_and_takes_dense_chunks(options):
    X, _, y = table(30_000, 600)

    def fitted(rows):
        return sacpp.LinearRegression(method="averaged", **options).partial_fit(X[rows], y[rows])

    whole = fitted(slice(None))
    resumed = pickle.loads(pickle.dumps(fitted(slice(10_001))))
    resumed.partial_fit(X[10_001:11_000].toarray(), y[10_001:11_000])
    resumed.partial_fit(X[11_000:], y[11_000:])
    np.testing.assert_allclose(resumed.estimate_, whole.estimate_, atol=1e-10)
    merged = fitted(slice(15_000)).merge(fitted(slice(15_000, None)))
    assert merged.n_samples_seen_ == len(y)
    assert np.corrcoef(merged.coef_, whole.coef_)[0, 1] > 0.95


@pytest.mark.parametrize("options", [{}, {"step": STEP}])
def test_a_missing_value_is_named_and_changes_nothing(options):
    X, _, y = table(4000, 600)
    model = sacpp.LinearRegression(method="averaged", **options).partial_fit(X, y)
    before = pickle.dumps(model)
    X.data[X.indptr[3500]] = np.nan
    with pytest.raises(ValueError, match=f"row 3500, column {X.indices[X.indptr[3500]]}"):
        model.partial_fit(X, y)
    assert pickle.dumps(model) == before
