"""Feeds a board from detectors in this process: those of `watch`, of the demo, or of a replay."""

import logging
import math
import threading
import time
from collections.abc import Iterable, Sequence

from detectors.fleet import Fleet
from detectors.group import GroupDetector
from detectors.samples import Round
from detectors.unjudged import status_or_failure
from inferwatch.config import Config
from inferwatch.console.board import Board
from inferwatch.console.round_log import RoundLog
from inferwatch.console.spans import case_span_ms
from inferwatch.console.stories import Story
from streams.detect.status_records import StatusRecords
from streams.kafka.statuses import REFRESH_SECONDS, decode_status
from streams.notify.notice import Notice
from streams.notify.packing import pack, unpack
from streams.notify.silences import Silences
from streams.state.folder import StateFolder
from streams.telemetry import Telemetry

log = logging.getLogger(__name__)

_STATE_NAME, _STATE_VERSION, _SAVED_STORIES = "console", 1, 300
_STATUS_SHARE_OF_TIME = 0.05
# Beside a busy thread each step of a scrape waits for the interpreter, and with more pods than this some time out.
_CROWDED_PODS = 50
_QUIET_SHARE_OF_INTERVAL = 0.9


class LocalFeed:
    def __init__(self, config: Config, source: str, silences: Silences | None, telemetry: Telemetry) -> None:
        self._log, self._records = RoundLog(self._give_way), StatusRecords(telemetry)
        self.board = Board(config, source, self._log, silences)
        self._statuses_due_at = self._saved_changes = 0.0
        self._quiet_until_seconds, self._interval_seconds, self._round_ended = math.inf, 0.0, threading.Condition()

    def take_round(self, round_: Round) -> None:
        self._log.add(round_)

    def take_headroom(self, group: GroupDetector) -> None:
        """In a replay, which is too quick for `take_fleet` to see each period."""
        if group.window.closes_period:
            status = status_or_failure(group, self.board.config.rules)
            self.board.take_statuses({status.id: status})

    def take_event(self, encoded: bytes) -> None:
        story = self.board.stories.take(Notice(encoded, time.time()), math.inf)
        self._log.keep(story.id, story.group, case_span_ms(story))

    def take_fleet(self, fleet: Fleet) -> None:
        """A huge fleet's statuses are made less often."""
        if (started := time.monotonic()) < self._statuses_due_at:
            return
        records = self._records.take(fleet).items()
        self.board.take_statuses({key.decode(): decode_status(value) if value else None for key, value in records})
        self._statuses_due_at = started + min(REFRESH_SECONDS, (time.monotonic() - started) / _STATUS_SHARE_OF_TIME)

    def end_interval(self, rounds: Sequence[Round]) -> None:
        """Takes its rounds, and lets the costly work go on until the next scrape is near."""
        for round_ in rounds:
            self.take_round(round_)
        with self._round_ended:
            self._quiet_until_seconds = math.inf
            if sum(len(each.pods) for each in rounds) > _CROWDED_PODS:
                self._interval_seconds = interval = rounds[0].interval_ms / 1000
                self._quiet_until_seconds = (time.time() // interval + _QUIET_SHARE_OF_INTERVAL) * interval
            self._round_ended.notify_all()

    def resume(self, folder: StateFolder, known_events: Iterable[bytes]) -> None:
        """What was open stays so only if the detectors have kept it too."""
        stored = folder.read(_STATE_NAME)
        try:
            stories = unpack(stored, _STATE_VERSION, list[Story]) if stored else []
        except ValueError as error:
            log.warning("the console starts without its saved incidents: %s", error)
            stories = []
        for story in stories:
            self.board.stories.put(story)
            self.board.stories.doubt(story.id)
        for encoded in known_events:
            self.take_event(encoded)

    def save(self, folder: StateFolder) -> None:
        stories = self.board.stories
        if self._saved_changes != stories.changes:
            self._saved_changes = stories.changes
            folder.write(_STATE_NAME, pack(stories.listed()[-_SAVED_STORIES:], _STATE_VERSION))

    def _give_way(self) -> None:
        with self._round_ended:
            # Rounds that have stopped need no room.
            if 0 <= time.time() - self._quiet_until_seconds < 2 * self._interval_seconds:
                self._round_ended.wait(2 * self._interval_seconds)
