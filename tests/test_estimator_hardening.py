"""Limits, threads, signals, processes and damaged state."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sacpp
from streams import assert_same, every_estimator, make, rows_for

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals or rlimits")

PAST_THE_LIMITS = """
import resource, numpy as np, pytest, sacpp
kinds = [sacpp.Covariance, sacpp.Quantile, sacpp.GeometricMedian, sacpp.LinearRegression,
         sacpp.LogisticRegression, sacpp.QuantileRegression]
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**26,) * 2)
for model, d in [(kind(), 10**4 + 1) for kind in kinds] + [(sacpp.Mean(), 10**9)]:
    with pytest.raises(ValueError, match="takes at most"):
        model.partial_fit(np.broadcast_to(1.0, (2, d)), [0, 1])
with pytest.raises(ValueError, match="level must have from 1 to 10000"):
    sacpp.Quantile(np.full(10**4 + 1, 0.5)).fit([1, 2])
"""


@linux_only
def test_input_past_a_limit_is_refused_before_any_allocation():
    subprocess.run([sys.executable, "-c", PAST_THE_LIMITS], check=True)


@every_estimator
def test_threads_take_turns(kind):
    data = rows_for(kind, 3000)
    model = make(kind)

    def work(_):
        model.partial_fit(*data).update(*(column[0] for column in data))
        return pickle.loads(pickle.dumps(model)).summary()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(12)))
    assert model.n_samples_seen_ == 12 * 3001
    assert_allclose(model.estimate_, make(kind).fit(*data).estimate_, atol=0.05)


def threaded_fit(data):
    return sacpp.LogisticRegression(n_jobs=2).fit(*data)


@linux_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork_after_threads():
    data = rows_for(sacpp.LogisticRegression, 100_000)
    here = threaded_fit(data)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        there = pool.apply_async(threaded_fit, [data]).get(60)
    assert_same(there.partial_fit(*data), here.partial_fit(*data))


@linux_only
@pytest.mark.parametrize("method", ["newton", "self-scaled", "sgd"])
def test_ctrl_c_leaves_an_estimator_that_goes_on(method):
    endless = np.broadcast_to([1.0, 5.0], (10**12, 2))
    model = make(sacpp.Mean, method, theta0=[1, 5]).update([1, 5])
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(endless)
    seen = model.n_samples_seen_
    assert model.update([1, 5]).n_samples_seen_ == seen + 1
    assert_allclose(model.mean_, [1, 5])


def test_damaged_checkpoints_are_refused(tmp_path):
    path = tmp_path / "state"
    sacpp.LinearRegression().fit(*rows_for(sacpp.LinearRegression, 20)).save(path)
    whole = path.read_bytes()
    for at in range(0, len(whole), 7):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match="checkpoint"):
                sacpp.load(path)
    path.write_bytes(whole[:8] + b"\x63" + whole[9:])
    with pytest.raises(ValueError, match="format version 99, newer"):
        sacpp.load(path)


def test_saving_replaces_a_file_whole_or_not_at_all(tmp_path):
    path = tmp_path / "state"
    sacpp.Mean().update(1).save(path)
    with path.open("rb") as reader:
        sacpp.Mean().update(2).save(path)
        (tmp_path / "old").write_bytes(reader.read())
    assert (sacpp.load(tmp_path / "old").mean_, sacpp.load(path).mean_) == (1, 2)
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError, match="folder"):
        sacpp.Mean().update(3).save(tmp_path / "folder")
    assert sorted(item.name for item in tmp_path.iterdir()) == ["folder", "old", "state"]


def test_an_estimator_without_rows_is_stored_with_its_options(tmp_path):
    sacpp.Quantile([0.9], nan_policy="omit").save(tmp_path / "state")
    assert sacpp.load(tmp_path / "state").fit([1, np.nan]).quantile_.tolist() == [1]
