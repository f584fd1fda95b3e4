"""No figure is rounded into a different claim."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pytest_evalgate.reports import figures


@pytest.mark.parametrize(
    ("pair", "texts"),
    [
        ((1234.56, 1234.99), ("1,234.6", "1,235")),
        ((3.56e-5, -6.93e-4), ("0.0000356", "-0.000693")),
        ((4.35, 4.0), ("4.35", "4")),
        ((0.0021304, 0.0021311), ("0.00213", "0.002131")),
        ((1234567.0, 2e15), ("1,234,567", "2e+15")),
        ((0.1 + 0.2, 0.3), ("0.3", "0.3")),
    ],
)
def test_two_numbers_get_the_digits_that_tell_them_apart(pair, texts):
    assert figures.numbers_apart(*pair) == texts


@given(st.floats(-1e9, 1e9), st.floats(-1e9, 1e9))
def test_two_numbers_keep_their_order(low, high):
    assume(high - low > 1e-9 * max(abs(low), abs(high)))
    first, second = (float(text.replace(",", "")) for text in figures.numbers_apart(low, high))
    assert first < second


@pytest.mark.parametrize(
    ("share", "text"),
    [(1, "100.0%"), (0.9996, "99.96%"), (0.00004, "0.004%"), (0, "0.0%"), (0.756, "75.6%")],
)
def test_only_all_or_nothing_reads_as_all_or_nothing(share, text):
    assert figures.percent(share) == text


def test_two_rates_get_the_digits_that_tell_them_apart():
    assert figures.percents_apart(0.9001, 0.9003) == ("90.01%", "90.03%")
