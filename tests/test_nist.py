"""NIST's Statistical Reference Datasets, fed three rows at a time."""

import re
from pathlib import Path

import numpy as np
import pytest

import sacpp
from streams import stream

FOLDER = Path(__file__).parents[2] / "shared" / "nist"
pytestmark = pytest.mark.skipif(
    not FOLDER.is_dir(), reason="the NIST files are not beside the checkout"
)

LEAST_DIGITS = {"Filip": 6.5, "Longley": 10, "Pontius": 10, "Wampler1": 8, "NumAcc4": 8}
REGRESSIONS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
SAMPLES = ["Lew", "Lottery", "Mavro", "Michelso"]


def digits(values, certified):
    return -np.log10(max(np.max(np.abs(np.divide(values, certified) - 1)), 1e-15))


def regression(name):
    """X, y, whether there is an intercept, and the certified coefficients and their errors."""
    text = (FOLDER / f"{name}.dat").read_text()
    certified = np.array(re.findall(r"^\s*B\d+\s+(\S+)\s+(\S+)", text, re.MULTILINE), float)
    data = np.loadtxt(text.splitlines()[60:])
    intercept = not name.startswith("NoInt")
    powers = np.arange(1, len(certified) + 1 - intercept)
    return (
        data[:, 1:] if name == "Longley" else data[:, 1:] ** powers,
        data[:, 0],
        intercept,
        certified,
    )


@pytest.mark.parametrize("name", REGRESSIONS + [f"Wampler{k}" for k in range(1, 6)])
def test_least_squares_keeps_the_digits_of_a_batch_qr(name):
    X, y, intercept, certified = regression(name)
    model = stream(sacpp.LinearRegression(intercept, cov_type="classical"), (X, y), 3)
    q, r = np.linalg.qr(np.c_[np.ones(len(y)), X] if intercept else X)
    batch = digits(np.linalg.solve(r, q.T @ y), certified[:, 0])
    assert digits(model.estimate_, certified[:, 0]) >= max(batch - 1.1, LEAST_DIGITS.get(name, 0))
    assert model.std_error_ == pytest.approx(certified[:, 1], rel=1e-6, abs=1e-8)


def test_an_ill_conditioned_stream_keeps_its_digits_over_many_blocks_and_merges():
    X, y, _, certified = regression("Filip")
    halves = [
        sacpp.LinearRegression().partial_fit(np.tile(X, (500, 1)), np.tile(y, 500)) for _ in "ab"
    ]
    assert digits(halves[0].merge(halves[1]).estimate_, certified[:, 0]) >= 6.5


@pytest.mark.parametrize("name", SAMPLES + [f"NumAcc{k}" for k in range(1, 5)])
def test_moments_keep_the_digits_of_two_passes(name):
    header, data = re.split(r"^-{3,}\s*$", (FOLDER / f"{name}.dat").read_text(), flags=re.MULTILINE)
    certified = [
        float(re.search(rf"^Sample {what}.*\s(\S*\d\S*)", header, re.M)[1])
        for what in ("Mean", "Standard Deviation")
    ]
    values = np.array(data.split(), float)
    model = stream(sacpp.Mean(), (values,), 3)
    batch = digits([values.mean(), values.std(ddof=1)], certified)
    found = digits([model.mean_, np.sqrt(model.variance_)], certified)
    assert found >= max(batch - 1, LEAST_DIGITS.get(name, 0))
