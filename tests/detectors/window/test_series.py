import pytest
from hypothesis import given
from hypothesis import strategies as st

from detectors.window.series import Series
from tests.detectors.cases import series_of


@pytest.mark.parametrize(
    ("span_ms", "at_least", "readings"),
    [(10_000, 1, 2), (10_001, 1, 3), (0, 1, 1), (0, 4, 4), (0, 9, 6), (99_000, 1, 6)],
)
def test_the_last_span_leaves_out_the_instant_it_begins(span_ms, at_least, readings):
    assert 6 - series_of(6).start_of_last(span_ms, at_least) == readings


@pytest.mark.parametrize(
    ("counter", "start", "expected"),
    [
        ([1, 10, 14, 25], 1, 15),
        ([1, None, 14, 25], 1, 11),
        ([3, 10, 14, None], 0, 11),
        ([3, None, 14, None], 1, None),
        ([30, 3], 0, 0),
    ],
)
def test_an_increase_is_between_the_outermost_known_readings(counter, start, expected):
    assert series_of(steps=counter).increase("steps", start) == expected


def test_a_rate_needs_a_counter_and_some_time():
    series = series_of(finished=[0, 100, 110, 130])
    assert (series.rate("finished", 1), series.rate("finished", 3), series.rate("steps", 0)) == (3, None, None)


def test_missing_values_are_not_zeros():
    series = series_of(steps=[1, 2, None], finished=[None] * 3)
    assert (series.mean("steps", 0), series.mean("steps", 0, 1), series.mean("finished", 0)) == (1.5, 1, None)
    assert (series.last_known("steps"), series.last_known("finished")) == (2, None)
    assert (series.at("steps", 0), series.at("steps", -1), series.since("steps", -2)) == (1, None, [2, None])
    assert series.since("steps", -5) == [1, 2, None]


@given(st.lists(st.tuples(*[st.sampled_from([None, 0.0, 2.5])] * 3), min_size=1, max_size=8), st.integers(1, 4))
def test_a_series_gives_back_what_it_was_given(readings, kept):
    names = {"a": 0, "b": 1, "c": 2}
    series = Series(names)
    for number, values in enumerate(readings):
        series.append(number, 1.5, 5000, values)
        series.drop_before(number + 1 - kept)
    expected = dict(zip(names, map(list, zip(*readings[-kept:], strict=True)), strict=True))
    assert {name: series[name] for name in names} == expected
    assert [series.at(name, -1) for name in names] == list(readings[-1])


def test_a_misspelt_signal_is_an_error():
    with pytest.raises(KeyError):
        series_of(2)["stpes"]
