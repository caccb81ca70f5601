import pytest

from detectors.diagnosis.facts import group_span, judged_spans, once_a_period, once_a_round, recent_spans
from tests.detectors.cases import table, then
from tests.detectors.diagnosis.watching import each_round, watched
from tests.scenes import REFUSED, START_MS, during, pod, rounds_of


def worked_out_at(once, *pods):
    """Returns the seconds at which a fact was worked out, which is asked for twice in each round of a minute."""
    seconds = []
    fact = once(lambda facts: seconds.append((facts.window.now_ms - START_MS) / 1000))
    for facts in each_round(rounds_of(pods, 61)):
        fact(facts)
        fact(facts)
    return seconds


def test_a_fact_of_the_round_is_worked_out_once_in_each():
    assert worked_out_at(once_a_round, pod()) == list(range(0, 61, 5))


@table(
    ("values", "seconds"),
    {
        "as each period closes": ({}, [0, 30, 60]),
        "as a pod stops answering and is back": ({"problem": during(10, 15, REFUSED, None)}, [0, 10, 15, 30, 60]),
        "as a pod joins": ({"present": then(False, True, 40)}, [0, 30, 40, 60]),
        "as a pod restarts": ({"restarts_at": (40,)}, [0, 30, 40, 60]),
    },
)
def test_when_a_fact_of_the_period_is_worked_out_anew(values, seconds):
    assert worked_out_at(once_a_period, pod(), pod(**values)) == seconds


@pytest.mark.parametrize("once", [once_a_round, once_a_period])
def test_a_fact_is_kept_for_its_group_and_its_arguments_until_it_is_forgotten(once):
    fact, facts, others = once(lambda _, name: [name]), watched(pod()), watched(pod())
    first = fact(facts, "a")
    assert (first, fact(facts, "b")) == (["a"], ["b"])
    assert fact(facts, "a") is first is not fact(others, "a")
    facts.forget()
    assert fact(facts, "a") is not first


def test_only_pods_with_enough_calm_periods_are_judged():
    facts = watched(pod(), pod(awake=during(80, 85, False, True)), pod(present=then(False, True, 80)))
    assert (len(recent_spans(facts)), [each.name for each in judged_spans(facts)]) == (3, ["chat-0"])


def test_a_groups_span_adds_up_the_pods_that_are_not_left_out():
    facts = watched(pod(running=5), pod(running=10), pod(running=50))
    span = group_span(facts, facts.window.answering[2:])
    assert [[each.requests for each in part] for part in ([span.whole], span.pods, span.periods)] == [
        [270],
        [90, 180],
        [90, 90, 90],
    ]
    assert group_span(facts, facts.window.answering) is None
