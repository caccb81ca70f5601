"""What a partition has yet to write to the history and evidence topics.

It is part of the checkpoint until Kafka has acknowledged it, so a crash loses none of it and no finding waits for it.
"""

import logging
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from detectors.fleet import Fleet
from detectors.incidents.findings import Finding
from detectors.samples import GroupKey, Round
from detectors.scales import HOUR_MS, MINUTE_MS
from detectors.window.hours import Hour
from streams.history.evidence import span_ms
from streams.state.checkpoint import Span, Unwritten

log = logging.getLogger(__name__)

# These bound a checkpoint's growth while the topics cannot be written. The oldest are given up first.
MOST_HOURS = MOST_SPANS = 2_000
BLOCK_MS = 5 * MINUTE_MS
# A new incident's span starts at most 45 minutes ago.
_MARKED_MS = HOUR_MS
# How often the unfinished hours are written, and the newest samples of open incidents are copied.
_REFRESH_SECONDS = 120


class Block(NamedTuple):
    """A few minutes of a group's rounds that are to be copied."""

    group: GroupKey
    times_ms: range
    pods: int
    # None of its records comes before this offset.
    from_offset: int


class _TimeOffset(NamedTuple):
    time_ms: int
    offset: int


class HistoryRecords:
    def __init__(self, unwritten: Unwritten, fleet: Fleet) -> None:
        self.unwritten, self._fleet = unwritten, fleet
        self._hours_due_at = self._spans_due_at = -math.inf
        # A rehearsal's records cannot be found by their time, as they were all written at once.
        self._marks: dict[GroupKey, list[_TimeOffset]] = {}
        # Each group's latest unbroken stretch of evidence, which its next incident need not copy again.
        self._copied: dict[GroupKey, range] = {}
        self._lost_hours = 0

    def refresh_all(self) -> None:
        """Makes the unfinished hours and the newest samples due now, as at the end of a backlog or a rehearsal."""
        self._hours_due_at = self._spans_due_at = -math.inf

    def note_round(self, round_: Round, offset: int) -> None:
        if (marks := self._marks.get(round_.group)) is None:
            self._forget_groups_that_are_gone()
            marks = self._marks[round_.group] = []
        if marks and round_.time_ms < marks[-1].time_ms:  # The scraper's clock was set back.
            marks.clear()
            self._copied.pop(round_.group, None)
        if not marks or round_.time_ms - marks[-1].time_ms >= BLOCK_MS:
            marks.append(_TimeOffset(round_.time_ms, offset))
            pending_ms = (span.next_ms for span in self._spans_of(round_.group))
            needed_ms = min([round_.time_ms - _MARKED_MS, *pending_ms])
            while len(marks) > MOST_SPANS or (len(marks) > 1 and marks[1].time_ms < needed_ms):
                del marks[0]

    def forget_offsets(self) -> None:
        self._marks.clear()

    def note_hours(self, finished: Sequence[Hour]) -> None:
        hours = self.unwritten.hours
        hours += finished
        while len(hours) > MOST_HOURS:
            del hours[0]
            self._lost_hours += 1
            if self._lost_hours.bit_count() == 1:  # Only the 1st, 2nd, 4th, 8th and so on are logged.
                log.warning("dropped %d hourly summaries that could not be written", self._lost_hours)

    def note_written(self, written: Iterable[Hour]) -> None:
        identities = set(map(id, written))
        self.unwritten.hours = [hour for hour in self.unwritten.hours if id(hour) not in identities]

    def note_finding(self, finding: Finding) -> None:
        """Makes the samples that led to an event due to be copied at once."""
        spans, time_ms = self.unwritten.spans, finding.time_ms
        if finding.status == "firing":
            whole_ms, group = span_ms(finding.since_ms, time_ms, None), self._fleet.groups.get(finding.group)
            pods = len(group.window.pods) if group else 1
            spans[finding.incident_id] = Span(finding.group, pods, whole_ms.start, whole_ms.start, whole_ms.stop)
            if len(spans) > MOST_SPANS:
                del spans[next(iter(spans))]
        if span := spans.get(finding.incident_id):
            if finding.status == "resolved":
                span.stop_ms = min(span.stop_ms, span_ms(time_ms, time_ms, time_ms).stop)
            self._make_due(span)

    def take_unfinished_hours(self, now_seconds: float) -> list[Hour]:
        """Returns every unfinished hour when they are due, because a reader looks only at the latest records."""
        if now_seconds < self._hours_due_at or not (hours := self._fleet.open_hours()):
            return []
        self._hours_due_at = now_seconds + _REFRESH_SECONDS
        return hours

    def due_blocks(self, now_seconds: float) -> list[Block]:
        """Returns the oldest due block, and the blocks of other groups that one pass over the samples will find."""
        blocks: dict[GroupKey, Block] = {}
        if now_seconds >= self._spans_due_at:
            self._spans_due_at = now_seconds + _REFRESH_SECONDS
            for span in self.unwritten.spans.values():
                self._make_due(span)
        self._pass_over_what_is_copied()
        due = [span for span in self.unwritten.spans.values() if span.next_ms < span.due_ms]
        due.sort(key=lambda span: span.next_ms)
        for span in due:
            if span.group not in blocks and span.next_ms < due[0].next_ms + BLOCK_MS:
                stop_ms = min(span.next_ms + BLOCK_MS, span.due_ms, span.stop_ms)
                if (copied := self._copied.get(span.group)) and span.next_ms < copied.start:
                    stop_ms = min(stop_ms, copied.start)
                marks = self._marks.get(span.group, ())
                offset = max((mark.offset for mark in marks if mark.time_ms < span.next_ms), default=0)
                blocks[span.group] = Block(span.group, range(span.next_ms, stop_ms), span.pods, offset)
        return list(blocks.values())

    def note_copied(self, block: Block) -> None:
        times_ms = block.times_ms
        for span in self._spans_of(block.group):
            if span.next_ms in times_ms:
                span.next_ms = times_ms.stop
        known = self._copied.get(block.group)
        if known is None or times_ms.start > known.stop:
            self._copied[block.group] = times_ms
        elif times_ms.stop >= known.start:
            self._copied[block.group] = range(min(known.start, times_ms.start), max(known.stop, times_ms.stop))

    def _forget_groups_that_are_gone(self) -> None:
        for known in (self._marks, self._copied):
            for key in known.keys() - self._fleet.groups.keys():
                del known[key]

    def _pass_over_what_is_copied(self) -> None:
        for key, span in list(self.unwritten.spans.items()):
            if (copied := self._copied.get(span.group)) and span.next_ms in copied:
                span.next_ms = copied.stop
            if span.next_ms >= span.stop_ms:
                del self.unwritten.spans[key]

    def _make_due(self, span: Span) -> None:
        """Makes the span due up to the last judged round. Later rounds may still be in a scraper's buffer."""
        group = self._fleet.groups.get(span.group)
        span.due_ms = max(span.due_ms, group.admission.time_ms + 1) if group else span.stop_ms

    def _spans_of(self, group: GroupKey) -> list[Span]:
        return [span for span in self.unwritten.spans.values() if span.group == group]
