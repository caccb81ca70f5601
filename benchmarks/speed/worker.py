"""`detect` alone beside that of the first release, each on a topic that its own scraper's code has filled."""

import io
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.speed.offline import recorded_samples
from benchmarks.speed.targets import INTERVAL_SECONDS
from benchmarks.speed.usage import cpu_seconds, memory_megabytes
from detectors.samples import GroupKey, PodSample, Round, Scraper
from streams.kafka.settings import KafkaSettings
from streams.publish.rehearsal import publish_rounds
from tests.broker import Broker, free_port
from tests.processes import Processes, eventually, metric

__all__ = ["KafkaSettings", "publish_rounds", "recorded_samples"]  # For `_FILL_TOPIC`.

_ROOT, _FIRST_RELEASE = Path(__file__).parents[2], "6c385f6"
_GROUPS, _GROUP_PODS = 400, 50
_FILL_ROUNDS, _MEASURED_ROUNDS = 42, 24
_PATIENCE_SECONDS = 900
_MOST_ROUNDS_PER_SECOND = 500
# This module has the same names in the first release.
_FILL_TOPIC = f"""
import sys, time
from benchmarks.speed.worker import KafkaSettings, _rounds, publish_rounds, recorded_samples
rounds = _rounds(recorded_samples(), range({_FILL_ROUNDS + _MEASURED_ROUNDS}), round(time.time()) * 1000)
publish_rounds(rounds, KafkaSettings(brokers=[sys.argv[1]], topic_prefix=sys.argv[2]))
"""


def _rounds(samples: list[list[PodSample]], numbers: range, start_ms: int) -> Iterator[Round]:
    interval_ms, scraper = INTERVAL_SECONDS * 1000, Scraper("bench", "0")
    for number in numbers:
        pods = [replace(samples[n % len(samples)][number], pod=f"pod-{n}") for n in range(_GROUP_PODS)]
        for group in range(_GROUPS):
            yield Round(GroupKey(f"model-{group}"), start_ms + number * interval_ms, interval_ms, scraper, number, pods)


def _first_release(folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", _FIRST_RELEASE], cwd=_ROOT, check=True, capture_output=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(tree := folder / "release", filter="data")
    return tree


def _fill(tree: Path, kafka: KafkaSettings) -> None:
    subprocess.run([sys.executable, "-c", _FILL_TOPIC, *kafka.brokers, kafka.topic_prefix], cwd=tree, check=True)


def _measure(worker: Any, port: int) -> tuple[float, float]:
    """CPU µs for each pod's sample once the windows are full, and peak MB."""

    def after(rounds: int) -> tuple[float, float]:
        def has_reached() -> bool:
            """Asks seldom while much is left, since each answer costs the worker thousands of series."""
            left = max(0, rounds * _GROUPS - metric(port, "inferwatch_rounds_total"))
            time.sleep(left / _MOST_ROUNDS_PER_SECOND)
            return not left

        eventually(has_reached, "the worker", _PATIENCE_SECONDS)
        return metric(port, "inferwatch_rounds_total"), cpu_seconds(worker.popen.pid)

    first_round, first_seconds = after(_FILL_ROUNDS)
    last_round, last_seconds = after(_FILL_ROUNDS + _MEASURED_ROUNDS)
    samples = (last_round - first_round) * _GROUP_PODS
    return 1e6 * (last_seconds - first_seconds) / samples, memory_megabytes(worker.popen.pid)


def throughput(folder: Path) -> Iterator[str]:
    """The two run at the same time, so that a machine's drift slows both alike."""
    yield f"{_GROUPS * _GROUP_PODS:,} pods in groups of {_GROUP_PODS}, with full windows.\n"
    yield "| Worker | CPU µs per pod's sample | Pods a core at 5 s | Peak MB |\n|---|---|---|---|"
    trees = {"now": _ROOT, _FIRST_RELEASE: _first_release(folder)}
    with Processes(folder) as processes, Broker(folder) as broker, ThreadPoolExecutor() as pool:
        topics = [KafkaSettings(brokers=[broker.address], topic_prefix=name) for name in trees]
        list(pool.map(_fill, trees.values(), topics))
        ports = [free_port() for _ in trees]
        workers = [
            processes.start_on(kafka, "detect", "--listen", port, cwd=tree)
            for tree, kafka, port in zip(trees.values(), topics, ports, strict=True)
        ]
        for name, (micros, megabytes) in zip(trees, pool.map(_measure, workers, ports), strict=True):
            yield f"| {name} | {micros:.0f} | {round(1e6 * INTERVAL_SECONDS / micros, -2):,.0f} | {megabytes:.0f} |"
