"""Packed rows are stored as they lie in memory. This moves their values if a release has other columns."""

from array import array
from collections.abc import Iterator, Sequence
from math import nan

from detectors.window import periods
from detectors.window.series import OF_ENGINE, OF_POD
from streams.state import schema

PRESENT = schema.Columns(tuple(OF_ENGINE), tuple(OF_POD), periods.COLUMNS, periods.COUNTERS)


def rearrange(group: schema.Group, stored: schema.Columns, wanted: schema.Columns) -> None:
    """Gives the group's rows the wanted columns. A new column has no values, and an unknown one is dropped."""
    for pod in group.window.pods.values():
        for series in (pod.combined, *(engine.series for engine in pod.engines.values())):
            series.rows = _moved(series.rows, len(series.times_ms) // 8, stored.engine, wanted.engine, nan)
        pod.server.rows = _moved(pod.server.rows, len(pod.server.times_ms) // 8, stored.pod, wanted.pod, nan)
        pod.periods.counters = _moved(
            pod.periods.counters, int(pod.periods.engines > 0), stored.counters, wanted.counters, nan
        )
    for period in _periods_in(group):
        period.row = _moved(period.row, 1, stored.period, wanted.period, 0.0)
        given = {name for place, name in enumerate(stored.period) if period.given >> place & 1}
        period.given = sum(1 << place for place, name in enumerate(wanted.period) if name in given)


def _moved(packed: bytes, rows: int, stored: Sequence[str], wanted: Sequence[str], missing: float) -> bytes:
    values, moved = array("d", packed), array("d", [missing]) * (rows * len(wanted))
    for place, name in enumerate(wanted):
        if name in stored:
            moved[place :: len(wanted)] = values[stored.index(name) :: len(stored)]
    return moved.tobytes()


def _periods_in(group: schema.Group) -> Iterator[schema.Period]:
    for pod in group.window.pods.values():
        yield from pod.periods.kept
    for revision in group.window.revisions.known.values():
        for served in (*revision.served, *revision.settled):
            yield from served.pods.values()
    service = group.baselines.service
    yield from filter(None, (service.recent, service.saturation and service.saturation.served))
