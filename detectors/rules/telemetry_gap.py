"""We are blind: a pod answers with nothing to judge it by, rounds have stopped, pods go unseen, or our code fails."""

from dataclasses import dataclass

from detectors import panels, phrases
from detectors.diagnosis.facts import Facts
from detectors.diagnosis.outage import blind_kinds
from detectors.errors import ONLY_DETECTORS, Errors, are_of_detectors, describe_failures
from detectors.panels import Charts
from detectors.readouts import Readout
from detectors.rule import Condition, Context, Rule, RuleSettings, Seconds
from detectors.samples import DISCOVERY_PROBLEMS
from detectors.verdicts import (
    FINE,
    GROUP,
    Advice,
    Assessment,
    Diagnosis,
    RuleState,
    Severity,
    Verdict,
    Verdicts,
    evidence,
)
from detectors.window.group import Window
from detectors.window.pod import PodHistory


@dataclass(frozen=True)
class Settings(RuleSettings):
    gap_seconds: Seconds = 60.0


_MISSED_ROUNDS = 4  # A standby scraper takes over after three.

_ADVICE_ON_DETECTORS = Advice(
    ("A detector that is named in inferwatch's config has a bug that these metrics trigger.",),
    ("Fix the detector from the traceback in inferwatch's log, or turn it off. The other rules are not affected.",),
)
_ADVICE = {
    "no_engine_series": Advice(
        (
            "Engine metrics are off: vLLM runs with --disable-log-stats, or SGLang without --enable-metrics.",
            "The target is not a model server, or the port is a sidecar's.",
        ),
        ("Run `inferwatch inspect` on the target's URL, then turn the metrics on or correct the target.",),
    ),
    "no_card_series": Advice(
        ("The accelerator exporter runs but has lost the driver, or the node's GPUs are gone.",),
        ("Restart the exporter, and check that the node still sees its GPUs.",),
    ),
    "no_expected_series": Advice(
        ("The target is not the kind of server that inferwatch expects, or its series are turned off.",),
        ("Run `inferwatch inspect` on the target's URL, and check its `kind`.",),
    ),
    "invalid_metrics": Advice(
        ("The response is not Prometheus text, is too large, or has no valid request counts.",),
        ("Run `inferwatch inspect` on the target's URL to see what is wrong with it.",),
    ),
    "unscraped_ranks": Advice(
        (
            "Each data-parallel rank has a port of its own, and only some of the ports are targets.",
            "A rank's API server has exited or hangs, or the pod declares a port that no rank uses.",
        ),
        (
            "Fetch /metrics from each rank's port. If a rank fails, read its log. If it answers, add its port as a "
            "target.",
        ),
    ),
    "several_processes": Advice(
        ("The URL is a Service or a load balancer, or the server runs several API processes that share no metrics.",),
        ("Scrape each pod at its own address, with discovery or a headless Service.",),
    ),
    "no_targets": Advice(
        ("The namespace or the selector is wrong, the file lists nothing, or the fleet is scaled to zero.",),
        ("Compare the [discovery] settings with `kubectl get pods --show-labels`, or with the file.",),
    ),
    "discovery_failed": Advice(
        (
            "The Kubernetes API server or DNS is unreachable, the scraper's access was revoked, or a file is missing "
            "or broken.",
        ),
        ("Fix the discovery source. Until then, new pods are not monitored, and deleted pods are reported as down.",),
    ),
    "split_group": Advice(
        ("The fleet is split over scrapers by a label that differs within this group.",),
        (
            "Split by a label that all of a group's pods share, and give every scraper all routers and exporters.",
            "If these pods are in different clusters, give each scraper a cluster label in [discovery].",
        ),
    ),
    "no_rounds": Advice(
        (
            "The scraper has stopped, cannot reach Kafka, or no longer has this group among its targets.",
            "If the scraper reads from Prometheus, Prometheus is unreachable or has stopped scraping.",
        ),
        ("Check the scraper's log and its /readyz. Open incidents stay open until data returns.",),
    ),
    "detector_error": Advice(
        ("inferwatch has a bug that these metrics trigger, or runs on a library version that it does not support.",),
        (
            "Until this is fixed, watch the group by other means, since some of its faults would go unseen.",
            "Run `pip check`, and report the traceback from inferwatch's log, with a recording if you can.",
        ),
    ),
}


def assess(facts: Facts, settings: Settings, context: Context) -> Assessment:
    window = facts.window
    verdicts: Verdicts = {GROUP: _of_mixed_group(window) or _split(window, settings, GROUP in context.open_now) or FINE}
    severity = _severity(window, window.now_ms) if blind_kinds(window) == {False} else "warning"
    for pod in window.expected:
        if pod.problem is None:
            if verdict := _assess_ranks(window, pod, settings, context):
                verdicts[pod.subject] = verdict
        elif not pod.is_down and not pod.terminating and pod.failing_since_ms is not None:
            seconds = (window.now_ms - pod.failing_since_ms + window.interval_ms) / 1000
            if pod.subject in context.open_now or (seconds >= settings.gap_seconds and pod.failed_scrapes > 1):
                is_discovery = pod.problem.kind in DISCOVERY_PROBLEMS
                state = "has found no targets" if is_discovery else "answers but has returned no usable metrics"
                verdicts[pod.subject] = Diagnosis(
                    pod.problem.kind,
                    f"{pod.name} {state} for {phrases.duration(seconds)}: {pod.problem.detail}",
                    evidence(blind_seconds=seconds),
                    _ADVICE[pod.problem.kind],
                    pod.failing_since_ms,
                    severity,
                    common_cause=window.isolation.common_cause if window.isolation and is_discovery else None,
                    harm=0,
                )
    return verdicts


def _is_worth_asking(facts: Facts) -> bool:
    window = facts.window
    has_blind_spot = len(window.answering) < len(window.expected) or bool(window.split.pods)
    return has_blind_spot or any(pod.unscraped_ranks for pod in window.answering)


def _of_mixed_group(window: Window) -> Diagnosis | None:
    """Reports a group in which some pods are down and the rest have no engine metrics.

    No other incident covers that whole group.
    """
    if not window.use.has_long_been_invisible(window.now_ms) or len(blind_kinds(window)) < 2:
        return None
    pod, problem = next((pod, pod.problem) for pod in window.expected if pod.problem and not pod.is_down)
    seconds = (window.now_ms - window.use.seen_at_ms) / 1000
    return Diagnosis(
        problem.kind,
        f"{window.group} was in use, and has had no usable metrics for {phrases.duration(seconds)}. Some of its "
        f"pods give no metrics, and others, such as {pod.name}, give none that can be used: {problem.detail}",
        evidence(blind_seconds=seconds, pods=len(window.expected)),
        _ADVICE[problem.kind],
        window.use.seen_at_ms,
        "critical",
    )


def _severity(window: Window, now_ms: int) -> Severity:
    return "critical" if window.use.has_long_been_invisible(now_ms) else "warning"


def assess_errors(window: Window, errors: Errors) -> Diagnosis:
    in_order = sorted(errors.recent.items(), key=lambda pair: (pair[1].since_ms, pair[0]))
    step, first = in_order[0]
    seconds = (window.now_ms - first.since_ms) / 1000
    is_sound = are_of_detectors(errors.recent)
    failures = describe_failures({name: error.message for name, error in in_order})
    return Diagnosis(
        "detector_error",
        f"{window.group} is not fully watched, because {failures}",
        evidence(blind_seconds=seconds, failing_steps=len(errors.recent)),
        _ADVICE_ON_DETECTORS if is_sound else _ADVICE["detector_error"],
        first.since_ms,
        _severity(window, window.now_ms) if "window" in errors.recent else "warning",
        common_cause=f"detector_error:{step}"[:128],
        variant=ONLY_DETECTORS if is_sound else "",
    )


def _assess_ranks(window: Window, pod: PodHistory, settings: Settings, context: Context) -> Verdict | None:
    count, open_as = None if pod.terminating else pod.unscraped_ranks, context.open_now.get(pod.subject)
    if not count or pod.unscraped_since_ms is None:
        # A router that has fallen silent has not made its ranks seen.
        return None if count is None and open_as and open_as.cause == "unscraped_ranks" else FINE
    seconds = (window.now_ms - pod.unscraped_since_ms) / 1000
    return Diagnosis(
        "unscraped_ranks",
        f"{pod.name} has had no metrics from {phrases.counted(count, 'data-parallel rank')} "
        f"for {phrases.duration(seconds)}",
        evidence(blind_seconds=seconds, unscraped_ranks=count),
        _ADVICE["unscraped_ranks"],
        pod.unscraped_since_ms,
        may_open=seconds >= settings.gap_seconds,
        harm=0,
    )


def _split(window: Window, settings: Settings, is_open: bool) -> Diagnosis | None:
    """Reports pods that only a standby scraper lists.

    A standby may learn of a new pod a little earlier, so the same pod must stay unwatched.
    """
    unwatched = window.split.pods
    since_ms = min((pod.since_ms for pod in unwatched.values()), default=window.now_ms)
    seconds = (window.now_ms - since_ms) / 1000
    limit_seconds = max(settings.gap_seconds, (_MISSED_ROUNDS + 1) * window.interval_ms / 1000)
    if not unwatched or (seconds < limit_seconds and not is_open):
        return None
    scrapers = phrases.listed(sorted({pod.scraper for pod in unwatched.values()}))
    return Diagnosis(
        "split_group",
        f"{window.group} is split over several scrapers, but only one can be used, which leaves "
        f"{phrases.listed(sorted(unwatched))} (scraped by {scrapers}) unwatched",
        evidence(blind_seconds=seconds, pods_unwatched=len(unwatched), pods_watched=len(window.expected)),
        _ADVICE["split_group"],
        since_ms,
        harm=0,
    )


def assess_silence(window: Window, settings: Settings, silent_ms: int) -> Diagnosis | None:
    # A group that has no pods left has nothing to send rounds of.
    if not window.pods or silent_ms < max(settings.gap_seconds * 1000, _MISSED_ROUNDS * window.interval_ms):
        return None
    pod_count = len(window.expected)
    return Diagnosis(
        "no_rounds",
        f"No samples of {window.group} have arrived for {phrases.duration(silent_ms / 1000)}, "
        f"leaving {phrases.counted(pod_count, 'pod')} unwatched",
        evidence(blind_seconds=silent_ms / 1000, pods=pod_count),
        _ADVICE["no_rounds"],
        window.now_ms,
        _severity(window, window.now_ms + silent_ms),
    )


def _figures(facts: Facts, settings: Settings) -> str | RuleState:
    blind = sorted(pod.name for pod in facts.window.expected if pod.problem and not (pod.is_down or pod.terminating))
    if not blind:
        return "samples arrive, and each target that answers has the expected series"
    limit = phrases.duration(settings.gap_seconds)
    return RuleState("pending", f"there are no usable metrics from {phrases.listed(blind)} (threshold: {limit})")


RULE = Rule(
    "telemetry_gap",
    title="No usable metrics",
    noun="telemetry gap",
    defaults=Settings(),
    assess=assess,
    is_worth_asking=_is_worth_asking,
    stands_alone=True,
    readout=Readout(_figures),
    charts=Charts(
        (panels.ANSWERS, panels.SIZE), {"unscraped_ranks": (panels.panel_of("unscraped_ranks"), panels.ANSWERS)}
    ),
    resolve_after_ms=10_000,
    assess_silence=assess_silence,
    assess_errors=assess_errors,
    shows=(Condition.SERVES_LESS,),
    shows_nothing_by=("detector_error",),
)
