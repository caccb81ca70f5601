from dataclasses import replace

import pytest

from detectors.incidents.inhibition import capped, inhibited, left_out
from detectors.incidents.lifecycle import Track
from detectors.rule import Condition, Yield
from detectors.rules import RULES
from detectors.verdicts import FINE, GROUP, NO_ADVICE, SUPERSEDED, Diagnosis, Subject
from tests.detectors.cases import table

A, B = Subject("a"), Subject("b")
BAD = Diagnosis("cause", "", {}, NO_ADVICE, 0)
SHOWN = (Condition.CRASH_LOOP,)
KNOWN = {
    "explains": replace(RULES["restart_loop"], name="explains", shows=SHOWN),
    "yields": replace(RULES["restart_loop"], name="yields", shows=()),
}
ON_A = Track("explains", A, 0, BAD)
ALL_BAD = {GROUP: BAD, A: BAD, B: BAD}


def yielding(*arguments, **options):
    return replace(KNOWN["yields"], yields=(Yield(SHOWN, *arguments, **options),))


@table(
    ("track", "options", "kept"),
    {
        "on a pod: that pod and the group": (ON_A, {}, [B]),
        "on the group: all": (Track("explains", GROUP, 0, BAD), {}, []),
        "on the group, naming a pod": (Track("explains", GROUP, 0, replace(BAD, culprit=B)), {}, [A]),
        "still pending": (Track("explains", A, 0), {}, [GROUP, A, B]),
        "merged, and so left to its parts": (Track("explains", GROUP, 0, BAD, reach=3), {}, [GROUP, A, B]),
        "for this cause": (ON_A, {"causes": ("cause",)}, [B]),
        "for another": (ON_A, {"causes": ("other",)}, [GROUP, A, B]),
        "up to this severity": (ON_A, {"up_to": "warning"}, [B]),
        "up to a lower": (ON_A, {"up_to": "info"}, [GROUP, A, B]),
    },
)
def test_what_an_incident_holds_back(track, options, kept):
    assert list(inhibited(yielding(**options), ALL_BAD, [track], KNOWN)) == kept


@pytest.mark.parametrize(("cause", "kept"), [("cause", [B]), ("other", [GROUP, A, B])])
def test_a_condition_may_be_shown_by_one_cause_only(cause, kept):
    rules = KNOWN | {"explains": replace(KNOWN["explains"], shown_only_by={Condition.CRASH_LOOP: cause})}
    assert list(inhibited(yielding(), ALL_BAD, [ON_A], rules)) == kept


def test_holding_back_touches_neither_an_open_incident_nor_good_news():
    verdicts = {A: BAD, GROUP: FINE}
    assert inhibited(yielding(), verdicts, [ON_A, Track("yields", A, 0, BAD)], KNOWN) == verdicts


def test_superseding_ends_an_open_incident_even_if_its_rule_cannot_tell():
    tracks = [ON_A, Track("yields", A, 0, BAD)]
    assert inhibited(yielding("supersede"), {B: BAD}, tracks, KNOWN) == {A: SUPERSEDED, B: BAD}


def test_leaving_out_names_pods_and_changes_no_verdict():
    rule = yielding("leave_out")
    assert (left_out(rule, [ON_A], KNOWN), inhibited(rule, ALL_BAD, [ON_A], KNOWN)) == ({"a"}, ALL_BAD)
    assert left_out(yielding(), [ON_A], KNOWN) == left_out(yielding("supersede"), [ON_A], KNOWN) == set()


@pytest.mark.parametrize(("severity", "expected"), [("info", "info"), ("warning", "warning"), ("critical", "warning")])
def test_a_cap_only_lowers(severity, expected):
    verdicts = {A: replace(BAD, severity=severity), B: FINE}
    assert capped(verdicts, "warning") == {A: replace(BAD, severity=expected), B: FINE}
