"""Forms rounds from scrapes that have only their own timestamps, in one pass and bounded memory."""

import heapq
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, count, pairwise
from statistics import median, median_low

from detectors.samples import Round, Scraper
from streams.errors import InputError
from streams.recordings.raw import TimedScrape
from streams.scraping.grouping import GroupLabels, PodId, RoundBuilder, Scrape
from streams.scraping.problem_log import ProblemLog

log = logging.getLogger(__name__)

RECORDING = Scraper("recording", "0")
_DEFAULT_INTERVAL_MS = 5_000
_SCRAPES_TO_INFER_FROM = 12
_MAX_LOOKAHEAD = 50_000
_REORDER_ROUNDS = 3
_JUMP_MS = 60_000


def form_rounds(scrapes: Iterable[TimedScrape], labels: GroupLabels) -> Iterator[Round]:
    remaining = iter(scrapes)
    head, interval_ms = _infer_interval(remaining)
    builder, problems = RoundBuilder(labels, RECORDING, interval_ms), ProblemLog(labels)
    time_ms, sequence = 0, 0
    # Rounds are put on whole seconds, and `offset_ms` is how far the recording's clock is from those.
    offset_ms: float | None = None
    for batch in _batches(_in_order(head, remaining, interval_ms), interval_ms, builder):
        first_ms = batch[0].time_ms
        steps = 0 if offset_ms is None else round((first_ms - offset_ms - time_ms) / interval_ms)
        time_ms += steps * interval_ms
        if offset_ms is None or steps < 1 or abs(first_ms - offset_ms - time_ms) > interval_ms / 4:
            unit_ms = 1000 if interval_ms >= 4000 or offset_ms is None else 1
            time_ms = int(first_ms // unit_ms * unit_ms)
            offset_ms = first_ms - time_ms
        sequence += max(1, steps)
        found = []
        for scrape in batch:
            if scrape.result is None:
                builder.remove(builder.pod_id(scrape.pod, scrape.labels), scrape.is_retired)
            else:
                found.append(
                    Scrape(scrape.pod, scrape.labels, scrape.result, scrape.kind, scrape.listing, scrape.probes)
                )
        problems.note(found)
        yield from builder.build(time_ms, sequence, found)


def tidied(scrapes: Iterator[TimedScrape]) -> Iterator[TimedScrape]:
    """Sorts one file's scrapes, so that a bad timestamp cannot block a merge."""
    head, interval_ms = _infer_interval(scrapes)
    return _in_order(head, scrapes, interval_ms)


def _infer_interval(scrapes: Iterator[TimedScrape]) -> tuple[list[TimedScrape], int]:
    """Returns the scrapes that were read to infer the scrape interval, and that interval."""
    head: list[TimedScrape] = []
    times: dict[object, set[float]] = defaultdict(set)
    for scrape in scrapes:
        head.append(scrape)
        of_pod = times[scrape.pod, *sorted(scrape.labels.items())]
        of_pod.add(scrape.time_ms)
        if len(of_pod) >= _SCRAPES_TO_INFER_FROM or len(head) >= _MAX_LOOKAHEAD:
            break
    gaps = [after - before for of_pod in times.values() for before, after in pairwise(sorted(of_pod))]
    gap_ms = median(gaps) if gaps else _DEFAULT_INTERVAL_MS
    whole_ms = round(gap_ms / 1000) * 1000
    interval_ms = whole_ms if abs(whole_ms - gap_ms) <= 0.1 * gap_ms else round(gap_ms)
    return head, min(max(interval_ms, 10), 3_600_000)


def _in_order(head: list[TimedScrape], rest: Iterable[TimedScrape], interval_ms: int) -> Iterator[TimedScrape]:
    """Sorts scrapes that are slightly out of order. It drops stray timestamps, and follows a clock that has jumped."""
    jump_ms, slack_ms = max(_JUMP_MS, 4 * interval_ms), _REORDER_ROUNDS * interval_ms
    heap: list[tuple[float, int, TimedScrape]] = []
    strays: list[TimedScrape] = []
    order, late = count(), 0
    newest_ms = median_low([scrape.time_ms for scrape in head[:3]] or [0.0])
    pods: set[str] = set()
    if _is_reversed(head):
        raise InputError(f"{head[0].place}: the newest scrapes come first; sort the file by ts")
    for scrape in chain(head, rest):
        if abs(scrape.time_ms - newest_ms) > jump_ms:
            if strays and abs(scrape.time_ms - strays[0].time_ms) > jump_ms:
                _drop(strays)
            strays.append(scrape)
            if abs(scrape.time_ms - strays[0].time_ms) < interval_ms / 2 and len(strays) < _MAX_LOOKAHEAD:
                continue
            if scrape.time_ms < newest_ms:
                if pods and pods.isdisjoint(stray.pod for stray in strays):
                    raise InputError(
                        f"{strays[0].place}: time goes back, for another pod; "
                        "sort the file by ts, or give each pod's file by itself"
                    )
                log.warning("%s: time goes back by %.0f s", strays[0].place, (newest_ms - scrape.time_ms) / 1000)
            yield from (entry[2] for entry in sorted(heap))
            heap = sorted((stray.time_ms, next(order), stray) for stray in strays)
            newest_ms, strays = heap[-1][0], []
            continue
        _drop(strays)
        if scrape.time_ms < newest_ms - slack_ms:
            late += 1
            continue
        newest_ms = max(newest_ms, scrape.time_ms)
        if len(pods) >= _MAX_LOOKAHEAD:
            pods.clear()
        pods.add(scrape.pod)
        heapq.heappush(heap, (scrape.time_ms, next(order), scrape))
        while heap[0][0] < newest_ms - slack_ms:
            yield heapq.heappop(heap)[2]
    yield from (entry[2] for entry in sorted(heap))
    _drop(strays)
    if late:
        log.warning(
            "left out %d scrape(s) that were over %g s out of order; sort the file by ts",
            late,
            slack_ms / 1000,
        )


def _is_reversed(head: list[TimedScrape]) -> bool:
    times_ms = [scrape.time_ms for scrape in head if scrape.pod == head[0].pod]
    return len(times_ms) > 5 and all(before > after for before, after in pairwise(times_ms))


def _drop(strays: list[TimedScrape]) -> None:
    if strays:
        log.warning("%s: left out %d scrape(s) whose timestamps are far from the rest", strays[0].place, len(strays))
        strays.clear()


def _batches(scrapes: Iterable[TimedScrape], interval_ms: int, builder: RoundBuilder) -> Iterator[list[TimedScrape]]:
    """Splits scrapes into rounds. A round ends when its interval is over, or when a pod in it is scraped again."""
    batch: dict[PodId, TimedScrape] = {}
    began_ms = 0.0
    for scrape in scrapes:
        pod = builder.pod_id(scrape.pod, scrape.labels)
        earlier = batch.get(pod)
        if earlier and scrape.result is not None and 0 <= scrape.time_ms - earlier.time_ms < interval_ms / 4:
            continue
        if batch and (earlier or not 0 <= scrape.time_ms - began_ms < 0.98 * interval_ms):
            yield list(batch.values())
            batch = {}
        if not batch:
            began_ms = scrape.time_ms
        batch[pod] = scrape
    if batch:
        yield list(batch.values())
