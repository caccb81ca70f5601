"""One chaos run. What is broken, and in which order, follows from the seed; how that overlaps does not."""

import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from detectors.samples import MAX_TIME_MS, Round
from inferwatch.config import load_config
from inferwatch.replaying.session import Replay
from streams.judging import encode_finding
from streams.publish.publisher import Publisher
from streams.recordings.from_kafka import read_range
from streams.telemetry import Telemetry
from tests.chaos.disruptions import DISRUPTIONS
from tests.chaos.receivers import count_pages
from tests.chaos.recording import recorded_intervals
from tests.chaos.report import Report, critical_stalls
from tests.chaos.stage import Stage
from tests.processes import PATIENCE_SECONDS, eventually
from tests.scenes import SCRAPER
from tests.topics import read_topic

_HANG_EVERY_SECONDS = 4
_CATCH_UP_SECONDS = 90


@dataclass
class Plan:
    seed: int = 1
    groups: int = 24
    large_group_pods: int = 2000
    recorded_intervals: int = 160
    # The disruptions of each part are spread over this time, or take longer if they must.
    seconds: int = 600
    disruptions: dict = field(
        default_factory=lambda: {"detect": 18, "notify": 24, "scrape": 27, "receivers": 28, "brokers": 8}
    )
    break_order: bool = False
    no_lease_check: bool = False

    def scaled(self, factor):
        return replace(
            self,
            recorded_intervals=round(self.recorded_intervals * factor),
            seconds=round(self.seconds * factor),
            disruptions={part: round(count * factor) for part, count in self.disruptions.items()},
        )


class Chaos:
    def __init__(self, plan, cluster, folder):
        self._plan, self._stage, self._folder = plan, Stage(plan, cluster, folder), folder
        self._report, self._is_over = Report(takeover_seconds=self._stage.takeover_seconds), threading.Event()

    def run(self):
        with self._stage as stage:
            stage.start()
            with ThreadPoolExecutor(len(DISRUPTIONS) + 2) as pool:
                try:
                    hanging, feeding = pool.submit(self._hang_pods), pool.submit(self._feed)
                    list(pool.map(self._disrupt, DISRUPTIONS))
                    recorded_rounds = feeding.result()
                finally:
                    self._is_over.set()
            hanging.result()
            with self._noting_errors():
                stage.wait_until_ready(*stage.parts)
                eventually(lambda: stage.pods.are_well, "the pods to recover")
            stage.note("waiting for the last pages")
            self._settle(self._count_pages)
            for scraper in stage.parts["scrape"]:
                scraper.kill()
            stage.note("replaying")
            expected = self._replay(recorded_rounds)
            self._settle(lambda records: self._compare_findings(expected, records))
            self._count_pages(read_topic(stage.kafka, stage.kafka.alerts_topic))
            stage.note("done")
            for name, receiver in stage.receivers.items():
                (self._folder / f"{name}.log").write_text("".join(f"{told}\n" for told in receiver.history))
        return self._report

    @contextmanager
    def _noting_errors(self):
        """What has arrived is still worth counting."""
        try:
            yield
        except AssertionError as error:
            self._stage.note(error)
            self._report.errors.append(str(error))
            self._is_over.set()

    def _paced(self, steps):
        started_at = time.monotonic()
        for number, step in enumerate(steps):
            if self._is_over.wait(started_at + self._plan.seconds * number / len(steps) - time.monotonic()):
                return
            yield step

    def _hang_pods(self):
        self._stage.pods.hang_some()
        while not self._is_over.wait(_HANG_EVERY_SECONDS):
            self._stage.pods.hang_some()

    def _feed(self):
        plan, count = self._plan, 0
        intervals = recorded_intervals(plan.groups, plan.large_group_pods, random.Random(plan.seed))
        publisher = Publisher(self._stage.kafka, 2**30, Telemetry(), {}, is_rehearsal=True)
        for _, rounds in zip(self._paced(range(plan.recorded_intervals)), intervals, strict=False):
            publisher.publish(rounds)
            count += len(rounds)
        publisher.close(PATIENCE_SECONDS)
        return count

    def _disrupt(self, part):
        stage, randomness = self._stage, random.Random(f"{self._plan.seed} {part}")
        steps = list(itertools.islice(itertools.cycle(DISRUPTIONS[part]), self._plan.disruptions[part]))
        randomness.shuffle(steps)
        with self._noting_errors():
            for step in self._paced(steps):
                stage.wait_until_ready(part)
                time.sleep(randomness.uniform(0, 2))
                victim, name = randomness.choice(stage.parts[part]), f"{part}: {step.__name__.replace('_', ' ')}"
                stage.note(f"{name} ({victim})")
                step(stage, victim)
                stage.note(f"{name} is over")
                self._report.disruptions[name] += 1

    def _settle(self, is_missing_any):
        """Waits for what is still on its way, for as long as anything arrives."""
        kafka, before, progressed_at = self._stage.kafka, None, time.monotonic()
        while time.monotonic() - progressed_at < _CATCH_UP_SECONDS:
            if not (missing := is_missing_any(read_topic(kafka, kafka.alerts_topic))):
                return
            if missing != before:
                before, progressed_at = missing, time.monotonic()
            time.sleep(1)

    def _count_pages(self, records):
        report, pods, receivers = self._report, self._stage.pods.by_model, self._stage.receivers
        model_of, ended_at = critical_stalls(records, pods)
        hangs = Counter({model: pod.hangs for model, pod in pods.items()})
        report.hangs, report.hangs_missed = hangs.total(), (hangs - Counter(model_of.values())).total()
        report.pages = {name: count_pages(list(receiver.history), ended_at) for name, receiver in receivers.items()}
        return report.hangs_missed + sum(len(count.lost + count.left_open) for count in report.pages.values())

    def _replay(self, recorded_rounds):
        kept = set()

        def entries():
            for entry in read_range(self._stage.kafka, 0, MAX_TIME_MS):
                if isinstance(entry.record, Round) and entry.record.scraper == SCRAPER:
                    kept.add((entry.record.group, entry.record.sequence))
                yield entry

        expected = list(map(encode_finding, Replay(load_config(self._stage.config).rules).findings(entries())))
        self._report.rounds_lost = recorded_rounds - len(kept)
        return expected

    def _compare_findings(self, expected, records):
        self._report.compare_findings(expected, [record.value for record in records])
        return self._report.lost
