"""GPU health, from each exporter's text to the findings."""

import asyncio
from dataclasses import replace

import pytest
from yarl import URL

from detectors.fleet import Fleet
from detectors.samples import Problem, Scraper
from detectors.settings import Settings
from streams.parsing.accelerators import further_series, read_gpus
from streams.parsing.target_reader import TargetReader
from streams.scraping.enrichment import AuxiliaryScrape, Enricher
from streams.scraping.fetch import Fetcher
from streams.scraping.grouping import GroupLabels, RoundBuilder, Scrape
from streams.scraping.scraper import FleetScraper
from streams.scraping.targets import ScrapeSettings, Target, TargetAuth
from streams.telemetry import Telemetry
from tests.scenes import REFUSED, START_MS, at, during, fired, judge, pod, rounds_of, second_of, story
from tests.servers import vllm_body

READER = TargetReader((), [])
FAULT_AT = 300


def since(start, value, otherwise=None):
    return during(start, 10**6, value, otherwise)


def gpu(number, holder=None, node="node-0", prefix="DCGM_FI_DEV_", pod_label="pod", **series):
    """Returns its lines as a function of the second. A value of None leaves the series out."""
    labels = f'gpu="{number}",UUID="{node}-{number}",Hostname="{node}",modelName="H100"'
    labels += f',{pod_label}="{holder}"' if holder else ""
    series = series if prefix != "DCGM_FI_DEV_" else {"GPU_UTIL": 95, "SM_CLOCK": 1980, "GPU_TEMP": 65} | series
    return lambda second: "".join(
        f"{prefix}{name}{{{labels}}} {value}\n"
        for name, each in series.items()
        if (value := at(each, second)) is not None
    )


def watch(pods, *gpus, seconds=900):
    """chat-0 is on node-0, and so on. One exporter shows all the GPUs."""
    fleet, findings, builder = Fleet(Settings()), [], RoundBuilder(GroupLabels(), Scraper("s", "0"), 5000)
    for round_ in rounds_of(pods, seconds):
        second = (round_.time_ms - START_MS) / 1000
        for each in round_.pods:
            each.node = each.pod.replace("chat", "node")
        reading = READER.read("".join(each(second) for each in gpus), "accelerator")
        (own,) = builder.build(round_.time_ms, round_.sequence, [Scrape("exporter", {}, reading, "accelerator")])
        Enricher().enrich([AuxiliaryScrape(own.pods[0], own.group, None, reading)], [round_, own])
        findings += judge([round_, own], fleet=fleet)
    return findings


def three(first=None):
    return [first or pod(), pod(), pod()]


def hung():
    return three(pod(pace=since(FAULT_AT, 0, 1)))


PEERS = (gpu(0, "chat-1", "node-1"), gpu(0, "chat-2", "node-2"))
FATAL = {
    "an XID": ({"XID_ERRORS": since(FAULT_AT, 79, 0)}, "xid", "GPU 1 of node-0 reports XID 79"),
    "its new name, absent before": ({"XID_ERROR": since(FAULT_AT, 119)}, "xid", "XID 119"),
    "after an old harmless one": ({"XID_ERRORS": since(FAULT_AT, 48, 43)}, "xid", "XID 48"),
    "hidden by the next": ({"XID_ERRORS": since(FAULT_AT + 10, 45, since(FAULT_AT, 74, 0))}, "xid", "XID 74"),
    "a failed remap": ({"ROW_REMAP_FAILED": since(FAULT_AT, 1, 0)}, "memory", "not been remapped"),
    "a new bad row": ({"UNCORRECTABLE_REMAPPED_ROWS": since(FAULT_AT, 3, 2)}, "memory", "uncorrectable"),
    "AMD's health": ({"prefix": "amd_", "gpu_health": since(FAULT_AT, 0, 1)}, "unhealthy", "unhealthy"),
    "AMD's memory": ({"prefix": "", "gpu_ecc_uncorrect_total": since(FAULT_AT, 1, 0)}, "memory", "uncorrectable"),
    "Gaudi's rows": (
        {
            "prefix": "habanalabs_",
            "pod_label": "pod_name",
            "pending_rows_with_double_bit_ecc_errors": since(FAULT_AT, 1, 0),
        },
        "memory",
        "bad memory",
    ),
}
each_fatal = pytest.mark.parametrize(("series", "cause", "words"), FATAL.values(), ids=FATAL)


@each_fatal
def test_a_fatal_fault_warns_while_its_pod_serves(series, cause, words):
    (finding,) = watch(three(), gpu(1, "chat-0", **series), *PEERS)
    assert (story([finding]), second_of(finding)) == ([f"gpu_fault firing {cause} warning"], FAULT_AT)
    assert words in finding.diagnosis.summary
    action = finding.action
    assert (action.kind, action.pod, action.node, action.safe) == ("drain_node", "chat-0", "node-0", False)


@each_fatal
def test_it_explains_a_stall_as_one_fault_with_one_page(series, cause, words):
    findings = watch(hung(), gpu(1, "chat-0", **series), *PEERS)
    assert story(findings) == [
        f"gpu_fault firing {cause} warning",
        "engine_stall firing no_progress warning",
        "engine_stall updated no_progress critical",
    ]
    assert len({each.fault_id for each in findings}) == 1
    assert words in findings[-1].diagnosis.summary
    assert findings[-1].action.kind == "drain_node"
    assert findings[-1].diagnosis.advice.recommendations[0].startswith("Cordon and drain node-0")


@pytest.mark.parametrize("late", [30, 120])
def test_evidence_that_comes_later_updates_the_incident(late):
    findings = watch(hung(), gpu(1, "chat-0", XID_ERRORS=since(FAULT_AT + late, 79, 0)), *PEERS)
    assert len({each.fault_id for each in findings}) == 1
    before, after = ([each for each in findings if (second_of(each) >= FAULT_AT + late) == is_so] for is_so in (0, 1))
    assert (after[0].rule, second_of(after[0])) == ("engine_stall", FAULT_AT + late)
    assert [{each.action.kind for each in part} for part in (before, after)] == [{"restart_pod"}, {"drain_node"}]


@pytest.mark.parametrize(
    "series",
    [
        {"XID_ERRORS": 43},
        {"XID_ERRORS": since(FAULT_AT, 43, 0)},
        {"XID_ERRORS": since(FAULT_AT, 2147483632, 0)},
        {"UNCORRECTABLE_REMAPPED_ROWS": 2, "CORRECTABLE_REMAPPED_ROWS": since(FAULT_AT, 1, 0)},
        {"PCIE_REPLAY_COUNTER": lambda second: 5000 + second // 60},
        {"GPU_UTIL": 0, "SM_CLOCK": 345, "CLOCKS_EVENT_REASONS": 1},
        {"SM_CLOCK": 1300, "CLOCKS_EVENT_REASONS": 4},
        {"GPU_TEMP": 85},
    ],
    ids=" ".join,
)
def test_what_is_old_or_harmless_opens_nothing_and_bars_no_restart(series):
    assert watch(three(), gpu(1, "chat-0", **series), *PEERS) == []
    if series.get("SM_CLOCK") != 1300:
        page = watch(hung(), gpu(1, "chat-0", **series), *PEERS)[-1]
        assert (page.action.kind, page.action.safe, "GPU" in page.diagnosis.summary) == ("restart_pod", True, False)


@pytest.mark.parametrize(("code", "is_safe"), [(31, True), (45, False)])
def test_a_new_code_that_is_not_fatal_is_only_mentioned(code, is_safe):
    findings = watch(hung(), gpu(1, "chat-0", XID_ERRORS=since(FAULT_AT, code, 0)), *PEERS)
    assert fired(findings) == [("engine_stall", "no_progress")]
    assert f"XID {code}" in findings[-1].diagnosis.summary
    assert (findings[-1].action.kind, findings[-1].action.safe) == ("restart_pod", is_safe)


@pytest.mark.parametrize("code", [79, during(200, 260, None, 79)], ids=["steady", "gone for a minute"])
def test_an_old_fatal_code_opens_nothing_but_might_have_come_again_unseen(code):
    assert watch(three(), gpu(1, "chat-0", XID_ERRORS=code)) == []
    page = watch(hung(), gpu(1, "chat-0", XID_ERRORS=code))[-1]
    assert (page.action.kind, page.action.safe, "XID" in page.diagnosis.summary) == ("restart_pod", False, False)


def test_a_gpu_that_vanishes_from_its_exporter_is_mentioned_and_bars_a_restart():
    page = watch(hung(), gpu(0, "chat-0"), lambda second: gpu(1, "chat-0")(second) * (second < FAULT_AT))[-1]
    assert ("no longer shows 1 of the 2 GPUs" in page.diagnosis.summary, page.action.safe) == (True, False)


def test_a_crash_loop_on_a_faulty_gpu_is_one_fault():
    findings = watch(three(pod(restarts_at=(320, 440, 560))), gpu(1, "chat-0", XID_ERRORS=since(FAULT_AT, 48, 0)))
    assert fired(findings) == [("gpu_fault", "xid"), ("restart_loop", "repeated_restarts")]
    assert len({(each.fault_id, each.action.kind) for each in findings}) == 1


def test_a_fatal_code_of_unknown_age_is_a_lead_for_a_pod_that_has_not_served_since():
    page = watch(three(pod(pace=0)), gpu(1, "chat-0", XID_ERRORS=79), *PEERS)[-1]
    assert "XID 79, which may be old" in page.diagnosis.summary
    assert (page.action.kind, page.action.safe) == ("restart_pod", False)


@pytest.mark.parametrize(
    ("series", "cause"),
    [
        ({"SM_CLOCK": 800, "GPU_TEMP": 89}, "throttled"),
        ({"CLOCKS_EVENT_REASONS": 0x44}, "throttled"),
        ({"PCIE_REPLAY_TOTAL": lambda second: 10 * second}, "link"),
    ],
)
def test_a_degraded_gpu_warns_once_it_has_lasted_or_explains_a_slow_pod(series, cause):
    (warning,) = watch(three(), gpu(1, "chat-0", **series), *PEERS)
    assert (warning.rule, warning.diagnosis.cause, 300 <= second_of(warning) <= 330) == ("gpu_fault", cause, True)
    findings = watch(three(pod(gap_seconds=0.09, pace=1 / 3)), gpu(1, "chat-0", **series), *PEERS)
    assert fired(findings) == [("replica_outlier", "token_gap"), ("gpu_fault", cause)]
    assert len({each.fault_id for each in findings}) == 1
    page = [each for each in findings if each.rule == "replica_outlier"][-1]
    assert (page.action.kind, "GPU 1 of node-0" in page.diagnosis.summary) == ("drain_node", True)


def test_a_fault_of_a_gpu_that_no_pod_holds_is_its_nodes_and_bars_a_restart_there():
    findings = watch(hung(), gpu(0, "chat-0"), gpu(1, XID_ERRORS=since(200, 79, 0)), *PEERS)
    assert (findings[0].rule, findings[0].scope, findings[0].node) == ("gpu_fault", "node", "node-0")
    assert (findings[-1].action.kind, findings[-1].action.reason) == ("restart_pod", "a GPU on its node shows a fault")


@pytest.mark.parametrize(("holder", "node"), [("chat-0-1", "node-9"), (None, "node-0")])
def test_the_gpu_of_a_worker_or_of_an_exporter_without_holders_is_the_pods(holder, node):
    page = watch(hung(), gpu(1, holder, node, XID_ERRORS=since(FAULT_AT, 79, 0)), *PEERS)[-1]
    assert (page.rule, page.action.kind, page.action.node) == ("engine_stall", "drain_node", node)


def test_a_pod_that_is_down_names_its_gpu():
    findings = watch(three(pod(problem=since(FAULT_AT, REFUSED))), gpu(1, "chat-0", XID_ERRORS=since(330, 79, 0)))
    assert [each.action.kind for each in findings[1:] if each.rule == "target_down"] == ["drain_node"]
    assert findings[-1].action.kind == "drain_node"


@pytest.mark.parametrize(
    ("first", "code", "is_shown", "has_ended"),
    [
        ({}, during(FAULT_AT, 500, 79, 0), True, False),
        ({"restarts_at": (500,)}, since(FAULT_AT, 79, 0), True, True),
        ({}, since(FAULT_AT, 79, 0), True, False),
        ({}, since(FAULT_AT, 79, 0), during(0, 500, True, False), False),
    ],
    ids=["the exporter forgets", "a new process serves", "nothing changes", "the GPU is gone"],
)
def test_when_a_fault_ends(first, code, is_shown, has_ended):
    faulty = gpu(1, "chat-0", XID_ERRORS=code)
    findings = watch(
        three(pod(**first)), gpu(0, "chat-0"), lambda second: faulty(second) * at(is_shown, second), seconds=1500
    )
    assert [each.status for each in findings] == ["firing"] + ["resolved"] * has_ended


def test_a_restart_is_not_safe_while_another_groups_pod_is_down_on_the_node():
    def sample(node, problem):
        labels = {"model": "code", "node": node}
        scrapes = [Scrape("a", {"node": "n1"}, READER.read(vllm_body(), None)), Scrape("b", labels, problem)]
        rounds = RoundBuilder(GroupLabels(), Scraper("s", "0"), 5000).build(0, 1, scrapes)
        return next(each for round_ in rounds for each in round_.pods if each.pod == "a")

    assert sample("n1", REFUSED).has_down_neighbour
    assert not sample("n2", REFUSED).has_down_neighbour
    assert not sample("n1", Problem("no_engine_series", "")).has_down_neighbour
    rounds = rounds_of(hung())
    for round_ in rounds:
        round_.pods[0] = replace(round_.pods[0], has_down_neighbour=True)
    assert judge(rounds)[-1].action.reason == "a target of another group is down on its node"


def test_new_names_give_the_same_figures_and_partitions_count_once():
    new = {"GPU_UTIL": None, "SM_CLOCK": None, "GPU_UTIL_RATIO": 0.95, "SM_CLOCK_HERTZ": 1.98e9}
    (old,), (renamed,) = read_gpus(gpu(0)(0)), read_gpus(gpu(0, **new)(0))
    assert renamed.figures == pytest.approx(old.figures)
    lines = gpu(0, ECC_DBE_VOL_TOTAL=2)(0)
    (card,) = read_gpus("".join(lines.replace("{", f'{{GPU_I_ID="{number}",') for number in range(3)))
    assert card.figures["double_bit_errors"] == 2


def test_the_counter_of_xids_shows_the_same_code_again():
    def counter(second):
        return f'DCGM_EXP_XID_ERRORS_TOTAL{{gpu="1",UUID="node-0-1",xid="79"}} {1 + (second >= FAULT_AT)}\n'

    assert fired(watch(three(), gpu(1, "chat-0", XID_ERRORS=79), counter)) == [("gpu_fault", "xid")]


def test_only_the_series_that_are_off_are_advised():
    cards = read_gpus(gpu(0, ECC_DBE_VOL_TOTAL=0, CLOCK_THROTTLE_REASONS=0)(0))
    assert [name for name, _ in further_series(cards)] == ["DCGM_EXP_XID_ERRORS_TOTAL"]
    assert further_series(read_gpus(gpu(0, prefix="amd_", gpu_health=1)(0))) == []


def test_an_exporter_is_fetched_in_every_fourth_round_and_is_in_all(monkeypatch):
    fetched = []

    async def fetch(_, target):
        fetched.append(target.name)
        return gpu(0, "a")(0) if target.name == "exporter" else vllm_body()

    async def scrape():
        targets = [Target(name, URL(f"http://127.0.0.1/{name}"), {}, TargetAuth()) for name in ("a", "exporter")]
        scraper = FleetScraper(targets, ScrapeSettings(), GroupLabels(), Telemetry())
        return [each for n in range(6) for each in await scraper.scrape_round(START_MS + n * 5000, n)]

    monkeypatch.setattr(Fetcher, "fetch", fetch)
    rounds = asyncio.run(scrape())
    assert (fetched.count("a"), fetched.count("exporter")) == (6, 2)
    assert [each.pods[0].accelerator_percent for each in rounds if each.group.model] == [95] * 6
