"""A group's traffic has fallen abruptly while its pods are fine."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from detectors import panels, readouts
from detectors.diagnosis.calendar import Fall, expected_level, with_fall
from detectors.diagnosis.facts import Facts
from detectors.diagnosis.failures import is_failing
from detectors.diagnosis.workload import Workload
from detectors.panels import Charts
from detectors.readouts import Readout
from detectors.rule import Condition, Context, LearnedSettings, Rule, Yield
from detectors.scales import NEARLY_ALL, REACTION_MS
from detectors.stats.baselines import Baseline, Learned, is_warm
from detectors.stats.departure import Reference, departure
from detectors.stats.models import SHORT_MEMORY, FadingNormal, Floor
from detectors.stats.noise import RARE, relative_error
from detectors.verdicts import (
    FINE,
    GROUP,
    SHARE_TO_STAY,
    Advice,
    Assessment,
    Comparison,
    Diagnosis,
    RuleState,
    Verdict,
    Within,
    evidence,
)
from detectors.window.group import Traffic, Window
from detectors.window.periods import JUDGED_PERIODS, PERIOD_MS

_MIN_FALL_SHARE = 0.55  # One large client that finishes takes up to half.
_MIN_SHORTENING = 0.7  # The mix of lengths alone moves the tokens for each request by half.
_MIN_SHARE_BELOW_LOWEST = 0.6  # An hour does not show the very lowest that traffic goes.
_STEADY_SHARE = 0.2  # Traffic that dips further below its median may also pause.
# Three minutes before, it was this much higher and not yet far below the usual. The evening's decline is slower.
_ABRUPT_FACTOR, _USUAL_SHARE_BEFORE = 1.5, 0.5
_ADVICE = {
    "requests": Advice(
        ("Requests are lost before they reach the pods: at the gateway, the router, DNS or a large client.",),
        ("Look upstream: the gateway's errors, the router's endpoints, and the last change to routes or keys.",),
    ),
    "tokens": Advice(
        ("As many requests arrive as before, but they end early: streams are cut upstream, or a client has changed.",),
        ("Look upstream: the gateway's timeouts and cut streams, and the clients' max_tokens.",),
    ),
}


class _Rates(NamedTuple):
    """One of a group's rates, over the judged periods."""

    whole: float
    periods: Sequence[float]
    pods: Sequence[float] = ()


def _rates(traffic: Sequence[Traffic], what: str) -> _Rates:
    rates = [each.requests_per_second if what == "requests" else each.tokens_per_second for each in traffic]
    return _Rates(sum(rates) / len(rates), rates)


def _once_begun(value: float, learned: Learned) -> float | None:
    """Leaves out the silence before the first request, which is no traffic to warm up on."""
    return value if value or learned[_USUAL["requests"]].samples else None


def _once_under_way(value: float, learned: Learned) -> float | None:
    return value if learned[_USUAL["requests"]].samples > JUDGED_PERIODS else None


def _mean_of(what: str) -> Baseline[FadingNormal]:
    def measure(traffic: Sequence[Traffic]) -> float:
        return _rates(traffic, what).whole

    return Baseline(f"{what}_per_second", FadingNormal, measure, "traffic", SHORT_MEMORY, vet=_once_begun)


_USUAL: dict[str, Baseline[FadingNormal]] = {what: _mean_of(what) for what in _ADVICE}
_FEWEST_REQUESTS = Baseline(
    "fewest_requests_per_second",
    Floor,
    lambda each: min(_rates(each, "requests").periods),
    "traffic",
    vet=_once_under_way,
)


def assess(facts: Facts, settings: LearnedSettings, context: Context) -> Assessment:
    window, learned = facts.window, facts.baselines.group
    usual, floor, recent = learned[_USUAL["requests"]], learned[_FEWEST_REQUESTS], window.traffic[-JUDGED_PERIODS:]
    if len(recent) < JUDGED_PERIODS or not is_warm(usual, window.period_ms):
        return {}
    seconds, sensitivity = JUDGED_PERIODS * window.period_ms / 1000, settings.sensitivity

    def fall(what: str, reference: Reference, least_share: float, requests_per_second: float) -> float:
        # Few requests fall short of their mean by chance, however steady they were while it was learned.
        share = max(min(least_share, NEARLY_ALL * sensitivity), RARE * relative_error(requests_per_second * seconds))
        if reference.value <= 0:
            return 0.0
        return departure(_rates(recent, what), lambda rate: reference.fall(rate, share * reference.value), sensitivity)

    excesses = {what: fall(what, learned[each].reference, _MIN_FALL_SHARE, usual.mean) for what, each in _USUAL.items()}
    # Traffic that varies much has a wide spread. If it never pauses, it is compared with its lowest instead.
    below_lowest = fall("requests", Reference(floor.lowest), _MIN_SHARE_BELOW_LOWEST, floor.lowest)
    if below_lowest > max(excesses["requests"], SHARE_TO_STAY) and floor.lowest >= _STEADY_SHARE * median(floor.values):
        excesses["requests"] = below_lowest
    if excesses["tokens"] >= SHARE_TO_STAY:
        shortening = _shortening(recent, learned[_USUAL["tokens"]].mean / usual.mean) if usual.mean else 0.0
        excesses["tokens"] = min(excesses["tokens"], shortening / min(_MIN_SHORTENING / sensitivity, NEARLY_ALL))
    usual_rates = {what: learned[each].mean for what, each in _USUAL.items()}
    if excesses["requests"] >= SHARE_TO_STAY:
        level = expected_level(_note_fall(window, context), window.wall_ms)
        is_expected = level is not None and fall("requests", Reference(level), _MIN_SHARE_BELOW_LOWEST, level) < 1
        if is_expected and not context.open_now:
            return {GROUP: FINE}
        if level is not None and not context.open_now:
            usual_rates["requests"] = min(usual.mean, level)  # The baseline is still that of the day.
    return {GROUP: {what: _verdict(window, what, usual_rates[what], each) for what, each in excesses.items()}}


def _note_fall(window: Window, context: Context) -> list[Fall]:
    falls = map(Fall, context.recall(window, "fell_at_ms"), context.recall(window, "fell_to"))
    now = Fall(window.wall_ms, _rates(window.traffic[-JUDGED_PERIODS:], "requests").whole)
    kept = with_fall(list(falls), now)
    context.remember(window, "fell_at_ms", [each.at_ms for each in kept])
    context.remember(window, "fell_to", [each.requests_per_second for each in kept])
    return kept


def _shortening(recent: Sequence[Traffic], usual_tokens_per_request: float) -> float:
    """Returns by what share the answers were shorter than usual in every period."""
    if any(each.tokens_per_second and not each.requests_per_second for each in recent):
        return 0.0
    lengths = (each.tokens_per_second / each.requests_per_second for each in recent if each.requests_per_second)
    return 1 - max(lengths, default=0.0) / usual_tokens_per_request


def _verdict(window: Window, what: str, usual: float, excess: float) -> Verdict:
    now = _rates(window.traffic[-JUDGED_PERIODS:], what).whole
    if excess < SHARE_TO_STAY:
        return Within(Comparison(now, usual), "traffic", f"{what}_per_second", f"{{:.3g}} {what}/s".format)
    before = max(_rates(window.traffic, what).periods[:-JUDGED_PERIODS], default=0)
    abrupt_factor = _ABRUPT_FACTOR ** max(1, window.period_ms / PERIOD_MS)  # Longer periods look further back.
    return Diagnosis(
        what,
        f"Traffic to {window.group} is down to {now:.3g} {what}/s (usually {usual:,.{0 if usual >= 100 else 1}f}), "
        "while its pods are fine",
        evidence(**{f"{what}_per_second": now, f"usual_{what}_per_second": usual}),
        _ADVICE[what],
        window.now_ms - JUDGED_PERIODS * window.period_ms,
        comparison=Comparison(now, usual),
        excess=excess,
        may_open=before > max(abrupt_factor * now, _USUAL_SHARE_BEFORE * usual) and _pods_are_fine(window),
    )


def _pods_are_fine(window: Window) -> bool:
    """Whether no pod could explain the drop.

    Pods that are down, frozen, queueing or failing serve less without being sent less.
    """
    pods = [
        pod
        for pod in window.expected
        if (pod.has_answered or (pod.problem and pod.problem.is_server_up))
        and not pod.terminating
        # After that, routers have moved a dead pod's share to the others.
        and window.now_ms - (pod.failing_since_ms or window.now_ms) < REACTION_MS
    ]
    return all(
        pod.problem is None and window.all_engines_work(pod) and not pod.series.waiting[-1] and not is_failing(pod)
        for pod in pods
    )


_ALL_REQUESTS = panels.FINISHED.for_whole_group().against("usual_requests_per_second")
_ALL_TOKENS = panels.TOKENS.for_whole_group()


def _figures(facts: Facts, settings: LearnedSettings) -> str | RuleState:
    if len(recent := facts.window.traffic[-JUDGED_PERIODS:]) < JUDGED_PERIODS:
        return RuleState("warming_up", "the count of requests has had a recent gap")
    now, usual = _rates(recent, "requests").whole, facts.baselines.group[_USUAL["requests"]].mean
    return f"traffic is {now:.3g} requests/s {readouts.span(facts)} (usually {usual:.3g}); only an abrupt drop fires"


RULE = Rule(
    "traffic_drop",
    title="Traffic down",
    noun="fall in traffic",
    defaults=LearnedSettings(),
    assess=assess,
    keeps_cause=True,
    expected_under={Workload.BATCH_JOB_FINISHING: ()},
    readout=Readout(
        _figures, (readouts.series("finished", "first_token_seconds"), readouts.learned(_USUAL["requests"]))
    ),
    charts=Charts((_ALL_REQUESTS, _ALL_TOKENS, panels.RUNNING, panels.SIZE), {"tokens": (_ALL_TOKENS, _ALL_REQUESTS)}),
    resolve_after_ms=30_000,
    is_periodic=True,
    baselines=(*_USUAL.values(), _FEWEST_REQUESTS),
    pauses_learning=True,
    yields=(Yield((Condition.SERVES_LESS,)),),
)
