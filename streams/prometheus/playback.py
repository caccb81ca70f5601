"""Turns stored samples into rounds, in the order of time. A running Prometheus and saved series both drive it."""

from collections.abc import Iterable, Iterator

from detectors.samples import Round, Scraper
from streams.parsing.target_reader import TargetReader
from streams.prometheus.attribution import Attribution
from streams.prometheus.feeds import Feed, Instant
from streams.prometheus.pacing import Pacer
from streams.prometheus.pods import PodTracker
from streams.scraping.earlier_run import KnownPod
from streams.scraping.grouping import GroupLabels, Scrape
from streams.scraping.problem_log import ProblemLog

# An event is either a feed's samples of one time, or the news that a cluster had scrapes in the span before that time.
Event = tuple[int, Feed, Instant] | tuple[int, str | None, int]


class Playback:
    def __init__(self, labels: GroupLabels, reader: TargetReader, scraper: Scraper, attribution: Attribution) -> None:
        self._reader = reader
        self._pacer, self._problems = Pacer(labels, scraper), ProblemLog(labels)
        # The previous run's intervals apply until a pod shows its own. If all pods are gone, their departures still
        # need rounds.
        self._earlier_intervals_ms: set[int] = set()
        self.restart(attribution, 0, 0)

    def restart(self, attribution: Attribution, read_until_ms: int, since_ms: int) -> None:
        """Forgets the feeds, but not the pods that rounds have named. No round is given before `since_ms`."""
        self.attribution, self.tracker = attribution, PodTracker(self._reader)
        self._intervals_ms = set(self._earlier_intervals_ms)
        # All samples up to this time have been read, and all rounds up to it have been yielded.
        self.read_until_ms = read_until_ms
        self.since_ms = since_ms

    def resume(self, pods: Iterable[KnownPod]) -> None:
        self._earlier_intervals_ms = set()
        for pod in pods:
            self._pacer.resume(pod)
            self._earlier_intervals_ms.add(pod.interval_ms)

    @property
    def longest_interval_ms(self) -> int:
        return max(self._intervals_ms, default=0)

    @property
    def scrapes(self) -> list[Scrape]:
        """The latest scrape of each pod."""
        return [pod.scrape for pod in self.tracker.pods.values() if pod.followed]

    def next_round_ms(self) -> int | None:
        return min(((self.read_until_ms // each + 1) * each for each in self._intervals_ms), default=None)

    def play(self, events: Iterable[Event], end_ms: int) -> Iterator[Round]:
        """Yields the rounds up to `end_ms`. `events` must include every event up to that time."""
        for event in sorted(events, key=lambda event: event[0]):
            yield from self._advance(event[0] - 1)
            match event:
                case time_ms, Feed() as feed, Instant() as instant:
                    feed.take(time_ms, instant)
                    self.tracker.note_scrape(feed, time_ms)
                    self._intervals_ms.update([feed.interval_ms] if feed.interval_ms else [])
                case time_ms, str() | None as cluster, int() as span_ms:
                    self.tracker.note_cluster_scraped(cluster, time_ms, span_ms)
        yield from self._advance(end_ms)
        # During the lead-in, a recalled feed may not have had a sample yet, so no feed is forgotten.
        if end_ms >= self.since_ms:
            self.attribution.forget(set(self.attribution.feeds.values()) - set(self.tracker.feeds))

    def _advance(self, until_ms: int) -> Iterator[Round]:
        while (time_ms := self.next_round_ms()) is not None and time_ms <= until_ms:
            self.read_until_ms = time_ms
            self.tracker.update(time_ms)
            rounds = self._pacer.rounds(time_ms, self.tracker.pods, time_ms >= self.since_ms)
            of_feeds = {feed.interval_ms for feed in self.tracker.feeds if feed.interval_ms}
            self._intervals_ms = self._pacer.intervals_ms | of_feeds or set(self._earlier_intervals_ms)
            if rounds:
                self._problems.note(self.scrapes)
            yield from rounds
        self.read_until_ms = max(self.read_until_ms, until_ms)
