"""Keeps the console's state current from detectors in this process: those of `watch`, the demo or a replay."""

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
from inferwatch.console.incidents import MAX_CLOSED
from inferwatch.console.store import ConsoleStore
from inferwatch.history.store import History
from streams.detect.status_records import StatusRecords
from streams.errors import InputError
from streams.kafka.statuses import REFRESH_SECONDS, decode_status
from streams.notify.notice import Notice
from streams.notify.silence_store import Silences
from streams.telemetry import Telemetry

log = logging.getLogger(__name__)

_STATUS_SHARE_OF_TIME = 0.05
# Beside a busy thread each step of a scrape waits for the interpreter, and with more pods than this some time out.
_CROWDED_PODS = 50
_QUIET_SHARE_OF_INTERVAL = 0.9


class LocalFeed:
    def __init__(
        self,
        config: Config,
        source: str,
        silences: Silences | None,
        telemetry: Telemetry,
        history: History | None = None,
    ) -> None:
        self.history, self._records = history or History(), StatusRecords(telemetry)
        self.history.give_way = self._give_way
        self.store = ConsoleStore(config, source, self.history, silences)
        self._statuses_due_at = 0.0
        self._quiet_until_seconds, self._interval_seconds, self._round_ended = math.inf, 0.0, threading.Condition()

    def take_round(self, round_: Round) -> None:
        self.history.add_round(round_)

    def take_headroom(self, group: GroupDetector) -> None:
        """Takes a group's status at the end of each period.

        A replay is too fast for `take_fleet` to see every period.
        """
        if group.window.closes_period:
            status = status_or_failure(group, self.store.config.rules)
            self.store.take_statuses({status.id: status})

    def take_event(self, encoded: bytes) -> None:
        self.store.incidents.take(notice := Notice(encoded, time.time()), math.inf)
        self.history.add_event(notice)

    def take_fleet(self, fleet: Fleet) -> None:
        """Refreshes every group's status. This happens less often for a huge fleet."""
        self.history.follow(fleet)
        if (started := time.monotonic()) < self._statuses_due_at:
            return
        records = self._records.take(fleet).items()
        self.store.take_statuses({key.decode(): decode_status(value) if value else None for key, value in records})
        self._statuses_due_at = started + min(REFRESH_SECONDS, (time.monotonic() - started) / _STATUS_SHARE_OF_TIME)

    def end_interval(self, rounds: Sequence[Round]) -> None:
        """Stores an interval's rounds, and lets costly work run until the next scrape is near."""
        for round_ in rounds:
            self.take_round(round_)
        with self._round_ended:
            self._quiet_until_seconds = math.inf
            if sum(len(each.pods) for each in rounds) > _CROWDED_PODS:
                self._interval_seconds = interval = rounds[0].interval_ms / 1000
                self._quiet_until_seconds = (time.time() // interval + _QUIET_SHARE_OF_INTERVAL) * interval
            self._round_ended.notify_all()

    def resume(self, known: Iterable[Notice]) -> None:
        """Loads the stored incidents. An incident stays open only if the detectors still have it open."""
        try:
            for notice in self.history.latest_notices(MAX_CLOSED):
                self.store.incidents.take(notice, -math.inf)
        except InputError as error:
            log.warning("the console starts without its saved incidents: %s", error)
        for notice in known:
            self.store.incidents.take(notice, math.inf)

    def _give_way(self) -> None:
        with self._round_ended:
            # Rounds that have stopped need no room.
            if 0 <= time.time() - self._quiet_until_seconds < 2 * self._interval_seconds:
                self._round_ended.wait(2 * self._interval_seconds)
