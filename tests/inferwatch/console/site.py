"""A console in this process, over rounds that a test has made."""

import http.client
import json
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import NamedTuple

from detectors.fleet import Fleet
from detectors.status import status_of
from inferwatch.config import load_config
from inferwatch.config.links import ConsoleSettings
from inferwatch.console.local_feed import LocalFeed
from inferwatch.console.server import Listener, serving
from streams.judging import encode_finding
from streams.notify.silence_store import Silences
from streams.telemetry import Telemetry
from tests.scenes import during, pod, rounds_of

TOKEN = "a-token-of-some-length"
READ_TOKEN = "a-token-that-only-reads"


def stall(end=999, seconds=300, **options):
    return rounds_of([pod(), pod(pace=during(100, end, 0, 1)), pod()], seconds, **options)


def feed_of(rounds, config=None):
    config = config or load_config(None)
    feed, fleet = LocalFeed(config, "watch", Silences(), Telemetry()), Fleet(config.rules)
    for round_ in rounds:
        feed.take_round(round_)
        for finding in fleet.on_round(round_).findings:
            feed.take_event(encode_finding(finding))
        feed.store.own_time_ms = round_.time_ms
    statuses = [status_of(each, config.rules) for each in fleet.groups.values()]
    feed.store.take_statuses({each.id: each for each in statuses})
    return feed


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: object

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def text(self):
        return self.body.decode()


def ask(port, path, method="GET", body=None, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, body, {name.replace("_", "-"): text for name, text in headers.items()})
        response = connection.getresponse()
        return Answer(response.status, response.read(), response.headers)


class Console:
    def __init__(self, store, port):
        self.store, self.port, self.url = store, port, f"http://127.0.0.1:{port}"

    def __call__(self, *arguments, **headers):
        return ask(self.port, *arguments, **headers)

    @property
    def incident_id(self):
        return self.store.incidents.listed()[0].id

    @property
    def group_id(self):
        return next(iter(self.store.groups))


@contextmanager
def console_of(rounds, config=None, **settings):
    store = feed_of(rounds, config).store
    store.config = replace(store.config, console=ConsoleSettings.model_validate(settings, strict=False))
    listener = Listener("0", store.config.console)
    with serving(listener, store):
        yield Console(store, listener.socket.getsockname()[1])
