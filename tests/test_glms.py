"""Every family's exact fit against statsmodels, and what a user reads from it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sacpp
from streams import LOG_LINKS, every_regression
from tables import X_COLUMNS, assert_near, dummies, every_family, policies, real, reference

# Package, item, numeric columns, factors, clusters, and a y for each family that the table suits.
REAL = [
    ("AER", "NMES1988", "age school", "health region", "income", "visits", "insurance"),
    (
        "AER",
        "CPS1988",
        "education experience",
        "region ethnicity",
        "experience",
        "wage",
        "parttime",
    ),
    ("AER", "DoctorVisits", "age illness", "gender private", "income", "visits", "lchronic"),
    ("AER", "Affairs", "age rating", "gender children", "education", "affairs", "children"),
    ("AER", "PSID7682", "weeks education", "year occupation", "id", "wage", "union"),
    ("AER", "Fatalities", "beertax unemp", "year breath", "state", "fatal", "jail"),
    ("ggplot2", "diamonds", "depth table", "cut color clarity", "carat", "price", None),
    ("ISLR", "Wage", "age", "education race maritl", "age", "wage", "health_ins"),
]


def assert_matches(model, expected):
    """Past the reservoir, errors are summed at the start of a last step of up to 0.004."""
    assert model.estimate_names_ == expected.params.index.tolist()
    assert np.max(np.abs(model.estimate_ - expected.params) / expected.bse) < 1e-4
    assert_allclose(model.std_error_, expected.bse, rtol=1e-4 if model.n_passes_ == 1 else 2e-3)


@every_family
@pytest.mark.parametrize("case", REAL, ids=lambda case: case[1])
def test_real_tables(kind, case):
    package, item, numeric, factors, cluster, amount, label = case
    table = real(package, item).dropna()
    factors = [name for name in factors.split() if name != label]
    X = table[numeric.split() + factors].astype(dict.fromkeys(factors, "category"))
    y = table[amount] + (kind is sacpp.GammaRegression)
    if kind is sacpp.LogisticRegression:
        y = y > y.median() if label is None else table[label] == table[label].iloc[0]
    expected = reference(kind, X, y.astype(float), cov_type="HC0")
    model = kind(cov_type="HC0").fit(X, y)
    assert_matches(model, expected)
    assert_allclose(model.deviance_, expected.deviance, rtol=1e-8)
    groups = {"groups": table[cluster].factorize()[0]}
    expected = reference(kind, X, y.astype(float), cov_type="cluster", cov_kwds=groups)
    assert_matches(kind().fit(X, y, clusters=table[cluster]), expected)


@every_family
@pytest.mark.parametrize("reservoir_size", [None, 1024])
@pytest.mark.parametrize("cov_type", ["HC0", "classical"])
def test_offsets_and_inference(kind, reservoir_size, cov_type):
    table = policies(kind, 12_000)
    X, rows = table[X_COLUMNS], slice(50)
    model = kind(categorical=["car"], cov_type=cov_type, reservoir_size=reservoir_size)
    model.fit(table[[*X_COLUMNS, "y", "exposure"]], "y", offset="exposure")
    expected = reference(
        kind, X, table.y, table.exposure, cov_type=cov_type.replace("classical", "nonrobust")
    )
    assert_matches(model, expected)
    assert_allclose(model.deviance_, expected.deviance, rtol=1e-9)
    units = np.outer(expected.bse, expected.bse)
    assert_allclose(model.estimate_covariance_ / units, expected.cov_params() / units, atol=1e-3)
    assert_allclose(model.p_value_, expected.pvalues, atol=2e-4)

    test = model.wald_test("region")
    theirs = expected.wald_test(np.eye(len(model.estimate_))[2:5], scalar=True)
    assert test.df == 3
    assert_allclose(test.statistic, theirs.statistic, rtol=1e-3)
    assert test == model.wald_test(["region[east]", "region[south]", "region[west]"])

    design = sm.add_constant(dummies(X))[rows]
    fitted = expected.get_prediction(design, offset=table.exposure[rows])
    assert_allclose(
        model.predict_conf_int(X[rows], 0.9, offset=table.exposure[rows]),
        fitted.conf_int(alpha=0.1),
        atol=1e-4,
    )
    predict = getattr(model, "predict_proba", model.predict)
    named = predict(table[[*X_COLUMNS, "y", "exposure"]][rows])
    assert_array_equal(named, predict(X[rows], offset=table.exposure[rows]))
    assert_allclose(named.reshape(50, -1)[:, -1], fitted.predicted_mean, atol=1e-7)


@every_family
def test_weights_and_a_penalty(kind):
    table = policies(kind, 6000)
    X = table[X_COLUMNS].astype({"car": "category"})
    model = kind(cov_type="HC0", reservoir_size=1024).fit(X, table.y, table.weight)
    assert_matches(model, reference(kind, X, table.y, weights=table.weight, cov_type="HC0"))
    assert_near(kind(penalty=30).fit(X, table.y), kind(penalty=30).fit(dummies(X), table.y))


@pytest.mark.parametrize("kind", LOG_LINKS)
@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_the_unit_of_y_moves_only_the_intercept(kind, unit):
    table = policies(kind, 5000)
    X = table[["age", "region"]]
    plain, scaled = (kind(reservoir_size=1024).fit(X, table.y * u) for u in (1, unit))
    assert_allclose(scaled.estimate_, plain.estimate_ + np.log(unit) * np.eye(5)[0], atol=1e-8)
    assert_allclose(scaled.std_error_, plain.std_error_, rtol=1e-3)


@pytest.mark.parametrize(
    ("kind", "y", "text"),
    [
        (sacpp.PoissonRegression, -1, "count -1 at row 2, which is negative"),
        (sacpp.TweedieRegression, -0.5, "-0.5 at row 2, which is negative"),
        (sacpp.GammaRegression, 0, "0 at row 2, which is not positive"),
    ],
)
def test_a_y_out_of_range_names_its_row(kind, y, text):
    with pytest.raises(ValueError, match=text):
        kind().fit([[1], [2], [3]], [1, 2, y])


def test_a_power_out_of_range():
    with pytest.raises(ValueError, match="power must be from 1"):
        sacpp.TweedieRegression(0.5).fit([[1], [2]], [1, 2])


@pytest.mark.parametrize("verb", ["fit", "partial_fit"])
@pytest.mark.parametrize("kind", [sacpp.PoissonRegression, sacpp.TweedieRegression])
def test_a_level_of_zeros_is_separated(kind, verb):
    table = policies(kind, 30_000)
    table.loc[table.car == "c007", "y"] = 0
    model = kind(categorical=["car"], reservoir_size=4096)
    with pytest.warns(sacpp.IdentifiabilityWarning, match=r"^'car\[c007\]': .*separated"):
        errors = getattr(model, verb)(table[X_COLUMNS], table.y).std_error_
    rest = table[table.car != "c007"]
    expected = kind(categorical=["car"]).fit(rest[X_COLUMNS], rest.y)
    own = np.array(model.estimate_names_) == "car[c007]"
    assert errors[own] == np.inf
    assert_allclose(errors[~own], expected.std_error_, rtol=0.1)
    assert np.all(np.abs(model.estimate_[~own] - expected.estimate_) < 0.3 * expected.std_error_)
    assert model.wald_test("car").df == 10
    ends = model.predict_conf_int(table[X_COLUMNS][:500])
    assert_array_equal(np.isinf(ends[:, 1]), table.car[:500] == "c007")


@pytest.mark.parametrize("reservoir_size", [None, 1024])
def test_multinomial(reservoir_size, tmp_path):
    table = real("ISLR", "Wage")
    X, y = table[["age", "wage", "jobclass"]].astype({"jobclass": "category"}), table.education
    design = sm.add_constant(dummies(X))
    expected = sm.MNLogit(y, design).fit(disp=False, tol=1e-12, cov_type="HC0")
    sacpp.LogisticRegression(cov_type="HC0", reservoir_size=reservoir_size).fit(X, y).save(
        tmp_path / "m"
    )
    model = sacpp.load(tmp_path / "m")
    assert model.classes_.tolist() == sorted(set(y))
    assert_allclose(model.estimate_, expected.params.to_numpy().T.ravel(), rtol=1e-6)
    assert_allclose(model.std_error_, expected.bse.to_numpy().T.ravel(), rtol=1e-4)
    assert_allclose(model.deviance_, -2 * expected.llf)
    assert model.coef_.shape == (5, 3)
    assert not model.coef_[0].any()
    assert model.estimate_names_[5] == "3. Some College: age"
    assert model.wald_test("jobclass").df == 4
    chances = model.predict_proba(X)
    assert_allclose(chances, expected.predict(design), atol=1e-8)
    assert_array_equal(model.predict(X), model.classes_[chances.argmax(1)])
    draws = np.random.default_rng(0).multivariate_normal(
        model.estimate_, model.estimate_covariance_, 20_000
    )
    odds = np.exp(np.c_[np.zeros(20_000), draws.reshape(-1, 4, 4) @ design.iloc[0].to_numpy()])
    simulated = np.quantile(odds / odds.sum(1, keepdims=True), [0.025, 0.975], axis=0).T
    assert_allclose(model.predict_conf_int(X[:1])[0], simulated, rtol=0.03)


def test_a_multinomial_stream_takes_its_classes_and_merges():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"x": rng.normal(size=90_000), "f": pd.Categorical(rng.integers(0, 5, 90_000))}
    )
    y = np.array(["a", "b", "c"])[
        (np.outer(X.x, [0, 1, -1]) + rng.gumbel(size=(90_000, 3))).argmax(1)
    ]
    halves = [
        sacpp.LogisticRegression(reservoir_size=4096).partial_fit(
            X[k::2], y[k::2], classes=["c", "b", "a"]
        )
        for k in (0, 1)
    ]
    assert_near(halves[0].merge(halves[1]), sacpp.LogisticRegression().fit(X, y), 0.3, 0.1)


@every_regression
def test_one_entry_has_one_p_value_by_any_road(kind):
    table = policies(kind, 300)
    model = kind().fit(table[["size", "region"]], table.y)
    test = model.wald_test("size")
    assert_allclose(test.p_value, model.p_value_[1])
    assert_allclose(test.statistic, (model.estimate_[1] / model.std_error_[1]) ** 2)
    assert_allclose(model.conf_int(1 - model.p_value_[2])[2].prod(), 0, atol=1e-6)
    assert_allclose(np.diag(model.estimate_covariance_), model.std_error_**2)
    contrast = np.array([0, 0, 1, -1, 0])
    variance = contrast @ model.estimate_covariance_ @ contrast
    assert_allclose(
        model.wald_test(contrast).statistic, (contrast @ model.estimate_) ** 2 / variance
    )
    frame = model.summary().to_frame()
    assert frame.index.tolist() == model.estimate_names_
    assert_array_equal(frame["p-value"], model.p_value_)


@pytest.mark.parametrize("df", [2, 3, 8, 11])
def test_the_tails_of_a_wald_test(df):
    table = policies(sacpp.LinearRegression, 400, holders=25)
    X, y = table[["car"]].astype("category"), table["size"]
    contrasts = np.eye(12)[1 : df + 1]
    test = sacpp.LinearRegression(cov_type="HC0").fit(X, y).wald_test(contrasts)
    assert_allclose(test.p_value, stats.chi2.sf(test.statistic, df))
    test = sacpp.LinearRegression().fit(X, y, clusters=table.holder).wald_test(contrasts)
    assert_allclose(test.p_value, stats.f.sf(test.statistic / df, df, 24))


def test_the_default_covariance_of_least_squares_is_hc2():
    table = policies(sacpp.LinearRegression, 200)
    X = dummies(table[["age", "region"]])
    expected = sm.OLS(table.y, sm.add_constant(X)).fit(cov_type="HC2").cov_params()
    assert_allclose(sacpp.LinearRegression().fit(X, table.y).estimate_covariance_, expected)


@every_regression
def test_a_prediction_interval_does_not_depend_on_the_origin(kind):
    table = policies(kind, 3000)
    year = 2012 + np.arange(3000)[:, None] % 9
    powers = [(year - origin) ** np.arange(1.0, 4) for origin in (0, 2016)]
    far, near = (kind().fit(X, table.y).predict_conf_int(X[:9]) for X in powers)
    assert_allclose(
        np.diff(far), np.diff(near), rtol=0.25 if kind is sacpp.QuantileRegression else 0.01
    )


def test_what_is_not_known_says_why():
    X, y = np.arange(20.0).reshape(10, 2) ** 2, np.arange(10.0) % 3
    with pytest.raises(sacpp.UnavailableError, match="exact fit"):
        sacpp.LinearRegression().partial_fit(X, y).deviance_  # noqa: B018
    with pytest.raises(sacpp.UnavailableError, match="keeps no covariance"):
        sacpp.Mean().fit(X).estimate_covariance_  # noqa: B018
    assert_allclose(sacpp.Mean().fit(X).wald_test("x1").p_value, sacpp.Mean().fit(X).p_value_[1])
    with pytest.raises(ValueError, match="'z' is neither"):
        sacpp.LinearRegression().fit(X, y).wald_test("z")
    with pytest.raises(ValueError, match="must have 3 values"):
        sacpp.LinearRegression().fit(X, y).wald_test([[1, 0]])
