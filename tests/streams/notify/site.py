"""Topics that a test writes to as a worker would, and `notify` running on them."""

import json
import sys
import time
from contextlib import closing

from detectors.incidents.findings import rfc3339
from streams.kafka.clients import connect_admin, connect_producer
from streams.kafka.freshness import Freshness
from streams.kafka.recreation import recreated
from streams.kafka.topics import describe_topics, ensure_topics
from tests.broker import free_port
from tests.processes import eventually, http_get
from tests.streams.notify.stand_ins import write_config

# The command itself, with its longest waits cut short.
HURRIED = """
from inferwatch.cli import main
from streams.notify import sender, silence_topic, topic_monitor, tracker
sender.RESEND_SECONDS, sender._MAX_BACKOFF_SECONDS = 0.5, 0.5
tracker.CAUGHT_UP_SECONDS, topic_monitor.SNAPSHOT_EVERY_SECONDS = 3, 1
silence_topic.CHECK_EVERY_SECONDS = 1
main()
"""


class Site:
    def __init__(self, kafka, processes, folder):
        self.kafka, self._processes, self._folder = kafka, processes, folder
        ensure_topics(kafka, [kafka.alerts_topic, kafka.open_topic, kafka.samples_topic])
        self._producer = None

    def close(self):
        """The next write connects anew."""
        if self._producer:
            self._producer.close(timeout=1)
        self._producer = None

    def write(self, *values, topic=None, age_seconds=0, **options):
        self._producer = self._producer or connect_producer(self.kafka)
        time_ms = int((time.time() - age_seconds) * 1000)
        topic = topic or self.kafka.alerts_topic
        for sent in [self._producer.send(topic, value, timestamp_ms=time_ms, **options) for value in values]:
            sent.get()

    def write_aged(self, *values, **freshness):
        """With the headers in which a worker states the age of each finding's round."""
        self.write(*values, headers=Freshness(**freshness).to_headers())

    def keep_open(self, value, expires_in_seconds=900):
        event = json.loads(value) | {"expirytime": rfc3339(int((time.time() + expires_in_seconds) * 1000))}
        self.write(json.dumps(event).encode(), topic=self.kafka.open_topic, key=event["data"]["incident_id"].encode())

    def delete(self, *topics):
        """Returns once a running service has made them again."""
        before = describe_topics(self.kafka, topics)
        with closing(connect_admin(self.kafka)) as admin:
            admin.delete_topics(list(topics))
        eventually(lambda: len(recreated(before, describe_topics(self.kafka, topics))) == len(topics), "new topics")
        self.close()

    def notify(self, *flags, **tables):
        port = free_port()
        config = write_config(self._folder / f"{port}.toml", **tables)
        process = self._processes.start_on(
            self.kafka, "notify", "--config", config, "--listen", port, *flags, program=[sys.executable, "-c", HURRIED]
        )
        process.port = port
        eventually(lambda: http_get(port, "/readyz")[0] == 200 or process.popen.poll() is not None, "notify")
        assert process.popen.poll() is None, process.log
        return process
