from dataclasses import replace

import pytest

from detectors.incidents.history import History
from detectors.incidents.lifecycle import Track
from detectors.scales import MAX_LISTED
from detectors.verdicts import GROUP, NO_ADVICE, Diagnosis, Subject
from tests.detectors.cases import table
from tests.scenes import START_MS

BAD = Diagnosis("cause", "", {}, NO_ADVICE, 0)
ON_A = Track("rule", Subject("a"), 0, BAD)


def ended_at(*seconds):
    history = History()
    for second in seconds:
        history.note(ON_A, f"at {second}", START_MS + second * 1000)
    return history


@table(
    ("track", "second", "linger_seconds"),
    {
        "twice the last pause": (ON_A, 200, 200),
        "a minute at least": (ON_A, 110, 60),
        "and fifteen at most": (ON_A, 699, 900),
        "too late to be a return": (ON_A, 700, 0),
        "another pod": (replace(ON_A, subject=Subject("b")), 200, 0),
        "another rule": (replace(ON_A, rule="other"), 200, 0),
        "another cause": (replace(ON_A, diagnosis=replace(BAD, cause="other")), 200, 0),
        "the same pod as a culprit": (Track("rule", GROUP, 0, replace(BAD, culprit=Subject("a"))), 200, 200),
    },
)
def test_how_long_a_fault_that_returns_lingers(track, second, linger_seconds):
    assert (
        ended_at(0, 100).linger_ms(track, track.diagnosis, 600_000, START_MS + second * 1000) == linger_seconds * 1000
    )


@pytest.mark.parametrize(
    ("pod", "second", "ids"), [("a", 900, ["at 0", "at 100"]), ("a", 901, ["at 100"]), ("b", 200, [])]
)
def test_a_pods_incidents_are_known_for_fifteen_minutes(pod, second, ids):
    assert ended_at(0, 100).ids_on({pod}, START_MS + second * 1000) == ids


def test_it_is_bounded_in_time_and_in_size():
    assert [len(ended_at(*seconds).ended) for seconds in ((0, 1, 901), range(300))] == [2, MAX_LISTED]
