"""A round packed into columns of numbers, in which what is not known is NaN."""

from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from math import nan
from operator import attrgetter

from detectors.samples import ClusterSample, PodSample, Round, RouterSample
from detectors.signals import ENGINE_SIGNALS, POD_SIGNALS, Histogram, Signal
from detectors.window.processes import START_TIME_JITTER_SECONDS
from detectors.window.router import ready_endpoints, shed

# A member is a pod (with None as the second name), or one of a pod's engines.
Member = tuple[str, str | None]


class _Columns:
    """The numbers of a sample in a fixed order: its gauges and counters, then each histogram's sum and count."""

    def __init__(self, signals: dict[str, Signal]) -> None:
        plain = [name for name, signal in signals.items() if signal.kind != "histogram"]
        self._read_plain = attrgetter(*plain)
        self._histograms = [name for name in signals if name not in plain]
        self.names = [*plain, *(f"{name}_{part}" for name in self._histograms for part in ("sum", "count"))]

    def read(self, sample: object) -> list[float]:
        numbers = [nan if value is None else value for value in self._read_plain(sample)]
        for name in self._histograms:
            histogram = getattr(sample, name)
            numbers += (nan, nan) if histogram is None else (histogram.sum, histogram.count)
        return numbers


_OF_POD, _OF_ENGINE = _Columns(POD_SIGNALS), _Columns(ENGINE_SIGNALS)
# After the pods' signals come two that are worked out here.
_POD_PLACES = {name: place for place, name in enumerate([*_OF_POD.names, "usable", "restarts"])}
_ENGINE_PLACES = {name: place for place, name in enumerate(_OF_ENGINE.names)}
_STATUS_COUNTS = [(name, _POD_PLACES[name]) for name, signal in POD_SIGNALS.items() if signal.starts_absent]


class Layout:
    """Names a frame's rows. Frames share a layout for as long as the same pods and engines answer."""

    def __init__(self, pods: list[Member], engines: list[Member]) -> None:
        self.pods, self.engines = pods, engines
        self.pod_rows = {pod: row for row, pod in enumerate(pods)}
        self.engine_rows = {engine: row for row, engine in enumerate(engines)}
        self.rows_of_pod: dict[str, list[int]] = {pod: [] for pod, _ in pods}
        for row, (pod, _) in enumerate(engines):
            self.rows_of_pod[pod].append(row)
        self.has_siblings = any(len(rows) > 1 for rows in self.rows_of_pod.values())


@dataclass(slots=True)
class Frame:
    time_ms: int
    # This number goes up at each break in the rounds. No rate and no line crosses a break.
    stretch: int
    layout: Layout
    pod_numbers: "array[float]"
    engine_numbers: "array[float]"
    watched: dict[str, dict[str, float]]
    watched_counts: dict[str, dict[str, Histogram]]
    group_numbers: dict[str, float]
    cluster: ClusterSample | None
    # This caches values that are derived from the frame, so that the group's incidents can share them.
    derived: dict[tuple[object, ...], "array[float]"] = field(default_factory=dict)

    def column(self, name: str) -> "array[float]":
        if name in _ENGINE_PLACES:
            return self.engine_numbers[_ENGINE_PLACES[name] :: len(_ENGINE_PLACES)]
        return self.pod_numbers[_POD_PLACES[name] :: len(_POD_PLACES)]


def is_usable(pod: PodSample) -> bool:
    if pod.problem is not None:
        return False
    for engine in pod.engines:
        if engine.running is not None and engine.waiting is not None:
            return True
    return pod.kind != "model"


class Packer:
    """Packs one group's rounds, in order."""

    def __init__(self) -> None:
        self._layout = Layout([], [])
        # Each pod's restarts so far, and its last start time and token count.
        self._lives: dict[str, tuple[int, float | None, float | None]] = {}
        self._routers: dict[str, dict[str, float]] = {}
        self._router_totals: defaultdict[str, float] = defaultdict(float)

    def pack(self, round_: Round, stretch: int) -> Frame:
        pods: list[Member] = []
        engines: list[Member] = []
        of_pods: list[float] = []
        of_engines: list[float] = []
        lives, watched, watched_counts = {}, {}, {}
        for pod in round_.pods:
            pods.append((pod.pod, None))
            lives[pod.pod] = life = self._life_of(pod)
            of_pods += _pod_numbers(pod)
            of_pods += (is_usable(pod), life[0])
            for engine in pod.engines:
                engines.append((pod.pod, engine.engine))
                of_engines += _OF_ENGINE.read(engine)
            if pod.watched or pod.watched_counts:
                watched[pod.pod] = _watched(pod)
            if pod.watched_counts:
                watched_counts[pod.pod] = pod.watched_counts
        self._lives = lives
        if pods != self._layout.pods or engines != self._layout.engines:
            self._layout = Layout(pods, engines)
        return Frame(
            round_.time_ms,
            stretch,
            self._layout,
            array("d", of_pods),
            array("d", of_engines),
            watched,
            watched_counts,
            self._router_numbers(round_.routers) if round_.routers or self._routers else {},
            round_.cluster,
        )

    def _life_of(self, pod: PodSample) -> tuple[int, float | None, float | None]:
        restarts, started, tokens = life = self._lives.get(pod.pod, (0, None, None))
        if not pod.engines:
            return life
        now_started, now_tokens = pod.started_at_seconds, pod.engines[0].generation_tokens
        is_new_process = bool(started and now_started and abs(now_started - started) > START_TIME_JITTER_SECONDS)
        fell = tokens is not None and now_tokens is not None and now_tokens < tokens
        return restarts + (is_new_process or fell), now_started, now_tokens

    def _router_numbers(self, routers: list[RouterSample]) -> dict[str, float]:
        """Returns the routers' figures. Counters become totals that never fall, even when routers restart or leave."""
        before, self._routers = self._routers, {router.router: _counters(router) for router in routers}
        numbers: dict[str, float] = {}
        for router, counters in self._routers.items():
            for name, count in counters.items():
                self._router_totals[name] += max(0.0, count - before.get(router, {}).get(name, count))
                numbers[name] = self._router_totals[name]
        if queues := [router.queue_size for router in routers if router.queue_size is not None]:
            numbers["router_queue"] = sum(queues)
        if saturations := [router.saturation for router in routers if router.saturation is not None]:
            numbers["router_saturation"] = max(saturations)
        if (ready := ready_endpoints(routers)) is not None:
            numbers["router_ready"] = ready
            numbers["router_other_pods"] = max(router.other_pods for router in routers)
        return numbers


def _watched(pod: PodSample) -> dict[str, float]:
    counts = (pod.watched_counts or {}).items()
    return (
        (pod.watched or {})
        | {name: each.sum for name, each in counts}
        | {f"{name}/count": each.count for name, each in counts}
    )


def _pod_numbers(pod: PodSample) -> list[float]:
    numbers = _OF_POD.read(pod)
    # A count of statuses appears with its first request, and until then is 0 wherever statuses are counted.
    if pod.http_requests is not None:
        for name, place in _STATUS_COUNTS:
            numbers[place] = getattr(pod, name) or 0.0
    return numbers


def _counters(router: RouterSample) -> dict[str, float]:
    counters = {f"router_{kind.lower()}": shed(router.outcomes, kind) for kind in ("Rejected", "Evicted")}
    if router.requests is not None:
        counters |= {"router_requests": router.requests, "router_errors": sum(router.errors.values())}
    if picks := router.scheduling_seconds:
        counters |= {"router_pick_seconds": picks.sum, "router_picks": picks.count}
    return counters
