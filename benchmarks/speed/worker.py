"""`detect` beside that of the last release, on the same records, in large groups and in small ones."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.speed.fleets import healthy_fleet
from benchmarks.speed.release import RELEASE, THIS_TREE, programs
from benchmarks.speed.targets import INTERVAL_SECONDS
from benchmarks.speed.usage import cpu_seconds, memory_megabytes
from inferwatch.simulator.scenario import START_SECONDS
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import ensure_topics
from streams.publish.publisher import Publisher
from streams.telemetry import Telemetry
from tests.broker import Broker, free_port
from tests.processes import PATIENCE_SECONDS, Processes, metric

# For each fleet, the sizes that its groups take in turn, and the number of groups.
_FLEETS = {"30 to 50": ((30, 40, 50), 75), "1 to 3": ((1, 2, 3), 450)}
_WARM_UP_ROUNDS = 192  # In 16 minutes the windows fill and the baselines are learned.
_MEASURED_ROUNDS = 12  # A minute holds whole periods, and whole turns of statuses and checkpoints.
# The warm-up goes in steps that every worker must finish. One that ran ahead would find its groups silent.
_STEP_ROUNDS = 6
_ASK_EVERY_SECONDS = 0.5  # Each answer costs a worker thousands of series.
_BUFFER_BYTES = 2**30


class _Worker:
    """A `detect` with topics of its own."""

    def __init__(self, processes: Any, broker: str, program: list[str]) -> None:
        self._port = free_port()
        kafka = KafkaSettings(brokers=[broker], topic_prefix=f"worker-{self._port}")
        ensure_topics(kafka, [kafka.samples_topic])
        self.process = processes.start_on(kafka, "detect", "--listen", self._port, program=program)
        self.pid: int = self.process.popen.pid
        self.publisher = Publisher(kafka, _BUFFER_BYTES, Telemetry(), {})

    def count(self, name: str) -> float:
        return float(metric(self._port, f"inferwatch_{name}_total"))

    def wait_for(self, rounds: int) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.count("rounds") < rounds:
            assert time.monotonic() < deadline, self.process.log
            time.sleep(_ASK_EVERY_SECONDS)


class _Fleet:
    """A simulated fleet, and a worker of each program that judges it."""

    def __init__(self, sizes: Sequence[int], workers: dict[str, _Worker]) -> None:
        self.sizes, self.workers = sizes, workers
        self._intervals = healthy_fleet(sizes, INTERVAL_SECONDS)
        self._shift_ms = (round(time.time()) - _WARM_UP_ROUNDS * INTERVAL_SECONDS - START_SECONDS) * 1000

    def publish_interval(self) -> None:
        rounds = [replace(round_, time_ms=round_.time_ms + self._shift_ms) for round_ in next(self._intervals)]
        for worker in self.workers.values():
            worker.publisher.publish(rounds)

    def wait_for(self, intervals: int) -> None:
        for worker in self.workers.values():
            worker.wait_for(intervals * len(self.sizes))


def beside_release(folder: Path, scale: float) -> Iterator[str]:
    """All the workers run at the same time, so that a machine's drift slows them alike."""
    commands, fleets = programs(), {}
    with Processes(folder) as processes, Broker(folder) as broker, ExitStack() as stack:
        for name, (sizes, groups) in _FLEETS.items():
            workers = {program: _Worker(processes, broker.address, command) for program, command in commands.items()}
            fleets[name] = _Fleet(list(islice(cycle(sizes), max(1, round(groups * scale)))), workers)
            for worker in workers.values():
                stack.callback(worker.publisher.close, 0)
                worker.process.wait_for_log("detecting")
        _warm_up(list(fleets.values()))
        seconds = _measure(list(fleets.values()))
        yield "| Pods in a group | Pods | Worker | CPU µs per pod's sample | Peak MB | Findings |"
        yield "|---|---|---|---|---|---|"
        ratios = []
        for name, fleet in fleets.items():
            pods = sum(fleet.sizes)
            for program, worker in fleet.workers.items():
                assert not worker.count("rule_failures"), worker.process.log
                micros, megabytes = 1e6 * seconds[worker] / (pods * _MEASURED_ROUNDS), memory_megabytes(worker.pid)
                cells = f"{micros:.0f} | {megabytes:.0f} | {worker.count('findings'):.0f}"
                yield f"| {name} | {pods:,} | {program} | {cells} |"
            ours, theirs = fleet.workers[THIS_TREE], fleet.workers[RELEASE]
            cpu, memory = seconds[ours] / seconds[theirs], memory_megabytes(ours.pid) / memory_megabytes(theirs.pid)
            ratios.append(f"In groups of {name}, as ratios to the release's: CPU {cpu:.2f}, peak memory {memory:.2f}.")
        yield "\n" + "\n".join(ratios)


def _warm_up(fleets: list[_Fleet]) -> None:
    for published in range(0, _WARM_UP_ROUNDS, _STEP_ROUNDS):
        for fleet in fleets * _STEP_ROUNDS:
            fleet.publish_interval()
        for fleet in fleets:
            fleet.wait_for(published)
    for fleet in fleets:
        fleet.wait_for(_WARM_UP_ROUNDS)


def _measure(fleets: list[_Fleet]) -> dict[_Worker, float]:
    """Each worker's CPU seconds. Rounds come in real time, because statuses and checkpoints follow the clock."""
    workers = [worker for fleet in fleets for worker in fleet.workers.values()]
    started, before = time.monotonic(), {worker: cpu_seconds(worker.pid) for worker in workers}
    for number in range(1, _MEASURED_ROUNDS + 1):
        for fleet in fleets:
            fleet.publish_interval()
        time.sleep(max(0, started + number * INTERVAL_SECONDS - time.monotonic()))
    seconds = {worker: cpu_seconds(worker.pid) - before[worker] for worker in workers}
    for fleet in fleets:
        for worker in fleet.workers.values():
            judged = worker.count("rounds") / len(fleet.sizes)
            assert judged == _WARM_UP_ROUNDS + _MEASURED_ROUNDS, "a worker has not kept up"
    return seconds
