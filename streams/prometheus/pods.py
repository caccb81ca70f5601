"""Tracks the pods behind the feeds. Each pod is counted once, with its latest scrape, until it departs."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from detectors.samples import Problem
from streams.parsing.ports import joined
from streams.parsing.target_reader import TargetReader
from streams.prometheus.feeds import Feed, StoredScrape
from streams.scraping.grouping import PodId, Scrape

_FAILED = Problem("unreachable", "Prometheus could not scrape it")
_DEPARTURE_INTERVALS = 3
_UNKNOWN_INTERVAL_MS = 50_000


@dataclass(slots=True)
class TrackedPod:
    scrape: Scrape
    followed: Feed | None = None
    interval_ms: int = 0
    scraped_at_ms: int = -1
    # The time of the first round that could have had this scrape.
    new_at_ms: int = -1


class PodTracker:
    def __init__(self, reader: TargetReader) -> None:
        self._reader = reader
        self.pods: dict[PodId, TrackedPod] = {}
        # For each cluster, the total time that its Prometheus has been seen working, and when it was last seen.
        self._worked: dict[str | None, tuple[int, int]] = {}
        self._worked_when_scraped_ms: dict[Feed, int] = {}

    def note_cluster_scraped(self, cluster: str | None, time_ms: int, span_ms: int) -> int:
        """Records that the cluster had scrapes in the span before `time_ms`. Returns its total working time."""
        worked_ms, last_ms = self._worked.get(cluster, (0, time_ms))
        worked_ms += max(0, min(time_ms - last_ms, span_ms))
        self._worked[cluster] = worked_ms, time_ms
        return worked_ms

    def note_scrape(self, feed: Feed, time_ms: int) -> None:
        self._worked_when_scraped_ms[feed] = self.note_cluster_scraped(feed.pod.cluster, time_ms, feed.interval_ms or 0)

    def expect(self, feeds: Collection[Feed]) -> None:
        self._worked_when_scraped_ms |= dict.fromkeys(feeds, 0)

    @property
    def feeds(self) -> Collection[Feed]:
        return self._worked_when_scraped_ms.keys()

    def update(self, time_ms: int) -> None:
        # Only time in which Prometheus was working counts, so that its own outage does not look like a pod's departure.
        self._worked_when_scraped_ms = {
            feed: heard_ms
            for feed, heard_ms in self._worked_when_scraped_ms.items()
            if self._worked.get(feed.pod.cluster, (0, 0))[0] - heard_ms
            <= _DEPARTURE_INTERVALS * (feed.interval_ms or _UNKNOWN_INTERVAL_MS)
        }
        before, self.pods = self.pods, {}
        for pod_id, feeds in _by_pod(self.feeds).items():
            pod = before.get(pod_id) or TrackedPod(Scrape(pod_id.name, _labels(feeds), _FAILED, feeds[0].kind))
            self.pods[pod_id] = pod
            self._refresh(pod, feeds, time_ms)

    def _refresh(self, pod: TrackedPod, feeds: list[Feed], time_ms: int) -> None:
        current: dict[Feed, StoredScrape] = {}
        for feed in feeds:
            if (scrape := feed.latest(time_ms)) and time_ms - scrape.slot_ms < (feed.interval_ms or 0):
                current[feed] = scrape
        if not current:
            return

        def merit(feed: Feed) -> tuple[bool, bool, bool, bool, int, bool]:
            has_own_up, scrape = feed.target is not None, current[feed]
            answers, interval_ms = scrape.body is not None, feed.interval_ms or 0
            return bool(feed.engines), has_own_up, scrape.shows_kind, answers, -interval_ms, feed is pod.followed

        best, *others = sorted(current, key=merit, reverse=True)
        # Another job's scrape can be older, and counters that fall would look like a restart.
        if current[best].time_ms <= pod.scraped_at_ms:
            return
        ranks, engines = [best], set(best.engines)
        for feed in (*others, *feeds) if engines else ():
            # Each data-parallel rank of a pod can have a port of its own.
            if feed.engines and feed.engines.isdisjoint(engines):
                ranks.append(feed)
                engines |= feed.engines
        body = current[best].body
        if body and len(ranks) > 1:
            ranks.sort(key=lambda feed: (len(feed.instance), feed.instance))
            body = joined([current[feed].body if feed in current else None for feed in ranks])
        result = _FAILED if body is None else self._reader.read(body, best.kind)
        pod.scrape = Scrape(pod.scrape.pod, _labels(feeds), result, best.kind)
        pod.followed, pod.interval_ms = best, best.interval_ms or 0
        pod.scraped_at_ms, pod.new_at_ms = current[best].time_ms, time_ms


def _by_pod(feeds: Collection[Feed]) -> dict[PodId, list[Feed]]:
    """Groups feeds by pod. A feed that lacks the pod's name or namespace joins a feed of that address that has them."""
    named = {
        (feed.instance, feed.pod.cluster): feed
        for feed in sorted(feeds, key=lambda feed: feed.pod.namespace is not None)
        if feed.instance and feed.pod.name != feed.instance and feed.target
    }
    found: dict[PodId, list[Feed]] = defaultdict(list)
    for feed in feeds:
        lead = named.get((feed.instance, feed.pod.cluster), feed)
        if feed.pod.name not in (feed.instance, lead.pod.name) or feed.pod.namespace not in (None, lead.pod.namespace):
            lead = feed
        found[lead.pod].append(feed)
    return found


def _labels(feeds: list[Feed]) -> dict[str, str]:
    """Merges the labels of all of a pod's feeds, so that it stays in its group whichever feed is followed."""
    return {name: text for feed in reversed(feeds) for name, text in feed.labels.items()}
