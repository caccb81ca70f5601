"""What needs no network: the speed of a replay, and growth over a day."""

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.speed.release import this_tree
from benchmarks.speed.targets import INTERVAL_SECONDS, recorded_bodies
from benchmarks.speed.usage import memory_megabytes, usage_of_run
from detectors.samples import PodSample, Scraper
from detectors.settings import Settings
from streams import wire
from streams.detect import checkpoints
from streams.detect.partition import Context, Partition
from streams.kafka.log_reader import TopicRecord
from streams.kafka.settings import KafkaSettings
from streams.parsing.reading import Reading, read_body
from streams.scraping.grouping import GroupLabels, RoundBuilder, Scrape
from streams.telemetry import Telemetry
from tests.truth import entries_of, recording_of

_CHURN_PODS, _CHURN_GROUP_PODS = 30, 6
_REPLAY_TURNS, _TURNS_PER_PARSE = 30, 10


def _recorded_samples() -> list[list[PodSample]]:
    def sample(body: str) -> PodSample:
        reading = read_body(body)
        assert isinstance(reading, Reading)
        return next(iter(reading.models.values()))

    return [[sample(body) for body in of_pod] for of_pod in recorded_bodies()]


def replay_speed(_: Path) -> Iterator[str]:
    """The two take turns of about equal length, so that a machine's drift slows both alike."""

    def replayed() -> float:
        return usage_of_run([*program, "replay", str(recording_of(name))]).cpu_seconds

    def parsed(turn: int) -> float:
        started = time.process_time()
        for body in bodies[turn % _TURNS_PER_PARSE :: _TURNS_PER_PARSE]:
            list(text_string_to_metric_families(body))
        return time.process_time() - started

    program, name = this_tree(), "recordings/long-healthy-a"
    bodies = [entry["body"] for entry in entries_of(name)]
    replays, parses = zip(*((replayed(), parsed(turn)) for turn in range(_REPLAY_TURNS)), strict=True)
    ours, theirs = fmean(replays), fmean(parses) * _TURNS_PER_PARSE
    yield (
        f"{len(bodies):,} real bodies, on average: `inferwatch replay` takes {ours:.2f} s of CPU, its start and xz "
        f"included. prometheus_client parses them in {theirs:.1f} s: {theirs / ours:.1f} times as long."
    )


def churn(_: Path) -> Iterator[str]:
    """A pod lives for half an hour, and a group for two hours."""
    samples, telemetry, interval_ms = _recorded_samples(), Telemetry(), INTERVAL_SECONDS * 1000
    builder = RoundBuilder(GroupLabels(), Scraper("bench", "0"), interval_ms)
    partition = Partition(0, Context(KafkaSettings(), Settings(), telemetry, ""), None)
    yield "| Simulated hour | Pods so far | Resident MB | Checkpoint kB | Own series |\n|---|---|---|---|---|"
    for sequence, second in enumerate(range(0, 24 * 3600 + 1, INTERVAL_SECONDS)):
        scrapes = []
        for slot in range(_CHURN_PODS):
            generation, age_seconds = divmod(second + 60 * slot, 1800)
            sample = replace(samples[slot % len(samples)][age_seconds // INTERVAL_SECONDS])
            model = f"model-{slot // _CHURN_GROUP_PODS}-{generation // 4}"
            scrapes.append(Scrape(f"pod-{slot}-{generation}", {}, Reading({model: sample})))
        builder.remove_all_but({builder.pod_id(scrape.pod, {}) for scrape in scrapes})
        for round_ in builder.build(1_790_000_000_000 + second * 1000, sequence, scrapes):
            for value in wire.encode_round(round_):
                partition.apply(TopicRecord(partition.position.next_offset, None, value))
        partition.outbox.clear()
        partition.open.take_due(second * 1000)
        if second in (2 * 3600, 6 * 3600, 12 * 3600, 24 * 3600):
            telemetry.scraped(scrapes, 0)
            telemetry.show_groups(partition.fleet.groups.values(), Settings())
            series = sum(not line.startswith(b"#") for line in generate_latest(telemetry.registry).splitlines())
            size = sum(map(len, checkpoints.to_entries(0, partition.checkpoint()).values()))
            memory = memory_megabytes(os.getpid(), is_peak=False)
            yield f"| {second // 3600} | {_CHURN_PODS + second // 60:,} | {memory:.0f} | {size / 1000:.0f} | {series} |"
