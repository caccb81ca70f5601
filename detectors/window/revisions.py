"""The revisions that a group's pods run, and how each has lately served. This outlasts the pods."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from detectors.scales import AFTERMATH_MS, HOUR_MS, REACTION_MS
from detectors.window.periods import Period
from detectors.window.pod import PodHistory

MAX_REVISIONS = 6  # With more revisions at once, the label names pods or their owners, and no rollout.
COLD_START_MS = 180_000  # Only time with traffic counts. Kernels are compiled and caches filled in this time.
_PODS_KEPT = 6  # Enough for a median pod. More would add to every checkpoint and tell little.
_PERIODS_KEPT = 20
_SIGNS_OF_TRAFFIC = ("generation_tokens", "prompt_tokens", "finished", "http_client_errors", "http_server_errors")


@dataclass(slots=True)
class Served:
    """One period with traffic, of those of a revision's pods that are past their cold start."""

    at_ms: int
    pods: dict[str, Period]
    # These are the settings of each engine, as far as the pods state them.
    cap: float | None = None
    cache_tokens: float | None = None


@dataclass(slots=True)
class Revision:
    name: str
    since_ms: int
    # When it last took a pod beside another revision.
    spread_at_ms: int
    # The revision that was serving when it came. None if it was not seen to come.
    baseline: str | None = None
    pods: int = 0
    image: str | None = None
    cache_config: dict[str, str] = field(default_factory=dict)
    served: list[Served] = field(default_factory=list)
    # For how long it has served without its baseline, and how it had served when that became long.
    alone_ms: int = 0
    settled: list[Served] = field(default_factory=list)
    # When it last lost a pod.
    shrank_at_ms: int = 0


@dataclass(slots=True)
class Revisions:
    """The revisions that have pods, and the revisions that they are compared with."""

    known: dict[str, Revision] = field(default_factory=dict)

    @property
    def newest(self) -> Revision | None:
        """The newest of the revisions that have pods and were seen to arrive."""
        arrivals = (each for each in self.known.values() if each.pods and each.baseline)
        return max(arrivals, key=lambda each: (each.since_ms, each.pods, each.name), default=None)

    def observe(self, now_ms: int, time_ms: int, present: Sequence[PodHistory]) -> None:
        """Updates the revisions from this round's pods.

        `time_ms` is the same instant by the scraper's clock, which a process's start can be compared with.
        """
        by_name = _by_revision(present)
        if len(by_name) > MAX_REVISIONS:
            self.known = {}
            return
        if not self.known:
            self._meet_first(now_ms, time_ms, by_name)
        # While nothing answers, a revision that is missing may only be out of sight.
        is_in_sight = any(pod.seen_at_ms == now_ms and pod.problem is None for pod in present)
        before = dict(self.known)
        for name, pods in sorted(by_name.items()):
            has_new_pod = any(pod.revision_since_ms == now_ms for pod in pods)
            if name not in before or (has_new_pod and not before[name].pods):
                others = (each for each in before.values() if each.name != name)
                baseline = max(others, key=_rank_as_baseline, default=None)
                self.known[name] = Revision(name, now_ms, now_ms, baseline.name if baseline else None)
            elif has_new_pod and len(by_name) > 1:
                self.known[name].spread_at_ms = now_ms
        for name, revision in self.known.items():
            if name in by_name or is_in_sight or len(self.known) > 2 * MAX_REVISIONS:
                count = len(by_name.get(name, ()))
                revision.pods, revision.shrank_at_ms = count, now_ms if count < revision.pods else revision.shrank_at_ms
        needed = {name for each in self.known.values() if each.pods for name in (each.name, each.baseline)}
        self.known = {name: each for name, each in self.known.items() if name in needed}

    def describe(self, name: str, image: str | None, cache_config: dict[str, str] | None) -> None:
        if revision := self.known.get(name):
            revision.image, revision.cache_config = image or revision.image, cache_config or revision.cache_config

    def close_period(self, now_ms: int, period_ms: int, answering: Sequence[PodHistory]) -> None:
        serving = []
        for name, pods in _by_revision(answering).items():
            if (revision := self.known.get(name)) and (periods := _warm_periods(revision, pods, now_ms, period_ms)):
                caps = (engine.max_running for pod in pods for engine in pod.engines.values())
                served = Served(
                    now_ms, periods, max(filter(None, caps), default=None), cache_tokens(revision.cache_config)
                )
                revision.served = [*revision.served[1 - _PERIODS_KEPT :], served]
                serving.append(revision)
        for revision in (each for each in serving if each.baseline):
            if any(each.name == revision.baseline for each in serving):
                revision.alone_ms, revision.settled = 0, []
                continue
            revision.alone_ms += period_ms
            # What changes long after the old revision has gone is not the new one's doing.
            if revision.alone_ms >= AFTERMATH_MS and not revision.settled:
                revision.settled = revision.served

    def _meet_first(self, now_ms: int, time_ms: int, by_name: dict[str, list[PodHistory]]) -> None:
        ages_ms = {}
        for name, pods in sorted(by_name.items()):
            self.known[name] = Revision(name, now_ms, now_ms, pods=len(pods))
            if starts := [pod.started_at_seconds for pod in pods if pod.started_at_seconds]:
                ages_ms[name] = round(time_ms - 1000 * min(starts))
        for name, age_ms in ages_ms.items():
            # Of the revisions that are there at first sight, one is new only if it is young, and clearly younger.
            older = [self.known[other] for other in ages_ms if ages_ms[other] >= age_ms + REACTION_MS]
            if older and 0 <= age_ms <= HOUR_MS:
                revision = self.known[name]
                revision.baseline = max(older, key=_rank_as_baseline).name
                revision.since_ms = revision.spread_at_ms = now_ms - age_ms


def _by_revision(pods: Sequence[PodHistory]) -> dict[str, list[PodHistory]]:
    found = defaultdict(list)
    for pod in pods:
        if pod.revision and pod.kind == "model":
            found[pod.revision].append(pod)
    return found


def cache_tokens(config: dict[str, str]) -> float | None:
    """Returns the cache's size in tokens. Blocks times block size is a fallback, being wrong for hybrid models."""
    tokens, blocks, size = (config.get(name, "") for name in ("kv_cache_size_tokens", "num_gpu_blocks", "block_size"))
    if tokens.isdecimal():
        return float(tokens) or None
    return float(blocks) * float(size) or None if blocks.isdecimal() and size.isdecimal() else None


def _rank_as_baseline(revision: Revision) -> tuple[bool, int, int, int, str]:
    """Ranks a revision as a baseline.

    The best baseline has served, and has most of the pods or was the last to have any.
    """
    served_at_ms = revision.served[-1].at_ms if revision.served else 0
    return bool(revision.served), revision.pods, served_at_ms, -revision.since_ms, revision.name


def _warm_periods(revision: Revision, pods: list[PodHistory], now_ms: int, period_ms: int) -> dict[str, Period]:
    """Counts each pod's period towards its cold start, and returns those of the pods that have served longest."""
    warm = []
    for pod in pods:
        for period in pod.periods.last(1, now_ms):
            if not any(period[name] for name in _SIGNS_OF_TRAFFIC):
                continue
            was_running = pod.disturbed_at_ms is None and revision.baseline is None
            # A pod that drains takes no new requests, and is unlike one that serves.
            if (was_running or pod.served_ms >= COLD_START_MS) and not pod.terminating:
                warm.append((pod.revision_since_ms, pod.name, period))
            pod.served_ms += period_ms
    return {name: replace(period) for _, name, period in sorted(warm, key=lambda entry: entry[:2])[:_PODS_KEPT]}
