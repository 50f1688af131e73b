"""A learner under errors, interrupts, checkpoints, executors and simulators that run elsewhere."""

import _thread
import copy
import ctypes
import multiprocessing
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sacpp
from sacpp import ChaosLearner, Legendre, fields

TEXTBOOK = {"method": "averaged", "step": sacpp.PowerStep(0.5, 0.6), "batch": 7}


def sample(rng, w):
    return np.sin(w) + rng.standard_normal(len(w))


def driven(z, w):
    return np.sin(w) + z


def control(x, w):
    return x - np.sin(w)


def chain(rng, theta, x, w):
    return x / 2 + w + rng.standard_normal(len(w))


KINDS = {
    "newton": ({"sample": sample}, {}),
    "textbook": ({"sample": sample}, TEXTBOOK),
    "self-scaled": ({"sample": sample}, {"method": "averaged"}),
    "noise": ({"sample": driven, "noise": stats.norm()}, {}),
    "control": ({"sample": sample, "control": control}, TEXTBOOK),
    "chains": ({"sample": None, "transition": chain}, {}),
    "textbook chains": ({"sample": None, "transition": chain}, TEXTBOOK),
}


def make(kind="newton", **changes):
    callbacks, options = KINDS[kind]
    arguments = {"field": fields.Quantile(0.7), "basis": stats.gamma(9, scale=0.1), "seed": 0}
    return ChaosLearner(**{**arguments, **callbacks, **options, **changes})


def assert_same(a, b):
    assert np.array_equal(a.coefficients, b.coefficients)
    assert np.array_equal(a.std_error([0.5, 1]), b.std_error([0.5, 1]), equal_nan=True)
    assert a.n_draws == b.n_draws


@pytest.mark.parametrize("kind", KINDS)
def test_a_resumed_run_equals_an_uninterrupted_one(kind, tmp_path):
    learner = make(kind)
    learner.run(51_234)
    learner.save(tmp_path / "learner")
    loaded = sacpp.load(tmp_path / "learner", field=learner.field, **KINDS[kind][0])
    copies = [loaded, copy.copy(learner), pickle.loads(pickle.dumps(learner))]
    expected = learner.run(30_000)
    for resumed in copies:
        assert_same(resumed.run(30_000), expected)


@pytest.mark.parametrize("kind", ["newton", "textbook", "noise"])
def test_runs_cut_at_round_numbers_equal_one_run(kind):
    learner = make(kind)
    for n in (5000, 45_000):
        learner.run(n)
    assert_same(learner.run(50_000), make(kind).run(100_000))


def test_an_expansion_keeps_its_state(tmp_path):
    e = make(
        basis={"a": Legendre(), "b": stats.poisson(2)},
        sample=lambda rng, w: sample(rng, w.sum(axis=1)),
    ).run(100_000)
    e.save(tmp_path / "e")
    for kept in (sacpp.load(tmp_path / "e"), copy.copy(e), pickle.loads(pickle.dumps(e))):
        assert_same(kept, e)
        assert kept({"a": 0.1, "b": 2}) == e([0.1, 2])


def test_a_loaded_learner_asks_for_its_callbacks(tmp_path):
    make().save(tmp_path / "learner")
    with pytest.raises(ValueError, match="give field"):
        sacpp.load(tmp_path / "learner").run(10)
    with pytest.raises(TypeError, match="sampler"):
        sacpp.load(tmp_path / "learner", sampler=sample)


@pytest.mark.parametrize("kind", ["newton", "textbook", "self-scaled", "noise", "control"])
def test_an_executor_gives_the_serial_result(kind):
    with ThreadPoolExecutor(2) as executor:
        assert_same(make(kind).run(70_001, executor=executor), make(kind).run(70_001))


def test_worker_processes_forked_after_threads_give_it_too():
    with ThreadPoolExecutor(2) as threads:
        expected = make().run(60_000, executor=threads)
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as executor:
        assert_same(make().run(60_000, executor=executor), expected)
        assert_same(executor.submit(make().run, 60_000).result(), expected)


@pytest.mark.parametrize("kind", ["newton", "textbook"])
@pytest.mark.parametrize(
    ("name", "broken", "error", "words"),
    [
        ("sample", lambda rng, w: w[1:], ValueError, "sample must have shape"),
        ("sample", lambda rng, w: np.c_[w, w], ValueError, "as before"),
        ("sample", lambda rng, w: w * np.nan, ValueError, "NaN in row 0"),
        ("sample", lambda rng, w: {}["mine"], KeyError, "mine"),
        ("field", lambda theta, x, w: 0.0, ValueError, "field must return shape"),
        ("field", lambda theta, x, w: x * np.nan, ValueError, "field must return finite"),
        ("field", lambda theta, x, w: {}["mine"], KeyError, "mine"),
    ],
)
def test_a_failing_callback_loses_nothing(kind, name, broken, error, words):
    learner = make(kind)
    learner.run(20_000)
    sound = getattr(learner, name)
    setattr(learner, name, broken)
    with pytest.raises(error, match=words):
        learner.run(20_000)
    setattr(learner, name, sound)
    assert_same(learner.run(40_000 - learner.n_draws), make(kind).run(40_000))


@pytest.mark.parametrize("kind", ["newton", "textbook"])
def test_ctrl_c_leaves_a_learner_that_goes_on(kind):
    def interrupting(rng, w):
        if len(w) > 4000:
            _thread.interrupt_main()
        return sample(rng, w)

    learner = make(kind, sample=interrupting)
    with pytest.raises(KeyboardInterrupt):
        learner.run(10**12)
    learner.sample = sample
    assert 0 < learner.n_draws < 100_000
    assert_same(learner.run(100_000 - learner.n_draws), make(kind).run(100_000))


def test_ctrl_c_stops_a_run_with_no_python_in_it():
    field = numba.cfunc("float64(float64, float64, float64)")(lambda theta, x, w: theta - w)
    learner = ChaosLearner(field, None, Legendre(), method="sgd", step=0.1, truncation=1, seed=0)
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        learner.run(10**15)
    assert learner.run(1000)(0.5) == pytest.approx(0.5)


def test_two_threads_take_turns_and_a_callback_cannot_reenter():
    learner = make()
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(learner.run, [50_000] * 4))
    assert_same(learner.expansion, make().run(200_000))
    learner.sample = lambda rng, w: learner.run(10)
    with pytest.raises(RuntimeError, match="its own callback"):
        learner.run(1000)


def test_the_progress_bar_counts_the_draws(capsys):
    make().run(20_000, progress=True)
    assert "20.0k/20.0k" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["newton", "textbook", "self-scaled"])
@pytest.mark.parametrize("size", [700, 20_000, 200_000])
def test_ask_and_tell(kind, size):
    rng = np.random.default_rng(0)
    learner = make(kind, sample=None)
    while learner.n_draws < 200_000:
        w = np.concatenate([learner.ask(size // 2), learner.ask(size // 2)])
        assert w.shape == (size,)
        learner = pickle.loads(pickle.dumps(learner)) if size > 1000 else learner
        for part in np.array_split(rng.permutation(w).astype(np.float32), 2):
            learner.tell(part, sample(rng, part))
    w = np.array([0.6, 0.9, 1.2])
    assert_allclose(learner.expansion(w), np.sin(w) + stats.norm.ppf(0.7), atol=0.04)


def test_ask_gives_the_noise_too():
    learner = make("noise", sample=None)
    for _ in range(10):
        w, z = learner.ask(5000)
        learner.tell(w, driven(z, w))
    assert learner.run(0)(1.0) == pytest.approx(np.sin(1) + stats.norm.ppf(0.7), abs=2e-3)


def test_a_refused_tell_changes_nothing():
    learner = make(sample=None)
    w = learner.ask(5000)
    before = pickle.dumps(learner._state)
    for bad_w, bad_x, words in [
        (w, w[1:], "x must have shape"),
        (w, np.where(np.arange(5000) == 4000, np.nan, w), "row 4000"),
        (w + 0.01, w, "did not come from ask"),
        (np.tile(w, 2), np.tile(w, 2), "told already"),
    ]:
        with pytest.raises(ValueError, match=words):
            learner.tell(bad_w, bad_x)
    assert pickle.dumps(learner._state) == before
    assert learner.tell(w, w).n_draws == 5000


POINTER = numba.types.CPointer(numba.float64)


def test_compiled_fields_and_samplers_equal_python_ones():
    @numba.cfunc(numba.intc(POINTER, POINTER, POINTER, POINTER))
    def field(theta, x, w, h):
        h[0] = theta[0] - x[0]
        h[1] = theta[1] - x[1] * theta[0]
        return 1

    @numba.cfunc(numba.intc(numba.uint64, numba.int64, POINTER, POINTER))
    def draws(seed, n, w, x):
        np.random.seed(seed % numba.uint64(2**32))  # noqa: NPY002
        for i in range(2 * n):
            x[i] = w[i // 2] + np.random.standard_normal()  # noqa: NPY002
        return 1

    def formula(theta, x, w):
        return np.column_stack([theta[:, 0] - x[:, 0], theta[:, 1] - x[:, 1] * theta[:, 0]])

    sampler = sacpp.CompiledSampler(draws, width=2)
    compiled, plain = (
        ChaosLearner(f, sampler, Legendre(), [0, 0], seed=0).run(100_000) for f in (field, formula)
    )
    assert_allclose(compiled(0.5), plain(0.5), atol=1e-6)
    assert_allclose(compiled(0.5), [0.5, 0.25], atol=0.02)
    refusing = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4)(lambda *pointers: 0)
    with pytest.raises(RuntimeError, match="returned 0"):
        ChaosLearner(refusing, sampler, Legendre(), [0, 0]).run(1000)


def test_a_ctypes_field_of_doubles():
    def draws(rng, n):
        return rng.random(n)

    field = ctypes.CFUNCTYPE(*[ctypes.c_double] * 3)(lambda theta, x: theta - x)
    assert (
        sacpp.find_root(field, draws, 2000, seed=0).estimate
        == sacpp.find_root(fields.Mean(), draws, 2000, seed=0).estimate
    )
    with pytest.raises(TypeError, match="a compiled field must be"):
        sacpp.find_root(ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(abs), draws, 100)
    with pytest.raises(ValueError, match="take pointers"):
        sacpp.find_root(field, draws, 100, [0, 0])
