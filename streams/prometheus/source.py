"""Reads a Prometheus's samples in time order, one chunk at a time, for both history and polling."""

from collections.abc import Iterator, Sequence

from detectors.rules.threshold import Threshold
from detectors.samples import Round, Scraper
from streams.errors import InputError
from streams.parsing.target_reader import TargetReader
from streams.prometheus.attribution import Attribution
from streams.prometheus.client import MAX_ANSWER_BYTES, Client
from streams.prometheus.errors import QueryTooLargeError
from streams.prometheus.playback import Event, Playback
from streams.prometheus.queries import RECALL_MS, Chunk, Queries
from streams.prometheus.settings import PrometheusSettings
from streams.scraping.earlier_run import KnownPod
from streams.scraping.grouping import GroupLabels, Scrape

# This much time is read before the first round, to learn the scrape intervals.
_LEAD_IN_MS = 180_000
_MIN_CHUNK_MS, _FIRST_CHUNK_MS, _MAX_CHUNK_MS = 1000, 60_000, 3_600_000
_CHUNK_SAMPLES = 400_000
_CHUNKS_BEFORE_REGROWING = 20
_MOST_EARLIER_HOURS = 24


class PrometheusSource:
    def __init__(
        self,
        settings: PrometheusSettings,
        labels: GroupLabels,
        reader: TargetReader,
        thresholds: Sequence[Threshold],
        scraper: Scraper,
    ) -> None:
        self.client = Client(settings)
        self._settings, self._labels = settings, labels
        self._queries = Queries(self.client, settings.match, thresholds)
        self._playback = Playback(labels, reader, scraper, self._new_attribution())
        self._chunk_ms, self._chunks_until_growth = _FIRST_CHUNK_MS, 0
        self._last_answers_ms: list[int] = []

    def _new_attribution(self) -> Attribution:
        return Attribution(self._settings.pod_labels, self._labels, self._queries.kinds)

    @property
    def _attribution(self) -> Attribution:
        return self._playback.attribution

    @property
    def read_until_ms(self) -> int:
        return self._playback.read_until_ms

    @property
    def since_ms(self) -> int:
        return self._playback.since_ms

    @since_ms.setter
    def since_ms(self, since_ms: int) -> None:
        self._playback.since_ms = since_ms

    def resume(self, pods: Sequence[KnownPod]) -> None:
        self._playback.resume(pods)
        self._last_answers_ms = [pod.reached_at_ms for pod in pods if pod.reached_at_ms is not None]

    def _earlier_hours(self, now_ms: int) -> list[int]:
        """Returns the end of each hour in which the previous run's pods last answered.

        A pod that is still down has no later series.
        """
        ends_ms: list[int] = []
        for time_ms in sorted(self._last_answers_ms, reverse=True):
            # The time must be well inside the hour, since a pod's last answer comes some time before its first failure.
            if time_ms < (ends_ms[-1] if ends_ms else now_ms) - RECALL_MS // 2:
                ends_ms.append(time_ms)
        return ends_ms[:_MOST_EARLIER_HOURS]

    def start(self, since_ms: int, with_departures: bool) -> None:
        """Starts reading at `since_ms`.

        `with_departures` also reports pods that left in the previous hour, for running detectors.
        """
        recalled = [self._queries.recall(until_ms) for until_ms in (since_ms, *self._earlier_hours(since_ms))]
        self._playback.restart(self._new_attribution(), max(0, since_ms - _LEAD_IN_MS), since_ms)
        self._last_answers_ms = []
        for chunk in recalled:
            self._attribution.instants(chunk)
        if with_departures:
            self._playback.tracker.expect(self._attribution.feeds.values())

    @property
    def has_targets(self) -> bool:
        return bool(self._attribution.feeds)

    @property
    def longest_interval_ms(self) -> int:
        return self._playback.longest_interval_ms

    @property
    def scrapes(self) -> list[Scrape]:
        """The latest scrape of each pod."""
        return self._playback.scrapes

    def next_round_ms(self) -> int | None:
        return self._playback.next_round_ms()

    def nothing_matches(self, when: str) -> InputError:
        matching = f" that match {{{self._settings.match}}}" if self._settings.match else ""
        return InputError(
            f"{self.client.name} has no vLLM, SGLang, TGI or llama.cpp series{matching} {when}; "
            "query vllm:num_requests_running there to see what it holds, and under which labels"
        )

    def read(self, until_ms: int) -> Iterator[Round]:
        """Reads one chunk, which may end before `until_ms`, and returns its rounds.

        After an error the call can be repeated.
        """
        while True:
            end_ms, bytes_before = min(until_ms, self.read_until_ms + self._chunk_ms), self.client.bytes_read
            try:
                chunk = self._queries.chunk(self.read_until_ms, end_ms, self._attribution.addresses)
                signs = self._signs_of_life(chunk, end_ms)
                break
            except QueryTooLargeError as error:
                if end_ms - self.read_until_ms <= _MIN_CHUNK_MS:
                    raise InputError(f"{error}, even for one second of samples; narrow them with --match") from None
                self._chunk_ms = max(_MIN_CHUNK_MS, (end_ms - self.read_until_ms) // 2)
                self._chunks_until_growth = _CHUNKS_BEFORE_REGROWING
        self._resize(chunk, end_ms - self.read_until_ms, self.client.bytes_read - bytes_before)
        return self._playback.play([*self._attribution.instants(chunk), *signs], end_ms)

    def _resize(self, chunk: Chunk, span_ms: int, size_bytes: int) -> None:
        """Adjusts the chunk length.

        Every response repeats the labels, so longer chunks are cheaper while memory allows.
        """
        samples = sum(len(series.samples) for series in chunk.series)
        has_room = 2 * samples < _CHUNK_SAMPLES and 2 * size_bytes < MAX_ANSWER_BYTES
        self._chunks_until_growth -= 1
        if samples > _CHUNK_SAMPLES:
            self._chunk_ms = max(_MIN_CHUNK_MS, span_ms * _CHUNK_SAMPLES // samples)
        elif has_room and self._chunks_until_growth < 0 and span_ms == self._chunk_ms:
            self._chunk_ms = min(2 * span_ms, _MAX_CHUNK_MS)

    def _signs_of_life(self, chunk: Chunk, end_ms: int) -> list[Event]:
        """Checks whether Prometheus still scraped other targets when all pods of a cluster fell silent.

        That tells a departure from an outage of Prometheus.
        """
        step_ms = self.longest_interval_ms
        heard = {
            self._attribution.cluster_of(series.labels)
            for series in (*chunk.ups, *chunk.series)
            if series.samples[-1][0] > end_ms - step_ms
        }
        if not step_ms or {feed.pod.cluster for feed in self._playback.tracker.feeds} <= heard:
            return []
        found = self._queries.signs_of_life(self.read_until_ms, end_ms, step_ms, self._attribution.cluster_labels)
        return [
            (at_ms, self._attribution.cluster_of(each.labels), step_ms) for each in found for at_ms, _ in each.samples
        ]
