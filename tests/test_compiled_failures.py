"""A compiled callback's failure is never read as success."""

import ctypes
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import CFUNCTYPE, POINTER, c_double, c_int, c_int64, c_uint64

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sacpp
from root_problems import noise, normal
from sacpp import ChaosLearner, Legendre, fields, find_root, theory

DOUBLES = POINTER(c_double)
OF_SCALARS = CFUNCTYPE(c_double, c_double, c_double)
OF_POINTERS = CFUNCTYPE(c_int, DOUBLES, DOUBLES, DOUBLES)
SAMPLER = CFUNCTYPE(c_int, c_uint64, c_int64, DOUBLES)


def scalars(fail):
    return OF_SCALARS(lambda theta, x: fail() if x > 1 else theta - x)


def pointers(fail):
    def field(theta, x, h):
        h[0] = theta[0] - x[0]
        return fail() if x[0] > 1 else 1

    return OF_POINTERS(field)


def sampler(fail):
    def sample(seed, n, x):
        np.ctypeslib.as_array(x, (n,))[:] = np.random.default_rng(seed).random(n)
        return fail()

    return SAMPLER(sample)


def broken():
    raise KeyError("broken")


RUNS = {
    "scalars": lambda fail: find_root(scalars(fail), normal, 5000, seed=0),
    "pointers": lambda fail: find_root(pointers(fail), normal, 5000, seed=0),
    "sampler": lambda fail: find_root(fields.Mean(), sampler(fail), 5000, seed=0),
    "sgd": lambda fail: find_root(scalars(fail), normal, 5000, method="sgd", seed=0),
    "learner": lambda fail: ChaosLearner(pointers(fail), noise, Legendre(), seed=0).run(5000),
    "textbook learner": lambda fail: ChaosLearner(
        scalars(fail), noise, Legendre(), method="sgd", seed=0
    ).run(5000),
    "nested": lambda fail: sacpp.nested_monte_carlo(
        scalars(fail), noise, Legendre(), 9, 99, seed=0
    ),
    "theory": lambda fail: theory.asymptotic_covariance(scalars(fail), np.arange(9.0)),
}


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_an_exception_ends_the_run_and_is_its_cause(run):
    hook = sys.unraisablehook
    with pytest.raises(RuntimeError, match=r"compiled \w+ raised KeyError") as caught:
        run(broken)
    assert isinstance(caught.value.__cause__, KeyError)
    assert sys.unraisablehook is hook


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_ctrl_c_within_a_callback_stops_the_run_at_once(run):
    calls = []

    def interrupt():
        calls.append(1)
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        run(interrupt)
    assert len(calls) == 1


@pytest.mark.parametrize("name", ["scalars", "pointers", "sampler"])
def test_a_callback_that_returns_nothing_fails(name):
    with pytest.raises(RuntimeError, match="raised TypeError"):
        RUNS[name](lambda: None)


def test_an_output_that_is_left_unwritten_is_named():
    def first_only(theta, x, h):
        h[0] = theta[0] - x[0]
        return 1

    with pytest.raises(RuntimeError, match=r"did not write h\[1\]"):
        find_root(OF_POINTERS(first_only), normal, 5000, [0, 0])
    with pytest.raises(RuntimeError, match=r"did not write x\[0\]"):
        find_root(fields.Mean(), SAMPLER(lambda seed, n, x: 1), 5000)


def test_a_numba_field_of_scalars_that_raises():
    numba = pytest.importorskip("numba")

    @numba.cfunc("float64(float64, float64)")
    def field(theta, x):
        if x > 1:
            raise ValueError("too large")
        return theta - x

    with pytest.raises(RuntimeError, match="too large"):
        find_root(field, normal, 5000, seed=0)


def test_a_learner_keeps_nothing_of_the_block_that_failed():
    calls, limit = [], 3000

    def formula(theta, x):
        calls.append(x)
        return broken() if len(calls) == limit else theta - x

    failing, sound = (
        ChaosLearner(OF_SCALARS(formula), noise, Legendre(), seed=0) for _ in range(2)
    )
    with pytest.raises(RuntimeError, match="broken"):
        failing.run(5000)
    assert_array_equal(
        failing.run(5000 - failing.n_draws).coefficients, sound.run(5000).coefficients
    )


def test_threads_get_their_own_errors():
    hook = sys.unraisablehook

    def run(seed):
        field = scalars(broken) if seed % 2 else OF_SCALARS(lambda theta, x: theta - x)
        try:
            return find_root(field, normal, 3000, seed=seed).converged
        except RuntimeError:
            return False

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, range(12))) == [True, False] * 6
    assert sys.unraisablehook is hook


def test_an_error_of_other_code_goes_to_the_hook_that_was_there(monkeypatch):
    events, unrelated = [], ctypes.CFUNCTYPE(None)(broken)
    monkeypatch.setattr(sys, "unraisablehook", events.append)

    def sample(rng, n):
        unrelated()
        return normal(rng, n)

    assert find_root(OF_SCALARS(lambda theta, x: theta - x), sample, 1000, seed=0).converged
    assert isinstance(events[0].exc_value, KeyError)
