"""A model that is in use and loses all its pods, or can no longer be seen, pages once. An idle one does not."""

import pytest

from detectors.fleet import Fleet
from detectors.samples import PodState, Problem
from detectors.settings import Settings
from detectors.status import status_of
from streams.parsing.reading import Reading
from streams.scraping.grouping import GroupLabels, RoundBuilder, Scrape
from streams.scraping.targets import Listing
from tests.detectors.cases import table, then
from tests.detectors.test_laws import encoded, restored
from tests.scenes import REFUSED, SCRAPER, START_MS, Router, at, during, judge, play, pod, rounds_of, second_of, story

LABELS = {"model": "chat"}
LOST = 900
every_interval = pytest.mark.parametrize("interval", [5, 15, 30, 60])


def listed(pods, seconds=1500, interval=15, states=None, is_retired=False):
    """The rounds that a scraper builds, for which a pod that is not `present` has left the list of targets."""
    builder, rounds = RoundBuilder(GroupLabels(), SCRAPER, interval * 1000), []
    for sequence, second in enumerate(range(0, seconds, interval)):
        scrapes = []
        for name, each in pods.items():
            sample, state = each.sample(name, second, interval), (states or {}).get(name, PodState(name))
            if at(each.present, second):
                scrapes.append(Scrape(name, LABELS, sample.problem or Reading({"chat": sample}), None, Listing(state)))
            else:
                builder.remove(builder.pod_id(name, LABELS), is_retired)
        rounds += builder.build(START_MS + second * 1000, sequence, scrapes)
    return rounds


def old_pods(count=3, **values):
    return {f"old-{number}": pod(present=then(True, False, LOST), **values) for number in range(count)}


def new_pods(listed_at, answers_at=10**9):
    values = {"present": then(False, True, listed_at), "problem": then(REFUSED, None, answers_at)}
    return {f"new-{number}": pod(**values) for number in range(3)}


def pages(findings):
    """The first critical event of each incident."""
    first = {}
    for finding in (each for each in findings if each.diagnosis.severity == "critical"):
        first.setdefault(finding.incident_id, finding)
    return list(first.values())


def after_a_lull(seconds):
    return then(8, 0, LOST - seconds)


@every_interval
@pytest.mark.parametrize("count", [1, 3, 12])
def test_a_busy_model_whose_pods_are_all_removed_pages(count, interval):
    [page] = judge(listed(old_pods(count), interval=interval))
    assert story([page]) == ["target_down firing all_removed critical"]
    assert second_of(page) <= LOST + 120


@table(
    ("pods", "options"),
    {
        "an idle model is scaled to zero": (lambda: old_pods(running=after_a_lull(300)), {}),
        "an autoscaler waits only a minute": (lambda: old_pods(running=after_a_lull(75)), {}),
        "it never had a request": (lambda: old_pods(running=0), {}),
        "the targets are taken out of our config": (old_pods, {"is_retired": True}),
        "one pod of several is left": (lambda: old_pods() | {"other": pod()}, {}),
        "a Recreate rollout whose pods load in four minutes": (lambda: old_pods() | new_pods(915, 1140), {}),
    },
)
def test_nobody_is_paged_when(pods, options):
    assert pages(judge(listed(pods(), **options))) == []


def test_a_model_that_was_scaled_to_zero_while_idle_is_forgotten():
    findings = judge(listed(old_pods(running=after_a_lull(300))), fleet=(fleet := Fleet(Settings())))
    assert (fleet.groups, any(each.rule == "target_down" for each in findings)) == ({}, False)


@every_interval
@pytest.mark.parametrize("is_still_routed_to", [False, True])
def test_a_router_keeps_a_model_in_use_only_while_requests_come_to_it(is_still_routed_to, interval):
    rounds = listed(old_pods(running=after_a_lull(60 + interval)), interval=interval)
    router = Router(requests_per_second=then(10, 10 * is_still_routed_to, LOST - 60 - interval))
    for round_ in rounds:
        router.add_to(round_, second_of(round_))
    assert any(each.diagnosis.cause == "all_removed" for each in judge(rounds)) == is_still_routed_to


def test_pods_that_are_removed_in_a_short_lull_page_within_five_minutes():
    [page] = judge(listed(old_pods(running=after_a_lull(30))))
    assert (page.diagnosis.cause, second_of(page) <= LOST + 300) == ("all_removed", True)


def test_the_outage_ends_when_a_new_pod_answers_and_the_baselines_are_still_warm():
    fleet, rounds = Fleet(Settings()), listed(old_pods() | new_pods(1200, 1320))
    findings = judge(rounds, fleet=fleet)
    assert (len({each.incident_id for each in findings}), findings[-1].resolution) == (1, "recovered")
    assert second_of(findings[-1]) >= 1320
    [group] = fleet.groups.values()
    assert status_of(group, fleet.settings).rules["latency_regression"].state == "ok"


def test_an_open_page_is_handed_to_the_outage_and_never_reads_as_over():
    findings = judge(listed(old_pods(pace=then(1, 0, 600))))
    stall, outage = pages(findings)
    ended = findings[-1]
    assert (stall.rule, outage.diagnosis.cause) == ("engine_stall", "all_removed")
    assert (ended.incident_id, ended.resolution) == (stall.incident_id, "superseded")
    assert outage.incident_id in ended.related


@pytest.mark.slow
def test_a_model_that_never_comes_back_is_given_up_after_a_day():
    findings = judge(listed(old_pods(), 26 * 3600, 60), fleet=(fleet := Fleet(Settings())))
    assert story(findings) == ["target_down firing all_removed critical", "target_down expired"]
    assert fleet.groups == {}


@every_interval
@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({"restarts": 2, "exit_reason": "OOMKilled", "waiting_reason": "CrashLoopBackOff"}, "OOMKilled"),
        ({"started": False, "waiting_reason": "ImagePullBackOff"}, "ImagePullBackOff"),
    ],
)
def test_a_recreate_rollout_whose_pods_fail_to_start_pages_with_the_reason(state, reason, interval):
    new = new_pods(910)
    states = {name: PodState(name, ready=False, **state) for name in new}
    [page] = pages(judge(listed(old_pods() | new, 2400, interval, states)))
    assert (page.rule, reason in page.diagnosis.summary) == ("target_down", True)
    assert second_of(page) <= LOST + 180


def test_new_pods_that_hang_in_their_start_page_when_the_grace_is_over():
    [page] = pages(judge(listed(old_pods() | new_pods(915), 2400)))
    assert (page.diagnosis.cause, LOST + 500 <= second_of(page) <= LOST + 660) == ("never_answered", True)


def test_a_restart_of_the_worker_changes_nothing_in_an_outage():
    rounds, fleet, findings = listed(old_pods() | new_pods(1200, 1320)), Fleet(Settings()), []
    for start in range(0, len(rounds), 3):
        findings += judge(rounds[start : start + 3], fleet=fleet)
        fleet = restored(fleet)
    assert encoded(findings) == encoded(judge(rounds))


def crashed(lull_seconds, back_at=10**9):
    return [pod(running=after_a_lull(lull_seconds), problem=during(LOST, back_at, REFUSED, None)) for _ in range(3)]


@every_interval
@pytest.mark.parametrize("lull_seconds", [25, 60, 120])
def test_a_crash_in_a_lull_pages_within_five_minutes(lull_seconds, interval):
    [page] = pages(play(*crashed(lull_seconds), seconds=2400, interval=interval))
    assert second_of(page) <= LOST + 300


@pytest.mark.parametrize(("lull_seconds", "back_at"), [(25, LOST + 135), (600, 10**9)], ids=["back soon", "idle"])
def test_a_crash_that_may_have_harmed_nobody_stays_a_warning(lull_seconds, back_at):
    findings = play(*crashed(lull_seconds, back_at), seconds=2400)
    assert {each.diagnosis.severity for each in findings} == {"warning"}


BLINDING = [Problem("http_error", "HTTP 401"), Problem("tls", "expired"), Problem("no_engine_series", "none")]


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("problem", BLINDING, ids=lambda problem: problem.kind)
def test_a_busy_model_that_cannot_be_seen_pages_once_after_ten_minutes(problem, count):
    findings = play(*(pod(problem=then(None, problem, LOST)) for _ in range(count)), seconds=2400, interval=15)
    assert [570 <= second_of(page) - LOST <= 660 for page in pages(findings)] == [True]


@pytest.mark.parametrize("problem", BLINDING, ids=lambda problem: problem.kind)
def test_it_stays_a_warning_if_the_model_was_idle_or_one_pod_can_be_seen(problem):
    def blind(**values):
        return pod(problem=then(None, problem, LOST), **values)

    for pods in ([blind(running=0), blind(running=0)], [blind(), blind(), pod()]):
        assert {each.diagnosis.severity for each in play(*pods, seconds=2400, interval=15)} == {"warning"}


@pytest.mark.parametrize(("running", "page_count"), [(8, 1), (0, 0)])
def test_a_dead_scraper_pages_after_ten_minutes_if_the_model_was_busy(running, page_count):
    judge(rounds_of([pod(running=running), pod(running=running)], LOST), fleet=(fleet := Fleet(Settings())))
    findings = [each for second in range(LOST, 2400, 5) for each in fleet.on_tick(START_MS + second * 1000).findings]
    assert story(findings)[0] == "telemetry_gap firing no_rounds warning"
    assert [570 <= second_of(page) - LOST <= 660 for page in pages(findings)] == [True] * page_count


@pytest.mark.slow
@table(
    ("values", "count"),
    {
        "every pod crawls": ({"pace": then(1, 0.1), "gap_seconds": then(0.03, 0.3)}, 3),
        "the only pod crawls": ({"pace": then(1, 0.1)}, 1),
        "requests fail": ({"error_share": then(0, 0.7)}, 3),
        "answers are corrupted": ({"corrupted": then(0, 0.5)}, 1),
        "a queue grows": ({"waiting": then(0, lambda second: second // 2 - 450)}, 2),
    },
)
def test_a_page_stays_open_for_hours_while_the_harm_lasts(values, count):
    findings = play(*(pod(**values) for _ in range(count)), seconds=5 * 3600, interval=30)
    last = {finding.incident_id: finding for finding in findings}.values()
    assert [each.diagnosis.severity for each in last if not each.resolution].count("critical") == 1
    assert not any(each.resolution == "recovered" for each in findings)
