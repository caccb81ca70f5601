"""A pod's answers run to their limit, end at once or hold NaNs, unlike before and unlike its peers'."""

import math
from collections.abc import Callable
from statistics import median_low
from typing import NamedTuple

from detectors import panels, phrases, readouts
from detectors.analysis.new_normal import ending
from detectors.baselines.levels import Level
from detectors.baselines.named import Baseline, Learned, is_warm, of_period
from detectors.readouts import Look, Readout
from detectors.rule import Condition, Context, LearnedSettings, Rule
from detectors.verdicts import FINE, Advice, Bad, Verdict, Verdicts, evidence
from detectors.window.group import Window
from detectors.window.periods import JUDGED_PERIODS, KEPT_PERIODS, MIN_REQUESTS, Period, combined
from detectors.window.pod import PodHistory

_MIN_ANSWERS = 10  # Runaway answers are few, since each takes so long.
_MIN_ODD_ANSWERS = 8  # A handful come together by chance, whatever their share.
_MIN_RISE = 0.3  # In the share of answers. Affinity routing gives each pod tenants of its own.
_DEVIATIONS, _LEAST_CHANCE_SHARE = 5, 0.05  # What has not been seen in a few answers may still be this common.
_SPREADS = 2  # A share cannot stray far, so more would put the margin out of reach.
_EACH_PERIOD_SHARE, _ANSWERS_TO_JUDGE = 0.6, 3  # Of the margin, in every period with answers, so that no batch decides.
_MIN_LEARNED_PERIODS = 3  # The margin is so wide that a rough mean will do.
_FEWER_ORDINARY = 0.75  # A benchmark comes on top of the ordinary answers, and junk in their place.
# With no peer to tell it from a change of clients, many answers must be affected, and their mean be of another length.
_MANY, _LENGTH_FACTOR = 0.45, 1.5
# A pod that held this many and now runs under this share of them is draining.
_DRAINED_FROM, _DRAINED_SHARE = 8, 0.25
_MOST = 0.5  # Of a pod's answers, for a page.
_MIN_CORRUPTED, _CORRUPTED_SHARE_FOR_PAGE = 3, 0.05  # One odd input can give a NaN.

_RESTART = "Read a few of its answers. If they are junk, take it out of rotation and restart it: /health stays 200."
_BROKEN = "Its weights, cache or card are corrupted, or it runs with another chat template, tokenizer or adapter."
_ADVICE = {
    "runaway_length": Advice((_BROKEN, "A client of this pod asks for answers without end."), (_RESTART,)),
    "empty_answers": Advice((_BROKEN, "A client of this pod stops at the first token."), (_RESTART,)),
    "corrupted": Advice(
        ("The model computes NaNs: a faulty card, a corrupted cache transfer, or a kernel that overflows.",),
        ("Take the pod out of rotation and restart it. Check its card's errors, and compare its flags.",),
    ),
}


def _cut_off(period: Period) -> float | None:
    return period.ratio("cut_off", "finished") if "cut_off" in period.work else None


def _empty(period: Period) -> float | None:
    """Less those that were asked to be so short."""
    work = period.work
    if "empty_answers" not in work or not work["finished"]:
        return None
    return min(
        1.0, max(0.0, work["empty_answers"] - work["cut_off"] - work["aborted"] - work["failed"]) / work["finished"]
    )


class _Symptom(NamedTuple):
    cause: str
    key: str
    words: str
    share: Callable[[Period], float | None]
    usual: Baseline[Level]


def _learned(name: str, measure: Callable[[Period], float | None]) -> Baseline[Level]:
    return Baseline(name, Level, of_period(measure, min_requests=0), is_per_pod=True)


_LENGTH = _learned("pod_answer_tokens", lambda period: period.ratio("generation_tokens", "finished"))
_ANSWERS = _learned("pod_answers_per_second", lambda period: period.work["finished"] / period.engine_seconds)
_SYMPTOMS = (
    _Symptom(
        "runaway_length", "cut_off_share", "run to their limit", _cut_off, _learned("pod_cut_off_share", _cut_off)
    ),
    _Symptom("empty_answers", "empty_share", "end at once", _empty, _learned("pod_empty_share", _empty)),
)


class _Answers(NamedTuple):
    pod: PodHistory
    periods: list[Period]
    whole: Period


class _Peers(NamedTuple):
    """The median pod. Of two it is the better one, so that a pod is never its own standard."""

    share: float
    ordinary_per_second: float


def assess(window: Window, settings: LearnedSettings, context: Context) -> Verdicts:
    judged = [answers for pod in window.answering_pods() if (answers := _answers_of(pod, window.now_ms))]
    peers = {symptom.cause: _peers(judged, symptom) for symptom in _SYMPTOMS}
    verdicts: Verdicts = {}
    for answers in judged:
        subject, learned = answers.pod.subject, context.baselines.of_pod(answers.pod.name)
        announced = context.open_now.get(subject)
        share = settings.margin_share(announced is not None)
        said = {"corrupted": _corrupted(window, answers, announced)}
        for symptom in _SYMPTOMS:
            said[symptom.cause] = _compared(window, answers, symptom, learned, peers[symptom.cause], share, announced)
        bad = next((verdict for verdict in said.values() if isinstance(verdict, Bad)), None)
        if verdict := bad or (said.get(announced.cause) if announced else FINE):
            verdicts[subject] = verdict
    return verdicts


def _answers_of(pod: PodHistory, now_ms: int) -> _Answers | None:
    for count in (JUDGED_PERIODS, KEPT_PERIODS):
        periods = pod.periods.last(count, now_ms)
        if periods and (whole := combined(periods)).work["finished"] >= _MIN_ANSWERS:
            return _Answers(pod, periods, whole)
    return None


def _ordinary_per_second(whole: Period, share: float) -> float:
    return (1 - share) * whole.work["finished"] / whole.engine_seconds


def _peers(judged: list[_Answers], symptom: _Symptom) -> _Peers | None:
    shares = [(share, each.whole) for each in judged if (share := symptom.share(each.whole)) is not None]
    if len(shares) <= 1:
        return None
    # The better half, since a bad rollout may have reached most of the pods.
    better = sorted(shares, key=lambda pair: pair[0])[: len(shares) // 2]
    return _Peers(
        median_low(share for share, _ in better), max(_ordinary_per_second(whole, share) for share, whole in better)
    )


def _corrupted(window: Window, answers: _Answers, announced: Bad | None) -> Verdict | None:
    whole, counts = answers.whole, [period.work["corrupted"] for period in answers.periods]
    if "corrupted" not in whole.work:
        return None
    if not (any(counts) if announced else sum(counts) >= _MIN_CORRUPTED and counts[-1] and any(counts[:-1])):
        return FINE
    share = min(1.0, sum(counts) / whole.work["finished"])
    is_critical = share >= _CORRUPTED_SHARE_FOR_PAGE or (announced is not None and announced.severity == "critical")
    return Bad(
        "corrupted",
        f"{answers.pod.name} has computed NaNs for {phrases.counted(sum(counts), 'answer')} "
        f"in {phrases.duration(whole.seconds)}",
        evidence(corrupted=sum(counts), corrupted_share=share, window_seconds=whole.seconds),
        _ADVICE["corrupted"],
        window.now_ms - round(whole.seconds * 1000),
        "critical" if is_critical else "warning",
    )


def _compared(
    window: Window,
    answers: _Answers,
    symptom: _Symptom,
    learned: Learned,
    peers: _Peers | None,
    margin_share: float,
    announced: Bad | None,
) -> Verdict | None:
    pod, whole, usual = answers.pod, answers.whole, learned[symptom.usual]
    share, is_open = symptom.share(whole), announced is not None and announced.cause == symptom.cause
    if share is None:
        return None
    if share < margin_share * _MIN_RISE and not is_open:
        return FINE
    # A newcomer has no past but its peers'. And beside healthy peers, junk does not become the new normal.
    is_newcomer = pod.disturbed_at_ms is not None and not is_warm(usual, window.period_ms)
    by_peers_alone = peers is not None and (
        is_newcomer or (is_open and _exceeds(answers, symptom, Level(1, peers.share), margin_share))
    )
    if not by_peers_alone and usual.samples < _MIN_LEARNED_PERIODS:
        return None
    if not (by_peers_alone or _exceeds(answers, symptom, usual, margin_share)):
        return ending(
            announced, symptom.key, share, usual.mean, f"the share of answers that {symptom.words}", "{:.0%}".format
        )
    if not is_open and not _stands_out(answers, symptom, share, learned, peers, margin_share):
        return FINE
    before = None if by_peers_alone else usual.mean
    standards = [] if before is None else [f"usually {before:.0%}"]
    standards += [f"{peers.share:.0%} on its peers"] if peers else []
    is_confirmed = peers is not None and share >= peers.share + _MOST and whole.work["finished"] >= MIN_REQUESTS
    return Bad(
        symptom.cause,
        f"{share:.0%} of {pod.name}'s last {whole.work['finished']:.0f} answers {symptom.words} "
        f"({'; '.join(standards)})",
        evidence(
            **{
                symptom.key: share,
                f"usual_{symptom.key}": before,
                f"peers_{symptom.key}": peers.share if peers else None,
            },
            tokens_per_answer=whole.ratio("generation_tokens", "finished"),
            answers=whole.work["finished"],
        ),
        _ADVICE[symptom.cause],
        window.now_ms - round(whole.seconds * 1000),
        "critical" if is_confirmed or (announced is not None and announced.severity == "critical") else "warning",
        "high" if peers else "medium",
    )


def _exceeds(answers: _Answers, symptom: _Symptom, standard: Level, margin_share: float) -> bool:
    usual = max(standard.mean, _LEAST_CHANCE_SHARE)
    margin = max(_MIN_RISE, _DEVIATIONS * math.sqrt(usual * max(0.0, 1 - usual) / answers.whole.work["finished"]))

    def score(period: Period) -> float:
        return standard.score(symptom.share(period) or 0.0, margin, _SPREADS)

    telling = [period for period in answers.periods[-JUDGED_PERIODS:] if period.work["finished"] >= _ANSWERS_TO_JUDGE]
    return score(answers.whole) >= margin_share and all(
        score(each) >= _EACH_PERIOD_SHARE * margin_share for each in telling
    )


def _stands_out(
    answers: _Answers, symptom: _Symptom, share: float, learned: Learned, peers: _Peers | None, margin_share: float
) -> bool:
    """From a change in what its clients ask for."""
    whole = answers.whole
    if share * whole.work["finished"] < _MIN_ODD_ANSWERS:
        return False
    if symptom.cause == "runaway_length" and _is_draining(answers.pod):
        return False
    if peers is None:
        longer = (whole.ratio("generation_tokens", "finished") or 0.0) / max(learned[_LENGTH].mean, 1)
        is_other_length = (
            longer >= _LENGTH_FACTOR if symptom.cause == "runaway_length" else longer <= 1 / _LENGTH_FACTOR
        )
        usual_ordinary = (1 - learned[symptom.usual].mean) * learned[_ANSWERS].mean
        return (
            share >= _MANY
            and is_other_length
            and _ordinary_per_second(whole, share) <= _FEWER_ORDINARY * usual_ordinary
        )
    # A pod that answers at once draws more traffic, and so may end as many ordinarily as its peers.
    has_fewer_ordinary = _ordinary_per_second(answers.whole, share) <= _FEWER_ORDINARY * peers.ordinary_per_second
    is_unlike_peers = _exceeds(answers, symptom, Level(1, peers.share), margin_share)
    return is_unlike_peers and (has_fewer_ordinary or symptom.cause == "empty_answers")


def _is_draining(pod: PodHistory) -> bool:
    """When its traffic ends, the last answers to finish are the longest."""
    running = pod.series.running
    return max(running) >= _DRAINED_FROM and running[-1] < _DRAINED_SHARE * max(running)


_ANSWER_LENGTH = panels.Panel(
    "Tokens for each answer", measure=panels.Measure("generation_tokens", "ratio", "finished")
)
_CUT_OFF = panels.share_of("Share of answers that run to their limit", "cut_off", "finished")
_EMPTY = panels.share_of("Share of answers that end at once", "empty_answers", "finished")


def _figures(look: Look, settings: LearnedSettings) -> str:
    work = look.whole.work
    return (
        f"of {phrases.counted(work['finished'], 'answer')} {look.span}, {work['cut_off']:.0f} ran to their limit and "
        f"{work['empty_answers']:.0f} ended at once; no pod is far from its own usual share"
    )


RULE = Rule(
    "output_anomaly",
    title="Wrong answers",
    noun="run of wrong answers",
    defaults=LearnedSettings(),
    assess=assess,
    readout=Readout(
        _figures,
        (readouts.series("cut_off", "empty_answers", "corrupted"), readouts.learned(_ANSWERS, _MIN_LEARNED_PERIODS)),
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
    shows=(Condition.WRONG_ANSWERS, Condition.SERVES_LESS),
    actions=dict.fromkeys(("runaway_length", "empty_answers", "corrupted"), "restart_pod"),
    never_safe={each.cause: "only the answers' lengths are odd, which a client can cause" for each in _SYMPTOMS},
)
