"""A pod's answers run to their limit, end at once or hold NaNs, unlike before and unlike its peers'."""

from collections.abc import Callable
from typing import NamedTuple

from detectors import panels, phrases, readouts
from detectors.diagnosis.facts import Facts, Span, judged_spans, longer_span, once_a_period
from detectors.readouts import Readout
from detectors.rule import Condition, Context, LearnedSettings, Rule
from detectors.scales import SEVERAL
from detectors.stats.baselines import Baseline, Learned, is_warm
from detectors.stats.departure import Reference, departure, of_peers
from detectors.stats.models import FadingNormal
from detectors.stats.noise import LIKELY, RARE, share_error
from detectors.verdicts import (
    FINE,
    SHARE_TO_STAY,
    Advice,
    Assessment,
    ByCause,
    Comparison,
    Diagnosis,
    Subject,
    Verdict,
    Within,
    evidence,
)
from detectors.window.periods import JUDGED_PERIODS, KEPT_PERIODS, MIN_REQUESTS, Period
from detectors.window.pod import PodHistory

_MIN_ANSWERS = 10  # Runaway answers are few, since each takes so long.
_MIN_ODD_ANSWERS = 8  # A handful come together by chance, whatever their share.
_MIN_RISE = 0.3  # The least rise in the share of answers. Affinity routing gives each pod tenants of its own.
_RARE_SHARE = 0.05  # What has not been seen in a few answers may still be this common. As many NaNs are a page.
_FEWER_ORDINARY = 0.75  # A benchmark comes on top of the ordinary answers, and junk in their place.
# With no peer to tell it from a change of clients, many answers must be affected, and their mean be of another length.
_MANY, _LENGTH_FACTOR = 0.45, 1.5

_RESTART = (
    "Read a few of the pod's answers. If they are garbage, take the pod out of rotation and restart it; /health "
    "stays 200."
)
_BROKEN = (
    "The pod's weights, cache or GPU are corrupted, or it runs with a different chat template, tokenizer or adapter."
)
_ADVICE = {
    "runaway_length": Advice((_BROKEN, "A client of this pod asks for very long answers."), (_RESTART,)),
    "empty_answers": Advice((_BROKEN, "A client of this pod stops at the first token."), (_RESTART,)),
    "corrupted": Advice(
        (
            "The model computes NaNs. Usual causes are a faulty GPU, a corrupted cache transfer, or a kernel that "
            "overflows.",
        ),
        (
            "Take the pod out of rotation and restart it. Check its GPU's errors, and compare its flags with those "
            "of its peers.",
        ),
    ),
}


def _cut_off(period: Period) -> float | None:
    return period.ratio("cut_off", "finished") if "cut_off" in period else None


def _empty(period: Period) -> float | None:
    """Returns the share of answers that are nearly empty, without those that were asked to be so short."""
    if "empty_answers" not in period or not period["finished"]:
        return None
    count = (
        period["empty_answers"] and period["empty_answers"] - period["cut_off"] - period["aborted"] - period["failed"]
    )
    return min(1.0, max(0.0, count) / period["finished"])


class _Symptom(NamedTuple):
    cause: str
    key: str
    words: str
    share: Callable[[Period], float | None]
    usual: Baseline[FadingNormal]


def _learned(name: str, measure: Callable[[Period], float | None]) -> Baseline[FadingNormal]:
    return Baseline(name, FadingNormal, measure, "pod")


_LENGTH = _learned("pod_answer_tokens", lambda period: period.ratio("generation_tokens", "finished"))
_ANSWERS = _learned("pod_answers_per_second", lambda period: period["finished"] / period.engine_seconds)
_SYMPTOMS = (
    _Symptom(
        "runaway_length", "cut_off_share", "run to their token limit", _cut_off, _learned("pod_cut_off_share", _cut_off)
    ),
    _Symptom("empty_answers", "empty_share", "are empty or nearly empty", _empty, _learned("pod_empty_share", _empty)),
)


class _Peers(NamedTuple):
    share: float
    ordinary_per_second: float


def assess(facts: Facts, settings: LearnedSettings, context: Context) -> Assessment:
    verdicts: dict[Subject, ByCause] = {}
    for pod, span in _answers(facts).items():
        said = verdicts[pod.subject] = {"corrupted": _assess_nans(pod, span)}
        for symptom in _SYMPTOMS:
            share, open_as = symptom.share(span.whole), context.open_now.get(pod.subject)
            if share is not None and (open_as or share * settings.sensitivity >= _MIN_RISE):
                is_open = open_as is not None and open_as.cause == symptom.cause
                said[symptom.cause] = _compare(facts, pod, span, symptom, share, settings.sensitivity, is_open)
    return verdicts


@once_a_period
def _answers(facts: Facts) -> dict[PodHistory, Span]:
    """Returns each pod's shortest span that holds enough answers."""
    spans = judged_spans(facts).items()
    found = ((p, s if s.whole["finished"] >= _MIN_ANSWERS else longer_span(facts, p, KEPT_PERIODS)) for p, s in spans)
    return {pod: span for pod, span in found if span and span.whole["finished"] >= _MIN_ANSWERS}


@once_a_period
def _peers(facts: Facts, symptom: _Symptom) -> _Peers | None:
    shares = [
        (share, each.whole) for each in _answers(facts).values() if (share := symptom.share(each.whole)) is not None
    ]
    if len(shares) < 2:
        return None
    better = sorted(shares, key=lambda pair: pair[0])[: len(shares) // 2]
    ordinary = max(_ordinary_per_second(whole, share) for share, whole in better)
    return _Peers(of_peers((share for share, _ in shares), may_most_be_bad=True), ordinary)


def _ordinary_per_second(whole: Period, share: float) -> float:
    return (1 - share) * whole["finished"] / whole.engine_seconds


def _assess_nans(pod: PodHistory, span: Span) -> Verdict | None:
    whole, count = span.whole, span.whole["corrupted"]
    if not count:
        return FINE if "corrupted" in whole else None
    share, latest = min(1.0, count / whole["finished"]), span.periods[-1]["corrupted"]
    return Diagnosis(
        "corrupted",
        f"The model on {pod.name} produced NaNs in {phrases.counted(count, 'answer')} "
        f"in the last {phrases.duration(whole.seconds)}",
        evidence(corrupted=count, corrupted_share=share, window_seconds=whole.seconds),
        _ADVICE["corrupted"],
        pod.seen_at_ms - round(whole.seconds * 1000),
        "critical" if share >= _RARE_SHARE else "warning",
        may_open=count >= SEVERAL and 0 < latest < count,
    )


def _compare(
    facts: Facts, pod: PodHistory, span: Span, symptom: _Symptom, share: float, sensitivity: float, is_open: bool
) -> Verdict | None:
    learned, peers, answers = facts.baselines.of_pod(pod.name), _peers(facts, symptom), span.whole["finished"]

    def rise_over(reference: Reference) -> float:
        margin = max(_MIN_RISE, RARE * share_error(max(reference.value, _RARE_SHARE), answers))

        def score(period: Period) -> float | None:
            # A share cannot stray far, so more spreads would put the margin out of reach.
            is_telling = period["finished"] >= SEVERAL and (
                period is span.whole or period in span.periods[-JUDGED_PERIODS:]
            )
            return reference.rise(symptom.share(period) or 0.0, margin, LIKELY) if is_telling else None

        return departure(span, score, sensitivity)

    usual, over_peers = learned[symptom.usual], rise_over(Reference(peers.share)) if peers else 0.0
    # A newcomer has no past but its peers'. And beside healthy peers, junk does not become the new normal.
    is_newcomer = pod.disturbed_at_ms is not None and not is_warm(usual, facts.window.period_ms)
    before = None if peers and (is_newcomer or (is_open and over_peers >= SHARE_TO_STAY)) else usual.mean
    if before is not None and usual.samples < JUDGED_PERIODS:  # The margin is so wide that a rough mean will do.
        return None
    if (excess := over_peers if before is None else rise_over(usual.reference)) < SHARE_TO_STAY:
        words = f"the share of answers that {symptom.words}"
        return FINE if before is None else Within(Comparison(share, before), words, symptom.key, "{:.0%}".format)
    references = [] if before is None else [f"usually {before:.0%}"]
    references += [f"{peers.share:.0%} on its peers"] if peers else []
    shares = {symptom.key: share, f"usual_{symptom.key}": before, f"peers_{symptom.key}": peers and peers.share}
    is_confirmed = peers is not None and share >= peers.share + 1 / 2 and answers >= MIN_REQUESTS
    return Diagnosis(
        symptom.cause,
        f"{share:.0%} of {pod.name}'s last {answers:.0f} answers {symptom.words} ({'; '.join(references)})",
        evidence(**shares, tokens_per_answer=span.whole.ratio("generation_tokens", "finished"), answers=answers),
        _ADVICE[symptom.cause],
        pod.seen_at_ms - round(span.whole.seconds * 1000),
        "critical" if is_confirmed else "warning",
        "high" if peers else "medium",
        comparison=None if before is None else Comparison(share, before),
        excess=excess,
        may_open=(peers is None or over_peers >= 1)
        and _is_not_the_clients(pod, span.whole, symptom, share, learned, peers),
    )


def _is_not_the_clients(
    pod: PodHistory, whole: Period, symptom: _Symptom, share: float, learned: Learned, peers: _Peers | None
) -> bool:
    """Whether more has changed than what the pod's clients ask for."""
    is_runaway, running = symptom.cause == "runaway_length", pod.series.running
    # When its traffic ends, the last answers to finish are the longest.
    is_draining = max(running) >= _MIN_ODD_ANSWERS and running[-1] < (1 - _FEWER_ORDINARY) * max(running)
    if share * whole["finished"] < _MIN_ODD_ANSWERS or (is_runaway and is_draining):
        return False
    ordinary = _ordinary_per_second(whole, share)
    if peers:
        # A pod that answers at once draws more traffic, and so may end as many ordinarily as its peers.
        return not is_runaway or ordinary <= _FEWER_ORDINARY * peers.ordinary_per_second
    longer = (whole.ratio("generation_tokens", "finished") or 0.0) / max(learned[_LENGTH].mean, 1)
    is_other_length = longer >= _LENGTH_FACTOR if is_runaway else longer <= 1 / _LENGTH_FACTOR
    usual_ordinary = (1 - learned[symptom.usual].mean) * learned[_ANSWERS].mean
    return share >= _MANY and is_other_length and ordinary <= _FEWER_ORDINARY * usual_ordinary


_ANSWER_LENGTH = panels.Panel("Tokens per answer", measure=panels.Measure("generation_tokens", "ratio", "finished"))
_CUT_OFF = panels.share_of("Share of answers that run to their token limit", "cut_off", "finished")
_EMPTY = panels.share_of("Share of answers that are empty or nearly empty", "empty_answers", "finished")


def _figures(facts: Facts, settings: LearnedSettings) -> str:
    work = readouts.whole(facts)
    return (
        f"of {phrases.counted(work['finished'], 'answer')} {readouts.span(facts)}, {work['cut_off']:.0f} ran to their "
        f"token limit and {work['empty_answers']:.0f} were empty or nearly empty; no pod is far from its own usual "
        "share"
    )


RULE = Rule(
    "output_anomaly",
    title="Wrong answers",
    noun="run of wrong answers",
    defaults=LearnedSettings(),
    assess=assess,
    readout=Readout(
        _figures,
        (readouts.series("cut_off", "empty_answers", "corrupted"), readouts.learned(_ANSWERS, JUDGED_PERIODS)),
    ),
    charts=panels.Charts(
        (_CUT_OFF.against("usual_cut_off_share"), _ANSWER_LENGTH, panels.RUNNING),
        {
            "empty_answers": (_EMPTY.against("usual_empty_share"), _ANSWER_LENGTH, panels.FINISHED),
            "corrupted": (panels.panel_of("corrupted"), _ANSWER_LENGTH, panels.FINISHED),
        },
    ),
    resolve_after_ms=60_000,
    is_periodic=True,
    baselines=(_LENGTH, _ANSWERS, *(symptom.usual for symptom in _SYMPTOMS)),
    pauses_learning=True,
    may_be_its_gpu=True,
    shows=(Condition.WRONG_ANSWERS, Condition.SERVES_LESS),
    actions=dict.fromkeys(("runaway_length", "empty_answers", "corrupted"), "restart_pod"),
    never_safe={
        each.cause: "the only evidence is the length of the answers, which a client can also change"
        for each in _SYMPTOMS
    },
)
