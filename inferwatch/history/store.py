"""Incidents, the rounds around them and each group's hours, kept for weeks within a bounded size."""

import logging
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import zstandard

from detectors.fleet import Fleet
from detectors.incidents.findings import group_id
from detectors.samples import GroupKey, Round
from detectors.scales import HOUR_MS, MINUTE_MS
from detectors.window.hours import Hour
from inferwatch.history.database import Database, Layout
from inferwatch.history.recent_rounds import PackedRound, RecentRounds, packed, unpacked
from streams.errors import InputError
from streams.history import KEPT_DAYS, evidence, hours
from streams.notify.notice import Notice
from streams.notify.packing import unpack
from streams.state.folder import StateFolder

log = logging.getLogger(__name__)

_MIB = 2**20
# While the database cannot be written, this many events wait for it, and as many hours. The oldest are given up.
_MOST_UNSAVED = 2_000
SUMMARIES = Layout(
    "history.sqlite",
    """
    CREATE TABLE IF NOT EXISTS incidents (id TEXT PRIMARY KEY, since_ms, detected_ms, last_ms, is_over);
    CREATE INDEX IF NOT EXISTS incidents_by_age ON incidents (last_ms);
    CREATE TABLE IF NOT EXISTS events (incident_id TEXT, sequence, written_at, body, UNIQUE (incident_id, sequence));
    CREATE TRIGGER IF NOT EXISTS with_its_events AFTER DELETE ON incidents
        BEGIN DELETE FROM events WHERE incident_id = old.id; END;
    CREATE TABLE IF NOT EXISTS hours (key PRIMARY KEY, start_ms, body);
    CREATE INDEX IF NOT EXISTS hours_by_age ON hours (start_ms)
    """,
    (
        # The oldest hour goes with its incidents, so that no review takes an hour for one without faults.
        f"DELETE FROM incidents WHERE is_over AND last_ms < (SELECT min(start_ms) FROM hours) + {HOUR_MS}",
        "DELETE FROM hours WHERE start_ms = (SELECT min(start_ms) FROM hours)",
        "DELETE FROM incidents WHERE last_ms = (SELECT min(last_ms) FROM incidents) "
        "AND NOT EXISTS (SELECT 1 FROM hours)",
    ),
    most_bytes_on_disk=256 * _MIB,
    most_bytes_in_memory=64 * _MIB,
)
EVIDENCE = Layout(
    "evidence.sqlite",
    """
    CREATE TABLE IF NOT EXISTS rounds (group_id TEXT, time_ms, parts, UNIQUE (group_id, time_ms));
    CREATE INDEX IF NOT EXISTS rounds_by_age ON rounds (time_ms)
    """,
    ("DELETE FROM rounds WHERE rowid IN (SELECT rowid FROM rounds ORDER BY rowid LIMIT 20)",),
    most_bytes_on_disk=384 * _MIB,
    most_bytes_in_memory=48 * _MIB,
)
_NOTE_INCIDENT = """
    INSERT INTO incidents VALUES (?1, ?2, ?3, ?3, ?4) ON CONFLICT (id) DO UPDATE SET since_ms = min(since_ms, ?2),
    detected_ms = min(detected_ms, ?3), last_ms = max(last_ms, ?3), is_over = iif(?3 < last_ms, is_over, ?4)
"""
_EVENTS = "SELECT body, written_at FROM events WHERE incident_id IN ({}) ORDER BY rowid"


class _SavedIncident(msgspec.Struct):
    """Version 1 of the state folder has a list of these in the file `console`."""

    notices: list[Notice]


class History:
    """The stored incidents, rounds and hours. One thread adds to them, and any thread may read them."""

    def __init__(self, folder: Path | None = None, is_read_only: bool = False) -> None:
        self._summaries = Database(SUMMARIES, folder, is_read_only)
        self._evidence = Database(EVIDENCE, None if is_read_only else folder)
        self._recent = RecentRounds()
        # By group and incident, the spans whose rounds are still to come.
        self._spans_ms: dict[GroupKey, dict[str, range]] = {}
        self._latest_ms = self._hours_saved_at_ms = self._pruned_at_ms = 0
        self._unsaved_events: deque[Notice] = deque(maxlen=_MOST_UNSAVED)
        self._unsaved_hours: deque[Hour] = deque(maxlen=_MOST_UNSAVED)
        # This is called before each round is decoded. It may block, to let a scrape finish first.
        self.give_way: Callable[[], None] = lambda: None

    def close(self) -> None:
        self._summaries.close()
        self._evidence.close()

    def resume(self, folder: StateFolder, known: Collection[Notice]) -> None:
        """Takes over after a restart. A stored incident stays open only if the detectors still have it open."""
        if stored := folder.read("console"):
            try:
                if self._store([notice for each in unpack(stored, 1, list[_SavedIncident]) for notice in each.notices]):
                    folder.delete("console")
            except ValueError as error:
                log.warning("leaving out the incidents that an earlier release saved in %s: %s", folder.path, error)
        self._summaries.write(("UPDATE incidents SET is_over = 1 WHERE NOT is_over", [()]))
        for notice in known:
            self.add_event(notice)

    def add_event(self, notice: Notice) -> None:
        if not self._store([notice]):
            self._unsaved_events.append(notice)
        group, (since_ms, detected_ms) = notice.data.group.key, _times_ms(notice)
        resolved_ms = detected_ms if notice.data.is_resolved else None
        with suppress(InputError, ValueError):  # The write has failed, and has been logged.
            query = "SELECT since_ms, detected_ms FROM incidents WHERE id = ?"
            ((since_ms, detected_ms),) = self._summaries.read(query, notice.id)
        spans_ms = self._spans_ms.setdefault(group, {})
        span_ms = evidence.span_ms(since_ms, detected_ms, resolved_ms)
        if notice.id not in spans_ms:
            self._keep(group, self._recent.within(group, span_ms))
        spans_ms[notice.id] = span_ms

    def add_round(self, round_: Round) -> None:
        self._recent.add(each := packed(round_))
        self._latest_ms = round_.time_ms
        if any(round_.time_ms in span_ms for span_ms in self._spans_ms.get(round_.group, {}).values()):
            self._keep(round_.group, [each])
        if abs(round_.time_ms - self._pruned_at_ms) >= HOUR_MS:
            self._pruned_at_ms = round_.time_ms
            self._prune()

    def add_hours(self, added: Iterable[Hour]) -> None:
        if (finished := list(added)) and not self._store_hours(finished):
            self._unsaved_hours += finished

    def follow(self, fleet: Fleet) -> None:
        """Saves the hours that are under way, and whatever could not be saved before, once a minute."""
        if abs(self._latest_ms - self._hours_saved_at_ms) >= MINUTE_MS:
            self._hours_saved_at_ms = self._latest_ms
            if self._unsaved_events and self._store(list(self._unsaved_events)):
                self._unsaved_events.clear()
            # An hour without its events would read as one without faults.
            if not self._unsaved_events and self._store_hours([*self._unsaved_hours, *fleet.open_hours()]):
                self._unsaved_hours.clear()

    def rounds(
        self, group: GroupKey, since_ms: int, until_ms: int, is_wanted: Callable[[int], bool]
    ) -> Iterator[Round]:
        name, span_ms = group_id(group), range(since_ms, until_ms + 1)
        recent = {each.time_ms: [(each.parts,)] for each in self._recent.within(group, span_ms)}
        query = "SELECT time_ms FROM rounds WHERE group_id = ? AND time_ms BETWEEN ? AND ?"
        stored_ms = (time_ms for (time_ms,) in self._evidence.read(query, name, since_ms, until_ms))
        query = "SELECT parts FROM rounds WHERE group_id = ? AND time_ms = ?"
        for time_ms in filter(is_wanted, sorted({*recent, *stored_ms})):
            self.give_way()
            for (parts,) in recent.get(time_ms) or self._evidence.read(query, name, time_ms):
                with suppress(ValueError, zstandard.ZstdError):  # A damaged round leaves a gap in the charts.
                    yield from unpacked(parts)

    def notices(self, incident_id: str) -> list[Notice]:
        return self._notices("?", incident_id)

    def latest_notices(self, incidents: int) -> list[Notice]:
        return self._notices("SELECT id FROM incidents ORDER BY last_ms DESC LIMIT ?", incidents)

    def events(self, since_ms: int, until_ms: int) -> list[Notice]:
        """All the events of the incidents that overlap this range."""
        overlapping = "SELECT id FROM incidents WHERE since_ms <= ? AND (last_ms >= ? OR NOT is_over)"
        return self._notices(overlapping, until_ms, since_ms)

    def hours(self, since_ms: int, until_ms: int) -> list[Hour]:
        query = "SELECT body FROM hours WHERE start_ms > ? AND start_ms <= ?"
        try:
            return [hours.decode(body) for (body,) in self._summaries.read(query, since_ms - HOUR_MS, until_ms)]
        except ValueError as error:
            raise InputError(f"the history is damaged: {error}") from None

    def _notices(self, incident_ids: str, *values: object) -> list[Notice]:
        try:
            return [Notice(*row) for row in self._summaries.read(_EVENTS.format(incident_ids), *values)]
        except ValueError:
            raise InputError("the history is damaged: it holds an event that is not a finding") from None

    def _store(self, notices: Sequence[Notice]) -> bool:
        incidents = [(each.id, *_times_ms(each), each.data.is_resolved) for each in notices]
        events = [(each.id, each.data.sequence, each.written_at_seconds, each.encoded) for each in notices]
        return self._summaries.write(
            (_NOTE_INCIDENT, incidents), ("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?)", events)
        )

    def _store_hours(self, stored: Sequence[Hour]) -> bool:
        rows = [(hours.key_of(hour), hour.start_ms, hours.encode(hour)) for hour in stored]
        return self._summaries.write(("INSERT OR REPLACE INTO hours VALUES (?, ?, ?)", rows))

    def _keep(self, group: GroupKey, rounds: Iterable[PackedRound]) -> None:
        name = group_id(group)
        kept = (each for each in rounds if evidence.is_kept(each.time_ms, each.interval_ms, each.pods))
        rows = [(name, each.time_ms, each.parts) for each in kept]
        self._evidence.write(("INSERT OR IGNORE INTO rounds VALUES (?, ?, ?)", rows))

    def _prune(self) -> None:
        """Deletes old data.

        Age is counted in watched hours, so that neither a pause nor a wrong clock erases anything.
        """
        self._spans_ms = {
            group: coming
            for group, spans_ms in self._spans_ms.items()
            if (coming := {name: span for name, span in spans_ms.items() if span.stop > self._latest_ms})
        }
        with suppress(InputError):
            query = "SELECT DISTINCT start_ms FROM hours ORDER BY start_ms DESC LIMIT 1 OFFSET ?"
            oldest = self._summaries.read(query, KEPT_DAYS * 24)
            self._evidence.write(("DELETE FROM rounds WHERE time_ms < ?", oldest))
            self._summaries.write(
                ("DELETE FROM hours WHERE start_ms < ?", oldest),
                ("DELETE FROM incidents WHERE is_over AND last_ms < ?", oldest),
            )


def _times_ms(notice: Notice) -> tuple[int, int]:
    """When the incident began, and when this event was decided."""
    return round(notice.data.since.timestamp() * 1000), round(notice.decided_at_seconds * 1000)
