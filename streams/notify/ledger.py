"""The ledger is one receiver's whole state. It is stored before each post, so another process can continue from it.

These classes are also the stored format: add fields with defaults, and rename none.
"""

import base64
import hashlib
from collections.abc import Collection
from typing import Literal, NamedTuple

import msgspec

from detectors.verdicts import SEVERITIES, Severity
from streams.notify.notice import Notice
from streams.notify.packing import pack, unpack
from streams.notify.reach import Peak, reach_of

VERSION = 1
_HASH_BYTES = 5
# A broker takes 4,096 characters with an offset unless it is set otherwise.
MAX_HASHES = 600

Reason = Literal["alone", "common_cause", "node", "rate"]


class Place(NamedTuple):
    partition: int
    offset: int


class Incident(msgspec.Struct):
    latest: Notice
    # When a worker last said that it is open.
    confirmed_at_seconds: float
    # Whether one of its events has been queued or sent. All later events then follow, whatever the routing says.
    is_announced: bool = False
    held_at_seconds: float | None = None
    # Whether a silence or an acknowledgement has kept `latest` from a receiver that knows the incident.
    has_held_update: bool = False
    peak: Peak | None = None
    worsened_at_seconds: float = 0
    # The latest acknowledgement that the receiver was told of.
    acknowledgement_id: str | None = None


class Page(msgspec.Struct):
    """One or more incidents that are sent as one page, under the id of the first."""

    id: str
    reason: Reason
    # The common cause, the node, or a digest's severity.
    key: str
    joined_at_seconds: float = 0
    # The latest event of each incident, by its id.
    members: dict[str, Notice] = {}
    # The number of members that have ended and are no longer kept.
    forgotten: int = 0
    told_severity: Severity | None = None
    has_news: bool = True
    # Whether the page stays open for further incidents after its last member has ended.
    lingers: bool = False

    @property
    def open_members(self) -> list[Notice]:
        return [member for member in self.members.values() if not member.data.is_resolved]

    @property
    def listed(self) -> list[Notice]:
        """The members, without those that another has superseded."""
        return [each for each in self.members.values() if not each.data.is_superseded] or list(self.members.values())

    @property
    def is_one_fault(self) -> bool:
        if self.reason in ("alone", "rate"):
            return self.reason == "alone"
        return len({each.data.fault for each in self.listed}) + self.forgotten == 1

    @property
    def lead(self) -> Notice:
        """The incident that a page of one fault shows first: the worst open incident, or else the last to end."""
        if still_open := self.open_members:
            return max(still_open, key=_weight)
        return max(reversed(self.members.values()), key=lambda each: each.written_at_seconds)


def _weight(member: Notice) -> tuple[int, bool, int]:
    """Ranks a page's members. A burning objective is a symptom, so it ranks below an equally severe incident."""
    data = member.data
    return SEVERITIES.index(data.severity), not data.objective, reach_of([data]).extent


class Alarm(msgspec.Struct):
    """The state of a page when it last woke a person, against which an escalation is judged."""

    peak: Peak
    raised_at_seconds: float
    escalations: int = 0
    # Whether we have passed on an acknowledgement since then. We cannot see one that is made in the pager itself.
    is_acknowledged: bool = False
    # Only for Alertmanager: when the fault's most recently ended incident ended, if it was superseded.
    superseded_at_seconds: float | None = None


class Cause(NamedTuple):
    at_seconds: float
    severity: Severity
    rule: str
    incident_id: str


class Queued(msgspec.Struct, eq=False):
    notice: Notice
    place: Place | None = None
    is_due: bool = True
    refusals: int = 0
    refused_at_seconds: float = 0
    were_others_taken: bool = False


class Shown(msgspec.Struct, frozen=True):
    """How a receiver shows an incident or a page. For Alertmanager these are part of the alert's identity."""

    severity: Severity
    node: str | None = None
    common_cause: str | None = None
    starved_pod: str | None = None
    escalation: int | None = None
    # When the fault of its node began, in Unix seconds. Incidents that began together on the node share it.
    node_since_seconds: int | None = None
    # An alert that an earlier release began has no such label, and would page again if it gained one.
    fault_id: str | None = None


class Ledger(msgspec.Struct):
    # The next offset to read in each partition of the alerts topic.
    offsets: dict[int, int] = {}
    # The open incidents that the routing has matched, and the last that have ended.
    incidents: dict[str, Incident] = {}
    ended: dict[str, None] = {}
    pages: dict[str, Page] = {}
    # For the limit on pages: the recent causes, and by severity when the last went into a digest.
    causes: list[Cause] = []
    digests_at_seconds: dict[str, float] = {}
    queue: list[Queued] = []
    shown: dict[str, Shown] = {}
    # If the previous process left no ledger: hashes of the incidents that it sent, and whether that list is
    # incomplete, so that the rest must be guessed from the routing.
    inherited_hashes: set[bytes] = set()
    guesses_shown: bool = False
    # For a pager, by the id of each open page. For Alertmanager, by the id of each open fault.
    alarms: dict[str, Alarm] = {}


def escalated_id(page_id: str, escalations: int) -> str:
    return f"{page_id}:escalation-{escalations}"[-128:] if escalations else page_id


def encode_ledger(ledger: Ledger) -> bytes:
    return pack(ledger, VERSION)


def decode_ledger(stored: bytes) -> Ledger:
    """Decodes a stored ledger. Raises ValueError if the bytes are not a ledger."""
    return unpack(stored, VERSION, Ledger)


def hash_of(incident_id: str) -> bytes:
    return hashlib.sha256(incident_id.encode()).digest()[:_HASH_BYTES]


def encode_hashes(hashes: Collection[bytes], is_complete: bool) -> str:
    """Encodes which incidents a receiver shows, in few enough characters to be committed with its offset.

    The hashes stand in for the ledger while the deliveries topic is down, so a takeover loses and repeats no page.
    """
    state = "all" if is_complete and len(hashes) <= MAX_HASHES else "some"
    return f"1:{state}:{base64.b64encode(b''.join(sorted(hashes)[:MAX_HASHES])).decode()}"


def decode_hashes(note: str) -> tuple[set[bytes], bool]:
    """Returns the hashes in a note, and whether they are complete. An offset set with Kafka's tools has no note."""
    try:
        version, state, encoded = note.split(":")
        packed = base64.b64decode(encoded, validate=True) if version == "1" else b""
    except ValueError:
        return set(), False
    return {packed[n : n + _HASH_BYTES] for n in range(0, len(packed), _HASH_BYTES)}, state == "all"
