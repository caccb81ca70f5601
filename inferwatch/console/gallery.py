"""Caches the charts that people are looking at. Viewers share them, and a page never waits long for them."""

import asyncio
import logging
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import NamedTuple

from inferwatch.console.board import Board, Watched
from inferwatch.console.lanes import BusyError, Lane
from inferwatch.console.readings import GroupReading, IncidentReading
from inferwatch.console.stories import Story
from inferwatch.report.charts import ChartSet
from streams.errors import InputError

log = logging.getLogger(__name__)

_WAIT_SECONDS, _FIRST_WAIT_SECONDS = 0.5, 2.0
_FRESH_SECONDS, _OUTDATED_SECONDS = 4, 90
# Charts that are slow to make are made less often.
_MOST_SHARE_OF_TIME = 0.1
_MAX_DRAWINGS, _MAX_READINGS, _MAX_PODS_READ = 64, 16, 6_000


class Drawing(NamedTuple):
    charts: ChartSet | None
    problem: str | None
    # These times are on the monotonic clock.
    made_at: float
    fresh_until: float


class Gallery:
    def __init__(self, board: Board) -> None:
        self._board, self._lane = board, Lane(most_jobs=8)
        self._drawings: dict[Hashable, Drawing] = {}
        # Only the queue's running job uses these, so they need no lock.
        self._readings: dict[Hashable, GroupReading | IncidentReading] = {}

    async def of_group(self, watched: Watched, length_ms: int, named_pods: tuple[str, ...]) -> Drawing | None:
        def draw() -> ChartSet | None:
            reading = self._readings.pop(key := (watched.status.id, length_ms), None)
            if not (isinstance(reading, GroupReading) and reading.is_good_for(watched)):
                reading = GroupReading(self._board, watched, length_ms)
            self._keep(key, reading)
            return reading.charts(watched, named_pods)

        return await self._get((watched.status.id, length_ms, named_pods), draw)

    async def of_incident(self, story: Story) -> Drawing | None:
        def draw() -> ChartSet | None:
            reading = self._readings.pop(story.id, None)
            if not (isinstance(reading, IncidentReading) and reading.is_good_for(story)):
                reading = IncidentReading(self._board, story)
            self._keep(story.id, reading)
            return reading.charts()

        return await self._get(story.id, draw)

    async def _get(self, key: Hashable, draw: Callable[[], ChartSet | None]) -> Drawing | None:
        """Returns the cached charts, and redraws them if they are old. Returns None while the first are being drawn."""
        if (known := self._current(key)) is None or time.monotonic() > known.fresh_until:
            with suppress(BusyError):
                job = self._lane.start(key, lambda: self._make(key, draw))
                await asyncio.wait([job], timeout=_WAIT_SECONDS if known else _FIRST_WAIT_SECONDS)
        return self._current(key)

    def _current(self, key: Hashable) -> Drawing | None:
        known = self._drawings.get(key)
        return known if known and time.monotonic() - known.made_at < _OUTDATED_SECONDS else None

    def _make(self, key: Hashable, draw: Callable[[], ChartSet | None]) -> None:
        began_at, charts, problem = time.thread_time(), None, None
        try:
            charts = draw()
        except InputError as error:
            problem = str(error)
        except Exception:
            log.exception("cannot draw the charts of %s", key)
            problem = "the console's log has the error"
        rest_seconds = (time.thread_time() - began_at) / _MOST_SHARE_OF_TIME
        fresh_until = time.monotonic() + min(max(_FRESH_SECONDS, rest_seconds), _OUTDATED_SECONDS / 3)
        others = [item for item in self._drawings.items() if item[0] != key][1 - _MAX_DRAWINGS :]
        self._drawings = dict([*others, (key, Drawing(charts, problem, time.monotonic(), fresh_until))])

    def _keep(self, key: Hashable, reading: GroupReading | IncidentReading) -> None:
        self._readings[key] = reading
        while len(self._readings) > _MAX_READINGS or (
            len(self._readings) > 1 and sum(each.pods for each in self._readings.values()) > _MAX_PODS_READ
        ):
            del self._readings[next(iter(self._readings))]
