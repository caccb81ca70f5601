"""Against real HTTP servers on loopback."""

import asyncio
import json
import signal
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest
from pydantic import SecretStr

from detectors.samples import EngineSample, PodSample, Probe
from streams.scraping.probe_request import send_probe
from streams.scraping.probe_routes import routes_to
from streams.scraping.targets import ProbeSettings, Target, TargetAuth, parse_url
from tests.broker import free_port
from tests.probed import vllm
from tests.processes import PATIENCE_SECONDS, Processes, eventually, metric, run
from tests.scenes import CHAT
from tests.servers import serving, vllm_body

KEY = "sk-not-to-be-shown"
ANSWER = '{"choices": [{"text": "!"}]}'
CONFIG = """
[scrape]
interval_seconds = 0.25
[rules.engine_stall]
warning_seconds = 3
critical_seconds = 4
[probe]
enabled = true
bearer_token_file = "key.txt"
"""


def send(replies, **settings):
    """`replies` has a status and a body for each path. Gives the probe, and the requests that arrived."""
    requests = []

    def answer(request):
        sent = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        requests.append((request.path, request.headers.get("Authorization"), sent and json.loads(sent)))
        status, body = replies.get(request.path.partition("?")[0], (404, ""))
        request.reply(status, body, Location="/elsewhere")

    with serving(answer) as address:
        target = Target("a", parse_url(address), {}, TargetAuth(bearer_token=SecretStr("scrape")))
        routes = routes_to(target, CHAT, PodSample("a", [EngineSample("0")]), "0")
        sending = send_probe(Probe("chat", "0", 0), target, routes, ProbeSettings(**settings), PATIENCE_SECONDS)
        return asyncio.run(sending), requests


def test_one_token_is_asked_for_with_the_key_or_else_the_scrapes_credentials():
    probe, requests = send({"/v1/completions": (200, ANSWER + " " * 2**24)}, bearer_token=SecretStr(KEY))
    assert (probe.outcome, probe.bypassed_scheduler) == ("answered", False)
    assert requests == [("/v1/completions", f"Bearer {KEY}", {"model": "chat", "prompt": "Hi", "max_tokens": 1})]
    assert send({})[1][0][1] == "Bearer scrape"


@pytest.mark.parametrize("refusal", [(404, ""), (400, ""), (200, '{"object":"error"}')])
def test_an_embedding_server(refusal):
    assert send({"/v1/completions": refusal, "/v1/embeddings": (200, '{"data": []}')})[0].outcome == "answered"


def test_without_the_key_the_health_route_answers():
    probe, _ = send({"/v1/completions": (401, ""), "/v1/embeddings": (401, ""), "/health_generate": (200, "")})
    assert (probe.outcome, probe.bypassed_scheduler) == ("answered", True)


@pytest.mark.parametrize(
    ("reply", "words", "tries"),
    [
        ((401, KEY), "HTTP 401; give the server's API key", 3),
        ((404, ""), "HTTP 404", 3),
        ((400, ""), "HTTP 400", 3),
        ((200, vllm_body()), "from a model", 3),
        ((307, ""), "HTTP 307", 1),
        ((429, ""), "HTTP 429", 1),
        ((503, ""), "HTTP 503", 1),
    ],
)
def test_any_other_response_proves_nothing(reply, words, tries):
    probe, requests = send({"/v1/completions": reply})
    assert (probe.outcome, len(requests)) == ("inconclusive", tries)
    assert words in probe.detail
    assert KEY not in probe.detail


def test_a_key_that_is_no_header_proves_nothing_and_is_not_shown():
    probe, _ = send({}, bearer_token=SecretStr(f"{KEY}\nx"))
    assert probe.outcome == "inconclusive"
    assert KEY not in probe.detail


@contextmanager
def live(server):
    """Its seconds count from its first scrape."""
    over, began = threading.Event(), []

    def answer(request):
        began[:] = began or [time.monotonic()]
        if request.path == "/metrics":
            return server.body(time.monotonic() - began[0])
        request.rfile.read(int(request.headers.get("Content-Length", 0)))
        server.probed.append(request.headers.get("Authorization"))
        if not server.ranks[0].alive:
            over.wait()
            return None
        server.ranks[0].serve(1, 1)
        server.statuses["2xx"] += 1
        return ANSWER

    with serving(answer) as address:
        try:
            yield address
        finally:
            over.set()


@pytest.fixture
def config(tmp_path):
    (tmp_path / "key.txt").write_text(KEY)
    (tmp_path / "a.toml").write_text(CONFIG)
    return tmp_path / "a.toml"


def piling_up(second):
    return int(4 * second)


def events(text):
    return [json.loads(line)["data"] for line in text.splitlines()]


@pytest.mark.slow
def test_watch_pages_for_the_hung_pod_alone_and_its_recording_replays_the_same(tmp_path, config):
    hung, pool, idle = vllm(clients=piling_up, alive=False), vllm(clients=piling_up), vllm()
    asleep, port, recording = vllm(clients=piling_up, awake=False), free_port(), tmp_path / "a.jsonl"
    with ExitStack() as stack:
        addresses = [stack.enter_context(live(each)) for each in (hung, pool, idle, asleep)]
        watch = stack.enter_context(Processes(tmp_path)).start(
            "watch", *addresses, "--config", config, "--json", "--record", recording, "--listen", port
        )
        eventually(lambda: '"critical"' in watch.output or watch.popen.poll() is not None, "a page")
        assert metric(port, 'inferwatch_probes_total{outcome="unanswered"}') >= 1, watch.log
        config.write_text(CONFIG.replace("true", "false"))
        watch.popen.send_signal(signal.SIGHUP)
        watch.wait_for_log("a restart is needed for: probe.enabled")
        watch.stop()
    (page,) = (each for each in events(watch.output) if each["severity"] == "critical")
    assert (page["pod"], page["cause"]) == (addresses[0], "idle_with_clients")
    assert "a probe confirmed" in page["summary"]
    assert (set(hung.probed), set(pool.probed)) == ({f"Bearer {KEY}"},) * 2
    assert idle.probed == asleep.probed == []
    assert KEY not in watch.log + watch.output + recording.read_text()
    assert run("replay", recording, "--config", config, "--json").stdout == watch.output


@pytest.mark.slow
def test_a_raw_recording_has_the_probes_too(tmp_path, config):
    recording = tmp_path / "raw.jsonl"
    with live(vllm(clients=piling_up, alive=False)) as address, Processes(tmp_path) as processes:
        record = processes.start("record", address, "--raw", "--config", config, "-o", recording)
        record.wait_for_log("did not answer a probe")
        eventually(lambda: recording.read_text().partition('"unanswered"')[2].count("\n") >= 10, "time to page")
        record.stop()
    assert "a probe confirmed" in run("replay", recording, "--config", config, "--json").stdout


@pytest.mark.slow
def test_through_prometheus_it_says_that_none_are_sent(tmp_path, config):
    with serving(lambda request: request.reply(503)) as address, Processes(tmp_path) as processes:
        watch = processes.start("watch", "--prometheus", f"http://{address}", "--config", config)
        watch.wait_for_log("no probes are sent")
