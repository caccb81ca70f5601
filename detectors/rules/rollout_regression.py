"""A new revision serves worse than the one beside it, or the one before it."""

import math

from detectors import panels, phrases
from detectors.diagnosis.facts import Facts
from detectors.planning.regressions import MEASURES, Difference
from detectors.planning.rollouts import OF_REVISION, Pair, changes_between, compare, has_ended, pair_in
from detectors.readouts import Readout
from detectors.rule import Condition, Context, LearnedSettings, Rule
from detectors.verdicts import (
    FINE,
    GROUP,
    SHARE_TO_STAY,
    SUPERSEDED,
    UNCHANGED,
    Advice,
    Assessment,
    Comparison,
    Diagnosis,
    NewNormal,
    RuleState,
    Subject,
    Verdict,
    evidence,
)
from detectors.window.group import Window

_MOST_CHANGES_NAMED = 4
_WORDS = {
    "failed_share": "the error rate",
    "refused_share": "the share of requests answered with 4xx",
    "corrupted_share": "the share of answers with NaNs",
    "empty_share": "the share of empty or nearly empty answers",
    "cut_off_share": "the share of answers that run to their token limit",
    "accepted_draft_share": "the share of draft tokens accepted",
    "token_gap_seconds": "inter-token latency",
    "first_token_seconds": "time to first token",
    "engine_limit_per_second": "the capacity of each engine",
}
_CAUSES = {
    "errors": "The new release or its flags fail requests that the old one served, as a lower context limit does.",
    "output": "The revision's weights, quantization, chat template or sampling defaults have changed.",
    "draft_acceptance": "The revision's draft model no longer matches its target model.",
    "token_gap": (
        "The new release or its flags make each step slower, through different kernels, graphs or quantization."
    ),
    "first_token": (
        "The revision's prefill is slower, because of a smaller token budget, no prefix cache or slower tokenizing."
    ),
    "capacity": (
        "Fewer requests fit into the revision's engines, because it has a smaller cache, or a lower cap on running "
        "requests."
    ),
}


def assess(facts: Facts, settings: LearnedSettings, context: Context) -> Assessment:
    window = facts.window
    pair, open_as = pair_in(window), context.open_now.get(GROUP)
    if open_as and not (pair and is_announced(window, context, pair)):
        verdict = _of_earlier(window, settings, context, pair)
        return {GROUP: verdict} if verdict else {}
    # Only a period in which the candidate served says anything new of it.
    if pair is None or not pair.candidate.served or pair.candidate.served[-1].at_ms != window.now_ms:
        return {}
    found = compare(pair, 1 / settings.sensitivity)
    worse_by = open_as.comparison.value if open_as and open_as.comparison else 0.0
    if open_as and not has_ended(pair, open_as.cause, SHARE_TO_STAY / settings.sensitivity, worse_by):
        if not any(MEASURES[each.measure].cause == open_as.cause for each in found.worse):
            return {GROUP: UNCHANGED}
    elif not found.worse:
        return {GROUP: FINE}
    context.remember(window, "candidate", [pair.candidate.since_ms])
    return {GROUP: _describe(window, pair, found.worse, found.first_at_ms - window.period_ms)}


def is_announced(window: Window, context: Context, pair: Pair) -> bool:
    """Whether an incident is open, and is of this candidate."""
    return GROUP in context.open_now and pair.candidate.since_ms in context.recall(window, "candidate")


def _of_earlier(window: Window, settings: LearnedSettings, context: Context, pair: Pair | None) -> Verdict | None:
    """Assesses an incident whose revision is no longer the one being compared."""
    since_ms = context.recall(window, "candidate")
    revision = next((each for each in window.revisions.known.values() if each.pods and each.since_ms in since_ms), None)
    if not window.answering:
        return None
    if revision is None:
        return FINE if window.revisions.known else SUPERSEDED
    if revision is window.revisions.newest:
        return NewNormal(f"revision {revision.name} has replaced {revision.baseline}", {})
    return SUPERSEDED if pair and compare(pair, 1 / settings.sensitivity).verdict == "worse" else None


def _describe(window: Window, pair: Pair, worse: tuple[Difference, ...], since_ms: int) -> Diagnosis:
    (baseline, candidate), first = pair, worse[0]
    cause, changes = MEASURES[first.measure].cause, changes_between(baseline, candidate)
    pods = sorted(pod.name for pod in window.present if pod.revision == candidate.name)
    own, other, size, least, extent = _in_words(first)
    summary = (
        f"{window.group}: {_WORDS[first.measure]} is {own} on revision {candidate.name} and "
        f"{'' if pair.is_beside else 'was '}{other} on revision {baseline.name}{extent}"
    )
    if changes:
        summary += f"; the revisions differ in {phrases.listed(changes, _MOST_CHANGES_NAMED)}"
    compared = len({name for each in candidate.served for name in each.pods})
    doubts = ["Only one pod of the revision has been measured, so the fault may be that pod's own."] * (compared == 1)
    doubts += ["The requests may have changed since the old revision served."] * (not pair.is_beside)
    steps = [f"Stop the rollout and roll back to {baseline.name}, unless you accept this as the cost of the change."]
    steps += ["Start a second pod of the revision. If the second pod serves well, replace the first."] * (compared == 1)
    numbers = {each.measure: each.own for each in worse} | {f"baseline_{each.measure}": each.other for each in worse}
    return Diagnosis(
        cause,
        summary,
        evidence(**numbers, worse_by=size, worse_by_at_least=least, pods=len(pods), baseline_pods=baseline.pods),
        Advice((_CAUSES[cause], *doubts), tuple(steps)),
        since_ms,
        confidence="medium" if doubts else "high",
        affected=tuple(map(Subject, pods)),
        variant=OF_REVISION,
        comparison=Comparison(size, 0.0),
    )


def _in_words(found: Difference) -> tuple[str, str, float, float, str]:
    """Returns both figures, by how much the new one is worse and by how much at least, and that in words."""
    figures, sizes = (found.own, found.other), (found.size, found.size - found.error_bound)
    if found.measure.endswith("_seconds"):
        (own, other), (size, least) = map(phrases.latency, figures), map(math.expm1, sizes)
        extent = f", at equal load ({size:.0%} longer, or at least {least:.0%} after allowing for noise)"
        return own, other, size, least, extent
    if found.measure.endswith("_per_second"):
        (own, other), (size, least) = map(phrases.rate, figures), (-math.expm1(-each) for each in sizes)
        extent = f" ({size:.0%} lower, or at least {least:.0%} after allowing for noise)"
        return f"{own} requests/s", f"{other} requests/s", size, least, extent
    size, least = sizes
    return (
        f"{found.own:.1%}",
        f"{found.other:.1%}",
        size,
        least,
        f" ({100 * size:.1f} percentage points worse, or at least {100 * least:.1f} points after allowing for noise)",
    )


def _figures(facts: Facts, settings: LearnedSettings) -> str | RuleState:
    if not facts.window.revisions.known:
        return RuleState("no_data", "no pod has a label that names its revision")
    if (pair := pair_in(facts.window)) is None:
        names = sorted(name for name, each in facts.window.revisions.known.items() if each.pods)
        if len(names) > 1:
            return RuleState(
                "no_data", f"the pods run the revisions {phrases.listed(names)}, and none of these is known to be new"
            )
        unlabelled = sum(pod.revision is None for pod in facts.window.answering)
        return (
            RuleState("no_data", f"the revision label is missing on {phrases.counted(unlabelled, 'pod')}")
            if unlabelled
            else "no rollout is under way"
        )
    (baseline, candidate), verdict = pair, compare(pair, 1 / settings.sensitivity).verdict
    said = f"revision {candidate.name} {phrases.VERDICTS[verdict]} {baseline.name}"
    if verdict == "too_early":
        seen = phrases.duration(len(candidate.served) * facts.window.period_ms / 1000)
        return RuleState(
            "warming_up", f"{said}, because only {seen} of its traffic has been measured since it warmed up"
        )
    return RuleState("pending", said) if verdict == "worse" else said


_ERRORS = tuple(
    panels.panel_of(name, is_optional=True) for name in ("http_server_errors", "http_client_errors", "failed")
)
_OUTPUT = tuple(
    panels.share_of(title, column, "finished")._replace(is_optional=True)
    for column, title in {
        "cut_off": "Share of answers that ran to their token limit",
        "empty_answers": "Share of answers that were empty or nearly empty",
        "corrupted": "Share of answers with NaNs",
    }.items()
)
_ACCEPTED = panels.share_of("Share of draft tokens accepted", "accepted_draft_tokens", "draft_tokens")

RULE = Rule(
    "rollout_regression",
    title="New revision is worse",
    noun="regression of the new revision",
    defaults=LearnedSettings(),
    assess=assess,
    is_worth_asking=lambda facts: facts.window.revisions.known,
    readout=Readout(_figures),
    charts=panels.Charts(
        (panels.GAP.against("baseline_token_gap_seconds", "old revision"), panels.RUNNING),
        {
            "first_token": (panels.FIRST_TOKEN.against("baseline_first_token_seconds", "old revision"), panels.PROMPTS),
            "capacity": (panels.panel_of("max_running", is_optional=True), panels.CACHE, panels.RUNNING),
            "errors": (*_ERRORS, panels.FINISHED),
            "output": (*_OUTPUT, panels.FINISHED),
            "draft_acceptance": (_ACCEPTED.against("baseline_accepted_draft_share", "old revision"), panels.TOKENS),
        },
    ),
    resolve_after_ms=30_000,
    is_periodic=True,
    shows=(Condition.UNLIKE_PEERS, Condition.SLOW_STEPS, Condition.DELAYS, Condition.FAILURES),
    shown_only_by={
        Condition.UNLIKE_PEERS: "token_gap",
        Condition.SLOW_STEPS: "token_gap",
        Condition.FAILURES: "errors",
    },
    actions=dict.fromkeys(_CAUSES, "roll_back"),
)
