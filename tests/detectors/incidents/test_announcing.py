from dataclasses import replace

import pytest

from detectors.incidents.announcing import Ending, Instant, announce, withdraw
from detectors.incidents.faults import linked
from detectors.incidents.findings import rfc3339
from detectors.incidents.lifecycle import Track
from detectors.rules import RULES
from detectors.samples import PodSample
from detectors.verdicts import GROUP, NO_ADVICE, Diagnosis, Subject
from tests.detectors.cases import table, window_of
from tests.scenes import START_MS

A, B, NODE = Subject("a"), Subject("b"), Subject(node="n")
BAD = Diagnosis("cause", "summary", {"count": 1}, NO_ADVICE, 0)
WINDOW = window_of([PodSample("a", node="node-a", accelerator_percent=97)])


def instant_at(second):
    """The group's clock is far behind the scraper's."""
    return Instant(WINDOW, RULES, START_MS + second * 1000, second * 1000, 0, [])


def opened(subject, began=70, rule="restart_loop", verdict=BAD):
    track, instant = Track(rule, subject, began * 1000), instant_at(began + 30)
    announce(track, verdict, instant)
    return track, instant.findings[0]


def test_a_finding_is_dated_by_the_scrapers_clock_and_adds_what_is_known_of_its_pod():
    _, finding = opened(A)
    assert (finding.since_ms - START_MS, finding.time_ms - START_MS, finding.node) == (70_000, 100_000, "node-a")
    assert finding.diagnosis.evidence == {"count": 1, "accelerator_percent": 97}


@pytest.mark.parametrize(
    ("subject", "resolution", "ending"),
    [
        (B, "recovered", "on b ended after 90 s"),
        (NODE, "restarted", "on n ended with a restart after 90 s"),
        (GROUP, "expired", "in chat was closed because there has been no data on it for a day"),
    ],
)
def test_the_last_finding_says_how_it_ended(subject, resolution, ending):
    instant = instant_at(160)
    withdraw(opened(subject)[0], Ending(resolution), instant)
    (finding,) = instant.findings
    assert (finding.sequence, finding.diagnosis.summary) == (1, f"The restart loop {ending}")
    assert finding.diagnosis.evidence == {"count": 1, "duration_seconds": 90}


@table(
    ("earlier", "later", "seconds_apart", "are_related"),
    {
        "on one pod, whenever": (A, Subject("a", "0"), 9000, True),
        "on two pods": (A, B, 0, False),
        "a pod and its group, at about one time": (A, GROUP, 300, True),
        "the other way round": (GROUP, A, 0, True),
        "further apart": (A, GROUP, 301, False),
        "a node and a group": (NODE, GROUP, 0, False),
    },
)
def test_which_incidents_name_each_other(earlier, later, seconds_apart, are_related):
    (one, first), (other, second) = opened(earlier), opened(later, 70 + seconds_apart, "target_down")
    (second,) = linked([second], [one, other], RULES)
    expected = ((first.incident_id,), [second.incident_id]) if are_related else ((), [])
    assert (second.related, one.announcement.related) == expected


@pytest.mark.parametrize(
    ("subject", "scope", "path"),
    [
        (GROUP, "group", "chat"),
        (A, "pod", "chat/a"),
        (Subject("a", "0"), "engine", "chat/a/0"),
        (NODE, "node", "chat/n"),
    ],
)
def test_an_event_says_where(subject, scope, path):
    event = opened(subject)[1].to_event()
    assert (event["data"]["scope"], event["subject"]) == (scope, path)


def test_an_event_names_the_culprit_apart_from_the_other_pods():
    verdict = replace(BAD, culprit=B, affected=(A, B, Subject("c")))
    data = opened(GROUP, verdict=verdict)[1].to_event()["data"]
    assert (data["pod"], data["affected"]) == ("b", ["a", "c"])


def test_times_show_milliseconds_only_if_there_are_any():
    assert [rfc3339(ms) for ms in (61_000, 61_250)] == ["1970-01-01T00:01:01Z", "1970-01-01T00:01:01.250Z"]
