"""The unit of the weights does not move a quantile, even where a rank falls just on a row."""

from fractions import Fraction
from math import ceil

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sacpp
from streams import stream

UNITS = [0.1, 1 / 3, 0.7, 1e-9, 1e-60, 3.3, 1e15 / 7]
LEVELS = ["0.01", "0.07", "0.1", "0.25", "0.3", "0.5", "0.55", "0.6", "0.7", "0.9", "0.99"]
verbs = pytest.mark.parametrize("verb", ["fit", "partial_fit"])


def quantiles(verb, values, weights):
    model = sacpp.Quantile([float(level) for level in LEVELS])
    return getattr(model, verb)(values, sample_weight=weights).quantile_


def by_counting(values, counts):
    """The inverse distribution function in exact arithmetic."""
    ordered = np.sort(np.repeat(values, counts))
    return [ordered[ceil(Fraction(level) * len(ordered)) - 1] for level in LEVELS]


@verbs
def test_the_ninth_of_ten_rows(verb):
    model = getattr(sacpp.Quantile(0.9), verb)(np.arange(1, 11), sample_weight=np.full(10, 0.1))
    assert model.quantile_ == 9


@verbs
@pytest.mark.parametrize("n", [10, 100, 5000, 400_000])
def test_equal_weights_are_no_weights(verb, n):
    values = np.random.default_rng(0).permutation(n) + 1.0
    assert_array_equal(quantiles(verb, values, None), by_counting(values, 1))
    for unit in [*UNITS, 1 / n]:
        assert_array_equal(quantiles(verb, values, np.full(n, unit)), by_counting(values, 1))


@verbs
@pytest.mark.parametrize("n", [40, 20_000])
def test_unequal_weights_in_any_unit(verb, n):
    values, counts = np.arange(n) + 1.0, np.arange(n) % 4 + 1
    for unit in UNITS:
        assert_array_equal(quantiles(verb, values, counts * unit), by_counting(values, counts))


@pytest.mark.parametrize("unit", [0.1, 1 / 3, 1e-9])
def test_a_stream_of_many_blocks(unit):
    values = np.random.default_rng(0).permutation(5_000_000) + 1.0
    weights = np.full(len(values), unit)
    assert_array_equal(quantiles("fit", values, weights), by_counting(values, 1))
    # One pass is exact too where the values are few.
    digits = values % 100
    assert_array_equal(quantiles("partial_fit", digits, weights), by_counting(digits, 1))


def test_in_chunks_and_merged():
    data = np.arange(1.0, 1001), np.zeros(1000), np.full(1000, 0.1)
    first, second = (stream(sacpp.Quantile(0.9), data, size) for size in (7, 1000))
    assert first.quantile_ == second.quantile_ == first.merge(second).quantile_ == 900
