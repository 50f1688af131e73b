import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import sacpp

matplotlib.use("agg")
AWKWARD = ["_hidden", r"$\notamacro$"]


def normal(rng, n):
    return rng.normal(size=n)


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


@pytest.fixture(scope="module")
def expansion():
    """theta = a + 2 b."""
    inputs = {name: stats.uniform() for name in AWKWARD}
    learner = sacpp.ChaosLearner(
        sacpp.fields.Mean(), lambda rng, w: rng.normal(w @ [1, 2], 0.1), inputs, seed=0
    )
    return learner.run(100_000)


@pytest.fixture(scope="module")
def risk():
    field = sacpp.fields.ExpectedShortfall(0.9)
    return sacpp.ChaosLearner(field, lambda rng, w: rng.normal(w), stats.norm(), seed=0).run(10**5)


@pytest.fixture(scope="module")
def plots(expansion, risk):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=AWKWARD)
    study = sacpp.convergence_study(sacpp.Mean(), 0, 1000, sample=normal)
    return [
        sacpp.find_root(sacpp.fields.ExpectedShortfall(0.9), normal, 10**5, seed=0).plot,
        sacpp.find_root(sacpp.fields.Mean(), normal, 999, method="sgd", seed=0).plot,
        sacpp.LogisticRegression().fit(X, np.arange(50) % 2).plot,
        sacpp.QuantileRegression(method="sgd").fit(X, np.arange(50)).plot,
        lambda ax=None: study.plot(ax, label=AWKWARD[1]),
        lambda ax=None: expansion.plot(ax, along=AWKWARD[1]),
        *(
            method
            for e in (expansion, risk)
            for method in (e.plot, e.plot_law, e.plot_coefficients, e.sobol().plot)
        ),
    ]


def test_each_plot_draws_on_the_given_axes_with_labels_and_a_legend_beside(plots):
    for plot in plots:
        ax = Figure(layout="constrained").subplots()
        assert plot(ax=ax) is ax
        ax.figure.draw_without_rendering()
        assert ax.get_xlabel()
        assert ax.get_ylabel() or ax.get_yticklabels()[0].get_text()[-1].isalpha()
        if legend := ax.get_legend():
            assert legend.get_window_extent().x0 >= ax.get_window_extent().x1


def test_a_legend_stays_in_a_figure_that_makes_no_room(risk):
    ax = risk.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().x1 <= ax.get_window_extent().x1


def test_without_axes_a_plot_makes_a_figure(expansion):
    from matplotlib import pyplot

    assert expansion.plot().figure is pyplot.gcf()
    pyplot.close()


def test_a_trace_ends_at_the_estimate_and_its_interval(ax):
    root = sacpp.find_root(sacpp.fields.Quantile(0.9), normal, 10**5, seed=0)
    root.plot(ax)
    assert_allclose(ax.lines[0].get_xydata()[-1], [root.n_draws, root.estimate])
    x, y = ax.collections[0].get_paths()[-1].vertices.T
    assert_allclose(np.unique(y[x == root.n_draws]), root.conf_int())


def test_theta_is_drawn_along_the_chosen_input(expansion, ax):
    b, theta = expansion.plot(ax, along=1).lines[0].get_data()
    assert_allclose(theta, 0.5 + 2 * b, atol=0.01)


def test_the_law_is_the_density(risk, ax):
    density, edges, _ = risk.plot_law(ax, entry=0).patches[0].get_data()
    middles = (edges[1:] + edges[:-1]) / 2
    assert_allclose(density, stats.norm.pdf(middles, stats.norm.ppf(0.9)), atol=0.02)


def test_the_bars_are_the_sobol_indices(expansion, ax):
    widths = [bar.get_width() for bar in expansion.sobol().plot(ax).patches]
    assert_allclose(widths, [0.2, 0.8, 0.2, 0.8], atol=0.01)


def test_a_coefficient_that_is_not_settled_gets_no_interval(ax):
    x = np.random.default_rng(0).normal(size=(30, 2))
    with pytest.warns(sacpp.IdentifiabilityWarning):
        model = sacpp.LinearRegression().fit(x[:, [0, 0]], x[:, 1])
    model.plot(ax, confidence=0.9, intercept=False)
    (segment,) = ax.collections[0].get_segments()
    assert_allclose(segment[:, 0], model.conf_int(0.9)[1])
    assert [text.get_text() for text in ax.texts] == ["0, no interval"]


def test_a_wrong_choice_is_named(expansion, ax):
    with pytest.raises(ValueError, match="along must be one of"):
        expansion.plot(ax, along="c")
    with pytest.raises(ValueError, match="entry must be from 0 to 0"):
        expansion.plot_law(ax, entry=1)
