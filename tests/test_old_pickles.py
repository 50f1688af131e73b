"""Every kind of object that release 0.1.0 could pickle still opens."""

import json
import pickle
import sys
import zipfile

import pytest
from numpy.testing import assert_allclose

from stored_objects import ARCHIVE, OBJECTS
from toolchain import run


@pytest.mark.parametrize("name", OBJECTS)
def test_an_old_pickle_gives_what_it_gave(name):
    with zipfile.ZipFile(ARCHIVE) as files:
        expected = json.loads(files.read(f"{name}.json"))
        item = pickle.loads(files.read(f"{name}.pickle"))
    again = pickle.loads(pickle.dumps(item))
    for found in map(OBJECTS[name][1], (item, again)):
        if isinstance(expected, str):
            # Their weights count as rows, which is not the default.
            assert found.replace("weight_type='frequency'", "") == expected
        else:
            assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


def test_an_old_pickle_opens_before_sacpp_is_imported():
    script = f"""
import joblib, zipfile
pipeline = joblib.load(zipfile.ZipFile({str(ARCHIVE)!r}).open("pipeline.pickle"))
print(pipeline[-1].n_samples_seen_)
"""
    assert run(sys.executable, "-c", script).split() == ["60"]
