"""Caches the charts that people are looking at. Viewers share them, and a page never waits long for them."""

import asyncio
import logging
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import NamedTuple

from inferwatch.console.chart_data import GroupChartData, IncidentChartData
from inferwatch.console.incidents import TrackedIncident
from inferwatch.console.job_queue import BusyError, JobQueue
from inferwatch.console.store import ConsoleStore, WatchedGroup
from inferwatch.report.charts import ChartSet
from streams.errors import InputError

log = logging.getLogger(__name__)

_WAIT_SECONDS, _FIRST_WAIT_SECONDS = 0.5, 2.0
_FRESH_SECONDS, _OUTDATED_SECONDS = 4, 90
# Charts that are slow to make are made less often.
_MOST_SHARE_OF_TIME = 0.1
_MAX_CACHED, _MAX_CHART_DATA, _MAX_PODS_READ = 64, 16, 6_000


class CachedCharts(NamedTuple):
    charts: ChartSet | None
    problem: str | None
    # These times are on the monotonic clock.
    made_at: float
    fresh_until: float


class ChartCache:
    def __init__(self, store: ConsoleStore) -> None:
        self._store, self._queue = store, JobQueue(most_jobs=8)
        self._cached: dict[Hashable, CachedCharts] = {}
        # Only the queue's running job uses these, so they need no lock.
        self._chart_data: dict[Hashable, GroupChartData | IncidentChartData] = {}

    async def of_group(self, watched: WatchedGroup, length_ms: int, named_pods: tuple[str, ...]) -> CachedCharts | None:
        def draw() -> ChartSet | None:
            data = self._chart_data.pop(key := (watched.status.id, length_ms), None)
            if not (isinstance(data, GroupChartData) and data.is_good_for(watched)):
                data = GroupChartData(self._store, watched, length_ms)
            self._keep(key, data)
            return data.charts(watched, named_pods)

        return await self._get((watched.status.id, length_ms, named_pods), draw)

    async def of_incident(self, incident: TrackedIncident) -> CachedCharts | None:
        def draw() -> ChartSet | None:
            data = self._chart_data.pop(incident.id, None)
            if not (isinstance(data, IncidentChartData) and data.is_good_for(incident)):
                data = IncidentChartData(self._store, incident)
            self._keep(incident.id, data)
            return data.charts()

        return await self._get(incident.id, draw)

    async def _get(self, key: Hashable, draw: Callable[[], ChartSet | None]) -> CachedCharts | None:
        """Returns the cached charts, and redraws them if they are old. Returns None while the first are being drawn."""
        if (known := self._current(key)) is None or time.monotonic() > known.fresh_until:
            with suppress(BusyError):
                job = self._queue.start(key, lambda: self._make(key, draw))
                await asyncio.wait([job], timeout=_WAIT_SECONDS if known else _FIRST_WAIT_SECONDS)
        return self._current(key)

    def _current(self, key: Hashable) -> CachedCharts | None:
        known = self._cached.get(key)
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
        others = [item for item in self._cached.items() if item[0] != key][1 - _MAX_CACHED :]
        self._cached = dict([*others, (key, CachedCharts(charts, problem, time.monotonic(), fresh_until))])

    def _keep(self, key: Hashable, data: GroupChartData | IncidentChartData) -> None:
        self._chart_data[key] = data
        while len(self._chart_data) > _MAX_CHART_DATA or (
            len(self._chart_data) > 1 and sum(each.pods for each in self._chart_data.values()) > _MAX_PODS_READ
        ):
            del self._chart_data[next(iter(self._chart_data))]
