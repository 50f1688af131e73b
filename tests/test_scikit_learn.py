import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from streams import ESTIMATORS, REGRESSIONS, every_regression, rows_for


# The checks use separable and collinear data on purpose.
@pytest.mark.filterwarnings("ignore::sacpp.IdentifiabilityWarning")
@parametrize_with_checks([kind() for kind in REGRESSIONS])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@every_regression
def test_in_a_pipeline_under_cross_validation(kind):
    X, y = rows_for(kind, 600)
    scores = cross_val_score(make_pipeline(StandardScaler(), kind()), X, y)
    np.testing.assert_allclose(scores, cross_val_score(kind(), X, y), atol=1e-8)
    assert scores.mean() > (0.2 if kind.__name__ == "PoissonRegression" else 0.4)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_clone_has_the_options_and_no_rows(kind):
    twin = clone(kind(nan_policy="omit").fit(*rows_for(kind, 100)))
    assert repr(twin) == f"{kind.__name__}(nan_policy='omit')"
    assert twin.n_samples_seen_ == 0
