"""Fleets as a real Prometheus holds them. Each has a `case` label to be matched by."""

import random
from itertools import pairwise

import pytest

import inferwatch
from detectors.rules.threshold import Threshold
from detectors.samples import INFRASTRUCTURE
from detectors.verdicts import Advice
from streams.errors import InputError
from tests.prometheus_server import Backfill, Prometheus
from tests.servers import llama_body, sglang_body, vllm_body
from tests.streams.prometheus.reading import START, findings_of, history

ODD_MODEL = 'a "b" \\ {c},é'
KUBE_STATE = """\
kube_node_status_capacity{node="n1",resource="nvidia_com_gpu"} 8
kube_node_status_allocatable{node="n1",resource="nvidia_com_gpu"} 7
kube_pod_container_resource_requests{namespace="llm",pod="late",resource="nvidia_com_gpu"} 8
kube_pod_status_phase{namespace="llm",pod="late",phase="Pending"} 1
"""


def working(second, **options):
    return vllm_body(running=4, tokens=round(100 * second, 3), **options)


def hanging(second):
    return working(min(second, 200))


def fill(backfill):
    def add(case, pod, body=working, every=15, first=0.0, last=600, up=True, jitter=0.0, **labels):
        target = {"case": case, "job": case, "instance": f"{pod}.{case}:8000", "pod": pod, "namespace": "llm"} | labels
        target, shake = {name: text for name, text in target.items() if text}, random.Random(pod)
        for step in range(int((last - first) / every) + 1):
            second = first + step * every
            backfill.scrape(START + second + shake.uniform(-jitter, jitter), target, body(second), up)

    for index, first in enumerate((0, 1.5, 7, 13.5, 14.99)):
        add("staggered", f"p{index}", first=first, jitter=0.05)

    add("down", "fine")
    add("down", "dies", lambda second: working(second) if not 100 < second < 400 else None)
    add("down", "never", lambda second: None, last=900)
    add("down", "fine", first=615, last=900)
    add("mixed", "chat")
    add("mixed", "web", lambda second: "process_open_fds 9\nrequest_success_total 4\n")
    add("mixed", "db", lambda second: None)
    add("blind", "chat", lambda second: working(second) if second < 100 else "process_open_fds 9\n")

    add("leaves", "stays")
    add("leaves", "goes", hanging, last=300)
    add("last", "goes", hanging, last=300)
    add("outage", "hung", hanging, last=300, cluster="far")
    add("outage", "hung", hanging, first=510, cluster="far")

    add("twice", "chat", job="pods", llm_d_ai_role="decode")
    add("twice", "chat", job="service", first=4, every=30)
    add("twice", None, job="static", first=9, instance="chat.twice:8000", namespace=None)
    add("pair", "chat", prometheus_replica="a", last=200)
    add("pair", "chat", prometheus_replica="b", first=6)
    for rank in "01":
        add("ranks", "chat", lambda s, rank=rank: working(s).replace('"0"', f'"{rank}"'), instance=f"chat:800{rank}")

    def rank(number):
        def body(second):
            own = working(second).replace('"0"', f'"{number}"') + "process_open_fds 9\n"
            return None if number and second > 300 else own

        return body

    for number in (0, 1):
        add("lost-rank", "chat", rank(number), first=7 * number, instance=f"chat:800{number}")

    def prefill(second):
        statuses = f'sglang:http_responses_total{{endpoint="/generate",status_code="200"}} {second // 100}\n'
        return sglang_body(prompt=500 * min(second, 200), engine_type="prefill") + statuses

    def router(second):
        return f'vllm_router_worker_health{{worker="http://llama:8000"}} {int(second < 200)}\n'

    add("sglang", "prefill", prefill, endpoint="http")
    add("tgi", "unused", lambda _: "tgi_batch_max_total_tokens 16000\n", model="chat")
    add("llama", "llama", lambda second: llama_body(steps=20 * second))
    add("llama", "router", router, job="router")
    add("gaudi", "chat")
    cards = 'habanalabs_utilization{pod_name="chat",pod_namespace="llm"} 61\n'
    add("gaudi", "exporter", lambda _: cards, job="cards", namespace="monitoring")

    config = 'vllm:cache_config_info{block_size="16",engine="0"} 1\n'
    add("revisions", "chat", lambda second: working(second) + config, last=300, controller_revision_hash="a")
    add(
        "revisions", "chat", lambda second: working(second) + config, first=315, controller_revision_hash="b", image="v"
    )

    add("paces", "quick", lambda second: working(second, model="quick"), every=5, job="quick")
    add("paces", "slow", lambda second: working(second, model="slow"), every=60, job="slow")

    def recorded(body):
        return lambda second: body(second // 30 * 30).replace("vllm:", "kserve_vllm:")

    rule = {"up": False, "job": None, "instance": None, "namespace": "monitoring", "exported_namespace": "llm"}
    add("rules", None, recorded(working), every=5, k8s_pod_name="fine", **rule)
    add("rules", None, recorded(hanging), every=5, k8s_pod_name="hung", **rule)
    add("alias", "chat", lambda second: working(second).replace("vllm:", "kserve_vllm:"))
    add("alias", "chat", lambda second: working(second // 15 * 15), every=5, first=2, up=False)
    for pod in ("a", "b"):
        add("collector", "otel", lambda s, pod=pod: working(s).replace("{", f'{{pod="{pod}",'), up=pod == "a")
    add("host", None, up=False, instance=None, host="box")
    add("nameless", None, up=False, instance=None)
    odd = ODD_MODEL.replace("\\", "\\\\").replace('"', '\\"')
    add("odd", "chat", lambda second: working(second, model=odd), engine="vllm", instance="[::1]:8000")

    add("around", "chat", lambda second: working(second) + "process_open_fds 9\nheat 70\n", node="n1")
    add("around", "epp", lambda second: f'llm_d_epp_request_total{{model_name="chat"}} {second}\n', job="epp", every=30)
    exporter = {"namespace": "monitoring", "every": 60}
    add("around", "dcgm", lambda _: 'DCGM_FI_DEV_GPU_UTIL{pod="chat",namespace="llm"} 83\n', job="dcgm", **exporter)
    add("around", "ksm", lambda _: KUBE_STATE, job="ksm", **exporter)


@pytest.fixture(scope="module")
def backfill():
    fill(filled := Backfill())
    return filled


@pytest.fixture(scope="module")
def url(tmp_path_factory, backfill):
    with Prometheus(tmp_path_factory.mktemp("prometheus"), backfill=backfill) as running:
        yield running.url


@pytest.fixture
def read(url):
    return lambda case, **options: history(url, match=f'case="{case}"', **options)


def test_a_pod_carries_its_revision_and_what_that_runs(read):
    pods = [pod for round_ in read("revisions") for pod in round_.pods]
    assert [(pod.revision, pod.image, pod.cache_config) for pod in (pods[5], pods[-1])] == [
        ("a", None, {"block_size": "16"}),
        ("b", "v", {"block_size": "16"}),
    ]


def tokens_of(rounds, pod):
    return [each.engines[0].generation_tokens for round_ in rounds for each in round_.pods if each.pod == pod]


def steps_of(values):
    return {after - before for before, after in pairwise(values)}


def names_of(rounds):
    return {pod.pod for round_ in rounds for pod in round_.pods}


def test_each_scrape_of_staggered_targets_is_in_one_round(read):
    shares = []
    rounds = read("staggered", since=60, on_progress=shares.append)
    assert steps_of([round_.time_ms for round_ in rounds]) == {15_000}
    assert {len(round_.pods) for round_ in rounds} == {5}
    for pod in names_of(rounds):
        assert {round(step) for step in steps_of(tokens_of(rounds, pod))} == {1500}
    assert findings_of(rounds) == []
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_a_limit_on_samples_changes_no_round(read, backfill, tmp_path):
    with Prometheus(tmp_path, "--query.max-samples=40", "--web.external-url=http://x/sub", backfill=backfill) as tight:
        for case in ("staggered", "leaves", "twice"):
            assert history(f"{tight.url}/sub/", match=f'case="{case}"') == read(case)


def test_failed_scrapes_are_an_outage(read):
    assert findings_of(read("down", until=900)) == [
        ("target_down", "dies", None),
        ("target_down", "dies", "recovered"),
        ("target_down", "never", None),
    ]


def test_a_pod_that_is_down_from_the_start_has_its_group(read):
    first = next(round_ for round_ in read("down", since=330) if round_.group.model == "chat")
    assert [(pod.pod, bool(pod.problem)) for pod in first.pods] == [("dies", True), ("fine", False)]


def test_a_match_on_the_engines_own_labels_keeps_failed_scrapes(url):
    assert ("target_down", "dies", None) in findings_of(history(url, match='{model_name="chat", case="down"}'))


def test_other_programs_of_a_job_are_left_out(read):
    assert names_of(read("mixed")) == {"chat"}


def test_a_pod_that_loses_its_engine_series_is_not_healthy(read):
    assert findings_of(read("blind")) == [("telemetry_gap", "chat", None)]


@pytest.mark.parametrize(
    ("case", "ending"),
    [
        ("leaves", [("engine_stall", "goes", "removed")]),
        ("last", [("target_down", None, None), ("engine_stall", "goes", "superseded")]),
    ],
)
def test_a_target_that_ends_has_departed(read, case, ending):
    assert findings_of(read(case)) == [("engine_stall", "goes", None), *ending]


def test_an_outage_of_prometheus_is_no_departure(read, caplog):
    assert not any(round_.departed for round_ in read("outage"))
    assert "no samples" in caplog.text


@pytest.mark.parametrize("case", ["twice", "pair", "alias"])
def test_a_pod_that_is_stored_twice_counts_once(read, case):
    rounds = read(case, since=60)
    assert len({round_.group for round_ in rounds}) == 1
    assert {(pod.pod, pod.engines[0].running) for round_ in rounds for pod in round_.pods} == {("chat", 4)}
    assert all(0 < step <= 3000 for step in steps_of(tokens_of(rounds, "chat")))
    assert tokens_of(rounds, "chat")[-1] > 58_000
    assert not any(round_.departed for round_ in rounds)
    assert findings_of(rounds) == []


def test_labels_are_read_as_discovery_spells_them(read):
    assert str(read("twice")[-1].group) == "llm/chat/decode"


def test_ranks_on_ports_of_their_own_are_one_pod(read):
    [pod] = read("ranks")[-1].pods
    assert [engine.engine for engine in pod.engines] == ["0", "1"]


def test_each_group_has_its_own_interval(read):
    rounds = read("paces")
    assert {(round_.group.model, round_.interval_ms) for round_ in rounds} == {("quick", 5000), ("slow", 60_000)}
    assert (steps_of(tokens_of(rounds, "quick")), steps_of(tokens_of(rounds, "slow"))) == ({500}, {6000})
    assert findings_of(rounds) == []


def test_a_recording_rules_repeats_are_no_stall_but_a_stall_is(read):
    rounds = read("rules")
    assert (str(rounds[-1].group), rounds[-1].interval_ms) == ("llm/chat", 30_000)
    assert findings_of(rounds) == [("engine_stall", "hung", None)]


@pytest.mark.parametrize(("case", "pods"), [("collector", {"a", "b"}), ("host", {"box"})])
def test_the_replica_label_is_found(read, case, pods):
    assert names_of(read(case)) == pods


def test_the_replica_label_can_be_named(read):
    with pytest.raises(InputError, match=r"no label names the pod.*pod_labels"):
        read("nameless")
    assert names_of(read("nameless", pod_labels=["job"])) == {"nameless"}


def test_labels_are_as_the_pod_exposed_them(read):
    last = read("odd")[-1]
    assert (last.group.model, last.pods[0].engines[0].engine) == (ODD_MODEL, "0")


def test_routers_exporters_and_thresholds_are_joined(read):
    heat = Threshold(name="hot", metric="heat", limit=80, advice=Advice((), ()))
    rounds = read("around", since=180, thresholds=[heat])
    for round_ in (round_ for round_ in rounds if round_.group.role != INFRASTRUCTURE):
        [pod], [router] = round_.pods, round_.routers
        assert (pod.accelerator_percent, pod.open_files, pod.watched, pod.node) == (83, 9, {"hot": 70}, "n1")
        assert (round_.interval_ms, router.router) == (15_000, "epp")
    cluster = [round_.cluster for round_ in rounds if round_.cluster][-1]
    assert ([node.node for node in cluster.withheld], [pod.key for pod in cluster.pending]) == (["n1"], ["llm/late"])


def test_a_detector_of_the_users_gets_its_metric(url):
    table = {"use": "tests.own_detectors:Hog", "metrics": ["heat"], "options": {"key": "heat"}}
    config = {"prometheus": {"match": 'case="around"'}, "detectors": {"hog": table}}
    events = inferwatch.replay(url, config=config, since=START, until=START + 600)
    assert [event["data"]["summary"] for event in events if event["data"]["rule"] == "hog"] == ["chat has 70"]


def test_nothing_matching_is_an_error(read):
    with pytest.raises(
        InputError, match=r'no vLLM, SGLang, TGI or llama.cpp series that match \{case="typo"\} from 2023-'
    ):
        read("typo")


def test_a_bad_pattern_is_an_error(url):
    with pytest.raises(InputError, match=r"parse error.*check --match"):
        history(url, match='pod=~"("')


def test_a_rank_whose_port_fails_is_a_gap(read):
    rounds = read("lost-rank")
    assert [(len(r.pods[0].engines), r.pods[0].open_files) for r in (rounds[10], rounds[-1])] == [(2, 18), (1, None)]
    assert findings_of(rounds) == [("telemetry_gap", "chat", None)]


def test_an_sglang_prefill_pod_whose_target_has_an_endpoint_label(read):
    rounds = read("sglang")
    assert (rounds[-1].group.role, rounds[-1].pods[0].http_requests) == ("prefill", 5)
    assert findings_of(rounds) == [("engine_stall", "prefill", None)]


def test_an_unused_tgi_is_found_and_idle(read):
    rounds = read("tgi")
    assert (rounds[-1].pods[0].engines[0].running, findings_of(rounds)) == (0, [])


def test_llama_cpp_behind_vllm_router(read):
    assert findings_of(read("llama")) == [("endpoints_unready", None, None)]


def test_gaudi_cards_go_to_their_pod(read):
    assert [r.pods[0].accelerator_percent for r in read("gaudi") if r.group.model][-1] == 61
