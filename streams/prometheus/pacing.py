"""Gives each group its rounds at the pace of its slowest pod, with no scrape in two of them."""

from dataclasses import dataclass, field

from detectors.samples import Departure, GroupKey, Round, Scraper
from streams.prometheus.pods import TrackedPod
from streams.scraping.earlier_run import KnownPod
from streams.scraping.grouping import GroupLabels, PodId, RoundBuilder

# A detector drops rounds while it changes scrapers, so a departure is stated more than once.
_DEPARTURE_ROUNDS = 6
# This is used for a group that disappeared before its interval could be learned.
_DEFAULT_INTERVAL_MS = 5_000


@dataclass(slots=True)
class _Pace:
    interval_ms: int
    time_ms: int | None = None
    sequence: int = 0
    departing: dict[str, tuple[Departure, int]] = field(default_factory=dict)


class Pacer:
    def __init__(self, labels: GroupLabels, scraper: Scraper) -> None:
        self._builder = RoundBuilder(labels, scraper, _DEFAULT_INTERVAL_MS)
        self._paces: dict[GroupKey, _Pace] = {}
        self._scraper, self._builds = scraper, 0

    @property
    def intervals_ms(self) -> set[int]:
        return {pace.interval_ms for pace in self._paces.values() if pace.interval_ms}

    def resume(self, pod: KnownPod) -> None:
        # Unless Prometheus shows the pod again, if only in its past, a new selector has left it out.
        self._builder.resume(pod, is_retired=True)
        # With a shorter interval, the pod's departure would be reported only in rounds that are too early to be sent.
        self._paces |= {group: _Pace(pod.interval_ms) for group in pod.groups}

    def rounds(self, time_ms: int, pods: dict[PodId, TrackedPod], is_wanted: bool) -> list[Round]:
        # The whole fleet is built each time, due or not, as routers and exporters are joined across groups.
        self._builds += 1
        by_id = {self._builder.pod_id(pod.scrape.pod, pod.scrape.labels): pod for pod in pods.values()}
        self._builder.remove_all_but(by_id)
        built = self._builder.build(time_ms, self._builds, [pod.scrape for pod in by_id.values()])
        rounds = {round_.group: round_ for round_ in built}
        for group, pace in list(self._paces.items()):
            if group not in rounds and pace.departing:
                rounds[group] = Round(group, time_ms, pace.interval_ms, self._scraper, 0, [])
            elif group not in rounds:
                del self._paces[group]
        return [round_ for round_ in rounds.values() if self._fit(round_, by_id, is_wanted)]

    def _fit(self, round_: Round, by_id: dict[PodId, TrackedPod], is_wanted: bool) -> bool:
        """Reduces the round to the scrapes that are new, and returns whether to send it."""
        group, time_ms = round_.group, round_.time_ms
        pods = {sample.pod: by_id[PodId(sample.pod, group.namespace, group.cluster)] for sample in round_.pods}
        pace = self._paces.setdefault(group, _Pace(0))
        pace.interval_ms = max((pod.interval_ms for pod in pods.values()), default=0) or pace.interval_ms
        if not pods and not pace.interval_ms:
            pace.interval_ms = _DEFAULT_INTERVAL_MS
        pace.departing |= {each.pod: (each, _DEPARTURE_ROUNDS) for each in round_.departed}
        pace.departing = {name: entry for name, entry in pace.departing.items() if name not in pods}
        if not is_wanted or not pace.interval_ms or time_ms % pace.interval_ms:
            return False
        step_ms = pace.interval_ms if pace.time_ms is None or pace.time_ms >= time_ms else time_ms - pace.time_ms
        after_ms = time_ms - min(step_ms, pace.interval_ms)
        round_.pods = [sample for sample in round_.pods if pods[sample.pod].new_at_ms > after_ms]
        round_.departed = [departure for departure, _ in pace.departing.values()]
        if pods and not round_.pods and not round_.departed:
            return False
        pace.departing = {name: (said, left - 1) for name, (said, left) in pace.departing.items() if left > 1}
        pace.time_ms, pace.sequence = time_ms, pace.sequence + max(1, round(step_ms / pace.interval_ms))
        round_.interval_ms, round_.sequence = pace.interval_ms, pace.sequence
        return True
