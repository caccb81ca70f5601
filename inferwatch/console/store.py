"""The console's store of statuses, incidents and silences. A feed keeps it up to date from another thread."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from detectors.incidents.findings import group_from
from detectors.samples import GroupKey, Round
from detectors.status import Load, Status
from detectors.window.hours import Hour
from inferwatch.config import Config
from inferwatch.console.incidents import IncidentTracker, TrackedIncident
from inferwatch.report.wording import parse_time_ms
from streams.kafka.statuses import REFRESH_SECONDS
from streams.notify.interventions import Intervention, interventions_over
from streams.notify.notice import Notice
from streams.notify.silence import Match, Silence
from streams.notify.silence_preview import Preview, preview_of
from streams.notify.silence_store import Silences

_STALE_ROUNDS = 3
_USUAL_INTERVAL_SECONDS = 5
_HEADROOM_STEP_MS, _HEADROOM_POINTS = 30_000, 120
TREND_MS, _TREND_STEP_MS = 900_000, 15_000


class Archive(Protocol):
    """The stored rounds, events and hours. Reading them is slow."""

    def rounds(
        self, group: GroupKey, since_ms: int, until_ms: int, is_wanted: Callable[[int], bool]
    ) -> Iterator[Round]:
        """Yields a group's rounds. `is_wanted` gets each round's time, so that unwanted rounds are not decoded."""

    def notices(self, incident_id: str) -> list[Notice]:
        """Returns an incident's events, for an incident that is too old to be in memory."""

    def events(self, since_ms: int, until_ms: int) -> Iterable[Notice]:
        """Returns all the events of the incidents that overlap this range."""

    def hours(self, since_ms: int, until_ms: int) -> Iterable[Hour]:
        """Returns the totals of the hours that overlap this range."""


class Headroom(NamedTuple):
    time_ms: int
    demand: float
    limit: float


class WatchedGroup(NamedTuple):
    status: Status
    key: GroupKey
    time_ms: int
    # This uses the monotonic clock, so that a scraper whose clock is ahead cannot look fresh.
    advanced_at: float
    # No round holds these, as the detectors work them out.
    headroom: deque[Headroom]
    # This is `time_ms` by the worker's clock, because the scraper's clock may be skewed.
    sampled_at_ms: int
    # The load at times in the last `TREND_MS`, for the sparklines.
    trend: deque[tuple[int, Load]]

    @property
    def interval_ms(self) -> int:
        return max(1, round(1000 * (self.status.interval_seconds or _USUAL_INTERVAL_SECONDS)))

    @property
    def size(self) -> int:
        return len(self.status.pods) + self.status.pods_left_out


@dataclass
class ConsoleStore:
    config: Config
    # This names the source of the data, such as a recording.
    source: str
    archive: Archive
    # This is None for a recording, which notifies nobody.
    silences: Silences | None
    is_recording: bool = False
    # For replayed files, these say what was assumed, and which basic rules lacked data.
    assumptions: Sequence[str] = ()
    blind_spots: Sequence[str] = ()
    # A recording or a simulation has its own time, which is not the wall clock's.
    own_time_ms: int | None = None
    own_start_ms: int | None = None
    # This returns the reasons why the data may be out of date.
    problems: Callable[[], list[str]] = list
    incidents: IncidentTracker = field(default_factory=IncidentTracker)
    # The mapping is replaced and never changed, so that readers need no lock.
    groups: Mapping[str, WatchedGroup] = field(default_factory=dict)

    @property
    def now_ms(self) -> int:
        return round(time.time() * 1000) if self.own_time_ms is None else self.own_time_ms

    def take_statuses(self, statuses: Mapping[str, Status | None], sampled_at_ms: Mapping[str, int] = {}) -> None:
        """Updates the groups. A status of None removes its group."""
        groups = dict(self.groups)
        for name, status in statuses.items():
            if status is None:
                groups.pop(name, None)
            else:
                groups[name] = _watched(status, groups.get(name), sampled_at_ms.get(name))
        self.groups = groups

    def age_ms(self, group: WatchedGroup) -> int:
        unchanged_ms = 0 if self.is_recording else round((time.monotonic() - group.advanced_at) * 1000)
        return max(self.now_ms - group.sampled_at_ms, unchanged_ms)

    def is_stale(self, group: WatchedGroup) -> bool:
        return self.age_ms(group) > _STALE_ROUNDS * group.interval_ms + 2000 * REFRESH_SECONDS

    def open_incidents(self) -> list[TrackedIncident]:
        return [each for each in self.incidents.listed() if each.may_be_open(time.time())]

    def silences_of(self, incident: TrackedIncident) -> list[Silence]:
        """Returns the silences and acknowledgements that cover an open incident."""
        if self.silences is None or incident.resolved_ms is not None:
            return []
        in_force = self.silences.in_force(time.time())
        return in_force.silencing(incident.data) + in_force.acknowledging(incident.data, incident.worsened_at_seconds)

    def preview(self, match: Match) -> Preview:
        active = self.silences.active(time.time()) if self.silences else []
        statuses = [each.status for each in self.groups.values()]
        return preview_of(match, (each.data for each in self.open_incidents()), statuses, active)

    def interventions_of(self, incident: TrackedIncident) -> list[Intervention]:
        return interventions_over(self.silences.records(), incident.notices) if self.silences else []


def _watched(status: Status, before: WatchedGroup | None, sampled_at_ms: int | None) -> WatchedGroup:
    time_ms = parse_time_ms(status.time)
    advanced_at = before.advanced_at if before and before.time_ms == time_ms else time.monotonic()
    headroom = before.headroom if before else deque(maxlen=_HEADROOM_POINTS)
    demand, limit = status.capacity.requests_per_second, status.capacity.limit
    if demand is not None and limit and not (headroom and 0 <= time_ms - headroom[-1].time_ms < _HEADROOM_STEP_MS):
        headroom.append(Headroom(time_ms, demand, limit.estimate))
    trend = before.trend if before else deque(maxlen=TREND_MS // _TREND_STEP_MS)
    if trend and time_ms < trend[-1][0]:  # The clock was set back.
        trend.clear()
    if not trend or time_ms - trend[-1][0] >= _TREND_STEP_MS:
        trend.append((time_ms, status.load))
    return WatchedGroup(
        status, group_from(status.group), time_ms, advanced_at, headroom, sampled_at_ms or time_ms, trend
    )
