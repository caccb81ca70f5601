"""Runs `inferwatch notify`: a delivery loop for each receiver, with one topic monitor and one store of silences."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from kafka.errors import KafkaTimeoutError

from streams.kafka.bad_records import BadRecords
from streams.kafka.clients import connect_producer
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import ensure_topics
from streams.notify.ledger_topic import LedgerTopic
from streams.notify.metrics import NotifierMetrics
from streams.notify.receiver import Receiver
from streams.notify.receiver_loop import ReceiverLoop
from streams.notify.silence_topic import TopicSilences
from streams.notify.topic_monitor import TopicMonitor
from streams.telemetry import Telemetry
from streams.threads import in_daemon_thread

_BEAT_SECONDS = 0.5
# A post that is cut off may have arrived, and would be sent twice. So it gets a moment to finish.
_STOP_SECONDS = 6


async def notify_from_kafka(settings: KafkaSettings, receivers: Sequence[Receiver], telemetry: Telemetry) -> None:
    """Delivers the alerts topic to the receivers until it is cancelled."""
    metrics, bad = NotifierMetrics(telemetry, receivers), BadRecords(telemetry)
    topics = [settings.alerts_topic, settings.open_topic, settings.deliveries_topic]
    layouts = await in_daemon_thread(lambda: ensure_topics(settings, topics))
    producer = await in_daemon_thread(lambda: connect_producer(settings))
    monitor, silences = (
        TopicMonitor(settings, layouts, bad),
        await in_daemon_thread(lambda: TopicSilences(settings, bad)),
    )
    loops = [
        ReceiverLoop(
            settings, receiver, LedgerTopic(settings, receiver.name, producer, bad), monitor, silences, metrics, bad
        )
        for receiver in receivers
    ]
    monitoring, delivering = asyncio.create_task(monitor.run()), [asyncio.create_task(loop.run()) for loop in loops]
    try:
        while True:
            for task in (await asyncio.wait([monitoring, *delivering], timeout=_BEAT_SECONDS))[0]:
                task.result()
            telemetry.beat()
            # A dead receiver is not this process's fault, and shows in the metrics.
            telemetry.not_ready = monitor.problem or next((loop.not_ready for loop in loops if loop.not_ready), None)
    finally:
        monitoring.cancel()
        silences.close()
        for loop in loops:
            loop.is_stopping = True
        for task in (await asyncio.wait(delivering, timeout=_STOP_SECONDS))[1]:
            task.cancel()
        await asyncio.gather(monitoring, *delivering, return_exceptions=True)
        with suppress(KafkaTimeoutError):  # Kafka is away, and no commit points to the ledger that is unsent.
            producer.close(timeout=0)
