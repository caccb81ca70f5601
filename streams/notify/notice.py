"""A finding as the notifiers read it. Anyone may write to a topic, so each is checked."""

import re
import time
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated
from urllib.parse import quote

import msgspec
import orjson
from pydantic import AwareDatetime, BaseModel, Field, field_validator

from detectors.incidents.findings import Event, Status, rfc3339
from detectors.incidents.links import MAX_LINK_LENGTH
from detectors.verdicts import SEVERITIES, Severity

# These go into headers and keys.
_Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_:-]{1,128}$")]
# JSON has no limit, but the encoder of the posts has.
_MAX_INTEGER = 2**63 - 1
_CURRENT_SECONDS = 60
_MAX_LINKS = 12
_OF_URLS = "%/:?#[]@!$&'()*+,;="


class Group(BaseModel):
    cluster: str | None = None
    namespace: str | None = None
    model: str | None = None
    role: str | None = None
    labels: dict[str, str] = {}

    def __str__(self) -> str:
        return "/".join(filter(None, (self.cluster, self.namespace, self.model, self.role, *self.labels.values())))


class Starved(BaseModel):
    pod: str
    node: str | None = None


class Peers(BaseModel):
    serving: int = Field(ge=0, le=_MAX_INTEGER)
    total: int = Field(ge=0, le=_MAX_INTEGER)


class Data(BaseModel):
    incident_id: _Id
    # Stored events of earlier releases have none. Group by `fault`, which allows for that.
    fault_id: _Id | None = None
    sequence: int = Field(ge=0, le=_MAX_INTEGER)
    fingerprint: str = Field(min_length=1)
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
    since: AwareDatetime
    summary: str = Field(min_length=1)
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
    # Only of a notifier's own making: who has acknowledged the incident, and why.
    acknowledged: str | None = None
    # Only of a notifier's own making: how often the page has woken someone again.
    escalation: int | None = Field(default=None, ge=0, le=_MAX_INTEGER)
    # Only of a folded page: a line for each group or each further incident, and the incidents that it stands for.
    folded: list[str] | None = None
    # How many groups have no line in `folded`.
    more_groups: int = Field(default=0, ge=0, le=_MAX_INTEGER)
    incident_ids: list[str] | None = None

    @field_validator("evidence")
    @classmethod
    def _can_be_encoded(cls, evidence: dict[str, int | float | None]) -> dict[str, int | float | None]:
        if any(isinstance(value, int) and abs(value) > _MAX_INTEGER for value in evidence.values()):
            raise ValueError("an integer has over 64 bits")
        return evidence

    @field_validator("links", mode="before")
    @classmethod
    def _are_safe_to_show(cls, links: object) -> dict[str, str]:
        """The console's comes first. A bad link is no reason to lose a page."""
        urls = {
            name: quote(url, _OF_URLS)
            for name, url in (links.items() if isinstance(links, dict) else ())
            if re.fullmatch(r"\w{1,40}", name, re.A)
            and isinstance(url, str)
            and re.match(r"https?://\w|https?://\[", url, re.I)
        }
        names = sorted(urls, key=lambda name: name != "console")[:_MAX_LINKS]
        return {name: urls[name] for name in names if len(urls[name]) <= MAX_LINK_LENGTH}

    @property
    def fault(self) -> str:
        """The id of its fault. An incident without a `fault_id` is a fault of its own."""
        return self.fault_id or self.incident_id

    @property
    def gravity(self) -> tuple[int, int]:
        """An incident turns worse by its severity, or by spreading to more pods."""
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


class _Event(BaseModel):
    type: str = Field(pattern=r"^inferwatch\.finding\.")
    time: AwareDatetime
    data: Data


class Notice(msgspec.Struct, dict=True):
    """Making one raises ValueError for what is not a finding."""

    encoded: bytes
    # When the finding was made, which can be long after the round that decided.
    written_at_seconds: float
    # How far the scraper's clock, which gave the finding its times, was ahead of the worker's.
    skew_seconds: float = 0

    def __post_init__(self) -> None:
        _ = self._event

    @cached_property
    def _event(self) -> _Event:
        return _Event.model_validate_json(self.encoded)

    @property
    def data(self) -> Data:
        return self._event.data

    def to_show(self) -> Data:
        """A page that was held back or is repeated says when its figures were true."""
        data, seconds = self.data, self.happened_at_seconds
        if data.is_resolved or time.time() - seconds < _CURRENT_SECONDS:
            return data
        return data.model_copy(update={"summary": f"{data.summary} (as of {rfc3339(round(seconds) * 1000)})"})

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
        """Takes how old the worker says that the round was when it wrote the finding."""
        skew_seconds = self.decided_at_seconds - (self.written_at_seconds - age_seconds)
        return msgspec.structs.replace(self, skew_seconds=skew_seconds)

    def as_checked(self) -> Event:
        """With every field, also those that its writer left out."""
        event = self._event.model_dump(mode="json")
        event["data"]["evidence"] = {name: value for name, value in self.data.evidence.items() if value is not None}
        return event

    def revised(self, changes: Mapping[str, object], written_at_seconds: float) -> "Notice":
        event = self._event.model_dump(mode="json")
        event["data"] |= changes
        return Notice(orjson.dumps(event), written_at_seconds, self.skew_seconds)


def check_finding(encoded: bytes) -> None:
    """Raises ValueError for what is not a finding."""
    _Event.model_validate_json(encoded)
