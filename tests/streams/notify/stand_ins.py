"""Findings to send, and local receivers that check them as each service documents."""

import asyncio
import base64
import json
import re
import threading
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from detectors.incidents.findings import rfc3339
from detectors.settings import Settings
from streams.notify.direct import notifying
from streams.notify.registry import create_receivers
from streams.notify.settings import NotifierSettings
from streams.notify.silence_store import Silences
from streams.telemetry import Telemetry
from tests.processes import eventually
from tests.servers import Handler, Server

ROOT = Path(__file__).parents[3]
URL_SECRET = "T000-B000-hush"
SECRETS = {"pagerduty": "0123456789abcdef" * 2, "webhook": "whsec_" + base64.b64encode(b"k" * 32).decode()}

_TEMPLATE = (ROOT / "tests/data/formats/findings-v1.jsonl").read_text().splitlines()[0]
# The very code that the docs give to users.
_documented = {}
exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/notifiers.md").read_text(), re.S)[1], _documented)
is_genuine = _documented["is_genuine"]


def finding(incident, sequence=0, status=None, severity="critical", age_seconds=0, model="chat", **data):
    event, status = json.loads(_TEMPLATE), status or ("updated" if sequence else "firing")
    moment = rfc3339(int((time.time() - age_seconds) * 1000))
    event |= {"id": f"{incident}-{sequence}", "type": f"inferwatch.finding.{status}", "time": moment}
    event["data"] |= {"incident_id": incident, "sequence": sequence, "status": status, "severity": severity}
    event["data"] |= {"since": moment, "group": event["data"]["group"] | {"model": model}} | data
    return json.dumps(event, separators=(",", ":")).encode()


def _check_slack(_, body):
    message = json.loads(body)
    assert message["text"]
    assert len(message["blocks"]) <= 50
    assert len(body) <= 11_000  # The smallest message that Slack is reported to have refused is a little larger.
    for block in message["blocks"]:
        for text in block.get("elements") or [block["text"]]:
            assert text["type"] == "plain_text" or re.fullmatch(r"(<https?://[^<>| ]+\|\w+>( · )?)+", text["text"])
            assert 1 <= len(text["text"].encode("utf-16-le")) / 2 <= (150 if block["type"] == "header" else 3000)


def _check_pagerduty(_, body):
    event = json.loads(body)
    assert len(body) <= 512_000
    assert event["routing_key"] == SECRETS["pagerduty"]
    assert 1 <= len(event["dedup_key"]) <= 255
    assert event["event_action"] in ("trigger", "acknowledge", "resolve")
    assert all(link.keys() == {"href", "text"} for link in event.get("links", []))
    if event["event_action"] == "trigger":
        assert 1 <= len(event["payload"]["summary"]) <= 1024
        assert event["payload"]["source"]
        assert event["payload"]["severity"] in ("critical", "error", "warning", "info")
        datetime.fromisoformat(event["payload"]["timestamp"])


def _check_webhook(headers, body):
    assert is_genuine(SECRETS["webhook"], headers, body)
    assert headers["webhook-id"] == json.loads(body)["id"]


_CHECKS = {"slack": _check_slack, "pagerduty": _check_pagerduty, "webhook": _check_webhook}


class _Handler(Handler):
    def do_POST(self):  # noqa: N802
        self.server.stand_in.answer(self, self.rfile.read(int(self.headers["Content-Length"])))


class StandIn:
    """`trouble` gets each body, and may give a status, or a status and headers, to answer with instead."""

    def __init__(self, kind, url):
        self.kind, self.url, self.trouble = kind, url, lambda _: None
        self.requests, self.taken = [], []

    def answer(self, request, body):
        self.requests.append(request)
        status = self.trouble(body)
        try:
            _CHECKS.get(self.kind, lambda *_: None)(request.headers, body)
        except (AssertionError, KeyError):
            status = status or 400
        if not status:
            self.taken.append(body)
        status, headers = status if isinstance(status, tuple) else (status, {})
        # As some servers do, it quotes the request.
        request.reply(status or (202 if self.kind == "pagerduty" else 200), request.path.encode() + body, **headers)

    def table(self, **keys):
        secret = {"secret": SECRETS[self.kind]} if self.kind in SECRETS and "secret_file" not in keys else {}
        return {"kind": self.kind, "url": self.url} | secret | keys

    @property
    def ids(self):
        return [json.loads(body)["id"] for body in self.taken]

    @property
    def actions(self):
        return [f"{event['event_action']} {event['dedup_key']}" for event in map(json.loads, self.taken)]

    @property
    def pages(self):
        """PagerDuty's alerts in their order. Each is the payloads of its triggers, and None for its resolution."""
        pages, open_now = [], {}
        for event in map(json.loads, self.taken):
            key = event["dedup_key"]
            if event["event_action"] == "acknowledge":
                continue
            if event["event_action"] == "resolve":
                open_now.pop(key, []).append(None)
            elif key in open_now:
                open_now[key].append(event["payload"])
            else:
                pages.append(open_now.setdefault(key, [event["payload"]]))
        return pages

    def wait_for(self, count):
        eventually(lambda: len(self.taken) >= count, f"{count} posts to {self.kind}")


@contextmanager
def stand_in(kind, tls=None):
    with Server(("127.0.0.1", 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.stand_in = StandIn(kind, f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}/{URL_SECRET}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.stand_in
        finally:
            server.shutdown()


def write_config(path, preamble="", **tables):
    lines = [preamble]
    for name, table in tables.items():
        lines += [f"[notifiers.{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
    path.write_text("\n".join(lines))
    return path


class Direct:
    """The notifiers as `watch` runs them, in a thread."""

    def __init__(self, state=None, known_events=(), silences=None, **tables):
        self._kept = silences or Silences(), state, known_events
        notifiers = {name: NotifierSettings(**table) for name, table in tables.items()}
        self._receivers, self._telemetry = create_receivers(notifiers, Settings()), Telemetry()
        self._thread, self._ready = threading.Thread(target=lambda: asyncio.run(self._run())), threading.Event()

    async def _run(self):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        async with notifying(self._receivers, self._telemetry, *self._kept) as self._notify:
            self._ready.set()
            await self._stop.wait()

    def __enter__(self):
        self._thread.start()
        self._ready.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def send(self, *events):
        self._loop.call_soon_threadsafe(lambda: [self._notify(event) for event in events])

    def count(self, notifier, outcome):
        labels = {"notifier": notifier, "outcome": outcome}
        return self._telemetry.registry.get_sample_value("inferwatch_notifications_total", labels)

    def pending_seconds(self, notifier):
        name = "inferwatch_notifier_oldest_pending_seconds"
        return self._telemetry.registry.get_sample_value(name, {"notifier": notifier})
