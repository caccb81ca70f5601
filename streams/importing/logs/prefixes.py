"""Strips the prefixes that Kubernetes, Docker, journald, Ray and the server's own logger put around a message."""

import re
from typing import NamedTuple

import orjson

from streams.importing.logs.clock import DATED, SYSLOG, YEARLESS

# Everything needed is near the start of a line. The rest may be a prompt of several megabytes.
_READ_CHARS = 8192
_COLOUR = re.compile(r"(?:\x1b|\\x1b|\\u001b|#033|\^\[|\u241b|\ufffd)\[[\d;]*[mK]|\[[\d;]{1,9}m")
_MAY_HAVE_COLOUR = re.compile(r"\[[\d;]*[mK]")  # This check is many times quicker than `_COLOUR`.
_NAME = r"[\w.@-]{1,253}"
_OF_KUBECTL = rf"\[pod/(?P<pod>{_NAME})/(?P<container>{_NAME})\] "
_OF_COMPOSE = rf"(?P<service>[A-Za-z]{_NAME})(?:@{_NAME})? +\| "
_OF_CRI = r"std(?:out|err) [FP] "
_OF_JOURNAL = rf"(?P<host>{_NAME}) (?P<unit>{_NAME})\[(?P<pid>\d+)\]: "
_OUTER = re.compile(
    rf"\s*(?:{_OF_KUBECTL}|{_OF_COMPOSE})?(?:(?P<stamp>{DATED}|{SYSLOG})[\s,;]+(?:{_OF_CRI}|{_OF_JOURNAL})?)?"
)
_PROCESS = re.compile(r"\s*\((?P<name>[^()]{0,200}?) ?pid=(?P<pid>\d+)(?:, ip=(?P<ip>[\w.:]{1,45}))?\) ?")
# vLLM's own names for its processes. Any other is a Ray actor.
_OF_VLLM = re.compile(r"API ?Server|Engine|Worker|Vllm|DPCoordinator|RustFrontend", re.I)
_HEADER = re.compile(
    rf"(?:DEBUG|INFO|WARNING|ERROR|CRITICAL) +(?P<vllm>{YEARLESS}|{DATED}) +(?:\[?[\w./-]+:\d+\] ?)?"
    rf"|\[(?P<sglang>{DATED})(?P<ranks>(?: [A-Z_]+\d+)*)\] ?"
)
_MAX_UNKNOWN_PREFIX_CHARS = 300
_ANY_DATED = re.compile(DATED)
_TEXT_KEYS = ("log", "MESSAGE", "message", "msg", "textPayload", "line")
_TIME_KEYS = ("time", "__REALTIME_TIMESTAMP", "timestamp", "@timestamp", "asctime")


class Source(NamedTuple):
    """Who wrote a line, as far as the line says."""

    pod: str = ""
    # What tells servers apart without naming a pod: a container, a host and its unit, a Ray replica.
    details: tuple[str, ...] = ()


class Line(NamedTuple):
    source: Source
    # The time that a collector put before it, and the time that the server gave it.
    outer_stamp: str | None
    own_stamp: str | None
    pid: str
    # SGLang's rank prefix, such as " DP1 TP1".
    ranks: str
    message: str


def unwrap(text: str) -> Line:
    stamp, own_stamp, pod, pid, ranks = None, None, "", "", ""
    details: tuple[str, ...] = ()
    if text.startswith("{"):
        text, stamp, details = _from_json(text)
    text = text[:_READ_CHARS].rstrip().replace("\xa0", " ")  # A log that was pasted from a web page has these.
    text = _COLOUR.sub("", text) if _MAY_HAVE_COLOUR.search(text) else text
    if (outer := _OUTER.match(text)) and outer.end():
        text, stamp, pid = text[outer.end() :], stamp or outer["stamp"], outer["pid"] or ""
        pod = outer["pod"] or outer["service"] or ""
        details += tuple(filter(None, outer.group("container", "host", "unit")))
    while process := _PROCESS.match(text):
        text, pid = text[process.end() :], process["pid"]
        if process["ip"] or not _OF_VLLM.match(process["name"]):
            details += (":".join(filter(None, process.group("ip", "pid"))),)
    if header := _HEADER.search(text, 0, _MAX_UNKNOWN_PREFIX_CHARS):
        stamp, own_stamp = stamp or _dated_in(text[: header.start()]), header["vllm"] or header["sglang"]
        text, ranks = text[header.end() :], header["ranks"] or ""
    return Line(Source(pod, details), stamp, own_stamp, pid, ranks, text)


def _dated_in(text: str) -> str | None:
    return found[0] if text and (found := _ANY_DATED.search(text)) else None


def _from_json(text: str) -> tuple[str, str | None, tuple[str, ...]]:
    try:
        entry = orjson.loads(text)
    except orjson.JSONDecodeError:
        return text, None, ()
    message = next((entry[key] for key in _TEXT_KEYS if key in entry), None)
    # The journal writes a message with colour codes as its bytes.
    if isinstance(message, list) and all(isinstance(byte, int) and 0 <= byte < 256 for byte in message):
        message = bytes(message).decode(errors="replace")
    if not isinstance(message, str):
        return text, None, ()
    stamp = next((entry[key] for key in _TIME_KEYS if isinstance(entry.get(key), str)), None)
    names = entry.get("_HOSTNAME"), entry.get("CONTAINER_NAME") or entry.get("_SYSTEMD_UNIT")
    return message, stamp, tuple(name[:253] for name in names if isinstance(name, str))
