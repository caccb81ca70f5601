import pytest

from detectors.figures import figures_of
from detectors.fleet import Fleet
from detectors.settings import Settings
from detectors.window.budgets import Objective
from tests.detectors.cases import only, table, then, timeline
from tests.scenes import CHAT, Router, during, judge, pod, ramp, rounds_of, second_of, story
from tests.topics import rounds_in
from tests.truth import recording_of

FAST_START = Objective("fast-start", "first_token", 0.95, 1.0)
AVAILABLE = Objective("available", "errors", 0.99)


def server(**values):
    return pod(bounds=(0.25, 1, 2.5, 5), **values)


def played(*parts, objectives=(FAST_START,), others=(), seconds=1500, interval=15):
    settings = Settings(only("objective_burn", *others).rules, objectives=tuple((each, None) for each in objectives))
    fleet = Fleet(settings)
    findings = judge(rounds_of(parts, seconds, interval), fleet=fleet)
    return findings, figures_of(fleet.groups[CHAT], settings).objectives


def burns(findings):
    return [finding for finding in findings if finding.rule == "objective_burn"]


@pytest.mark.parametrize("interval", [5, 15, 30])
@pytest.mark.parametrize("target", [0.8, 0.95, 0.999])
@pytest.mark.parametrize("share", [0.55, 1])
def test_when_most_miss_it_warns_within_three_minutes_and_pages_within_seven(share, target, interval):
    objective = Objective("fast-start", "first_token", target, 1.0)
    findings, _ = played(
        server(slow_share=during(610, 1200, share, 0)), objectives=[objective], seconds=1600, interval=interval
    )
    (warned, first), (paged, second), (ended, last) = timeline(findings)
    assert (first, second, last) == ("warning", "critical", "recovered")
    assert (warned <= 610 + 180, paged <= 610 + 420, 1200 < ended <= 1200 + 240) == (True, True, True)


@table(
    ("values", "expected"),
    {
        "within the budget": ({"slow_share": 0.04}, []),
        "a slow burn": ({"slow_share": then(0, 0.2, 600)}, ["warning"]),
        "a burst of half a minute": ({"slow_share": during(610, 640, 1, 0)}, []),
        "thin traffic": ({"slow_share": 1, "running": 1, "pace": 0.02}, []),
        "one request a minute": ({"slow_share": 1, "running": 1, "pace": 0.085}, []),
        "clients that abort with no queue": ({"gave_up_per_second": 2}, []),
        "a pool of connections on an idle pod": ({"running": then(8, 0, 600), "extra_clients": ramp(700, 3000, 1)}, []),
        "a fault that is over, and what chance leaves": (
            {"slow_share": during(600, 750, 1, lambda second: 0.06 * (second // 30 % 2))},
            ["warning", "recovered"],
        ),
    },
)
def test_what_it_says_of(values, expected):
    assert [what for _, what in timeline(played(server(**values), seconds=3000, interval=30)[0])] == expected


@table(
    "values",
    {
        "a queue that admits nobody": {"running": then(8, 0, 600), "waiting": ramp(600, 1500, 1)},
        "a hang, by its open files": {"pace": then(1, 0, 600), "extra_clients": ramp(620, 1500, 1)},
        "a hang in which the cache moved once more": {
            "pace": then(1, 0, 600),
            "cache": then(0.2, 0.21, 605),
            "extra_clients": ramp(620, 1500, 1),
        },
        "a hang while idle, once clients give up": {
            "running": then(8, 0, 590),
            "extra_clients": during(620, 1500, 30, 0),
            "gave_up_per_second": then(0, 1, 650),
        },
    },
)
def test_silent_histograms_hide_nothing(values):
    findings, [attainment] = played(server(**values), interval=5)
    assert second_of(findings[0]) <= 600 + 180
    assert findings[0].diagnosis.evidence["overdue"] >= 1
    assert (findings[-1].diagnosis.severity, attainment.burn_rate) == ("critical", 20)


def test_a_limit_between_bounds_counts_only_what_is_certain_and_says_so():
    objectives = [Objective("between", "first_token", 0.95, 2.0)]
    findings, [attainment] = played(server(slow_share=0.5, slow_seconds=1.5), objectives=objectives)
    assert (findings, attainment.attained, attainment.attained_at_least) == ([], 1, 0.5)
    findings, _ = played(server(slow_share=0.5), objectives=objectives)
    assert attainment.note in findings[0].diagnosis.summary
    assert "lies between the bucket bounds 1 and 2.5 s" in attainment.note


def test_the_sum_proves_misses_within_a_bucket():
    objectives = [Objective("between", "first_token", 0.95, 3.0)]
    findings, [attainment] = played(server(first_token_seconds=4.5), objectives=objectives)
    assert (findings[-1].diagnosis.severity, attainment.attained) == ("critical", pytest.approx(0.25))


def test_a_loose_target_burns_too():
    findings, _ = played(server(slow_share=0.7), objectives=[Objective("loose", "first_token", 0.5, 1.0)])
    assert [what for _, what in timeline(findings)] == ["warning", "critical"]


def test_clients_that_gave_up_on_a_hung_rank_stay_missed():
    settings = Settings(objectives=((FAST_START, None),))
    judge(rounds_in(recording_of("recordings/dp-stall")), fleet=(fleet := Fleet(settings)))
    [group] = fleet.groups.values()
    assert figures_of(group, settings).objectives[0].attained < 0.99


def test_without_the_series_nothing_is_attained():
    findings, [attainment] = played(pod())
    assert (findings, attainment.attained, "series" in attainment.note) == ([], None, True)


@table(
    ("parts", "attained"),
    {
        "5xx": (lambda: [pod(server_errors_per_second=0.4)], 0.8),
        "errors in the engine": (lambda: [pod(error_share=0.2)], 0.8),
        "bad requests to every pod": (lambda: [pod(client_errors_per_second=1), pod(client_errors_per_second=1)], 1),
        "one pod that refuses": (lambda: [pod(client_errors_per_second=3.2), pod()], 0.5),
        "the router's": (lambda: [pod(), Router(error_share=0.3)], 0.7),
    },
)
def test_what_counts_as_an_error(parts, attained):
    findings, [attainment] = played(*parts(), objectives=[AVAILABLE], seconds=600)
    assert attainment.attained == pytest.approx(attained, abs=0.02)
    assert {finding.diagnosis.cause for finding in findings} == ({"errors"} if attained < 1 else set())


def test_it_names_what_has_paged_and_does_not_page_for_that_or_its_aftermath():
    hang = server(pace=during(600, 1000, 0, 1), extra_clients=ramp(620, 1000, 1), slow_share=during(1000, 1400, 1, 0))
    findings, _ = played(hang, others=["engine_stall"], seconds=1800, interval=5)
    assert story(burns(findings)) == ["objective_burn firing first_token warning", "objective_burn recovered"]
    data = burns(findings)[0].to_event()["data"]
    assert (data["related"], data["explained_by"]) == ([findings[0].incident_id], findings[0].incident_id)
    assert (data["objective"], data["scope"], data["pod"]) == ("fast-start", "group", None)


def test_it_names_an_incident_that_began_long_before_or_after():
    for queue_start, slow_start in ((100, 900), (1000, 300)):
        growing = server(waiting=ramp(queue_start, 2000, 0.3), slow_share=then(0, 1, slow_start), running=600)
        findings, _ = played(growing, others=["queue_growth"])
        queue = next(finding for finding in findings if finding.rule == "queue_growth")
        assert burns(findings)[-1].related == (queue.incident_id,)


def test_errors_elsewhere_do_not_keep_a_latency_from_paging():
    findings, _ = played(server(slow_share=1, server_errors_per_second=1), others=["error_rate"])
    assert burns(findings)[-1].diagnosis.severity == "critical"


def test_each_objective_has_its_incident_and_one_of_them_pages():
    objectives = [FAST_START, Objective("very-fast", "first_token", 0.9, 0.25)]
    last = {each.subject.objective: each for each in played(server(slow_share=1), objectives=objectives)[0]}
    assert sorted(each.diagnosis.severity for each in last.values()) == ["critical", "warning"]
    assert len({each.to_event()["data"]["fingerprint"] for each in last.values()}) == 2


def test_an_objective_is_of_its_models_and_its_incident_goes_with_it():
    rounds = rounds_of([server(slow_share=1)], 600, 15)
    assert judge(rounds, Settings(objectives=((FAST_START, ("code",)),))) == []
    fleet = Fleet(Settings(objectives=((FAST_START, ("chat",)),)))
    assert story(judge(rounds[:14], fleet=fleet)) == ["objective_burn firing first_token warning"]
    fleet.settings = Settings()
    assert story(judge(rounds[14:], fleet=fleet)) == ["objective_burn superseded"]
