"""A new revision against the one beside or before it, and what the other rules make of one."""

import json

import pytest

from detectors.fleet import Fleet
from detectors.rollout import rollout_of
from detectors.samples import PodState
from detectors.settings import Settings
from detectors.window.revisions import MAX_REVISIONS
from tests.scenes import CHAT, REFUSED, START_MS, during, fired, judge, pod, rounds_of, second_of, story

SLOWER = [("rollout_regression", "token_gap")]
FOREVER = 10**6


def old(count=2, until=FOREVER, **values):
    return [pod(revision="v1", present=during(0, until, True, False), **values) for _ in range(count)]


def new(count=1, since=300, until=FOREVER, revision="v2", **values):
    return [pod(revision=revision, present=during(since, until, True, False), **values) for _ in range(count)]


def outcome(pods, seconds=1000, change=lambda sample: None):
    fleet, rounds = Fleet(Settings()), rounds_of(pods, seconds, 15)
    for sample in (sample for round_ in rounds for sample in round_.pods):
        change(sample)
    findings, group = judge(rounds, fleet=fleet), fleet.groups[CHAT]
    return findings, rollout_of(group.facts, group.incidents, fleet.settings)


@pytest.mark.parametrize("old_until", [FOREVER, 300], ids=["beside", "before"])
@pytest.mark.parametrize(
    ("gap_seconds", "seconds", "verdict"),
    [(0.036, 600, "too_early"), (0.036, 800, "worse"), (0.033, 800, "same"), (0.024, 800, "better")],
)
def test_the_verdict(old_until, gap_seconds, seconds, verdict):
    pods = old(until=old_until) + new(2, gap_seconds=gap_seconds, pace=1)
    findings, rollout = outcome(pods, seconds)
    assert (rollout.baseline, rollout.candidate, rollout.verdict) == ("v1", "v2", verdict)
    assert fired(findings) == SLOWER * (verdict == "worse")


@pytest.mark.parametrize("old_until", [FOREVER, 300], ids=["beside", "before"])
def test_a_cold_start_opens_nothing(old_until):
    since = 900
    cold = new(2, since, gap_seconds=during(since, since + 200, 0.09, 0.03))
    findings, rollout = outcome(old(until=old_until + 600) + cold, 2000)
    assert (findings, rollout.verdict) == ([], "same")


def loaded(running, slowdown=1.0):
    """A step takes 20 ms, and a tenth more for every five requests."""

    def now(second):
        return running * (1 + 0.1 * (second // 30 % 3))

    return {"running": now, "gap_seconds": lambda second: slowdown * 0.02 / (1 - now(second) / 70)}


@pytest.mark.parametrize(("running", "slowdown", "verdict"), [(4, 1, "same"), (4, 1.2, "worse"), (28, 1, "same")])
def test_revisions_are_compared_at_like_load_and_their_shares_are_no_imbalance(running, slowdown, verdict):
    findings, rollout = outcome(old(3, **loaded(16)) + new(**loaded(running, slowdown)))
    assert (rollout.verdict, fired(findings)) == (verdict, SLOWER * (verdict == "worse"))


def test_an_imbalance_within_a_revision_and_an_unready_canary_are_still_found():
    findings, _ = outcome(old() + old(1, running=during(600, FOREVER, 30, 8)) + new(running=1))
    assert fired(findings) == [("replica_imbalance", "uneven_routing")]

    def unready(sample):
        sample.state = PodState(sample.pod, ready=sample.revision == "v1")

    findings, _ = outcome(old(3) + new(running=0), 1300, unready)
    assert fired(findings) == [("replica_imbalance", "starved_replica")]


def test_a_slow_revision_is_not_blamed_on_a_node_nor_one_slow_pod_on_its_revision():
    findings, _ = outcome(old(3) + new(gap_seconds=0.07), change=lambda sample: setattr(sample, "node", sample.pod))
    assert (fired(findings), findings[0].node) == (SLOWER, None)
    findings, _ = outcome(old(3) + new() + new(gap_seconds=0.07))
    assert fired(findings) == [("replica_outlier", "token_gap")]


def test_what_befalls_both_revisions_is_not_the_new_ones_doing():
    slow = {"gap_seconds": during(480, FOREVER, 0.04, 0.03)}
    assert outcome(old(**slow) + new(**slow))[0] == []


def test_nor_is_what_sets_in_long_after_a_replacement():
    findings, rollout = outcome(old(until=300) + new(2, gap_seconds=during(1600, FOREVER, 0.038, 0.03)), 2400)
    assert (findings, rollout.verdict) == ([], "same")


def test_it_names_what_differs():
    def described(sample):
        is_new = sample.revision == "v2"
        sample.image = f"vllm:0.3{2 + is_new}"
        sample.cache_config = {"cache_dtype": "fp8" if is_new else "auto", "num_gpu_blocks": str(4000 + is_new)}

    (finding,), _ = outcome(old() + new(gap_seconds=0.04), change=described)
    assert finding.diagnosis.summary.endswith("image (vllm:0.32 to vllm:0.33) and cache_dtype (auto to fp8)")
    assert "33% longer" in json.dumps(finding.to_event())


def test_a_figure_that_the_server_derives_is_said_in_words():
    def described(sample):
        sample.cache_config = {"kv_cache_max_concurrency": "6.0068" if sample.revision == "v2" else "12.0137"}

    (finding,), _ = outcome(old() + new(gap_seconds=0.04), change=described)
    assert finding.diagnosis.summary.endswith("requests that fit in the KV cache (12.01 to 6.01)")


@pytest.mark.parametrize(
    "pods",
    [
        lambda: old() + new(until=900, gap_seconds=0.04),
        lambda: old(until=300) + new(2, until=900, gap_seconds=0.04) + new(2, 900, revision="v1"),
    ],
    ids=["of a canary", "of all"],
)
def test_a_rollback_ends_it(pods):
    findings, _ = outcome(pods(), 1600)
    assert (fired(findings), findings[-1].resolution) == (SLOWER, "recovered")
    assert 900 < second_of(findings[-1]) < 1050


@pytest.mark.slow
def test_a_replacement_that_stays_is_one_incident_and_then_the_new_normal():
    findings, rollout = outcome(old(until=1200) + new(2, 1200, gap_seconds=0.06), 5400)
    assert story(findings) == ["rollout_regression firing token_gap warning", "rollout_regression superseded"]
    assert ("has not recovered" in findings[-1].diagnosis.summary, rollout) == (True, None)


def test_a_pod_can_change_its_revision_under_its_name():
    values = {"revision": during(0, 400, "v1", "v2"), "gap_seconds": during(0, 400, 0.03, 0.04)}
    assert fired(outcome([pod(restarts_at=(400,), **values)])[0]) == SLOWER


@pytest.mark.parametrize(("age_seconds", "expected"), [(600, SLOWER), (7200, [])])
def test_of_revisions_that_are_there_at_first_sight_only_a_young_one_is_new(age_seconds, expected):
    started = START_MS / 1000
    pods = old(started_at=started - 86_400) + new(since=0, gap_seconds=0.04, started_at=started - age_seconds)
    assert fired(outcome(pods)[0]) == expected


def test_a_revision_on_every_pod_is_no_rollout_and_hides_no_imbalance():
    pods = [pod(revision=f"r{n}", running=8 if n else 30) for n in range(MAX_REVISIONS + 1)]
    findings, rollout = outcome(pods + new(), 500)
    assert (fired(findings), rollout) == ([("replica_imbalance", "uneven_routing")], None)


@pytest.mark.parametrize("problem", [None, REFUSED])
def test_a_new_revision_in_every_round_is_not_hoarded(problem):
    fleet = Fleet(Settings())
    judge(rounds_of([pod(revision=str, problem=problem)], 300), fleet=fleet)
    assert len(fleet.groups[CHAT].window.revisions.known) <= 2 * MAX_REVISIONS


@pytest.mark.parametrize(
    ("revision", "start", "ending"),
    [
        ("v2", 420, "2 min after the rollout of revision v2 started"),
        ("v1", 435, "2 min after the group was scaled from 2 to 3 pods"),
        ("v2", 1000, None),
        ("v1", 700, None),
    ],
)
def test_a_finding_says_that_it_began_just_after_a_change(revision, start, ending):
    findings, _ = outcome(old(1) + old(1, pace=during(start + 15, FOREVER, 0, 1)) + new(revision=revision), start + 200)
    assert len(findings) == 2
    for summary in (finding.diagnosis.summary for finding in findings):
        assert summary.endswith(ending) if ending else "began" not in summary
