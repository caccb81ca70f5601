import pytest
from detectors.analysis.statuses import failing_share, failing_unlike_peers, is_failing

from tests.detectors.cases import counting, then, window_after
from tests.scenes import pod, rounds_of


def answering(*rates):
    """For each pod: its 2xx, 4xx and 5xx a second. The last 50 s of them are counted."""
    rounds = rounds_of([pod() for _ in rates], 130, 10)
    for number, (good, bad, failed) in enumerate(rates):
        counting(rounds, f"chat-{number}", http_requests=good, http_client_errors=bad, http_server_errors=failed)
    return list(window_after(rounds).pods.values())


@pytest.mark.parametrize(
    ("rates", "share", "fails"),
    [
        ((8, 0.5, 1.5), 0.2, True),
        ((8.1, 1.9, 0), 0.19, False),
        ((0, 0, 0.1), 1, True),
        ((0, 0, 0.08), 0, False),
        ((1, then(9, 0, 71), 0), 0, False),
    ],
)
def test_a_pod_fails_with_a_fifth_of_its_answers_and_five_at_least(rates, share, fails):
    (one,) = answering(rates)
    assert (failing_share(one), is_failing(one)) == (pytest.approx(share), fails)


@pytest.mark.parametrize(
    ("errors", "unlike"), [((51, 30, 30), {"chat-0"}), ((49, 30, 30), set()), ((0, 21), {"chat-1"})]
)
def test_it_is_unlike_its_peers_by_twenty_points(errors, unlike):
    assert failing_unlike_peers(answering(*((100 - each, each, 0) for each in errors))) == unlike


@pytest.mark.parametrize(
    ("empty", "finished", "unlike"), [(2.1, 10, True), (1.9, 10, False), (0.11, 0.2, True), (0.09, 0.2, False)]
)
def test_answers_that_end_at_once_count_as_failures(empty, finished, unlike):
    rounds = counting(rounds_of([pod(), pod()], 130, 10), empty_answers=empty, finished=finished)
    assert bool(failing_unlike_peers(window_after(rounds).answering)) is unlike
