"""States stored under every format version still open, and go on as they would have."""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sacpp
import stored
import stored_streams
from streams import unmixed_errors

pytestmark = pytest.mark.both_builds
STATES = [
    pytest.param(archive, name.removesuffix(".json"), id=f"{archive.name}-{name[:-5]}")
    for archive in sorted((Path(__file__).parent / "fixtures").glob("v*.zip"))
    if "-" not in archive.name
    for name in zipfile.ZipFile(archive).namelist()
    if name.endswith(".json")
]


def opened(archive, name, folder):
    """What was read from the object when it was stored, and the object from each kind of file."""
    learner = name.startswith("ChaosLearner")
    callbacks = {"field": stored.FIELD, "sample": stored.sample} if learner else {}
    with zipfile.ZipFile(archive) as files:
        expected = json.loads(files.read(f"{name}.json"))
        loaded = sacpp.load(files.extract(f"{name}.sacpp", folder), **callbacks)
        return expected, (loaded, pickle.loads(files.read(f"{name}.pickle")))


def use_the_stored_errors(model):
    """In format 1, weights were counts, and an M-estimate's "robust" was HC0."""
    assert model.weight_type == "frequency"
    if hasattr(model, "reservoir_size") and (model.method, model.cov_type) == ("newton", "robust"):
        model.cov_type = "HC0"


def assert_errors(model, found, stored, rtol):
    """Format 1 gave an average its batch means even where they could not hold."""
    if model.method == "averaged":
        assert np.all(np.greater_equal(found, (1 - rtol) * np.array(stored)) | np.isnan(stored))
    else:
        assert_allclose(found, stored, rtol=rtol)


def those(*kinds, but=()):
    return [s for s in STATES if s.values[1].startswith(kinds) and not s.values[1].startswith(but)]


@pytest.mark.parametrize(("archive", "name"), those("", but="Chaos"))
@unmixed_errors
def test_a_stored_estimator_opens_and_goes_on(archive, name, tmp_path):
    expected, items = opened(archive, name, tmp_path)
    for item in items:
        if archive.name == "v1.zip":
            use_the_stored_errors(item)
        size = item.estimate_.size
        for when, values in stored.readings(item).items():
            count, estimate, errors = np.split(np.array(values), [1, 1 + size])
            stored_count, stored_estimate, stored_errors = np.split(expected[when], [1, 1 + size])
            assert count == stored_count
            # Later rows may be sampled otherwise than they were, which the errors feel most.
            sampled = when == "later" and "newton" in name and hasattr(item, "reservoir_size")
            allowed = 0.01 * stored_errors if sampled else 1e-5 * np.abs(stored_estimate) + 1e-12
            assert np.all(np.abs(estimate - stored_estimate) <= allowed)
            # Format 1 took the bread of a smooth loss from the sample alone.
            other_bread = name == "LogisticRegression-newton"
            assert_errors(item, errors, stored_errors, 0.06 if sampled or other_bread else 1e-5)
        assert item.feature_names_in_.tolist() == ["a", "b"]
        assert getattr(item, "classes_", np.array(["no", "yes"])).tolist() == ["no", "yes"]


@pytest.mark.parametrize("name", stored_streams.NAMES)
@unmixed_errors
def test_a_stream_of_format_1_opens_whole_and_goes_on(name, tmp_path):
    with zipfile.ZipFile(stored_streams.ARCHIVE) as files:
        expected = json.loads(files.read(f"{name}.json"))
        model = sacpp.load(files.extract(f"{name}.sacpp", tmp_path))
    use_the_stored_errors(model)
    for when, found in stored_streams.readings(model, name).items():
        stored = expected[when]
        assert found.keys() == stored.keys()
        assert found["counts"] == stored["counts"]
        if "estimate" in stored:
            assert np.shape(found["estimate"]) == np.shape(stored["estimate"])
            allowed = np.nan_to_num(0.05 * np.array(stored["errors"]), nan=1e-10)
            assert np.all(np.abs(np.subtract(found["estimate"], stored["estimate"])) <= allowed)
            assert_errors(
                model, found["errors"], stored["errors"], 0.1 if "Logistic" in name else 0.06
            )


@pytest.mark.parametrize(("archive", "name"), those("ChaosExpansion"))
def test_a_stored_expansion_opens(archive, name, tmp_path):
    expected, items = opened(archive, name, tmp_path)
    for item in items:
        assert_allclose(stored.readings(item)["now"], expected["now"], rtol=1e-7)


@pytest.mark.parametrize(("archive", "name"), those("ChaosLearner"))
@pytest.mark.filterwarnings("ignore:the basis is not resolving")  # The two simulators disagree.
def test_a_stored_learner_opens_and_learns_from_new_draws(archive, name, tmp_path):
    expected, items = opened(archive, name, tmp_path)
    *_, stored_value, stored_error, stored_draws = expected["now"]
    for learner in items:
        *_, value, error, draws = stored.readings(learner.expansion)["now"]
        assert draws == stored_draws
        if np.isnan(stored_error) or name.endswith(("averaged", "self-scaled")):  # No errors.
            assert_allclose(value, stored_value, rtol=1e-7)
        else:
            assert abs(value - stored_value) <= stored_error
            assert_allclose(error, stored_error, rtol=0.3)
        # New draws come from a simulator whose root is a little higher, and outnumber the old.
        learner.sample = lambda rng, w: stored.sample(rng, w) + 0.3
        later = learner.run(10 * draws)
        assert later.n_draws == 11 * draws
        old_root = 4.5 + stats.norm.ppf(0.8)
        assert later.mean == pytest.approx(old_root + 0.3 * 10 / 11, abs=0.05)
