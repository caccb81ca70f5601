import pytest

from detectors.incidents.lifecycle import Track
from detectors.verdicts import FINE, GROUP, NEARLY_BAD, NO_ADVICE, SUPERSEDED, Diagnosis
from tests.detectors.cases import table


def bad(cause="a", severity="warning", confidence="high"):
    return Diagnosis(cause, "", {}, NO_ADVICE, 0, severity, confidence)


VERDICTS = {
    "a": bad(),
    "b": bad("b"),
    "A": bad(severity="critical"),
    "B": bad("b", "critical"),
    "i": bad(severity="info"),
    "l": bad(confidence="low"),
    ".": FINE,
    "~": NEARLY_BAD,
    "s": SUPERSEDED,
    "?": None,
}


def first_step(letters, diagnosis=None, every=10, hold=30):
    track = Track("rule", GROUP, 0, diagnosis)
    steps = (track.advance(VERDICTS[letter], every * 1000, hold * 1000, hold * 1000) for letter in letters)
    return next(((number, step) for number, step in enumerate(steps) if step), None)


@table(
    ("letters", "expected"),
    {
        "it fires after the hold": ("aaaaa", (3, "fire")),
        "whatever its cause does": ("abAba", (3, "fire")),
        "unknown time does not count": ("a?~aaa", (5, "fire")),
        "one good round ends it": ("aaa.", (3, "drop")),
        "and so do two minutes without data": ("a" + "?" * 20, (12, "drop")),
        "in a row": ("a" + "?" * 11 + "a" + "?" * 11, None),
    },
)
def test_a_pending_incident(letters, expected):
    assert first_step(letters) == expected


@table(
    ("letters", "expected"),
    {
        "it resolves after the hold": ("a.....", (4, "resolve")),
        "a relapse starts that anew": ("...a...", None),
        "superseded at once": ("s", (0, "supersede")),
        "worse at once": ("A", (0, "update")),
        "worse with a new cause must settle": ("BBB", (2, "update")),
        "as must milder": ("iii", (2, "update")),
        "and less sure": ("lll", (2, "update")),
        "a wobble never does": ("bbabbiib", None),
    },
)
def test_an_open_incident(letters, expected):
    assert first_step(letters, bad()) == expected


@pytest.mark.parametrize(("hold", "rounds"), [(0, 0), (30, 0), (31, 1), (90, 1), (91, 2)])
def test_a_hold_is_taken_to_the_nearest_round(hold, rounds):
    assert first_step("aaaa", every=60, hold=hold) == (rounds, "fire")


@table(
    ("letters", "number"),
    {"a minute more": ("." * 40, 9), "or twice its longest pause": ("." * 6 + "a" + "." * 40, 7 + 13)},
)
def test_a_fault_that_has_come_back_must_be_gone_for(letters, number):
    track = Track("rule", GROUP, 0, bad(), linger_ms=60_000)
    assert [track.advance(VERDICTS[letter], 10_000, 0, 30_000) for letter in letters].index("resolve") == number
