"""The example bot and a real worker, with samples that are old or only look old."""

import json
import sys
import time
from dataclasses import replace

from detectors.samples import GroupKey, PodState, Scraper
from streams.kafka.freshness import freshness_in
from streams.kafka.topics import ensure_topics
from tests.broker import free_port
from tests.processes import eventually, metric, run
from tests.scenes import during, pod, rounds_of
from tests.servers import serving
from tests.test_formats import DOCS
from tests.topics import ending_now, publish, read_topic


def stall(model, recovers_at_seconds, seconds):
    pods = [pod(pace=during(50, recovers_at_seconds, 0, 1)), pod(), pod()]
    rounds = rounds_of(pods, seconds, group=GroupKey(model, model))
    for round_ in rounds:
        round_.scraper = Scraper(model, "boot")
        for sample in round_.pods:
            sample.state = PodState(uid=sample.pod)
    return rounds


def test_the_bot_tells_a_backlog_from_a_slow_clock(kafka, processes, tmp_path, monkeypatch):
    kafka, evictions, port = kafka.model_copy(update={"partitions": 1}), [], free_port()
    ensure_topics(kafka, kafka.topics)
    with serving(lambda request: evictions.append(request.path.split("/")[4]) or "{}") as api:
        cluster = {"name": "a", "cluster": {"server": f"http://{api}"}}
        context = {"name": "a", "context": {"cluster": "a"}}
        (tmp_path / "a").write_text(json.dumps({"current-context": "a", "clusters": [cluster], "contexts": [context]}))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "a"))
        monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        program = [sys.executable, DOCS / "examples" / "bot.py"]
        bot = processes.start(kafka.brokers[0], kafka.topic_prefix, "--evict", program=program)
        # One pod has been healthy for 45 minutes. The other was last seen hanging then, and only its age protects it.
        publish(kafka, ending_now(stall("recovered", 900, 3600)))
        publish(kafka, ending_now(stall("unseen", 999, 300), seconds_ago=2700))
        eventually(lambda: "following" in bot.output)
        worker = processes.start_on(kafka, "detect", "--listen", port)
        eventually(lambda: bot.output.count("critical") >= 3 and "resolved" in bot.output)

        # The third hangs now. Its scraper's clock is 6 minutes slow, and its rounds go on in real time.
        slow = stall("slow", 9999, 900)
        slow = [
            replace(each, time_ms=each.time_ms + round(time.time() * 1000) - 360_000 - slow[50].time_ms)
            for each in slow
        ]
        publish(kafka, slow[:50])
        for round_ in slow[50:]:
            eventually(lambda round_=round_: evictions or time.time() * 1000 >= round_.time_ms + 360_000)
            if evictions:
                break
            publish(kafka, [round_])
    assert evictions == ["slow"]
    assert "the clock of the scraper 'slow' is 6 min behind" in worker.log
    assert worker.log.count("clock skew") == 1
    eventually(lambda: metric(port, 'inferwatch_clock_skew_seconds{scraper="slow"}') < -350)
    old = [record for record in read_topic(kafka, kafka.alerts_topic) if b'"engine_stall"' in record.value][:3]
    assert all(freshness_in(record.headers).age_ms > 40 * 60_000 for record in old)
    place = ("--brokers", kafka.brokers[0], "--topic-prefix", kafka.topic_prefix)
    eventually(lambda: (shown := run("status", *place, "--model", "slow")).returncode == 0 and not shown.stderr)
