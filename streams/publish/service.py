"""`inferwatch scrape`: the scraper with Kafka behind it."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial

from kafka.errors import KafkaError

from detectors.samples import Round
from streams.kafka.bad_records import BadRecords
from streams.kafka.clients import BrokerError
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import ensure_topics
from streams.publish.last_rounds import LastRounds, read_earlier_pods, read_last_rounds
from streams.publish.publisher import Publisher
from streams.scraping.scraper import FleetScraper, RoundSource, TargetFinder
from streams.telemetry import Telemetry
from streams.threads import in_daemon_thread

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 3
_RECALL_EVERY_SECONDS = 120
_RETIRE_EVERY_SECONDS = 15
# This is long enough for the scraper that this one replaces to stop.
_HANDOVER_SECONDS = 300


async def scrape_into_kafka(
    source: RoundSource,
    settings: KafkaSettings,
    buffer_bytes: int,
    telemetry: Telemetry,
    on_rounds: Callable[[list[Round]], None],
) -> None:
    """Writes the source's rounds to the samples topic until it is cancelled."""
    bad = BadRecords(telemetry)
    async with source:
        last = await _read_back(settings, bad)
        chores = []
        if isinstance(source, FleetScraper):
            _recall(source, last)
            chores.append(asyncio.create_task(_keep_recalling(source, settings, bad)))
            chores.append(asyncio.create_task(_retire_old_troubles(source, settings, last, bad)))
            if source.finder:
                chores.append(asyncio.create_task(_retire_deleted_pods(source, source.finder, settings, bad)))
        publisher = Publisher(settings, buffer_bytes, telemetry, last.partition_of)
        log.info("scraping into %s", settings.samples_topic)
        try:
            async for rounds in source.rounds():
                publisher.publish(rounds)
                on_rounds(rounds)
        finally:
            for chore in chores:
                chore.cancel()
            publisher.close(_FLUSH_SECONDS)


async def _read_back(settings: KafkaSettings, bad: BadRecords) -> LastRounds:
    def read() -> LastRounds:
        topic = settings.samples_topic
        layout = ensure_topics(settings, [topic])[topic]
        try:
            return read_last_rounds(settings, set(range(layout.partitions)) - layout.leaderless, bad)
        except (KafkaError, BrokerError) as error:
            log.warning("cannot read %s back, so a pod that is down now has no group yet: %s", topic, error)
            return LastRounds()

    return await in_daemon_thread(read)


def _recall(scraper: FleetScraper, last: LastRounds) -> None:
    for pod in scraper.targets:
        if pod in last.groups_of and not scraper.builder.has_seen_answer(pod):
            scraper.builder.recall(pod, last.groups_of[pod])


async def _keep_recalling(scraper: FleetScraper, settings: KafkaSettings, bad: BadRecords) -> None:
    """Learns the groups of unreachable pods from a second scraper's records, so they are reported in their group."""
    while True:
        await asyncio.sleep(_RECALL_EVERY_SECONDS)
        if not all(scraper.builder.has_seen_answer(pod) for pod in scraper.targets):
            try:
                _recall(scraper, await _read_back(settings, bad))
            except BrokerError as error:
                log.debug("%s", error)


async def _retire_deleted_pods(
    scraper: FleetScraper, finder: TargetFinder, settings: KafkaSettings, bad: BadRecords
) -> None:
    """Reports the pods that were removed while no scraper ran, for each source once it has listed its targets."""
    started_ms, done = round(time.time() * 1000), set[str]()
    while True:
        if origins := finder.current_origins() - done:
            try:
                earlier = await in_daemon_thread(
                    partial(read_earlier_pods, settings, origins, scraper.identity, started_ms, bad)
                )
            except (KafkaError, BrokerError) as error:
                log.debug("%s", error)
            else:
                done |= origins
                targets = scraper.targets
                gone = [(pod, group) for pod, group in earlier if pod not in targets]
                for pod, group in gone:
                    scraper.builder.retire(pod, group)
                if gone:
                    log.info("%d pod(s) have gone since the last run", len({pod for pod, _ in gone}))
        await asyncio.sleep(_RETIRE_EVERY_SECONDS)


async def _retire_old_troubles(
    scraper: FleetScraper, settings: KafkaSettings, last: LastRounds, bad: BadRecords
) -> None:
    """Ends the discovery problems of an earlier run, such as a wrong selector that this restart has mended."""
    due_ms = dict(last.trouble_due_ms)
    for _ in range(_HANDOVER_SECONDS // _RETIRE_EVERY_SECONDS):
        for trouble in [trouble for trouble, at_ms in due_ms.items() if at_ms < time.time() * 1000]:
            scraper.builder.retire(*trouble)
            del due_ms[trouble]
        if not due_ms:
            return
        await asyncio.sleep(_RETIRE_EVERY_SECONDS)
        try:
            latest_ms = (await _read_back(settings, bad)).trouble_due_ms
        except BrokerError:
            return
        due_ms = {trouble: latest_ms.get(trouble, at_ms) for trouble, at_ms in due_ms.items()}
