import pytest
from detectors.analysis.waiting import departures, dispersion

from tests.detectors.cases import counting, series_of, window_after
from tests.scenes import Engine, Pod, pod, rounds_of


@pytest.mark.parametrize(("closed_per_second", "departed"), [(1, 40), (10, 100)])
def test_departures_are_what_finished_or_an_engines_share_of_what_was_closed(closed_per_second, departed):
    rounds = counting(rounds_of([Pod([Engine(), Engine()])], 35), finished=2, http_requests=closed_per_second)
    history = window_after(rounds).pods["chat-0"]
    assert departures(history, history.engines["0"].series, 2) == departed


def test_without_a_count_of_finished_requests_those_that_left_the_queue_will_do():
    history = window_after(rounds_of([Pod(http_requests=0)], 35)).pods["chat-0"]
    counted = series_of(queue_seconds_count=[0, 10, 20, 30, 40, 50, 60])
    assert (departures(history, counted, 2), departures(history, series_of(7), 2)) == (40, None)


@pytest.mark.parametrize(("per_call", "expected"), [(0.5, 1), (1.4, 1), (2, 5), (8, 29), (1000, 61)])
def test_work_varies_more_the_more_requests_a_call_brings(per_call, expected):
    rounds = counting(rounds_of([pod()], 100), finished=8, http_requests=8 / per_call)
    assert dispersion(window_after(rounds).answering) == pytest.approx(expected)


@pytest.mark.parametrize(("tokens_per_second", "expected"), [(0, 9), (100, 1)])
def test_without_a_count_of_calls_an_embedding_server_is_taken_to_get_several(tokens_per_second, expected):
    rounds = counting(rounds_of([pod(http_requests=0)], 100), generation_tokens=tokens_per_second)
    assert dispersion(window_after(rounds).answering) == expected
