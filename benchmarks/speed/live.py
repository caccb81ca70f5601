"""inferwatch and Prometheus as processes, on the same targets."""

import json
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from datetime import datetime
from pathlib import Path
from statistics import median, quantiles
from typing import Any, NamedTuple

from kafka import KafkaConsumer

from benchmarks.speed.promql import KEEP_LIST, rule_file
from benchmarks.speed.targets import INTERVAL_SECONDS
from benchmarks.speed.usage import cpu_seconds, memory_megabytes
from streams.kafka.settings import KafkaSettings
from tests.broker import Broker, free_port
from tests.processes import Processes, eventually, metric
from tests.prometheus_server import Prometheus

_FILL_SECONDS = 200  # A window holds three minutes.
_MEASURE_SECONDS = 60  # Whole periods, and whole rounds of checkpoints.
_COST_PODS, _GROUP_PODS = 200, 10
HEADING = "| Process | CPU µs per scrape | Peak MB | Missed rounds |\n|---|---|---|---|"
# Each process's id, and the port of its own metrics if it scrapes.
Watched = Mapping[str, tuple[int, int | None]]


class Cost(NamedTuple):
    micros: float
    peak_megabytes: float
    missed_rounds: str


def start_targets(processes: Any, *arguments: int, module: str = "targets") -> list[str]:
    server = processes.start(*arguments, program=[sys.executable, "-m", f"benchmarks.speed.{module}"])
    return [f"127.0.0.1:{port}" for port in eventually(lambda: server.output.endswith("\n") and server.output).split()]


def config_of(folder: Path, addresses: list[str], group_pods: int) -> Path:
    tables = (
        f'[[targets]]\nurl = "{address}"\nlabels = {{ namespace = "team-{number // group_pods}" }}\n'
        for number, address in enumerate(addresses)
    )
    (path := folder / f"{len(addresses)}-{group_pods}.toml").write_text("".join(tables))
    return path


def _start_prometheus(folder: Path, addresses: list[str]) -> Any:
    (folder := folder / "prometheus").mkdir()
    (rules := folder / "rules.yml").write_text(json.dumps(rule_file()))
    targets = [
        {"targets": [address], "labels": {"pod": address, "namespace": f"team-{number // _GROUP_PODS}"}}
        for number, address in enumerate(addresses)
    ]
    keep = {"source_labels": ["__name__"], "regex": KEEP_LIST, "action": "keep"}
    config = {
        "global": {"scrape_interval": f"{INTERVAL_SECONDS}s", "evaluation_interval": f"{INTERVAL_SECONDS}s"},
        "rule_files": [str(rules)],
        "scrape_configs": [{"job_name": "vllm", "static_configs": targets, "metric_relabel_configs": [keep]}],
    }
    return Prometheus(folder, config=config)


def measure(
    pods: int, watched: Watched, targets: Mapping[str, int] | None = None, fill_seconds: int = _FILL_SECONDS
) -> dict[str, Cost]:
    """`targets` gives the number of targets of each process that scrapes more than the pods."""
    time.sleep(fill_seconds + (INTERVAL_SECONDS - 0.5 - time.time()) % INTERVAL_SECONDS)
    before = {name: cpu_seconds(pid) for name, (pid, _) in watched.items()}
    time.sleep(_MEASURE_SECONDS)
    used = {name: cpu_seconds(pid) - before[name] for name, (pid, _) in watched.items()}
    costs = {}
    for name, (pid, port) in watched.items():
        expected = (targets or {}).get(name, pods)
        assert not port or metric(port, "inferwatch_target_up{") == expected, f"{name} does not reach every target"
        micros = 1e6 * used[name] / (pods * _MEASURE_SECONDS / INTERVAL_SECONDS)
        missed = f"{metric(port, 'inferwatch_missed_rounds_total'):.0f}" if port else ""
        costs[name] = Cost(micros, memory_megabytes(pid), missed)
    return costs


def rows_of(costs: dict[str, Cost]) -> Iterator[str]:
    for name, (micros, megabytes, missed) in costs.items():
        yield f"| {name} | {micros:.0f} | {megabytes:.0f} | {missed} |"


def start_watch(processes: Any, config: Path) -> tuple[int, int]:
    port = free_port()
    return processes.start("watch", "--config", config, "--listen", port).popen.pid, port


def cost_beside_prometheus(folder: Path, scale: float) -> Iterator[str]:
    """All of them run at the same time, as a shared machine's speed changes from minute to minute."""
    pods, port = max(1, round(_COST_PODS * scale)), free_port()
    with Processes(folder) as processes, Broker(folder) as broker:
        addresses, kafka = start_targets(processes, pods), KafkaSettings(brokers=[broker.address])
        config = config_of(folder, addresses, _GROUP_PODS)
        with _start_prometheus(folder, addresses) as prometheus:
            watched: Watched = {
                "`watch`": start_watch(processes, config),
                "`scrape`": (processes.start_on(kafka, "scrape", "--config", config, "--listen", port).popen.pid, port),
                "`detect`": (processes.start_on(kafka, "detect").popen.pid, None),
                "Kafka": (broker.pid, None),
                "Prometheus": (prometheus.pid, None),
            }
            costs = measure(pods, watched)
    yield f"{pods} pods in groups of {_GROUP_PODS}.\n\n{HEADING}"
    yield from rows_of(costs)
    yield ""
    for names in (["`watch`"], ["`scrape`", "`detect`"]):
        cpu = sum(costs[name].micros for name in names) / costs["Prometheus"].micros
        memory = sum(costs[name].peak_megabytes for name in names) / costs["Prometheus"].peak_megabytes
        yield f"{' plus '.join(names)}, as ratios to Prometheus's: CPU {cpu:.2f}, peak memory {memory:.2f}."


def cost_at_scale(folder: Path) -> Iterator[str]:
    """The two sizes take turns, so that a machine's drift does not pass for a difference between them."""
    yield f"`watch` on one group, one run at a time.\n\n{HEADING}"
    for pods in (200, 2000, 200, 2000):
        with Processes(folder) as processes:
            config = config_of(folder, start_targets(processes, pods), pods)
            yield from rows_of(measure(pods, {f"{pods:,} pods": start_watch(processes, config)}))


def latency(folder: Path) -> Iterator[str]:
    """From the round's timestamp, which is before its scrapes begin, to a consumer's having the finding."""
    with Processes(folder) as processes, Broker(folder) as broker:
        kafka, delays = KafkaSettings(brokers=[broker.address]), []
        config = config_of(folder, start_targets(processes, 200, 5), 5)
        processes.start_on(kafka, "detect").wait_for_log("detecting")
        processes.start_on(kafka, "scrape", "--config", config)
        with closing(KafkaConsumer(kafka.alerts_topic, bootstrap_servers=kafka.brokers)) as consumer:
            deadline = time.monotonic() + _FILL_SECONDS + _MEASURE_SECONDS
            while time.monotonic() < deadline:
                for record in (each for batch in consumer.poll(500).values() for each in batch):
                    delays.append(time.time() - datetime.fromisoformat(json.loads(record.value)["time"]).timestamp())
    yield (
        f"{len(delays)} findings on 200 pods, from the start of the deciding round to a consumer: "
        f"median {median(delays):.2f} s, p99 {quantiles(delays, n=100, method='inclusive')[-1]:.2f} s."
    )
