"""AIPerf's server metrics: a line of JSON for each scrape of each endpoint."""

import re
from collections.abc import Iterator
from itertools import chain, product

import msgspec

from streams.importing.document import Document
from streams.importing.series.intake import Intake, epoch_ms, pod_of_address
from streams.importing.series.selection import CPU_SECONDS, names_of
from streams.importing.series.store import Batch, NamedMetric, Piece

_EXPORT = re.compile(r'\s*\{(?=.*"endpoint_url"\s*:)(?=.*"metrics"\s*:\s*\{\s*(?:\}|"[^"]*"\s*:\s*\[))')
_SUMMARY = re.compile(r'# AIPerf Server Metrics|\{[^{]*"aiperf_version"(?s:.*)"endpoints_configured"')
_GENERATED = names_of("generation_tokens")
# A shorter silence may just be a slower scrape rate, and a longer silence separates two runs.
_LEAST_SILENCE_MS, _MOST_SILENCE_MS = 10_000, 3_600_000


class _Sample(msgspec.Struct):
    labels: dict[str, str] | None = None
    value: float | None = None
    sum: float | None = None
    count: float | None = None
    buckets: dict[str, float] | None = None


class _Scrape(msgspec.Struct):
    endpoint_url: str
    timestamp_ns: float
    metrics: dict[str, list[_Sample]]


def is_export(head: str) -> bool:
    return bool(_EXPORT.match(head))


def is_summary(head: str) -> bool:
    return bool(_SUMMARY.match(head))


def pass_over_summary(document: Document, intake: Intake) -> None:
    intake.problems.append(
        f"{document.name} is AIPerf's summary of a run, and has no scrapes; "
        "give the server_metrics_export.jsonl that AIPerf writes with --server-metrics-formats jsonl"
    )


def read_export(document: Document, intake: Intake) -> None:
    batch, decoder = Batch(document.name, is_raw=True, is_polled=True), msgspec.json.Decoder(_Scrape)
    pieces: dict[object, Piece | None] = {}
    latest: dict[str, tuple[int, dict[Piece, float]]] = {}
    # For each pod that is scraped often enough for a silence to show, the most tokens that it generated in a second.
    fastest: dict[str, float] = {}

    def fill_silence(pod: str, until_ms: int, later: dict[Piece, float]) -> None:
        """Repeats the last scrape during a gap in which no work was done.

        AIPerf omits both unchanged and failed scrapes, and work during the gap shows that they failed.
        """
        since_ms, values = latest.get(pod, (until_ms, {}))
        if pod not in fastest or not _LEAST_SILENCE_MS < until_ms - since_ms < _MOST_SILENCE_MS:
            return
        has_worked = _tokens(later) - _tokens(values) > fastest[pod] * _LEAST_SILENCE_MS / 1000
        # CPU time changes with every scrape, so a pod that reports it has no unchanged scrapes.
        if not has_worked and not any(piece.name in CPU_SECONDS for piece in values):
            intake.assume(f"AIPerf omits scrapes that change nothing, so {pod} is assumed unchanged in its gaps.")
            for time_ms, (piece, value) in product(range(since_ms + 1000, until_ms - 500, 1000), values.items()):
                intake.store.add(piece, time_ms, value)

    for number, line in document.lines():
        try:
            scrape = decoder.decode(line)
            pod, time_ms = pod_of_address(scrape.endpoint_url), epoch_ms(scrape.timestamp_ns)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            intake.refuse_unless_cut_off(document, number, line, error)
            continue
        since_ms, before = latest.get(pod, (0, {}))
        # AIPerf scrapes three times a second, and one scrape a second is enough.
        if time_ms // 1000 == since_ms // 1000:
            continue
        values = {}
        for name, labels, value in _series(scrape, intake):
            if (key := (pod, name, *labels.items())) not in pieces:
                pieces[key] = intake.piece(batch, number, NamedMetric(name, labels | {intake.pod_label: pod}))
            if piece := pieces[key]:
                values[piece] = value
                intake.store.add(piece, time_ms, value)
        fill_silence(pod, time_ms, values)
        latest[pod] = time_ms, values
        if 0 < (gap_ms := time_ms - since_ms) < _LEAST_SILENCE_MS / 2:
            fastest[pod] = max(fastest.get(pod, 0), (_tokens(values) - _tokens(before)) * 1000 / gap_ms)
    for pod in latest:
        fill_silence(pod, max(time_ms for time_ms, _ in latest.values()), {})


def _tokens(values: dict[Piece, float]) -> float:
    return sum(value for piece, value in values.items() if piece.name in _GENERATED)


def _series(scrape: _Scrape, intake: Intake) -> Iterator[tuple[str, dict[str, str], float]]:
    """Yields the wanted series of a scrape. AIPerf names metric families, so a counter's name lacks its `_total`."""
    for family, samples in scrape.metrics.items():
        for sample in samples:
            labels = sample.labels or {}
            parts = ("", sample.value), ("_total", sample.value), ("_sum", sample.sum), ("_count", sample.count)
            buckets = (("_bucket", {**labels, "le": bound}, count) for bound, count in (sample.buckets or {}).items())
            for suffix, own, value in chain(((suffix, labels, value) for suffix, value in parts), buckets):
                if value is not None and family + suffix in intake.selection.names:
                    yield family + suffix, own, value
