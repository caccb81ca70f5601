"""A pod's target model accepts far fewer of its draft tokens than usual, or than its peers' do."""

import math
from statistics import median_high

from detectors import panels, readouts
from detectors.analysis.new_normal import ending, is_near_fault
from detectors.baselines.levels import SPREADS, Level
from detectors.baselines.named import Baseline, is_warm, of_period
from detectors.readouts import Look, Readout, Standing
from detectors.rule import Condition, Context, LearnedSettings, Rule
from detectors.verdicts import FINE, Advice, Bad, NewNormal, Verdict, Verdicts, evidence
from detectors.window.group import Window
from detectors.window.periods import JUDGED_PERIODS, KEPT_PERIODS, Period, combined
from detectors.window.pod import PodHistory

# The mix of prompts alone moves acceptance by less than both of these.
_MIN_FALL, _MIN_FALL_SHARE = 0.1, 0.4
_EACH_PERIOD_SHARE = 0.6  # Of the margin, in every period, so that no run of odd prompts decides.
_MIN_DRAFT_TOKENS = 300  # With fewer, one answer decides.
# Acceptance differs between requests by about this share of its mean, so few requests make a rough rate.
_REQUEST_DEVIATION = 0.4
_MOST_CHANCE_SHARE = 0.85  # Among several requests, next to no acceptance is no chance.
# Finished or running: enough for the short span, and for any. With fewer, one answer that is hard to predict decides.
_ENOUGH_REQUESTS, _MIN_REQUESTS = 8, 4
# A collapse leaves no more than this share of the standard, and needs only many tokens and more than one answer.
_COLLAPSE_SHARE, _COLLAPSE_DRAFT_TOKENS, _COLLAPSE_REQUESTS = 0.1, 5000, 2.5
_COLLAPSE_SPREADS = 3  # Few requests widen the spread until five of them reach below zero.

_ADVICE = Advice(
    (
        "The draft model's state is corrupted, or it does not match the target model since a rollout.",
        "The prompts have changed to a kind that the draft model predicts badly.",
    ),
    (
        "Restart the pod: if acceptance comes back, its state was corrupted. Read a few of its answers first.",
        "If it does not, compare the start with the last rollout and with changes to the prompts or the temperature.",
    ),
)


def _is_speculating(period: Period) -> bool:
    return "draft_tokens" in period.work or "accepted_length" in period.work


def _rate(period: Period) -> float | None:
    """Where only the tokens of a step are known, the share of them that were drafts: all but one."""
    if "draft_tokens" in period.work or "accepted_length" not in period.work:
        return period.ratio("accepted_draft_tokens", "draft_tokens")
    return 1 - period.engine_seconds / max(period.work["accepted_length"], period.engine_seconds)


def _tokens(period: Period) -> float:
    return period.work["draft_tokens" if "draft_tokens" in period.work else "generation_tokens"]


def _acceptance(period: Period) -> float | None:
    return _rate(period) if _tokens(period) >= _MIN_DRAFT_TOKENS else None


_ACCEPTANCE = Baseline("draft_acceptance", Level, of_period(_acceptance, min_requests=0))


def assess(window: Window, settings: LearnedSettings, context: Context) -> Verdicts:
    pods = [pod for pod in window.answering_pods() if pod.periods.kept and _is_speculating(pod.periods.kept[-1])]
    judged = {
        pod.name: (periods, rate)
        for pod in pods
        if (periods := _with_enough_requests(pod, window.now_ms))
        and (rate := _acceptance(combined(periods))) is not None
    }
    standards = {}
    if is_warm(usual := context.baselines.group[_ACCEPTANCE], window.period_ms):
        standards["below_baseline"] = usual
    if len(judged) > 1:
        # Of two it is the better one, so that a pod is never its own standard.
        standards["below_peers"] = Level(1, median_high(rate for _, rate in judged.values()))
    verdicts: Verdicts = {}
    for pod in pods if standards else ():
        subject, recent = pod.subject, pod.periods.last(JUDGED_PERIODS, window.now_ms)
        announced = context.open_now.get(subject)
        share = settings.margin_share(announced is not None)
        periods, rate = judged.get(pod.name, ([], None))
        causes = [
            cause for cause, each in standards.items() if rate is not None and _has_fallen(periods, rate, each, share)
        ]
        if not causes and recent:
            causes = [cause for cause, each in standards.items() if _has_collapsed(recent, each, share)]
            # What few requests have opened, few must be able to end.
            if causes or (announced and rate is None):
                periods, rate = recent, _acceptance(combined(recent))
        if rate is None:
            continue
        if causes:
            cause = announced.cause if announced and announced.cause in causes else causes[0]
            verdicts[subject] = _describe(window, pod.name, cause, rate, standards[cause].mean, len(periods))
        elif announced is None:
            verdicts[subject] = FINE
        elif announced.cause in standards and (verdict := _ending(window, pod.name, announced, periods, rate, usual)):
            verdicts[subject] = verdict
    return verdicts


def _ending(
    window: Window, name: str, announced: Bad, periods: list[Period], rate: float, usual: Level
) -> Verdict | None:
    key, against = _key(window.pods[name]), _whose(announced.cause)
    verdict = ending(announced, key, rate, usual.mean, "acceptance", "{:.0%}".format)
    latest = next((each for each in map(_acceptance, reversed(periods)) if each is not None), rate)
    if verdict is not FINE or not is_near_fault(announced, key, latest, against):
        return verdict
    if against == "peers" and is_warm(usual, window.period_ms) and is_near_fault(announced, key, usual.mean, against):
        before = announced.evidence[f"peers_{key}"]
        return NewNormal(f"acceptance was {before:.0%} on its peers and is {rate:.0%} now", evidence(**{key: rate}))
    return None


def _whose(cause: str) -> str:
    return "usual" if cause == "below_baseline" else "peers"


def _requests(periods: list[Period]) -> float:
    whole = combined(periods)
    return whole.requests + whole.running_seconds / whole.seconds


def _with_enough_requests(pod: PodHistory, now_ms: int) -> list[Period]:
    for count, least in ((JUDGED_PERIODS, _ENOUGH_REQUESTS), (KEPT_PERIODS, _MIN_REQUESTS)):
        if (periods := pod.periods.last(count, now_ms)) and _requests(periods) >= least:
            return periods
    return []


def _has_fallen(periods: list[Period], rate: float, standard: Level, share: float) -> bool:
    chance_share = SPREADS * _REQUEST_DEVIATION / math.sqrt(_requests(periods))
    margin = max(_MIN_FALL, max(_MIN_FALL_SHARE, min(chance_share, _MOST_CHANCE_SHARE)) * standard.mean)
    best = max(_rate(period) or 0.0 for period in periods)
    return standard.score(rate, margin) <= -share and standard.score(best, margin) <= -_EACH_PERIOD_SHARE * share


def _has_collapsed(periods: list[Period], standard: Level, share: float) -> bool:
    if any((_acceptance(period) or 0.0) > _COLLAPSE_SHARE * standard.mean for period in periods):
        return False
    whole = combined(periods)
    if _tokens(whole) < _COLLAPSE_DRAFT_TOKENS or _requests(periods) < _COLLAPSE_REQUESTS:
        return False
    return standard.score(_rate(whole) or 0.0, _MIN_FALL, _COLLAPSE_SPREADS) <= -share


def _key(pod: PodHistory) -> str:
    return "accepted_draft_share" if "draft_tokens" in pod.periods.kept[-1].work else "drafted_share"


def _describe(window: Window, name: str, cause: str, rate: float, standard: float, periods: int) -> Bad:
    against = "the usual {}" if cause == "below_baseline" else "{} on its peers"
    if (key := _key(window.pods[name])) == "accepted_draft_share":
        state = f"accepts {rate:.0%} of its draft tokens against {against.format(f'{standard:.0%}')}"
    else:
        state = f"gets {rate:.0%} of its tokens from drafts against {against.format(f'{standard:.0%}')}"
    return Bad(
        cause,
        f"{name} {state}, so each step yields fewer tokens",
        evidence(**{key: rate, f"{_whose(cause)}_{key}": standard}),
        _ADVICE,
        window.now_ms - periods * window.period_ms,
    )


_ACCEPTED = panels.share_of("Share of draft tokens accepted", "accepted_draft_tokens", "draft_tokens")
_LENGTH = panels.panel_of("accepted_length", is_optional=True)


def _figures(look: Look, settings: LearnedSettings) -> str | Standing:
    lowest = look.highest(lambda period: None if (rate := _acceptance(period)) is None else -rate)
    if lowest is None:
        return Standing("no_data", f"no pod has drafted {_MIN_DRAFT_TOKENS} tokens {look.span}")
    usual = look.usual(_ACCEPTANCE)
    against = f", against a usual {usual.mean:.0%}" if usual.samples else ""
    return f"the lowest acceptance {look.span} is {-lowest[1]:.0%} on {lowest[0]}{against}"


RULE = Rule(
    "speculation_drop",
    title="Draft tokens rejected",
    noun="fall in draft acceptance",
    defaults=LearnedSettings(),
    assess=assess,
    readout=Readout(
        _figures,
        (
            readouts.series("draft_tokens", "accepted_length"),
            readouts.either(readouts.learned(_ACCEPTANCE), readouts.peers),
        ),
    ),
    charts=panels.Charts((_ACCEPTED.against("usual_accepted_draft_share"), _LENGTH, panels.TOKENS, panels.RUNNING)),
    resolve_after_ms=30_000,
    is_periodic=True,
    baselines=(_ACCEPTANCE,),
    pauses_learning=True,
    shows=(Condition.DRAFTS_REJECTED, Condition.SERVES_LESS, Condition.DELAYS),
)
