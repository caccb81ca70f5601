"""Decides which probes to send, and keeps each result until the rounds have carried it. This module does no I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from detectors.diagnosis.suspicion import suspected_engines
from detectors.rules import engine_stall
from detectors.samples import MAX_PROBES_PER_POD, PodSample, Probe, Round
from detectors.settings import Settings
from detectors.window.engine import EngineHistory
from detectors.window.group import HORIZON_MS, Window
from detectors.window.pod import PodHistory
from detectors.window.probing import ANSWER_HOLDS_MS
from streams.scraping.grouping import PodId
from streams.scraping.probe_routes import Route, routes_to
from streams.scraping.targets import Target

SHORTEST_PAUSE_MS = 30_000
# The pause doubles up to this, as regular requests keep an autoscaler from scaling to zero.
LONGEST_PAUSE_MS = ANSWER_HOLDS_MS // 2
_MOST_DOUBLINGS = (LONGEST_PAUSE_MS // SHORTEST_PAUSE_MS).bit_length()
# These limit the rate of probes, so that a fleet-wide fault does not cause a flood.
FLEET_PER_SECOND, FLEET_BURST = 1, 20
_QUICK_TRIES = 5  # A hung engine is probed at the shortest pause this many times, which gives it time to page.
_RESULT_ROUNDS = 2  # A server may count a request just after it has answered it.
_HORIZON_ROUNDS = 6
# These are shares of the stall rule's `warning_seconds`, so that a probe's result arrives before the warning.
_SUSPICION_SHARE, _TIMEOUT_SHARE = 0.5, 0.75
_LEAST_TIMEOUT_SECONDS, _MOST_TIMEOUT_SECONDS = 1.0, 15.0  # SGLang's health route gives up after 20 s.

_EngineId = tuple[str | None, str]


class ProbeOrder(NamedTuple):
    pod: PodId
    probe: Probe
    target: Target
    routes: list[Route]
    timeout_seconds: float


@dataclass(slots=True)
class _LatestProbe:
    """An engine's latest probe."""

    probe: Probe
    at_ms: int
    # How many consecutive probes had the same outcome, and what that outcome was.
    streak: int = 0
    ended_as: str = ""
    rounds_left: int = _RESULT_ROUNDS


@dataclass(slots=True)
class _ProbedPod:
    uid: str | None
    # The same history as the detectors keep, by model, so that both suspect the same engines and discount the same
    # probes.
    histories: dict[str | None, PodHistory] = field(default_factory=dict)
    asked: dict[_EngineId, _LatestProbe] = field(default_factory=dict)
    asked_at_ms: int = -SHORTEST_PAUSE_MS


class ProbeSchedule:
    def __init__(self) -> None:
        self._pods: dict[PodId, _ProbedPod] = {}
        self._budget, self._now_ms = float(FLEET_BURST), 0

    def probes_of(self, pod: PodId) -> Sequence[Probe]:
        known = self._pods.get(pod)
        return [asked.probe for asked in known.asked.values() if asked.rounds_left] if known else ()

    def note_result(self, pod: PodId, probe: Probe) -> bool:
        """Records a probe's result, and returns whether its outcome differs from the previous one."""
        asked = self._pods[pod].asked.get((probe.model, probe.engine)) if pod in self._pods else None
        if asked is None or asked.probe.sent_at_ms != probe.sent_at_ms:
            return False
        asked.streak = asked.streak + 1 if probe.outcome == asked.ended_as else 1
        asked.probe, asked.ended_as = probe, probe.outcome
        return asked.streak == 1

    def plan(
        self, rounds: Sequence[Round], targets: Mapping[PodId, Target], rules: Settings
    ) -> tuple[list[ProbeOrder], int]:
        """Returns the probes to send after one interval's rounds, and the number that the rate limit has postponed."""
        self._pods = {pod: known for pod, known in self._pods.items() if pod in targets}
        if not rounds:
            return [], 0
        now_ms = (rounds[0].sequence + 1) * rounds[0].interval_ms  # Unlike the wall clock, this never jumps.
        self._budget = min(FLEET_BURST, self._budget + FLEET_PER_SECOND * (now_ms - self._now_ms) / 1000)
        self._now_ms = now_ms
        due: dict[PodId, list[ProbeOrder]] = {}
        for round_ in rounds:
            window = Window(round_.group, now_ms, round_.interval_ms)
            stall = rules.of(engine_stall.RULE, round_.group.model)
            for sample in round_.pods:
                pod = PodId(sample.pod, round_.group.namespace, round_.group.cluster)
                if sample.kind == "model" and pod in targets:
                    history = self._observe(pod, window, sample)
                    if stall.enabled and (
                        orders := self._due(pod, targets[pod], round_, window, sample, history, stall)
                    ):
                        due.setdefault(pod, []).extend(orders)
        return self._within_limits(due)

    def _observe(self, pod: PodId, window: Window, sample: PodSample) -> PodHistory:
        uid, model, now_ms = sample.state.uid if sample.state else None, window.group.model, window.now_ms
        if (known := self._pods.get(pod)) is None or known.uid != uid:
            known = self._pods[pod] = _ProbedPod(uid)
        if (history := known.histories.get(model)) is None:
            known.histories = {m: h for m, h in known.histories.items() if h.seen_at_ms >= now_ms - window.interval_ms}
            history = known.histories[model] = PodHistory(sample.pod, now_ms, now_ms)
        history.observe(now_ms, sample, closes_period=False)
        history.drop_before(now_ms - max(HORIZON_MS, _HORIZON_ROUNDS * window.interval_ms))
        for probe in sample.probes or ():
            if probe.outcome != "pending" and sample.engines and (asked := known.asked.get((model, probe.engine))):
                asked.rounds_left = max(0, asked.rounds_left - 1)
        if known.asked:
            known.asked = {key: each for key, each in known.asked.items() if now_ms - each.at_ms <= ANSWER_HOLDS_MS}
        return history

    def _due(
        self,
        pod: PodId,
        target: Target,
        round_: Round,
        window: Window,
        sample: PodSample,
        history: PodHistory,
        stall: engine_stall.Settings,
    ) -> list[ProbeOrder]:
        known, model = self._pods[pod], round_.group.model
        if window.now_ms - known.asked_at_ms < SHORTEST_PAUSE_MS or self.probes_of(pod):
            return []
        timeout_seconds = min(
            max(_TIMEOUT_SHARE * stall.warning_seconds, _LEAST_TIMEOUT_SECONDS), _MOST_TIMEOUT_SECONDS
        )
        suspected = suspected_engines(window, history, _SUSPICION_SHARE * stall.warning_seconds * 1000)
        orders = []
        for reading in (each for each in sample.engines if each.engine in suspected):
            name, asked = reading.engine, known.asked.get((model, reading.engine))
            if asked and window.now_ms - asked.at_ms < _pause_ms(asked, history.engines[name]):
                continue
            if routes := routes_to(target, round_.group, sample, name):
                probe = Probe(model, name, round_.time_ms, before=reading)
                orders.append(ProbeOrder(pod, probe, target, routes, timeout_seconds))
        return orders

    def _within_limits(self, due: dict[PodId, list[ProbeOrder]]) -> tuple[list[ProbeOrder], int]:
        """Applies the rate limit. The pod that has waited longest goes first, so that every pod gets a turn."""
        sent: list[ProbeOrder] = []
        put_off = 0
        for pod in sorted(due, key=lambda pod: self._pods[pod].asked_at_ms):
            known = self._pods[pod]
            orders = sorted(due[pod], key=self._last_asked_ms)[:MAX_PROBES_PER_POD]
            if put_off or len(orders) > self._budget:
                put_off += len(orders)
                continue
            self._budget, known.asked_at_ms = self._budget - len(orders), self._now_ms
            for order in orders:
                key, asked = (order.probe.model, order.probe.engine), _LatestProbe(order.probe, self._now_ms)
                if earlier := known.asked.get(key):
                    has_worked = (known.histories[key[0]].engines[key[1]].progressed_at_ms or 0) > earlier.at_ms
                    asked.streak, asked.ended_as = 0 if has_worked else earlier.streak, earlier.ended_as
                known.asked[key] = asked
            sent += orders
        return sent, put_off

    def _last_asked_ms(self, order: ProbeOrder) -> int:
        asked = self._pods[order.pod].asked.get((order.probe.model, order.probe.engine))
        return asked.at_ms if asked else 0


def _pause_ms(asked: _LatestProbe, engine: EngineHistory) -> int:
    if asked.ended_as == "inconclusive":
        doublings = asked.streak
    elif engine.has_answered_probe:
        doublings = asked.streak - 1
    elif engine.has_ignored_probe:
        doublings = asked.streak - _QUICK_TRIES
    else:
        doublings = 0  # The last result is out of date.
    return min(SHORTEST_PAUSE_MS << min(max(0, doublings), _MOST_DOUBLINGS), LONGEST_PAUSE_MS)
