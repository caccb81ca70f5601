"""Plays the timeline, a chunk at a time, through the code that reads a running Prometheus."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import itemgetter

from detectors.incidents.findings import rfc3339
from detectors.samples import INFRASTRUCTURE, Round, Scraper, TargetKind
from streams.errors import InputError
from streams.importing.document import ImportContext
from streams.importing.series.intake import listed
from streams.importing.series.selection import OF_PODS
from streams.importing.series.store import Labels, Row, Store
from streams.importing.series.targets import pod_of
from streams.prometheus.attribution import Attribution
from streams.prometheus.client import StoredSeries
from streams.prometheus.history import is_gap
from streams.prometheus.playback import Playback
from streams.prometheus.queries import RECALL_MS, Chunk
from streams.scraping.targets import MAX_INTERVAL_SECONDS

SAVED_SERIES = Scraper("series", "0")
_CHUNK_SAMPLES = 100_000
# The last scrape is due in a round up to an interval later, and its group's may be slower still.
_TAIL_MS = 2 * MAX_INTERVAL_SECONDS * 1000


def play(
    store: Store, series: list[tuple[str, Labels]], kinds: Mapping[str, TargetKind], importing: ImportContext
) -> Iterator[Round]:
    last_ms, gaps = None, []
    for round_ in _rounds(store, series, kinds, importing):
        if round_.pods and round_.group.role != INFRASTRUCTURE:
            if last_ms and is_gap(round_.time_ms - last_ms, round_.interval_ms):
                gaps.append(f"from {rfc3339(last_ms)} to {rfc3339(round_.time_ms)}")
            last_ms = round_.time_ms
        yield round_
    if last_ms is None:
        raise InputError(
            f"{listed(piece.batch.file for piece in store.pieces)}: no model server has two samples within "
            f"{MAX_INTERVAL_SECONDS} s of each other; export a range of time, at the scrape interval"
        )
    if gaps:
        importing.assume(f"The series have no samples of any model server {listed(gaps)}, so nothing was checked then.")


def _rounds(
    store: Store, series: list[tuple[str, Labels]], kinds: Mapping[str, TargetKind], importing: ImportContext
) -> Iterator[Round]:
    settings = importing.prometheus
    marks = [StoredSeries(name, labels, []) for name, labels in series if name in kinds]
    ups = [number for number, (name, _) in enumerate(series) if name == "up"]
    pods = [pod_of(labels, settings.pod_labels) if name in OF_PODS else None for name, labels in series]
    if not ups:
        importing.assume("There is no `up` series, so a pod that dies looks like one that was removed.")
        importing.blind_rules.update(dict.fromkeys(("target_down", "telemetry_gap"), "there is no `up` series"))

    def attribution() -> Attribution:
        """Returns an attribution that already knows every target, since a target that is down has only its `up`."""
        found = Attribution(settings.pod_labels, importing.groups, kinds)
        found.instants(Chunk(marks, [StoredSeries(*series[number], []) for number in ups], []))
        return found

    playback, is_fresh = Playback(importing.groups, importing.reader, SAVED_SERIES, attribution()), True
    for rows, is_continued in _chunks(store.timeline()):
        if is_fresh:
            playback.restart(attribution(), rows[0][0] - 1, 0)
        samples: dict[int, list[tuple[int, str]]] = defaultdict(list, {number: [] for number in ups})
        intervals_ms = {}
        for time_ms, number, value, interval_ms in rows:
            samples[number].append((time_ms, repr(value).removesuffix(".0")))
            intervals_ms[pods[number], time_ms] = interval_ms
        stored = [StoredSeries(*series[number], samples[number]) for number in sorted(samples)]
        of_targets = [each for each in stored if each.name == "up"]
        # The user's matchers may exclude a neighbour's engine series but not its `up`.
        neighbours = [] if settings.match else [each for each in of_targets if each.samples]
        chunk = Chunk([each for each in stored if each.name != "up"], of_targets, neighbours)
        events = playback.attribution.instants(chunk)
        # A recording rule's samples come between the scrapes that `up` marks, and are not scrapes themselves.
        ruled = {feed for _, feed, instant in events if instant.is_up and not instant.shows_kind}
        for time_ms, feed, instant in events:
            instant.interval_ms = intervals_ms.get((feed.pod.name, time_ms)) or None
            # The export of `up` may cover another range than the rest.
            if instant.shows_kind and instant.is_up is None and (instant.interval_ms or feed not in ruled):
                instant.is_up = True
        yield from playback.play(events, rows[-1][0] + (0 if is_continued else _TAIL_MS))
        is_fresh = not is_continued


def _chunks(timeline: Iterator[Row]) -> Iterator[tuple[list[Row], bool]]:
    """Yields chunks of rows, each with whether another follows soon. A chunk never splits the samples of one time."""
    rows: list[Row] = []
    for time_ms, alike in groupby(timeline, key=itemgetter(0)):
        is_soon = not rows or time_ms - rows[-1][0] <= RECALL_MS
        if not is_soon or len(rows) >= _CHUNK_SAMPLES:
            yield rows, is_soon
            rows = []
        rows += alike
    if rows:
        yield rows, False
