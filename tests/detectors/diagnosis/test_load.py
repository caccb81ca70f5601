import pytest
from detectors.analysis.load import Peer, load_between, recent_load

from detectors.verdicts import Subject
from tests.detectors.cases import series_of


def peer(series, disturbed_at_ms=None):
    return Peer(Subject("chat-0"), series, 1, disturbed_at_ms)


BUSY = series_of(
    running=[9, 7, 4, 6, 8, 14],
    waiting=[5, 3, 0, 2, 4, 10],
    kv_usage=[0.9, 0.9, 0.2, None, 0.3, 0.4],
    finished=[0, 100, 110, 120, 130, 140],
    generation_tokens=[0, 5000, 6000, 7000, 8000, 9000],
)


def test_gauges_are_means_and_counters_cover_the_same_time():
    load = load_between(peer(BUSY), 2)
    assert (load.running, load.waiting, load.queued_share, load.kv_usage) == pytest.approx((8, 4, 0.75, 0.3))
    assert (load.seconds, load.finished, load.tokens_per_second) == (20, 40, 200)


def test_a_slice_ends_where_it_is_told_to():
    load = load_between(peer(BUSY), 0, 2)
    assert (load.running, load.waiting, load.queued_share, load.kv_usage) == (8, 4, 1, 0.9)


def test_arrivals_are_what_finished_and_what_is_in_flight_beyond_before():
    assert [load_between(peer(BUSY), start).arrived for start in (0, 2)] == [140 + 24 - 14, 40 + 24 - 10]


def test_requests_that_vanish_are_no_negative_arrivals():
    assert load_between(peer(series_of(running=[9, 0], finished=3)), 1).arrived == 0


def test_what_the_server_does_not_give_is_unknown():
    load = load_between(peer(series_of(3)), 0)
    assert (load.kv_usage, load.arrived, load.tokens_per_second, load.queued_share) == (None, None, None, 0)


@pytest.mark.parametrize(
    ("span_seconds", "disturbed_seconds_ago", "readings"),
    [(60, None, 12), (5, None, 3), (120, 95, 10), (120, 50, 3), (60, 900, 12)],
)
def test_a_recent_load_leaves_out_the_45_seconds_after_a_disturbance(span_seconds, disturbed_seconds_ago, readings):
    series = series_of(36)
    disturbed_at_ms = disturbed_seconds_ago and series.times_ms[-1] - 1000 * disturbed_seconds_ago
    assert 36 - recent_load(peer(series, disturbed_at_ms), span_seconds * 1000).start == readings
