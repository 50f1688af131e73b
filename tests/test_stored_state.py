"""States stored under every format version still open, and go on as they would have."""

import json
import pickle
import zipfile
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import sacpp
import stored

pytestmark = pytest.mark.both_builds
FOLDER = Path(__file__).parent / "fixtures"
STATES = [
    (f"v{version}.zip", name.removesuffix(".json"))
    for version in [1]
    for name in zipfile.ZipFile(FOLDER / f"v{version}.zip").namelist()
    if name.endswith(".json")
]


@pytest.mark.parametrize(("archive", "name"), STATES)
def test_a_stored_state_opens(archive, name, tmp_path):
    learner = name.startswith("ChaosLearner")
    callbacks = {"field": stored.FIELD, "sample": stored.sample} if learner else {}
    with zipfile.ZipFile(FOLDER / archive) as files:
        expected = json.loads(files.read(f"{name}.json"))
        loaded = sacpp.load(files.extract(f"{name}.sacpp", tmp_path), **callbacks)
        unpickled = pickle.loads(files.read(f"{name}.pickle"))
    for item in (loaded, unpickled):
        for when, values in stored.readings(item).items():
            # Later draws depend on NumPy's generators, and on rounding that differs between builds.
            tolerance = 1e-7 if when == "now" else 0.03 if learner else 1e-5
            assert_allclose(
                values, expected[when], rtol=tolerance, atol=tolerance if learner else 1e-12
            )
