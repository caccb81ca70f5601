from dataclasses import replace

import pytest

from detectors.fleet import Fleet
from detectors.settings import Settings
from detectors.status import status_of
from detectors.verdicts import Subject
from streams import wire
from streams.assembler import Assembler
from streams.state import schema
from streams.state.checkpoint import Checkpoint, Position, decode, encode
from tests.probed import Rank, Vllm, probed_rounds, vllm
from tests.scenes import CHAT, during, judge, ramp, second_of, story


def until(end, value=True, otherwise=False):
    return during(0, end, value, otherwise)


def unevenly(start):
    return lambda second: max(0, second - start) // 15 * 4


def pool(**values):
    return vllm(clients=unevenly(100), **values)


def stale(**values):
    """Its requests were aborted at 100 s, and its gauges go on showing them."""
    return vllm(**{"running": 8, "requests_per_second": until(100, 2, 0), "clients": until(100, 8, 0)} | values)


def play(*servers, **options):
    return judge(probed_rounds(*servers, **options))


def after(rounds):
    judge(rounds, fleet=(fleet := Fleet(Settings())))
    return fleet.groups[CHAT]


@pytest.mark.parametrize("interval", [5, 15, 30])
@pytest.mark.parametrize("scene", [pool, stale])
def test_an_answer_clears_what_would_be_a_finding(scene, interval):
    assert story(play(scene(), interval=interval, probes=False))[0].startswith("engine_stall firing")
    assert play(scene(), interval=interval, seconds=1800) == []


def test_stale_gauges_that_were_answered_for_make_no_other_finding():
    busy = [vllm(running=8, requests_per_second=2, clients=8) for _ in range(2)]
    sluggish = stale(requests_per_second=until(900, 2, 0), clients=until(900, 8, 0))
    assert [each for each in play(sluggish, *busy, seconds=1500) if each.rule != "traffic_drop"] == []


@pytest.mark.parametrize("interval", [5, 15, 30])
def test_no_answer_confirms_an_idle_hang_and_pages(interval):
    assert "critical" not in str(story(play(pool(alive=until(100)), interval=interval, probes=False)))
    findings = play(pool(alive=until(100)), vllm(), interval=interval)
    page = next(each for each in findings if each.diagnosis.severity == "critical")
    assert 190 <= second_of(page) <= 220 + 2 * interval
    assert (page.diagnosis.cause, page.diagnosis.confidence) == ("idle_with_clients", "high")
    assert "probe" in page.diagnosis.summary
    assert page.diagnosis.evidence["unanswered_probe_seconds"] == 15
    assert page.diagnosis.evidence["gave_up"] == 0
    assert [each.status for each in findings].count("firing") == 1


def test_no_answer_tells_a_hang_from_stale_gauges():
    findings = play(stale(alive=until(100)))
    assert [(each.diagnosis.confidence, each.diagnosis.severity) for each in findings] == [
        ("low", "warning"),
        ("high", "warning"),
        ("high", "critical"),
    ]


@pytest.mark.parametrize("start", range(100, 130, 5))
def test_a_pause_for_compilation_pages_nobody_and_ends_without_traffic(start):
    findings = play(pool(alive=during(start, start + 70, False, True)))
    assert "critical" not in str(story(findings))
    assert not findings or findings[-1].resolution == "recovered"


def test_a_hang_after_an_answer_is_found_and_is_no_older_than_the_answer():
    findings = play(pool(alive=until(300)))
    assert story(findings) == [
        "engine_stall firing idle_with_clients warning",
        "engine_stall updated idle_with_clients critical",
    ]
    assert second_of(findings[1]) >= 390


def test_clients_that_give_up_put_an_answer_in_doubt():
    server = pool(alive=until(700), gave_up=ramp(700, 9999, 0.5))
    assert second_of(play(server, seconds=900)[0]) <= 740


def test_a_refused_probe_changes_no_finding():
    probed, plain = (play(pool(refuses=True), seconds=1200, probes=each) for each in (True, False))
    assert story(probed) == story(plain) != []
    assert second_of(plain[0]) <= second_of(probed[0]) <= second_of(plain[0]) + 5


@pytest.mark.parametrize("how", [{}, {"refuses": True, "has_health_route": True}])
def test_an_answer_does_not_clear_a_queue_whose_clients_wait(how):
    server = vllm(waiting=during(100, 999, 5, 0), clients=during(100, 999, 5, 0), **how)
    assert story(play(server))[:2] == [
        "engine_stall firing not_admitting warning",
        "engine_stall updated not_admitting critical",
    ]
    assert server.probed


def test_only_the_scheduler_can_clear_a_queue_whose_clients_have_gone():
    queue = {"running": until(100, 8, 0), "waiting": during(100, 999, 8, 0)}
    assert play(stale(**queue)) == []
    assert story(play(stale(**queue, refuses=True, has_health_route=True))) == [
        "engine_stall firing not_admitting warning"
    ]


@pytest.mark.parametrize("interval", [1, 5])
def test_a_health_route_clears_nothing_for_which_clients_suffer(interval):
    def told(server):
        server.refuses = server.has_health_route = True
        return story(play(server, seconds=330, interval=interval))

    assert told(stale()) == told(pool()) == []
    assert told(stale(clients=lambda second: 8 + unevenly(100)(second)))[-1].endswith("no_progress critical")
    assert told(pool(gave_up=ramp(130, 9999, 0.5)))[-1].endswith("idle_with_clients critical")


def test_a_probe_that_waits_while_the_engine_works_proves_nothing():
    back = stale(alive=False, requests_per_second=during(100, 115, 0, 2), clients=8)
    assert play(back) == []
    assert len(back.probed) == 1
    assert not after(probed_rounds(back, seconds=140)).window.pods["chat-0"].engines["0"].has_ignored_probe


def test_a_probe_that_stays_in_the_gauges_is_no_running_request():
    findings = play(pool(alive=during(100, 400, False, True), keeps_probes=True), seconds=900)
    assert {each.diagnosis.cause for each in findings} == {"idle_with_clients"}
    assert findings[-1].resolution == "recovered"


@pytest.mark.parametrize("how", [{}, {"alive": False, "keeps_probes": True}, {"refuses": True}])
def test_nothing_of_a_probe_is_remembered_as_traffic(how):
    def remembered(**options):
        server = pool(requests_per_second=until(60, 1, 0), **how)
        pod = after(probed_rounds(server, seconds=400, **options)).window.pods["chat-0"]
        assert bool(server.probed) == options["probes"]
        counted = [period.row for period in pod.periods.kept]
        closed = [[count or 0 for count in pod.server[name]] for name in ("http_requests", "http_client_errors")]
        readings = pod.series.running, pod.series.waiting, pod.series.rows.tobytes()
        return readings, pod.server["open_files"], closed, counted, pod.periods.snapshots

    assert remembered(probes=True) == remembered(probes=False)


def test_counts_are_whole_again_after_a_restart():
    server = pool(requests_per_second=during(60, 400, 0, 1), restarts_at=400)
    pod = after(probed_rounds(server, seconds=450)).window.pods["chat-0"]
    assert server.probed
    assert pod.series["generation_tokens"][-1] == server.ranks[0].counts["generation_tokens_total"]
    assert pod.server["http_requests"][-1] == server.statuses["2xx"]


def test_only_the_hung_rank_is_probed_and_a_sibling_cannot_answer_for_it():
    for ignores_rank in (False, True):
        hung = Rank(running=8, requests_per_second=until(100, 2, 0), alive=until(100))
        server = Vllm([Rank(running=8, requests_per_second=2), hung], ignores_rank=ignores_rank)
        page = play(server)[1]
        assert (page.subject, page.diagnosis.severity) == (Subject("chat-0", "1"), "critical")
        assert ("probe confirmed" in page.diagnosis.summary) is not ignores_rank
        assert {engine for _, engine in server.probed} == {"1"}


def test_an_idle_pod_is_cleared_only_by_all_of_its_ranks():
    assert play(Vllm([Rank(), Rank()], clients=unevenly(100))) == []
    findings = play(Vllm([Rank(), Rank(alive=False)], clients=unevenly(100)))
    assert (findings[-1].subject, findings[-1].diagnosis.severity) == (Subject("chat-0"), "critical")


@pytest.mark.parametrize(
    ("server", "words"),
    [
        (stale(), "chat-0 answered a probe 5 s ago, so its gauges are taken to be stale"),
        (
            stale(refuses=True, requests_per_second=until(105, 2, 0)),
            "inconclusive: HTTP 401",
        ),
        (stale(alive=False, requests_per_second=until(105, 2, 0)), "chat-0 has yet to answer a probe"),
    ],
)
def test_the_status_says_what_a_probe_showed(server, words):
    group = after(probed_rounds(server, seconds=120))
    assert words in status_of(group, Settings()).rules["engine_stall"].reason


def test_the_same_findings_through_the_wire_and_a_checkpoint_after_every_round():
    rounds = probed_rounds(pool(alive=until(200), keeps_probes=True), stale(), vllm(), vllm(), seconds=400)
    fleet, findings = Fleet(Settings()), []
    for round_ in rounds:
        (part,) = map(wire.decode, wire.encode_round(round_))
        findings += judge([replace(round_, pods=part.pods)], fleet=fleet)
        stored = encode(Checkpoint(Position(0, 0), "", "", None, Assembler(), [fleet.groups[CHAT]]))
        (fleet.groups[CHAT],) = decode(stored, schema.VERSION).groups
    assert findings == judge(rounds) != []
