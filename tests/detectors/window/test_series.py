import pytest
from hypothesis import given
from hypothesis import strategies as st

from detectors.samples import EngineSample
from detectors.window.series import OF_ENGINE, Series, increase, mean
from tests.detectors.cases import series_of
from tests.scenes import START_MS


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
    assert increase(counter, start) == expected


def test_a_rate_needs_a_counter_and_some_time():
    series = series_of(finished=[0, 100, 110, 130])
    assert (series.rate("finished", 1), series.rate("finished", 3), series.rate("steps", 0)) == (3, None, None)


def test_missing_values_are_not_zeros():
    series = series_of(steps=[1, 2, None], finished=[None] * 3)
    assert (mean([9, 2, None, 5], 1), mean([None])) == (3.5, None)
    assert (series.last_known("steps"), series.last_known("finished"), Series().last_known("steps")) == (2, None, None)
    assert (series.at("steps", 0), series.at("steps", -1), series.since("steps", -2)) == (1, None, [2, None])
    assert series.since("steps", -5) == [1, 2, None]
    assert series.columns == {"steps": [1, 2, None]}


def test_a_column_that_appears_late_stays_in_step():
    series = Series()
    for number, steps in enumerate([None, None, 7, None]):
        series.append(START_MS + number, number, 0, OF_ENGINE, OF_ENGINE.row_of(EngineSample("0", steps=steps)))
    series.drop_before(START_MS + 1)
    assert (series.running, series["steps"], series["finished"]) == ([1, 2, 3], [None, 7, None], [None] * 3)


@given(st.lists(st.tuples(*[st.sampled_from([None, 0.0, 2.5])] * 3), min_size=1, max_size=8), st.integers(1, 4))
def test_a_series_gives_back_what_it_was_given_however_it_packs_it(readings, kept):
    names, series = ("deferred", "steps", "finished"), Series()
    for number, values in enumerate(readings):
        sample = EngineSample("0", **dict(zip(names, values, strict=True)))
        series.append(number, 1.5, 5000, OF_ENGINE, OF_ENGINE.row_of(sample))
        series.drop_before(number + 1 - kept)
    expected = dict(zip(names, map(list, zip(*readings[-kept:], strict=True)), strict=True))
    assert {name: series[name] for name in names} == expected
    assert [series.at(name, -1) for name in names] == list(readings[-1])
    assert Series(series.times_ms, series.running, series.waiting, series.columns) == series


def test_a_misspelt_signal_is_an_error():
    with pytest.raises(KeyError):
        series_of(2)["stpes"]
