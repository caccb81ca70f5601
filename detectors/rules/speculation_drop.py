"""A pod's target model accepts far fewer of its draft tokens than usual, or than its peers' do."""

from itertools import product

from detectors import panels, readouts
from detectors.diagnosis.facts import Facts, Span, judged_spans, longer_span, recent_total
from detectors.planning.regressions import ACCEPTANCE_DEVIATION
from detectors.readouts import Readout
from detectors.rule import Condition, Context, LearnedSettings, Rule
from detectors.stats.baselines import Baseline, is_warm
from detectors.stats.departure import Reference, departure, furthest, of_peers
from detectors.stats.models import FadingNormal, LongMemory
from detectors.stats.noise import CLEAR, margin_of_fall, relative_error
from detectors.verdicts import (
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
from detectors.window.periods import KEPT_PERIODS, Period
from detectors.window.pod import PodHistory

# The mix of prompts alone moves acceptance by less than both of these.
_MIN_FALL, _MIN_FALL_SHARE = 0.1, 0.4
_MIN_DRAFT_TOKENS = 300  # With fewer draft tokens, one answer decides.
# Finished and running requests both count. With fewer, one answer that is hard to predict decides, unless the answers
# are very long.
_MIN_REQUESTS, _MIN_LONG_REQUESTS, _LONG_DRAFT_TOKENS = 4, 2.5, 5000

_ADVICE = Advice(
    (
        "The draft model's state is corrupted, or it does not match the target model since a rollout.",
        "The prompts have changed to a kind that the draft model predicts badly.",
    ),
    (
        "Read a few of the pod's answers, then restart it. If acceptance comes back, its state was corrupted.",
        "If acceptance stays low, check whether the drop began with the last rollout, or with a change to the "
        "prompts or the temperature.",
    ),
)


def _is_speculating(period: Period) -> bool:
    return "draft_tokens" in period or "accepted_length" in period


def _rate(period: Period) -> float | None:
    """Returns the draft acceptance. Where only the tokens of a step are known, all but one of them were drafts."""
    if "draft_tokens" in period or "accepted_length" not in period:
        return period.ratio("accepted_draft_tokens", "draft_tokens")
    return 1 - period.engine_seconds / max(period["accepted_length"], period.engine_seconds)


def _tokens(period: Period) -> float:
    return period["draft_tokens" if "draft_tokens" in period else "generation_tokens"]


def _acceptance(period: Period) -> float | None:
    return _rate(period) if _tokens(period) >= _MIN_DRAFT_TOKENS else None


_ACCEPTANCE = Baseline("draft_acceptance", FadingNormal, _acceptance, min_requests=0)
_EARLIER_ACCEPTANCE = Baseline("earlier_draft_acceptance", LongMemory, _acceptance, min_requests=0)


def assess(facts: Facts, settings: LearnedSettings, context: Context) -> Assessment:
    learned, spans = facts.baselines.group, judged_spans(facts)
    usual = [learned[_ACCEPTANCE].reference, learned[_EARLIER_ACCEPTANCE].reference]
    by_pod = {pod: _telling_spans(facts, pod, span) for pod, span in spans.items() if _is_speculating(span.whole)}
    rates = [_rate(found[0].whole) or 0.0 for found in by_pod.values() if found]
    references = {
        "below_baseline": usual if is_warm(learned[_ACCEPTANCE], facts.window.period_ms) else [],
        "below_peers": [Reference(of_peers(rates, is_high_good=True))] if len(rates) > 1 else [],
    }
    return {
        pod.subject: {
            cause: _compare(facts, pod, cause, found, against, settings) if against else None
            for cause, against in references.items()
        }
        for pod, found in by_pod.items()
        if found
    }


def _requests(span: Span) -> float:
    return span.whole.requests + span.whole["running"] / span.whole.seconds


def _telling_spans(facts: Facts, pod: PodHistory, judged: Span) -> list[Span]:
    """Returns the judged span and, in thin traffic, the longer one, as far as they have enough answers."""
    longer = longer_span(facts, pod, KEPT_PERIODS) if _requests(judged) < 2 * _MIN_REQUESTS else None
    return [
        span
        for span in (judged, longer)
        if span and _acceptance(span.whole) is not None
        if _requests(span) >= (_MIN_LONG_REQUESTS if _tokens(span.whole) >= _LONG_DRAFT_TOKENS else _MIN_REQUESTS)
    ]


def _compare(
    facts: Facts, pod: PodHistory, cause: str, spans: list[Span], references: list[Reference], settings: LearnedSettings
) -> Verdict:
    def fall(span: Span, reference: Reference) -> float:
        error = ACCEPTANCE_DEVIATION * reference.value * relative_error(_requests(span))
        margin = margin_of_fall(reference.value, max(_MIN_FALL, _MIN_FALL_SHARE * reference.value), error)
        # Few requests widen the usual spread until five of them would reach below zero.
        return departure(span, lambda p: reference.fall(_rate(p) or 0.0, margin, CLEAR), settings.sensitivity)

    excess, (span, reference) = furthest((fall(*pair), pair) for pair in product(spans, references))
    rate, is_counted = _rate(span.whole) or 0.0, "draft_tokens" in span.whole
    key, whose = (
        "accepted_draft_share" if is_counted else "drafted_share",
        "usual" if cause == "below_baseline" else "peers",
    )
    if excess < SHARE_TO_STAY:
        latest = next((each for each in map(_acceptance, reversed(span.periods)) if each is not None), rate)
        usual = references[0].value if whose == "usual" else 1.0  # Peers that fall too make no new normal.
        return Within(Comparison(rate, usual), "draft acceptance", key, "{:.0%}".format, latest)
    state = f"accepts {rate:.0%} of its draft tokens" if is_counted else f"gets {rate:.0%} of its tokens from drafts"
    against = f"usually {reference.value:.0%}" if whose == "usual" else f"{reference.value:.0%} on its peers"
    return Diagnosis(
        cause,
        f"{pod.name} {state} ({against}), so each step generates fewer tokens",
        evidence(**{key: rate, f"{whose}_{key}": reference.value}),
        _ADVICE,
        facts.window.now_ms - len(span.periods) * facts.window.period_ms,
        comparison=Comparison(rate, reference.value),
        excess=excess,
    )


_ACCEPTED = panels.share_of("Share of draft tokens accepted", "accepted_draft_tokens", "draft_tokens")
_LENGTH = panels.panel_of("accepted_length", is_optional=True)


def _figures(facts: Facts, settings: LearnedSettings) -> str | RuleState:
    lowest = readouts.highest(facts, lambda period: None if (rate := _acceptance(period)) is None else -rate)
    if lowest is None:
        return RuleState("no_data", f"no pod has drafted {_MIN_DRAFT_TOKENS} tokens {readouts.span(facts)}")
    usual = facts.baselines.group[_ACCEPTANCE]
    against = f" (usually {usual.mean:.0%})" if usual.samples else ""
    return f"the lowest draft acceptance {readouts.span(facts)} is {-lowest[1]:.0%} on {lowest[0]}{against}"


RULE = Rule(
    "speculation_drop",
    title="Draft tokens rejected",
    noun="fall in draft acceptance",
    defaults=LearnedSettings(),
    assess=assess,
    is_worth_asking=lambda facts: (total := recent_total(facts)) and _is_speculating(total),
    keeps_cause=True,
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
    baselines=(_ACCEPTANCE, _EARLIER_ACCEPTANCE),
    pauses_learning=True,
    shows=(Condition.DRAFTS_REJECTED, Condition.SERVES_LESS, Condition.DELAYS),
)
