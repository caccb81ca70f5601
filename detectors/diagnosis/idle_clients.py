"""Clients that gather on a pod whose engines read idle. Only its API server shows them."""

from bisect import bisect_left
from itertools import pairwise
from typing import NamedTuple

from detectors.scales import MOST, SEVERAL
from detectors.stats.noise import FEW_EVENTS
from detectors.window.group import Window
from detectors.window.pod import PodHistory
from detectors.window.series import known

# Clients pile up over three scrapes, or at a long interval over two. A pool of connections opens in one.
_LONG_INTERVAL_MS = 15_000
_SPAN_MS = 120_000  # Over a longer time, any pool grows a little.


class PileUp(NamedTuple):
    since_ms: int
    connected: float
    gave_up: float
    is_established: bool
    # A pool grows on a timer, whereas requests come unevenly.
    is_regular: bool
    # Whether enough have come, and over several scrapes, for a short freeze.
    is_gathering: bool = False

    @property
    def has_lost_clients(self) -> bool:
        return self.gave_up >= SEVERAL


def find_pile_up(window: Window, pod: PodHistory) -> PileUp | None:
    server = pod.server
    start = bisect_left(server.times_ms, _idle_since_ms(window, pod))
    files, closed = server.since("open_files", start), server.since("http_requests", start)
    if not files or (files.count(files[0]) == len(files) and closed[0] == closed[-1]):
        return None
    # The count of closed requests has no series before the first.
    fewest_files, first_closed = min(known(files), default=0.0), closed[0] or 0.0
    connected = [0.0 if count is None else count - fewest_files for count in files]
    gave_up = [max(0.0, (count or 0.0) - first_closed) for count in closed]
    arrived = [sum(pair) for pair in zip(connected, gave_up, strict=True)]
    # The pile begins after the last reading that showed no client at all.
    base = max((index for index, count in enumerate(arrived) if count == 0), default=0)
    steps = [after - before for before, after in pairwise(arrived[base:])]
    rises, falls = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
    if not rises:
        return None
    has_lost_clients = gave_up[-1] >= SEVERAL
    needed_rises = SEVERAL - 1 if window.interval_ms >= _LONG_INTERVAL_MS or has_lost_clients else SEVERAL
    # Connections that come and go, or have stopped coming, are not waiting for anything.
    is_growing = arrived[-1] > max(arrived[:-1]) and rises > SEVERAL * falls
    # The first and the last step of a rise may cover only a part of their interval.
    last = max(index for index, step in enumerate(steps) if step > 0)
    return PileUp(
        server.times_ms[start + base + 1],
        connected[-1],
        gave_up[-1],
        arrived[-1] >= FEW_EVENTS and rises >= needed_rises and (is_growing or has_lost_clients),
        max(steps) - min(steps[1:last], default=max(steps)) <= 1,
        connected[-1] >= SEVERAL and rises > 1 and not falls,
    )


def were_let_in(pod: PodHistory, clients: float) -> bool:
    """Whether the clients that had gathered went into the engine as it resumed. A pool's connections stay spare."""
    spare = known(pod.spare_files(slice(-2, None)))
    return bool(spare) and spare[0] - spare[-1] >= MOST * clients


def _idle_since_ms(window: Window, pod: PodHistory) -> int:
    """Returns the first time, within the span, after which no engine did or held anything."""
    since_ms = window.now_ms - max(_SPAN_MS, SEVERAL * window.interval_ms)
    for engine in pod.engines.values():
        since_ms = max(since_ms, engine.progressed_at_ms or 0, engine.busy_at_ms + 1)
    if all(engine.has_answered_probe for engine in pod.engines.values()):
        # Those who had connected by then were not waiting.
        since_ms = max(since_ms, min(engine.probing.proved_at_ms for engine in pod.engines.values() if engine.probing))
    return since_ms
