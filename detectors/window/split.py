"""Tells a group that is split over scrapers from one that a redundant pair both scrape."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from detectors.samples import Round
from detectors.scales import HARMLESS_LOST_SCRAPES, MAX_LISTED
from detectors.window.pod import PodHistory


@dataclass(slots=True)
class Unwatched:
    scraper: str
    since_ms: int
    forget_at_ms: int


@dataclass(slots=True)
class Split:
    """The pods that only a standby scraper lists. Its rounds are dropped, so nothing judges them."""

    pods: dict[str, Unwatched] = field(default_factory=dict)

    def note_standby(self, now_ms: int, interval_ms: int, round_: Round, watched: Mapping[str, PodHistory]) -> None:
        # A lost round or two must not restart the time for which a pod has gone unwatched.
        forget_at_ms = now_ms + 2 * HARMLESS_LOST_SCRAPES * max(interval_ms, round_.interval_ms)
        for sample in round_.pods:
            if sample.terminating or _is_watched(watched.get(sample.pod), now_ms):
                continue
            if sample.pod in self.pods:
                self.pods[sample.pod].forget_at_ms = forget_at_ms
            # A pod that does not answer may be one that a twin has yet to learn is gone.
            elif sample.problem is None and len(self.pods) < MAX_LISTED:
                self.pods[sample.pod] = Unwatched(round_.scraper.id, now_ms, forget_at_ms)

    def note_followed(self, now_ms: int, watched: Mapping[str, PodHistory]) -> None:
        self.pods = {
            name: pod
            for name, pod in self.pods.items()
            if pod.forget_at_ms >= now_ms and not _is_watched(watched.get(name), now_ms)
        }


def _is_watched(pod: PodHistory | None, now_ms: int) -> bool:
    return pod is not None and pod.seen_at_ms == now_ms
