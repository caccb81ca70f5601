"""A pod closes 2 requests a second while 30 wait, unless the case says otherwise."""

from tests.detectors.cases import by_period, counting, diagnosed, only, table, then, timeline
from tests.scenes import at, judge, pod, rounds_of


def leaving(share=0.4, closed=2, waiting=30, aborted=0, seconds=240):
    rounds = rounds_of([pod(waiting=waiting)], seconds, 30)
    counting(rounds, http_requests=closed, aborted=aborted, finished=lambda second: closed * (1 - at(share, second)))
    return judge(rounds, only("abandoned_requests"))


@table(
    ("values", "quiet", "found"),
    {
        "more than healthy clients abort": (lambda x: {"share": x}, 0.34, 0.36),
        "counted as aborts": (lambda x: {"share": 0, "aborted": x}, 0.68, 0.72),
        "in both periods": (lambda x: {"share": by_period(0.9, x)}, 0.34, 0.36),
        "while two wait": (lambda x: {"closed": 1, "waiting": x}, 1.9, 2),
        "for a second each": (lambda x: {"closed": 10, "waiting": x}, 9.9, 10),
        "of twenty in three minutes": (lambda x: {"closed": x}, 0.11, 0.112),
    },
)
def test_where_it_begins(values, quiet, found):
    assert [bool(leaving(**values(x))) for x in (quiet, found)] == [False, True]


def test_its_cause_and_evidence():
    assert diagnosed(leaving()[0]) == (
        0,
        "gave_up_waiting",
        {"abandoned_share": 0.4, "requests": 120, "waiting": 30, "queue_seconds": 15, "window_seconds": 60},
    )


def test_a_share_that_falls_a_little_below_a_limit_changes_nothing():
    shares = [0, 0.42, 0.7, 0.4, 0.2, 0.3, 0.05]
    findings = leaving(lambda second: shares[second // 150], waiting=then(0, 30, 150), seconds=1050)
    assert [state for _, state in timeline(findings)] == ["warning", "critical", "warning", "recovered"]


def test_it_ends_with_the_queue():
    assert timeline(leaving(waiting=then(30, 0, 120))) == [(60, "warning"), (150, "recovered")]


def severities(findings):
    return [finding.diagnosis.severity for finding in findings]


@table(
    ("queued_share", "expected"),
    {"no more": (0.55, []), "two fifths of the rest": (0.73, ["warning"]), "most of the rest": (0.8, ["critical"])},
)
def test_what_clients_abort_without_a_queue_is_taken_off(queued_share, expected):
    assert severities(leaving(then(0.55, queued_share, 150), waiting=then(0, 30, 150), seconds=400)) == expected


@table(
    ("values", "expected"),
    {
        "all got a first token": ({"share": 0.6, "closed": 1.6}, ["warning"]),
        "many left before it": ({"share": 0.6, "closed": 2.5}, ["critical"]),
        "completions have fallen": ({"share": then(0.4, 0.9, 150), "closed": 1.6}, ["warning", "critical"]),
    },
)
def test_with_the_usual_share_unknown_a_page_needs_other_evidence(values, expected):
    assert severities(leaving(**values)) == expected


@table(("completed", "expected"), {"as before": (1.3, []), "next to none": (0.1, ["critical"])})
def test_a_batch_job_may_stop_reading_while_it_still_completes(completed, expected):
    rounds = rounds_of([pod(running=then(0, 16, 30), waiting=then(0, 16, 30))], 500)
    counting(rounds, http_requests=then(0, 3.2, 30), finished=then(0, then(1.3, completed, 300), 30))
    assert severities(judge(rounds, only("abandoned_requests"))) == expected
