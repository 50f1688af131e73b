"""What sacpp owes the rest of the machine: files, cores and a clean exit."""

import os
import stat
import struct
import sys
import threading

import pytest

import sacpp
from toolchain import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses modes, links and affinity")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("bits", [0o600, 0o640, 0o444, 0o666])
def test_saving_keeps_the_mode_of_a_file(bits, tmp_path):
    path = tmp_path / "state"
    (tmp_path / "other").touch()
    sacpp.Mean().update(1).save(path)
    assert mode(path) == mode(tmp_path / "other")  # A new file follows the umask.
    path.chmod(bits)
    sacpp.Mean().update(2).save(path)
    assert (mode(path), sacpp.load(path).mean_) == (bits, 2)


def test_saving_keeps_the_owner_and_the_access_list(tmp_path):
    path, name = tmp_path / "state", "system.posix_acl_access"
    path.touch()
    # The owner may write, user 4321 may read, and the group and the others may do nothing.
    entries = [(1, 6, -1), (2, 4, 4321), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.chown(path, 1234, 2345)
        os.setxattr(path, name, access)
    except OSError:
        pytest.skip("needs root, and a file system with access lists")
    sacpp.Mean().update(1).save(path)
    assert (path.stat().st_uid, path.stat().st_gid, os.getxattr(path, name)) == (1234, 2345, access)


def test_saving_follows_symbolic_links(tmp_path, monkeypatch):
    (tmp_path / "store").mkdir()
    target = tmp_path / "store" / ("long" * 62)
    (tmp_path / "store/newest").symlink_to(target.name)
    (tmp_path / "link").symlink_to("store/newest")
    monkeypatch.chdir(tmp_path)
    sacpp.Mean().update(1).save("link")  # It leads to no file yet.
    target.chmod(0o600)
    sacpp.Mean().update(2).save("link")
    assert (sacpp.load(target).mean_, mode(target)) == (2, 0o600)
    assert [path.is_symlink() for path in sorted(tmp_path.rglob("*"))] == [True, False, False, True]


def test_saving_replaces_nothing_but_a_regular_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    for name in ("pipe", "loop", "absent/state"):
        with pytest.raises(OSError, match=name):
            sacpp.Mean().update(1).save(tmp_path / name)
    assert (tmp_path / "pipe").is_fifo()
    assert (tmp_path / "loop").is_symlink()


def threads_used(n_jobs):
    seen, both = set(), threading.Event()

    def sample(rng, n):
        seen.add(threading.get_ident())
        if len(seen) > 1 or not both.wait(0.3):  # A second thread, if there is one, gets its turn.
            both.set()
        return rng.normal(size=n)

    sacpp.convergence_study(sacpp.Mean(), 0, [5, 10], sample=sample, replications=8, n_jobs=n_jobs)
    return len(seen)


def test_n_jobs_counts_back_from_the_cores_that_may_be_used():
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        pytest.skip("needs two cores")
    try:
        os.sched_setaffinity(0, allowed[:2])
        assert [threads_used(n_jobs) for n_jobs in (-1, -2, -9, None, 9)] == [2, 1, 1, 1, 2]
        os.sched_setaffinity(0, allowed[:1])
        assert threads_used(-1) == 1
    finally:
        os.sched_setaffinity(0, allowed)
    assert sacpp.Mean(n_jobs=-2).fit([1, 3]).mean_ == 2


# Each job runs for ever on two daemon threads. The object that dies last keeps Python exiting for
# long enough that they all ask for the GIL, and then uses the core itself.
DAEMONS = """
import ctypes, sys, threading, time
import numpy as np, sacpp

rows = np.random.default_rng(0).normal(size=(20_000, 3))
endless = np.broadcast_to([1.0, 5.0], (10**12, 2))
shared, finished = sacpp.Mean().update([1, 5]), sacpp.Mean().update(1.0)
normal = lambda rng, n: rng.normal(size=n)
compiled = ctypes.CFUNCTYPE(*[ctypes.c_double] * 3)(lambda theta, x: theta - x)

def learn():
    field, sample = lambda theta, x, w: theta - x, lambda rng, w: rng.normal(w)
    sacpp.ChaosLearner(field, sample, sacpp.Legendre(), seed=0).run(10**12)

jobs = [
    lambda: shared.partial_fit(endless),  # The second thread waits for the first.
    lambda: sacpp.Mean().partial_fit(rows),
    lambda: sacpp.Mean(n_jobs=2).partial_fit(np.broadcast_to(np.float16(1), (10**12, 2))),
    lambda: sacpp.LogisticRegression().fit(rows[:, :2], rows[:, 2] > 0).predict_proba(rows[:, :2]),
    lambda: finished.save(sys.argv[1]),
    lambda: sacpp.find_root(lambda theta, x: theta - x, normal, 10**12),
    lambda: sacpp.find_root(compiled, normal, 10**12),
    learn,
    lambda: sacpp.gradient_descent(lambda theta: 1.0, 0.0, 1.0, max_iter=10**12),
    lambda: sacpp.convergence_study(sacpp.Mean(), 0, [10**12], sample=normal, n_jobs=2),
]
for name in sacpp.__all__:
    getattr(sacpp, name)

def repeat(job):
    while True:
        job()

threads = [threading.Thread(target=repeat, args=[job], daemon=True) for job in jobs * 2]
for thread in threads:
    thread.start()
time.sleep(1)
assert all(thread.is_alive() for thread in threads)

class Last:
    def __del__(self, sleep=time.sleep, write=sys.stdout.write, free=sacpp.Mean().update(1.0),
                shared=shared, rows=rows[:, 0], busy=RuntimeError):
        sleep(0.5)
        try:
            shared.n_samples_seen_
        except busy:
            write(f"{free.partial_fit(rows).n_samples_seen_}")

sys.last = Last()
"""


def test_python_exits_cleanly_with_daemon_threads_in_the_core(tmp_path):
    assert run(sys.executable, "-c", DAEMONS, tmp_path / "state") == "20001"
