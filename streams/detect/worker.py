"""`inferwatch detect`: runs the Faust app, and a new one whenever it fails or the topics or credentials change."""

import asyncio
import logging
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import cast

import faust
from faust.tables import TableManager
from kafka.errors import KafkaError

from detectors.settings import Settings
from streams.detect.agent import DetectAgent
from streams.detect.clocks import ScraperClocks
from streams.detect.faust_app import create_app
from streams.detect.history_writer import HistoryWriter
from streams.detect.partition import Context
from streams.errors import InputError
from streams.kafka.clients import cannot_join
from streams.kafka.recreation import keep_topics, recreated, until_topics_may_differ
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import TopicLayout, describe_leaderless, describe_topics, ensure_topics
from streams.telemetry import Telemetry
from streams.threads import in_daemon_thread

log = logging.getLogger(__name__)

_CHECK_TOPICS_EVERY_SECONDS = 10
_LONGEST_REBALANCE_SECONDS = 120
# This is longer than a rebalance that waits for a dead worker.
_SLOW_JOIN_SECONDS = 30
# Faust may never finish a rebalance that an outage cut into, and meanwhile its partitions go to nobody else.
_LONGEST_JOIN_SECONDS = 45
_POLL_SECONDS, _POLL_WHILE_READY_SECONDS = 1, 5
# Faust does not notice when aiokafka's fetcher has died. This many ticks take longer than a request's timeout.
_MOST_UNREAD_TICKS = 6
_RETRY_SECONDS = 2
_STOP_SECONDS = 5

Layout = dict[str, TopicLayout]


def _is_recovering(app: faust.App) -> bool:
    return cast(TableManager, app.tables).recovery.in_recovery


def _credentials_of(kafka: KafkaSettings) -> object:
    """Returns the credentials whose renewal needs a new app. A token does not, because each login asks for one."""
    password = None if kafka.uses_tokens else kafka.sasl_password()
    return password, kafka.ssl_context().current() if kafka.uses_tls else None


async def _save_state(agent: DetectAgent) -> None:
    """Saves the state to a recreated checkpoints topic, and lets the other workers do so before a rebalance."""
    with suppress(TimeoutError):
        await asyncio.wait_for(agent.save_all(), _LONGEST_JOIN_SECONDS)
    await asyncio.sleep(_CHECK_TOPICS_EVERY_SECONDS)


class Worker:
    def __init__(self, kafka: KafkaSettings, settings: Settings, telemetry: Telemetry) -> None:
        self._kafka, self._settings, self._telemetry = kafka, settings, telemetry
        self._trouble: str | None = None
        # The topics' layouts when they were last checked.
        self._topics: Layout = {}
        self._clocks, self._history_writer = ScraperClocks(), HistoryWriter(kafka)

    async def run(self) -> None:
        """Runs until it is cancelled. Only at the start is an unusable broker an error."""
        self._topics = await in_daemon_thread(lambda: ensure_topics(self._kafka, self._kafka.topics))
        history = asyncio.create_task(self._history_writer.run())
        try:
            await self._run_apps()
        finally:
            history.cancel()

    async def _run_apps(self) -> None:
        layout: Layout | None = self._topics
        while True:
            if layout:
                # A password file can be missing for a moment. If it stays so, the next check says that.
                with tempfile.TemporaryDirectory(prefix="inferwatch-") as folder, suppress(InputError):
                    await self._run_app(layout, Path(folder))
            await asyncio.sleep(_RETRY_SECONDS)
            layout = await self._check_topics()

    async def _check_topics(self) -> Layout | None:
        try:
            layout = self._topics = await in_daemon_thread(lambda: keep_topics(self._kafka, self._topics))
        except InputError as error:
            if str(error) != self._trouble:
                log.warning("%s; will keep trying", error)
            self._trouble = self._telemetry.not_ready = str(error)
            self._telemetry.beat()  # A restart would not bring the broker back.
            return None
        if (trouble := describe_leaderless(layout)) != self._trouble:
            log.warning("%s", trouble or "Kafka is back")
        self._trouble = trouble
        return layout

    async def _run_app(self, layout: Layout, data_folder: Path) -> None:
        samples = layout[self._kafka.samples_topic]
        credentials = _credentials_of(self._kafka)
        app = create_app(self._kafka, samples.partitions, data_folder)
        context = Context(self._kafka, self._settings, self._telemetry, samples.topic_id, self._clocks)
        agent = DetectAgent(app, context, samples.partitions)
        self._history_writer.partitions = agent.owned_partitions
        app.finalize()
        watchers = [
            asyncio.create_task(self._until_failure(app)),
            asyncio.create_task(self._until_stuck(app, agent)),
            asyncio.create_task(self._until_topics_change(layout, agent)),
            asyncio.create_task(self._until_renewal(credentials)),
        ]
        try:
            done, _ = await asyncio.wait(watchers, return_when=asyncio.FIRST_COMPLETED)
            log.warning("%s; starting again from the checkpoints", done.pop().result())
        finally:
            self._telemetry.not_ready = "restarting"
            for watcher in watchers:
                watcher.cancel()
            # The history writer starts first, so it takes the hours while the partitions are still assigned.
            endings = [asyncio.create_task(self._history_writer.finish()), asyncio.create_task(app.stop())]
            await asyncio.wait(endings, timeout=_STOP_SECONDS)
            self._history_writer.partitions = list

    async def _until_failure(self, app: faust.App) -> str:
        try:
            await app.start()
            await app.wait_until_stopped()
        except Exception as error:
            return f"the consumer could not start: {error!r}"
        return f"the consumer failed: {app.crash_reason!r}"

    async def _until_stuck(self, app: faust.App, agent: DetectAgent) -> str:
        ready_at, logged, waiting = time.monotonic(), None, None
        busy_at, is_rebalancing = ready_at, asyncio.Event()

        async def note_rebalance(*_: object, **__: object) -> None:
            is_rebalancing.set()

        app.on_partitions_revoked.connect(note_rebalance)
        while time.monotonic() - ready_at < _LONGEST_REBALANCE_SECONDS:
            is_rebalancing.clear()
            if agent.unread_ticks >= _MOST_UNREAD_TICKS:
                return "the consumer no longer reads the ticks that this worker writes"
            partitions = agent.assigned_partitions()
            if partitions is not None or _is_recovering(app):
                busy_at = time.monotonic()
            elif time.monotonic() - busy_at > _LONGEST_JOIN_SECONDS:
                return f"the group has not been joined in {_LONGEST_JOIN_SECONDS} s"
            if partitions is not None:
                if partitions != logged:
                    listed = ", ".join(map(str, partitions)) or "none (a spare worker)"
                    log.info("detecting on %s, partitions %s", self._kafka.samples_topic, listed)
                ready_at, logged, waiting = time.monotonic(), partitions, None
            elif time.monotonic() - ready_at < _SLOW_JOIN_SECONDS:
                waiting = "joining the other workers"
            elif waiting != (reason := self._why_waiting(app)):
                log.warning("%s; will keep trying", waiting := reason)
            self._telemetry.not_ready = self._trouble or waiting or agent.write_problem
            if self._telemetry.not_ready:
                await asyncio.sleep(_POLL_SECONDS)
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(is_rebalancing.wait(), _POLL_WHILE_READY_SECONDS)
                ready_at = busy_at = time.monotonic()
        return f"a rebalance has not ended in {_LONGEST_REBALANCE_SECONDS} s"

    def _why_waiting(self, app: faust.App) -> str:
        if _is_recovering(app):
            return f"still reading {self._kafka.checkpoints_topic}"
        return cannot_join(app.conf.id)

    async def _until_renewal(self, credentials: object) -> str:
        """Returns once the credential files have changed and Kafka accepts them. Until then Faust uses the old ones."""
        while True:
            await asyncio.sleep(_CHECK_TOPICS_EVERY_SECONDS)
            with suppress(InputError, KafkaError):
                if _credentials_of(self._kafka) != credentials:
                    await in_daemon_thread(lambda: describe_topics(self._kafka, [self._kafka.samples_topic]))
                    return "the credentials for Kafka were renewed"

    async def _until_topics_change(self, layout: Layout, agent: DetectAgent) -> str:
        kafka = self._kafka
        while True:
            if self._trouble:
                await asyncio.sleep(_CHECK_TOPICS_EVERY_SECONDS)
            else:
                await until_topics_may_differ(kafka, layout, _CHECK_TOPICS_EVERY_SECONDS)
            now = await self._check_topics() or layout
            agent.leaderless = {name: topic.leaderless for name, topic in now.items()}
            new = recreated(layout, now)
            if kafka.checkpoints_topic in new:
                await _save_state(agent)
            for name in (kafka.samples_topic, kafka.checkpoints_topic):
                if name in new:
                    return f"{name} was recreated"
                if now[name].partitions != layout[name].partitions:
                    return f"{name} now has {now[name].partitions} partitions"
            if new:
                log.warning("%s was recreated; writing the open incidents and statuses again", " and ".join(new))
                agent.refill()
            layout = now
