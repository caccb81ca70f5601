"""A silence, an acknowledgement or a mark that an incident was wrong, and the incidents that each covers.

The structs are also the format of the silences topic and of the API: add fields with defaults, and rename none.
"""

import secrets
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from detectors.patterns import is_pattern
from detectors.samples import MAX_LABELS, MAX_TEXT_LENGTH
from detectors.scales import MAX_LISTED
from streams.errors import InputError
from streams.notify.notice import Data, Group
from streams.spelling import closest, did_you_mean

LONGEST_SECONDS = 30 * 86_400
# With the longest silence, this stays within the time for which the topic keeps a record.
_FURTHEST_START_SECONDS = 30 * 86_400
_CLOCK_SKEW_SECONDS = 60
# The reason of a mark whose author gave none.
NO_REASON = "This was wrong"

Kind = Literal["silence", "acknowledgement"]
# A mark that an incident was wrong is stored with the silences, but is never in force and never listed with them.
RecordKind = Literal["silence", "acknowledgement", "wrong"]
Text = Annotated[str, Meta(min_length=1, max_length=MAX_TEXT_LENGTH)]
_AwareTime = Annotated[datetime, Meta(tz=True)]
# A pod and its node, either of which may be unknown.
_Place = tuple[str | None, str | None]


# A key that was ignored would make the silence wider than it was meant.
class Match(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Every key that is given has to be equal, or to fit where it is a pattern."""

    pod: Text | None = None
    node: Text | None = None
    model: Text | None = None
    namespace: Text | None = None
    cluster: Text | None = None
    role: Text | None = None
    rule: Text | None = None
    incident_id: Text | None = None
    labels: Annotated[dict[Text, Text], Meta(max_length=MAX_LABELS)] = {}
    # Records without it are compared exactly, so a stored name with a `*` never begins to match more.
    patterns: Annotated[
        bool, Meta(description="The names from `pod` to `role` are shell-style patterns. A request need not set it.")
    ] = False

    def __post_init__(self) -> None:
        if not (self.names or self.labels):
            raise ValueError(f"say what is to match, by one or more of {', '.join(NAMES)}, labels")

    def __str__(self) -> str:
        return ", ".join([*map(" ".join, self.names.items()), *map("=".join, self.labels.items())])

    @property
    def names(self) -> dict[str, str]:
        return {key: name for key in NAMES if (name := getattr(self, key))}

    def as_typed(self) -> "Match":
        """Returns the match as a person means it, where a name with `*` or `?` is a pattern."""
        has_pattern = any(is_pattern(getattr(self, key) or "") for key in ("pod", "node", *_OF_GROUP))
        return msgspec.structs.replace(self, patterns=True) if has_pattern else self

    def fits(self, data: Data) -> bool:
        """Whether the incident fits every key but `pod` and `node`, which `holds` checks."""
        return (
            self.incident_id in (None, data.incident_id)
            and self.rule in (None, data.rule)
            and self.fits_group(data.group)
            and self.labels.items() <= data.all_labels.items()
        )

    def fits_group(self, group: Group) -> bool:
        return all(self._admits(getattr(self, key), getattr(group, key)) for key in _OF_GROUP)

    def holds(self, place: _Place) -> bool:
        return self._admits(self.pod, place[0]) and self._admits(self.node, place[1])

    def _admits(self, wanted: str | None, name: str | None) -> bool:
        if wanted is None or wanted == name:
            return True
        return self.patterns and name is not None and fnmatchcase(name, wanted)


_OF_GROUP = ("model", "namespace", "cluster", "role")
NAMES = ("pod", "node", *_OF_GROUP, "rule", "incident_id")


class Silence(msgspec.Struct, frozen=True):
    """It ends early by being written again with another `ends_at`."""

    schema: Literal[1]
    id: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]+$", max_length=64)]
    kind: Annotated[RecordKind, Meta(description="Only the topic has `wrong`, which silences nothing.")]
    match: Match
    reason: Text
    starts_at: _AwareTime
    ends_at: _AwareTime
    author: Text | None = None
    ended_early: bool = False
    ended_by: Text | None = None
    scheduled_at: Annotated[_AwareTime | None, Meta(description="When it was made, if it was made to start later.")] = (
        None
    )

    def __post_init__(self) -> None:
        if self.kind == "wrong" and not self.match.incident_id:
            raise ValueError("a record of kind wrong has to name an incident_id")
        if self.ends_at - self.starts_at > timedelta(seconds=LONGEST_SECONDS):
            raise ValueError("it lasts longer than 30 days")

    @property
    def order(self) -> tuple[datetime, str]:
        """Sorts records by their start."""
        return self.starts_at, self.id

    def lasts_past(self, time_seconds: float) -> bool:
        return time_seconds < self.ends_at.timestamp()

    def has_begun(self, now_seconds: float) -> bool:
        """Whether the record has started. Only an unscheduled record is allowed for a writer's clock being ahead."""
        return self.starts_at.timestamp() <= now_seconds + (0 if self.scheduled_at else _CLOCK_SKEW_SECONDS)

    def is_scheduled(self, now_seconds: float) -> bool:
        """Whether it has yet to start, and has not been cancelled."""
        return self.lasts_past(now_seconds) and not self.has_begun(now_seconds)

    @property
    def is_cancelled(self) -> bool:
        """Whether it was ended before its scheduled start."""
        return self.scheduled_at is not None and self.ends_at <= self.starts_at

    def ended(self, now_seconds: float, by: str | None = None) -> "Silence":
        if not self.lasts_past(now_seconds):
            return self
        return msgspec.structs.replace(self, ends_at=_datetime_of(now_seconds), ended_early=True, ended_by=by)


class SilenceRequest(msgspec.Struct, forbid_unknown_fields=True):
    match: Match
    for_seconds: Annotated[float, Meta(ge=1, le=LONGEST_SECONDS)]
    reason: Text
    kind: Kind = "silence"
    author: Text | None = None
    starts_at: Annotated[
        _AwareTime | None, Meta(description="Up to 30 days ahead, and by default now. `for_seconds` counts from it.")
    ] = None

    def __post_init__(self) -> None:
        if self.starts_at and self.kind != "silence":
            raise ValueError("an acknowledgement applies to incidents that are open now, so it cannot start later")
        if not self.reason.strip():
            raise ValueError("give a reason, so that others know why these pages are silenced")
        self.match = self.match.as_typed()

    def later_start(self, now_seconds: float) -> datetime | None:
        """Returns the scheduled start, or None to start now. A past start is refused, because it is likely a typo."""
        if self.starts_at is None:
            return None
        ahead_seconds = self.starts_at.timestamp() - now_seconds
        if ahead_seconds < -_CLOCK_SKEW_SECONDS:
            raise InputError("the start is in the past; check its date and time zone, or leave it out to start now")
        if ahead_seconds > _FURTHEST_START_SECONDS:
            raise InputError("the start may be at most 30 days ahead")
        return self.starts_at.astimezone(UTC) if ahead_seconds > 0 else None

    def granted(self, now_seconds: float) -> Silence:
        now, later = _datetime_of(now_seconds), self.later_start(now_seconds)
        span = later or now, (later or now) + timedelta(seconds=self.for_seconds)
        silence_id, scheduled_at = secrets.token_hex(6), now if later else None
        return Silence(1, silence_id, self.kind, self.match, self.reason, *span, self.author, scheduled_at=scheduled_at)

    def is_granted_by(self, silence: Silence) -> bool:
        asked = self.kind, self.match, self.reason, self.author, self.starts_at, timedelta(seconds=self.for_seconds)
        return asked == (
            silence.kind,
            silence.match,
            silence.reason,
            silence.author,
            silence.starts_at if silence.scheduled_at else None,
            silence.ends_at - silence.starts_at,
        )


class WrongRequest(msgspec.Struct, forbid_unknown_fields=True):
    reason: Text = NO_REASON
    author: Text | None = None


class InForce:
    """The silences and acknowledgements of one moment, to be asked about many incidents."""

    def __init__(self, active: Sequence[Silence]) -> None:
        self._silences = [each for each in active if each.kind == "silence"]
        self._acknowledgements = [each for each in active if each.kind == "acknowledgement"]

    def silencing(self, data: Data) -> list[Silence]:
        return covering(self._silences, data)

    def acknowledging(self, data: Data, worsened_at_seconds: float) -> list[Silence]:
        """Returns the acknowledgements that cover the incident and were made since it began or last got worse."""
        made = [each for each in self._acknowledgements if each.starts_at.timestamp() >= worsened_at_seconds]
        return covering(made, data)


def wrong_mark(incident_id: str, reason: str, author: str | None, now_seconds: float) -> Silence:
    """Marks an incident as wrong. The record ends as it starts, so a bot never mistakes it for an active silence."""
    at = _datetime_of(now_seconds)
    return Silence(1, secrets.token_hex(6), "wrong", Match(incident_id=incident_id), reason, at, at, author)


def decode_silence(value: bytes) -> Silence:
    """Decodes a record of the silences topic. Raises ValueError if it is not valid."""
    try:
        return msgspec.json.decode(value, type=Silence)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(str(error)) from None


def json_schema() -> dict[str, object]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | msgspec.json.schema(Silence)


def labels_in(pairs: Sequence[str]) -> dict[str, str]:
    labels = {name.strip(): text.strip() for name, _, text in (pair.partition("=") for pair in pairs)}
    if not all(name and text for name, text in labels.items()):
        raise InputError("give a label as NAME=VALUE, such as team=search")
    return labels


def check_rule(match: Match, known: Collection[str]) -> None:
    """Raises InputError for an unknown rule, because a mistyped rule would silence nothing."""
    if (rule := match.rule) and rule not in known:
        hint = did_you_mean(closest(rule, known)) or "for one of your own, give the --config that has it"
        raise InputError(f"there is no rule {rule}; {hint}")


def covering(silences: Sequence[Silence], data: Data) -> list[Silence]:
    """Returns the silences that together cover the whole incident, or none. Silencing one pod hides no other pod."""
    fitting = [each for each in silences if each.match.fits(data)]
    if not fitting:
        return []
    covered = [
        place
        for places in _places(data)
        if all(any(each.match.holds(place) for each in fitting) for place in places)
        for place in places
    ]
    return [each for each in fitting if any(map(each.match.holds, covered))]


def concerns(match: Match, data: Data) -> bool:
    """Whether the match covers the incident or a part of it."""
    return match.fits(data) and any(match.holds(place) for places in _places(data) for place in places)


def left_uncovered(silences: Sequence[Silence], match: Match, data: Data) -> list[str]:
    """Returns the fewest further pods, or else nodes, that would have to be silenced to cover the incident."""
    matches = [match, *(each.match for each in silences if each.match.fits(data))]
    rests = [
        [pod or node or "" for pod, node in places if not any(each.holds((pod, node)) for each in matches)]
        for places in _places(data)
        if any(map(match.holds, places))
    ]
    return min(rests, key=len)


def _places(data: Data) -> Iterator[list[_Place]]:
    """Yields lists of pods or nodes. Silencing every place in any one list silences the incident.

    A list of the greatest length that an event allows may have been cut short, so it is not used.
    """
    if data.scope in ("pod", "engine") or data.starved:
        yield [(data.pod, data.node)]
    elif (pods := [data.pod, *data.affected] if data.pod else data.affected) and len(data.affected) < MAX_LISTED:
        yield [(pod, data.node if data.pod in (None, pod) else None) for pod in pods]
    else:
        yield [(None, data.node)]
    if 0 < len(data.affected_nodes) < MAX_LISTED:
        yield [(None, node) for node in data.affected_nodes]
    if 0 < len(data.starved) < MAX_LISTED:
        yield [(each.pod, each.node) for each in data.starved]


def _datetime_of(time_seconds: float) -> datetime:
    return datetime.fromtimestamp(time_seconds, UTC)
