"""Matrices that do not fit in memory are refused with their size, and nothing is lost."""

import sys

import pytest

import sacpp
from streams import ESTIMATORS
from toolchain import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses rlimits")
KINDS = [kind.__name__ for kind in ESTIMATORS if kind not in (sacpp.Mean, sacpp.Quantile)]

# The cap on processor time stops a refusal that comes only after the work.
SETTING = """
import pickle, re, resource, sys
import numpy as np, pytest, sacpp

X, y = np.random.default_rng(0).normal(size=(30, 9999)), 1 + np.arange(30) % 2
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def cap(size):
    resource.setrlimit(resource.RLIMIT_AS, (size, resource.getrlimit(resource.RLIMIT_AS)[1]))


def refused(call):
    with pytest.raises(MemoryError) as caught:
        call()
    return float(re.search(r"on \\d+ columns needs about (\\S+) GB", str(caught.value))[1])
"""

FROM_THE_START = """
cap(4 * 10**9)
for kind in sys.argv[1:]:
    model = getattr(sacpp, kind)()
    for verb in (model.fit, model.partial_fit):
        assert 4 <= refused(lambda: verb(X, y)) < 20
        assert model.n_samples_seen_ == 0
    assert model.partial_fit(X[:, :2], y).n_samples_seen_ == 30
    before = pickle.dumps(model)
    refused(lambda: model.fit(X, y))
    assert pickle.dumps(model) == before
    assert getattr(sacpp, kind)(method="sgd").fit(X[:, :99], y).n_samples_seen_ == 30
"""

IN_THE_MIDDLE = """
X = X[:, :3000]
for kind in sys.argv[1:]:
    model = getattr(sacpp, kind)().partial_fit(X, y)
    before = pickle.dumps(model)
    other = pickle.loads(before)
    cap(int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 10**8)
    assert 0.3 < refused(lambda: model.estimate_) < 1.5
    refused(lambda: model.partial_fit(X, y))
    refused(lambda: model.merge(other))
    assert pickle.dumps(model) == before
    cap(resource.getrlimit(resource.RLIMIT_AS)[1])
    assert model.partial_fit(X, y).n_samples_seen_ == 60
"""

# Fourth moments, or a covariance for each batch, take many more matrices.
WITH_OPTIONS = """
cap(4 * 10**9)
assert refused(lambda: sacpp.Covariance(std_errors=True).partial_fit(X[:, :7000])) > 4
assert refused(lambda: sacpp.Covariance(cov_type="serial").partial_fit(X[:, :3000])) > 4
"""


@pytest.mark.parametrize(
    "script",
    [FROM_THE_START, IN_THE_MIDDLE, WITH_OPTIONS],
    ids=["from the start", "in the middle of a stream", "with options that keep more"],
)
def test_too_wide_a_table_for_the_memory(script):
    run(sys.executable, "-c", SETTING + script, *KINDS, OPENBLAS_NUM_THREADS="1")
