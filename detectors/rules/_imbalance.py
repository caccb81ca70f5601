"""What the two imbalance rules share: their settings, and the words for a comparison of peers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Gt, Le

from detectors import panels, phrases
from detectors.diagnosis.balance import Imbalance, comparable, find_imbalance
from detectors.diagnosis.load import Load, Peer
from detectors.readouts import Requirement, against_threshold
from detectors.rule import RuleSettings
from detectors.scales import MAX_LISTED
from detectors.verdicts import FINE, UNCHANGED, Advice, Confidence, Diagnosis, RuleState, Subject, Verdict, evidence


@dataclass(frozen=True)
class BalanceSettings(RuleSettings):
    imbalance_factor: Annotated[float, Gt(1), Le(1000)] = 2.0
    min_total_running: Annotated[float, Ge(0), Le(1e9)] = 5.0
    cache_gap: Annotated[float, Gt(0), Le(1)] = 0.30


_CONFIDENCE: dict[int, Confidence] = {1: "low", 2: "medium", 3: "high"}
_BECAUSE = {
    "uneven_routing": "{busiest} is being sent more of the traffic",
    "long_answers": "{busiest} gets no more requests than the rest, but its answers are longer",
    "long_contexts": "the requests on {busiest} have longer contexts",
    "slow_replica": "{busiest} is slow, since it generates no more tokens despite the extra load",
    "unknown": "the cause is not clear",
}
_UNREADY_ADVICE = Advice(
    ("The empty pod is up but fails its readiness probe, so it gets no requests and the other pods carry its share.",),
    ("Read the probe's failures in `kubectl describe pod` for {starved}. Check the sidecar containers too.",),
)
CHARTS = panels.Charts(
    panels.OVERVIEW,
    {"long_contexts": (panels.CACHE, panels.RUNNING, panels.WAITING, panels.TOKENS)},
    affected_for=("starved_replica",),
)


def describe_spread(running: Mapping[str, float], settings: BalanceSettings) -> RuleState:
    fewest, most = (choose(running, key=running.__getitem__) for choose in (min, max))
    least_total = settings.min_total_running
    return against_threshold(
        f"running requests range from {running[fewest]:.0f} on {fewest} to {running[most]:.0f} on {most}",
        f"a factor of {settings.imbalance_factor:g}, or a large difference in cache use or queue length",
        running[most] > 0 and running[most] >= settings.imbalance_factor * running[fewest],
        Requirement(
            f"at least {least_total:g} requests must be running in total", sum(running.values()) >= least_total
        ),
        Requirement("the difference has not lasted long enough, or is within noise"),
    )


def judge_balance(
    peers: list[Peer],
    now_ms: int,
    settings: BalanceSettings,
    open_as: Diagnosis | None,
    name_of: Callable[[Subject], str],
    advice: Mapping[str, Advice],
) -> Verdict | None:
    peers = comparable(peers, now_ms)
    if len(peers) < 2:
        return None
    imbalance = find_imbalance(peers, settings, open_as)
    if imbalance is None:
        # While the overloaded peer cannot be compared, nothing says that it has recovered.
        return FINE if open_as is None or any(peer.subject == open_as.culprit for peer in peers) else None
    if not imbalance.signals:
        return UNCHANGED  # It is fading, but not yet gone.
    busiest, emptiest = imbalance.busiest, imbalance.starved[0]
    cause, unready = imbalance.cause, _unready(imbalance)
    words = _UNREADY_ADVICE if unready else advice[cause]
    starved = phrases.listed([name_of(load.peer.subject) for load in imbalance.starved])
    return Diagnosis(
        cause,
        _summary(imbalance, name_of),
        evidence(
            signals=len(imbalance.signals),
            peers=imbalance.peers,
            total_running=imbalance.total_running,
            running_high=busiest.running,
            running_low=emptiest.running,
            waiting_high=busiest.waiting,
            waiting_low=emptiest.waiting,
            kv_usage_high=busiest.kv_usage,
            kv_usage_low=emptiest.kv_usage,
            tokens_per_second_high=busiest.tokens_per_second,
            tokens_per_second_low=emptiest.tokens_per_second,
            pods_unready=len(unready) or None,
        ),
        words.worded({"starved": starved}),
        imbalance.since_ms,
        confidence=_CONFIDENCE[len(imbalance.signals)],
        culprit=busiest.peer.subject,
        affected=tuple(load.peer.subject for load in imbalance.starved[:MAX_LISTED]),
    )


def _unready(imbalance: Imbalance) -> list[Subject]:
    is_starving = imbalance.cause == "starved_replica"
    return [load.peer.subject for load in imbalance.starved if is_starving and load.peer.is_unready]


def _summary(imbalance: Imbalance, name_of: Callable[[Subject], str]) -> str:
    def figures(load: Load) -> str:
        parts = [f"{phrases.counted(load.running, 'request')} running"]
        if "waiting_skew" in imbalance.signals:
            parts.append(f"{load.waiting:.0f} waiting")
        if "cache_gap" in imbalance.signals and load.kv_usage is not None:
            parts.append(f"{load.kv_usage:.0%} KV cache use")
        return phrases.listed(parts)

    starved = [name_of(load.peer.subject) for load in imbalance.starved]
    busiest, emptiest = name_of(imbalance.busiest.peer.subject), figures(imbalance.starved[0])
    emptiest = f"as few as {emptiest}" if len(starved) > 1 else emptiest
    if imbalance.cause != "starved_replica":
        against, why = f"{emptiest} on {phrases.listed(starved)}", _BECAUSE[imbalance.cause].format(busiest=busiest)
        return f"{busiest} has {figures(imbalance.busiest)}, compared with {against}; {why}"
    summary = (
        f"{phrases.listed(starved)} {'is' if len(starved) == 1 else 'are'} starved of traffic, with {emptiest}, "
        f"while {busiest} has {figures(imbalance.busiest)}"
    )
    if unready := [name_of(subject) for subject in _unready(imbalance)]:
        summary += f"; {phrases.listed(unready)} {'is' if len(unready) == 1 else 'are'} unready"
    return summary
