"""Asks one rule for its verdicts, and applies what the rule has declared about them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from detectors.diagnosis.facts import Facts
from detectors.diagnosis.queue import longest_queue
from detectors.diagnosis.workload import workload_of
from detectors.gpu_advice import with_gpu_fault
from detectors.incidents import inhibition
from detectors.incidents.hysteresis import decide
from detectors.incidents.inhibition import Rules
from detectors.incidents.register import Incidents
from detectors.rule import Context, Rule
from detectors.verdicts import FINE, Assessment, ByCause, Diagnosis, Subject, Verdict, Verdicts


def context_for(rule: Rule[Any], incidents: Incidents, rules: Rules, now_ms: int) -> Context:
    tracks, ended = incidents.tracks, incidents.history.just_ended(now_ms) if rule.is_periodic else []
    if not (tracks or ended):
        return Context(rule.name, {})
    return Context(
        rule.name,
        incidents.open_for(rule.name),
        {track.subject.pod for track in tracks if track.rule == rule.name},
        inhibition.left_out(rule, tracks, rules),
        inhibition.explanations(rule, tracks, ended, rules),
    )


def verdicts_from(assessment: Assessment, rule: Rule[Any], facts: Facts, context: Context) -> Verdicts:
    verdicts: Verdicts = {}
    for subject, said in assessment.items():
        if not (context.tracked or _causes_in(said)) and not isinstance(said, type(FINE)):
            continue
        open_as = context.open_now.get(subject)
        if open_as is None and _causes_in(said):
            said = _without_expected(said, subject, rule, facts)
        verdict = decide(said, open_as, rule.keeps_cause)
        if isinstance(verdict, Diagnosis) and verdict.cause in rule.about_queues and verdict.bottleneck is None:
            verdict = _with_bottleneck(verdict, subject, facts, open_as)
        if isinstance(verdict, Diagnosis) and (rule.may_be_its_gpu or verdict.cause in rule.slow_gpu_causes):
            pod = facts.window.pods.get((verdict.culprit or subject).pod or "")
            if pod and pod.kind == "model":
                verdict = with_gpu_fault(verdict, pod, verdict.cause in rule.slow_gpu_causes)
        if verdict:
            verdicts[subject] = verdict
    return verdicts


def _causes_in(said: Verdict | ByCause | None) -> Sequence[Diagnosis]:
    return [each for each in (said.values() if isinstance(said, dict) else [said]) if isinstance(each, Diagnosis)]


def _without_expected(
    said: Verdict | ByCause | None, subject: Subject, rule: Rule[Any], facts: Facts
) -> Verdict | ByCause | None:
    """Keeps a fault from opening if the workload explains it, or if its pod is shutting down and about to be gone."""
    pod = facts.window.pods.get(subject.pod or "")
    expected = [causes for workload, causes in rule.expected_under.items() if workload in workload_of(facts)]

    def vetted(each: Verdict | None) -> Verdict | None:
        if isinstance(each, Diagnosis) and (
            (pod and pod.terminating) or any(not c or each.cause in c for c in expected)
        ):
            return replace(each, may_open=False)
        return each

    return {cause: vetted(each) for cause, each in said.items()} if isinstance(said, dict) else vetted(said)


def _with_bottleneck(verdict: Diagnosis, subject: Subject, facts: Facts, open_as: Diagnosis | None) -> Diagnosis:
    pod = facts.window.pods.get((verdict.culprit or subject).pod or "")
    earlier = open_as.bottleneck if open_as else None
    queue = longest_queue(facts, [pod] if pod else facts.window.answering)
    return replace(verdict, bottleneck=queue.bottleneck_after(earlier) if queue else earlier or "unknown")
