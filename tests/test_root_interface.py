"""What `find_root` takes, refuses and returns."""

import numpy as np
import pytest

import sacpp
from root_problems import assert_right, chain, normal
from sacpp import fields, find_root


def test_the_result_reads_well(capsys):
    root = find_root(fields.Mean(), normal, 10_000, seed=np.random.default_rng(0), progress=True)
    assert "100%" in capsys.readouterr().err
    assert isinstance(root.estimate, float)
    assert root.trace[-1] == root.estimate
    assert root.trace_draws[-1] == 10_000
    assert "10,000 draws" in repr(root)
    assert (
        root.estimate
        == find_root(fields.Mean(), normal, 10_000, seed=np.random.default_rng(0)).estimate
    )


@pytest.mark.parametrize(
    "convert", [list, np.float32, lambda x: x.astype(bool), lambda x: np.repeat(x, 2)[::2]]
)
def test_draws_of_any_type_give_the_same_root(convert):
    def sample(rng, n):
        return rng.integers(0, 2, n)

    expected = find_root(fields.Mean(), lambda rng, n: sample(rng, n) * 1.0, 3000, seed=0).estimate
    assert (
        find_root(fields.Mean(), lambda rng, n: convert(sample(rng, n)), 3000, seed=0).estimate
        == expected
    )


def test_integer_draws_reach_the_field_as_indices():
    data = np.array([1.0, 2.0, 6.0])
    assert_right(
        find_root(
            lambda theta, i: theta - data[i], lambda rng, n: rng.integers(3, size=n), 9000, seed=0
        ),
        3,
        0.03,
    )


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        (
            {"field": lambda theta, x: (theta - x).mean()},
            ValueError,
            r"field must return shape \(512,\)",
        ),
        ({"field": lambda theta, x: np.log(x) - theta}, ValueError, "field must return finite"),
        ({"field": lambda theta, x: 1 / 0}, ZeroDivisionError, "division"),
        ({"field": fields.Mean}, TypeError, "field must be"),
        (
            {"sample": lambda rng, n: np.zeros(n + 1)},
            ValueError,
            r"sample must have shape \(512,\)",
        ),
        (
            {"sample": lambda rng, n: np.where(np.arange(n) == 7, np.inf, 0)},
            ValueError,
            "infinity in row 7",
        ),
        ({"sample": lambda rng, n: ["a"] * n}, TypeError, "numbers"),
        ({"sample": None}, ValueError, "sample or transition"),
        ({"sample": lambda rng, n: np.zeros((n, 1001))}, ValueError, "at most 1000"),
        ({"n_draws": 0}, ValueError, "n_draws"),
        ({"theta0": np.nan}, ValueError, "theta0"),
        ({"theta0": [0, 0]}, ValueError, "theta0 has 2 entries"),
        ({"method": "adam"}, ValueError, "method"),
        ({"step": 0.1}, ValueError, "chooses its own steps"),
        ({"batch": 0}, ValueError, "batch"),
        ({"bounds": (0, 1)}, TypeError, "bounds"),
        ({"bounds": sacpp.Box([0, 0], 1)}, ValueError, "bounds has 2"),
        ({"noise": 3}, TypeError, "noise"),
        ({"x0": 0}, ValueError, "x0"),
        ({"transition": chain}, ValueError, "not both"),
        (
            {"sample": None, "transition": lambda rng, theta, x: 0.0},
            ValueError,
            "transition must return",
        ),
    ],
)
def test_bad_input(changes, error, words):
    with pytest.raises(error, match=words):
        find_root(**{"field": fields.Mean(), "sample": normal, "n_draws": 5000, **changes})


@pytest.mark.parametrize("field", [fields.Quantile, fields.ExpectedShortfall])
@pytest.mark.parametrize("level", [0, 1, np.nan])
def test_a_level_out_of_range(field, level):
    with pytest.raises(ValueError, match="level"):
        field(level)


@pytest.mark.parametrize("failure", [None, np.nan])
def test_one_failure_stands_for_a_whole_named_draw(failure):
    def one(rng):
        return {"a": rng.normal(1), "b": rng.normal(2)} if rng.random() < 0.9 else failure

    root = find_root(fields.Mean(), one, 3000, vectorized=False, nan_policy="omit", seed=0)
    assert_right(root, [1, 2], 0.021)
    assert 250 < root.n_omitted < 350
