"""A finding as the notifiers read it. Anyone may write to a topic, so each is checked."""

import re
import time
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from typing import Annotated
from urllib.parse import quote

import msgspec
import orjson
from msgspec import Meta, Struct
from msgspec.structs import replace

from detectors.incidents.findings import Event, Status, group_from, rfc3339
from detectors.incidents.links import MAX_LINK_LENGTH
from detectors.samples import GroupKey
from detectors.verdicts import SEVERITIES, Severity
from streams.validation import misfit

# Ids go into HTTP headers and receivers' keys, so their characters are restricted.
_Id = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_:-]{1,128}\Z")]
_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_Text = Annotated[str, Meta(min_length=1)]
_Time = Annotated[datetime, Meta(tz=True)]
_CURRENT_SECONDS = 60
_MAX_LINKS = 12
_OF_URLS = "%/:?#[]@!$&'()*+,;="


class Group(Struct):
    cluster: str | None = None
    namespace: str | None = None
    model: str | None = None
    role: str | None = None
    labels: dict[str, str] = {}

    def __str__(self) -> str:
        return "/".join(filter(None, (self.cluster, self.namespace, self.model, self.role, *self.labels.values())))

    @property
    def key(self) -> GroupKey:
        return group_from(msgspec.structs.asdict(self))


class Starved(Struct):
    pod: str
    node: str | None = None


class Peers(Struct):
    serving: _Count
    total: _Count


class Data(Struct, kw_only=True):
    incident_id: _Id
    # Stored events of earlier releases have none. Group by `fault`, which allows for that.
    fault_id: _Id | None = None
    sequence: _Count
    fingerprint: _Text
    status: Status
    rule: _Id
    cause: str
    bottleneck: str | None = None
    severity: Severity
    confidence: str
    group: Group
    scope: str
    pod: str | None = None
    engine: str | None = None
    node: str | None = None
    affected: list[str] = []
    since: _Time
    summary: _Text
    evidence: dict[str, int | float | None] = {}
    likely_causes: list[str] = []
    recommendations: list[str] = []
    common_cause: str | None = None
    objective: str | None = None
    explained_by: str | None = None
    resolution: str | None = None
    related: list[str] = []
    affected_nodes: list[str] = []
    starved: list[Starved] = []
    peers: Peers | None = None
    labels: dict[str, str] = {}
    links: dict[str, str] = {}
    # The fields from here on are set only by a notifier. This one says who acknowledged the incident, and why.
    acknowledged: str | None = None
    # How many times the page has escalated.
    escalation: _Count | None = None
    # A folded page has a line for each group, or for each further incident of its fault.
    folded: list[str] | None = None
    # How many groups have no line in `folded`.
    more_groups: _Count = 0
    incident_ids: list[str] | None = None

    @property
    def fault(self) -> str:
        """The id of its fault. An incident without a `fault_id` is a fault of its own."""
        return self.fault_id or self.incident_id

    @property
    def gravity(self) -> tuple[int, int]:
        """A sort key for how bad the incident is: its severity, and then the number of affected pods."""
        return SEVERITIES.index(self.severity), 0 if self.pod else len(self.affected)

    @property
    def all_labels(self) -> dict[str, str]:
        return self.group.labels | self.labels

    @property
    def is_resolved(self) -> bool:
        return self.status == "resolved"

    @property
    def is_superseded(self) -> bool:
        return self.resolution == "superseded"


class _Event(Struct):
    type: Annotated[str, Meta(pattern=r"^inferwatch\.finding\.")]
    time: _Time
    data: Data


class Notice(Struct, dict=True):
    """One event of an incident, with its original bytes. The constructor raises ValueError for an invalid finding."""

    encoded: bytes
    # When the finding was made, which can be long after the round that decided.
    written_at_seconds: float
    # How far the scraper's clock, which gave the finding its times, was ahead of the worker's.
    skew_seconds: float = 0

    def __post_init__(self) -> None:
        _ = self._event

    @cached_property
    def _event(self) -> _Event:
        return _decode(self.encoded)

    @property
    def data(self) -> Data:
        return self._event.data

    def to_show(self) -> Data:
        """Returns the data to show. If the page was held or is repeated, its summary says when it was measured."""
        data, seconds = self.data, self.happened_at_seconds
        if data.is_resolved or time.time() - seconds < _CURRENT_SECONDS:
            return data
        return replace(data, summary=f"{data.summary} (as of {rfc3339(round(seconds) * 1000)})")

    @property
    def id(self) -> str:
        return self.data.incident_id

    @property
    def event_id(self) -> str:
        return f"{self.id}-{self.data.sequence}"

    @property
    def decided_at_seconds(self) -> float:
        return self._event.time.timestamp()

    @property
    def happened_at_seconds(self) -> float:
        """When its round was scraped, by a clock that may be compared with ours and with other scrapers'."""
        return self.decided_at_seconds - self.skew_seconds

    def with_age(self, age_seconds: float) -> "Notice":
        """Returns a copy whose clock skew is derived from the round's age, as the worker stated it."""
        skew_seconds = self.decided_at_seconds - (self.written_at_seconds - age_seconds)
        return replace(self, skew_seconds=skew_seconds)

    def as_checked(self) -> Event:
        """Returns the event with every field, including those that its writer left out."""
        event: Event = msgspec.to_builtins(self._event)
        event["data"]["evidence"] = {name: value for name, value in self.data.evidence.items() if value is not None}
        return event

    def revised(self, changes: Mapping[str, object], written_at_seconds: float) -> "Notice":
        event: Event = msgspec.to_builtins(self._event)
        event["data"] |= changes
        return Notice(orjson.dumps(event), written_at_seconds, self.skew_seconds)


def check_finding(encoded: bytes) -> None:
    """Raises ValueError if the bytes are not a valid finding."""
    _decode(encoded)


def _decode(encoded: bytes) -> _Event:
    try:
        event = msgspec.json.decode(encoded)
        orjson.dumps(event)  # JSON does not limit integers or nesting, but the encoder of the posts does.
        if isinstance(event, dict) and isinstance(data := event.get("data"), dict):
            data["links"] = _safe_links(data.get("links"))
        return msgspec.convert(event, _Event)
    except (msgspec.DecodeError, orjson.JSONEncodeError, RecursionError) as error:
        raise ValueError(misfit(error)) from None


def _safe_links(links: object) -> dict[str, str]:
    """Keeps the links that are safe to show, with the console's first. A bad link must not lose the page."""
    urls = {
        name: quote(url, _OF_URLS)
        for name, url in (links.items() if isinstance(links, dict) else ())
        if re.fullmatch(r"\w{1,40}", name, re.A)
        and isinstance(url, str)
        and re.match(r"https?://\w|https?://\[", url, re.I)
    }
    names = sorted(urls, key=lambda name: name != "console")[:_MAX_LINKS]
    return {name: urls[name] for name in names if len(urls[name]) <= MAX_LINK_LENGTH}
