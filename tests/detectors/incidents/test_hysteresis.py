"""Which verdict of a rule opens an incident, pages, changes the cause or ends the incident."""

import pytest

from detectors.incidents.hysteresis import decide
from detectors.verdicts import (
    FINE,
    NEARLY_BAD,
    NO_ADVICE,
    SUPERSEDED,
    UNCHANGED,
    Comparison,
    Diagnosis,
    NewNormal,
    Within,
)
from tests.detectors.cases import table


def bad(excess=2, cause="a", **values):
    return Diagnosis(cause, "", {}, NO_ADVICE, 0, excess=excess, **values)


def within(now, usual_now, latest=None):
    return Within(Comparison(now, usual_now), "its load", "load", str, latest)


def outcome(verdict):
    return verdict.cause if isinstance(verdict, Diagnosis) else verdict


OPEN = bad()
RISEN, FALLEN = bad(comparison=Comparison(130, 30)), bad(comparison=Comparison(10, 30))


@table(
    ("said", "if_closed", "if_open"),
    {
        "at the threshold": (bad(1), "a", "a"),
        "a little below it": (bad(0.75), FINE, "a"),
        "far below it": (bad(0.25), FINE, FINE),
        "past it, but not proven": (bad(2, may_open=False), None, "a"),
        "below it, and not proven": (bad(0.75, may_open=False), FINE, "a"),
        "nothing new": (UNCHANGED, FINE, UNCHANGED),
    },
)
def test_an_incident_opens_at_the_threshold_and_lasts_down_to_about_half(said, if_closed, if_open):
    assert [outcome(decide(said, open_as)) for open_as in (None, OPEN)] == [if_closed, if_open]


@pytest.mark.parametrize("said", [None, FINE, NEARLY_BAD, SUPERSEDED, NewNormal("", {})])
def test_other_verdicts_pass_through(said):
    assert decide(said, None) is decide(said, OPEN) is said


@table(
    ("before", "said", "after"),
    {
        "it opens as a page": (None, bad(harm=1), "critical"),
        "a warning becomes a page": ("warning", bad(harm=2), "critical"),
        "but not below the threshold": ("warning", bad(harm=0.75), "warning"),
        "nor without proof": ("warning", bad(harm=2, may_page=False), "warning"),
        "a page lasts below the threshold, and without proof": ("critical", bad(harm=0.75, may_page=False), "critical"),
        "it ends far below the threshold": ("critical", bad(harm=0.25), "warning"),
        "it lasts if the rule does not measure harm": ("critical", bad(), "critical"),
        "a rule may page by itself": (None, bad(severity="critical"), "critical"),
        "a notice opens as a notice": (None, bad(severity="info"), "info"),
        "and stays a notice": ("info", bad(severity="info"), "info"),
        "a warning never becomes a notice": ("warning", bad(severity="info"), "warning"),
        "nor does a page": ("critical", bad(severity="info", harm=0), "warning"),
    },
)
def test_severity(before, said, after):
    assert decide(said, before and bad(severity=before)).severity == after


@table(
    ("a", "b", "open_cause", "chosen", "if_cause_is_kept"),
    {
        "the first cause that holds opens": (bad(2), bad(9, "b"), None, "a", "a"),
        "a weak cause is passed over": (bad(0.75), bad(2, "b"), None, "b", "b"),
        "an unproven cause is passed over": (bad(may_open=False), bad(2, "b"), None, "b", "b"),
        "no cause holds": (bad(0.75), None, None, FINE, FINE),
        "a more telling cause appears": (bad(2), bad(0.75, "b"), "b", "a", "b"),
        "it must reach its own threshold": (bad(0.75), bad(0.75, "b"), "b", "b", "b"),
        "another cause follows the open cause": (bad(2), FINE, "b", "a", "a"),
        "a weak cause does not keep another's incident open": (bad(0.75), bad(0.25, "b"), "b", FINE, FINE),
        "only the open cause can end the incident": (FINE, None, "b", None, None),
        "the open cause has recovered": (None, within(30, 30), "b", FINE, FINE),
        "the open cause may still be there": (bad(2), within(30, 30, latest=130), "b", "a", None),
    },
)
def test_the_choice_among_causes(a, b, open_cause, chosen, if_cause_is_kept):
    open_as = open_cause and bad(cause=open_cause, comparison=RISEN.comparison)
    decided = [outcome(decide({"a": a, "b": b}, open_as, keeps_cause)) for keeps_cause in (False, True)]
    assert decided == [chosen, if_cause_is_kept]


@table(
    ("open_as", "said", "expected"),
    {
        "the signal is back": (RISEN, within(32, 30, latest=32), FINE),
        "it is back, though the baseline had moved": (RISEN, within(35, 120), FINE),
        "it is within the old baseline's margin": (RISEN, within(70, 31), FINE),
        "it was still high when last measured": (RISEN, within(30, 30, latest=120), None),
        "a fall has recovered": (FALLEN, within(29, 12, latest=29), FINE),
        "it was still low when last measured": (FALLEN, within(30, 30, latest=11), None),
        "no incident is open": (None, within(120, 110), FINE),
        "the incident has no figures": (OPEN, within(120, 110), FINE),
        "the incident's figures are equal": (bad(comparison=Comparison(30, 30)), within(99, 99), FINE),
    },
)
def test_whether_a_signal_within_its_baseline_has_recovered(open_as, said, expected):
    assert decide(said, open_as) is expected


@pytest.mark.parametrize(("open_as", "now", "usual_now"), [(RISEN, 120, 110), (FALLEN, 11, 14)])
def test_a_baseline_that_has_followed_the_fault_is_a_new_normal(open_as, now, usual_now):
    verdict = decide(within(now, usual_now, latest=now), open_as)
    assert (type(verdict), verdict.evidence) == (NewNormal, {"load": now})
    assert [int(word) for word in verdict.comparison.split() if word.isdigit()] == [30, now]
