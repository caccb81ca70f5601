"""A gate answers about the rollout that is under way, and about no other."""

from dataclasses import replace

import pytest
import yaml

from detectors.samples import Departure, GroupKey
from detectors.status import RuleStatus
from inferwatch.console.gates import RolloutQuery, judge_rollout
from tests.detectors.cases import table
from tests.inferwatch.console.site import feed_of
from tests.scenes import CHAT, REFUSED, during, pod, rounds_of
from tests.test_formats import DOCS

END = 10**6
SLOW = {"gap_seconds": 0.045}


def pods(revision, since=0, until=END, count=1, **values):
    return [pod(revision=revision, present=during(since, until, True, False), **values) for _ in range(count)]


def rounds(parts, seconds, group=CHAT, workload="chat"):
    """As Kubernetes names the pods, and as discovery says that they have gone."""
    made, before = [], set()
    for round_ in rounds_of(parts, seconds, 30, group):
        for sample in round_.pods:
            sample.pod = f"{workload}-{sample.revision}-{sample.pod[5:]}"
        names = {sample.pod for sample in round_.pods}
        round_.departed, before = [Departure(name, "removed") for name in sorted(before - names)], names
        made += [round_] if round_.pods or round_.departed else []
    return made


def store_of(*of_groups):
    return feed_of(sorted((each for some in of_groups for each in some), key=lambda each: each.time_ms)).store


def ask(store, revision=None):
    return judge_rollout(store, RolloutQuery("chat", revision=revision))


def replaced(**values):
    return pods("v1", until=600) + pods("v2", 120, **values)


def beside(**values):
    return pods("v1", count=2) + pods("v2", 120, **values)


@table(
    ("parts", "seconds", "verdicts"),
    {
        "beside the old one": (beside, 900, ("same", "same")),
        "it has just replaced it": (replaced, 900, ("too_early", "same")),
        "it replaced it 20 minutes ago": (replaced, 1800, ("too_early", "too_early")),
        "a worse one has replaced it": (lambda: replaced(**SLOW), 1800, ("too_early", "worse")),
        "a dead old pod is still listed": (
            lambda: pods("v1", problem=during(600, END, REFUSED, None)) + pods("v2", 120),
            900,
            ("too_early", "same"),
        ),
        "it was taken away": (lambda: beside(until=800), 900, ("too_early", "too_early")),
        "it has had no traffic since": (
            lambda: pods("v1", running=during(0, 700, 8, 0)) + pods("v2", 120, running=during(0, 700, 8, 0)),
            1200,
            ("too_early", "too_early"),
        ),
        "its pod is another": (lambda: beside(until=810) + pods("v2", 810), 900, ("too_early", "too_early")),
        "it is being rolled back": (
            lambda: pods("v1") + pods("v2", 120) + pods("v2", 120, 840) + pods("v1", 810),
            900,
            ("too_early", "too_early"),
        ),
        "the old one is only scaled up": (lambda: beside() + pods("v1", 810), 900, ("same", "same")),
        "the old one is back": (
            lambda: replaced(until=840) + pods("v1", 810),
            960,
            ("too_early", "too_early"),
        ),
        "the next one never answers": (
            lambda: beside() + pods("v3", 810, problem=REFUSED),
            900,
            ("too_early", "too_early"),
        ),
        "it loads for 20 minutes": (lambda: beside(problem=REFUSED), 1320, ("too_early", "too_early")),
    },
)
def test_the_verdict_without_a_revision_and_with_it(parts, seconds, verdicts):
    store = store_of(rounds(parts(), seconds))
    assert (ask(store).verdict, ask(store, "v2").verdict) == verdicts
    assert not ask(store, "v3").may_promote


@pytest.mark.parametrize("earlier", [replaced, beside])
@table(
    ("group", "values"),
    {"a wrong name": (GroupKey("chta"), {}), "no name yet": (GroupKey(), {"problem": REFUSED})},
)
def test_a_canary_in_another_group_is_not_passed_on_the_one_before(earlier, group, values):
    answer = ask(store_of(rounds(earlier(), 1200), rounds(pods("v3", 900, **values), 1200, group)))
    assert (answer.verdict, "chat-v3-0 runs the revision v3" in answer.reason) == ("unknown", True)


def test_another_models_new_pods_hold_up_nothing():
    other = rounds(pods("v7", 600), 900, GroupKey("code"), "code")
    assert ask(store_of(rounds(beside(), 900), other)).verdict == "same"


@table(
    ("decode", "verdict"),
    {
        "it has no rollout": (lambda: pods("v1"), "same"),
        "its canary is worse": (lambda: beside(**SLOW), "worse"),
        "its canary is loading": (lambda: pods("v1") + pods("v2", 800, problem=REFUSED), "too_early"),
        "it has just been replaced": (lambda: pods("v1", until=780) + pods("v2", 750), "too_early"),
        "it is down": (lambda: pods("v1", problem=during(600, END, REFUSED, None)), "unknown"),
    },
)
def test_a_good_prefill_canary_passes_only_with_its_decode(decode, verdict):
    roles = {"prefill": beside(), "decode": decode()}
    store = store_of(*(rounds(parts, 900, replace(CHAT, role=role), role) for role, parts in roles.items()))
    assert ask(store).verdict == verdict


def test_a_gap_of_the_whole_group_is_unknown():
    store = store_of(rounds(beside(), 900))
    (group,) = store.groups.values()
    group.status.rules["telemetry_gap"] = RuleStatus("firing", "error_rate raises an error", "warning", ["an-id"])
    answer = ask(store, "v2")
    assert (answer.verdict, "error_rate raises" in answer.reason) == ("unknown", True)


def test_a_process_that_has_just_started_says_so():
    answers = ask(store_of()), ask(store_of(rounds(beside(), 60)))
    assert [(each.verdict, "just started" in each.reason) for each in answers] == [
        ("unknown", True),
        ("too_early", True),
    ]


def test_the_examples_outlast_a_restart_of_the_console_and_a_slow_load():
    template, rollout = yaml.safe_load_all((DOCS / "examples" / "argo-rollouts.yaml").read_text())
    canary = yaml.safe_load((DOCS / "examples" / "flagger.yaml").read_text())
    (metric,) = template["spec"]["metrics"]
    # Without an interval Argo tries again after 10 s. With a count, inconclusive answers could add up to success.
    assert (metric["consecutiveErrorLimit"] * 10 >= 900, {"interval", "count"} & metric.keys()) == (True, set())
    assert min(each["spec"]["progressDeadlineSeconds"] for each in (rollout, canary)) >= 3600
    # A failure of any other type of hook counts towards a rollback.
    assert {each["type"] for each in canary["spec"]["analysis"]["webhooks"]} == {"confirm-promotion", "rollback"}
