"""We are blind: a pod answers with nothing to judge it by, rounds have stopped, pods go unseen, or our code fails."""

from dataclasses import dataclass

from detectors import panels, phrases
from detectors.errors import Errors, describe_failures
from detectors.panels import Charts
from detectors.readouts import Look, Readout, Standing
from detectors.rule import Condition, Context, Rule, RuleSettings, Seconds
from detectors.samples import DISCOVERY_PROBLEMS
from detectors.verdicts import FINE, GROUP, Advice, Bad, Severity, Verdict, Verdicts, evidence
from detectors.window.group import Window
from detectors.window.pod import PodHistory


@dataclass(frozen=True)
class Settings(RuleSettings):
    gap_seconds: Seconds = 60.0


_MISSED_ROUNDS = 4  # A standby scraper takes over after three.
_RANKS_SINCE = "unscraped_ranks_since_ms"

_ADVICE = {
    "no_engine_series": Advice(
        (
            "Engine metrics are off: vLLM runs with --disable-log-stats, or SGLang without --enable-metrics.",
            "The target is not a model server, or the port is a sidecar's.",
        ),
        ("Run `inferwatch inspect` on the target's URL, then turn the metrics on or correct the target.",),
    ),
    "no_card_series": Advice(
        ("The accelerator exporter runs but has lost the driver, or the node's cards are gone.",),
        ("Restart the exporter, and check that the node still sees its cards.",),
    ),
    "no_expected_series": Advice(
        ("The target is not of the kind that it was taken for, or its series are turned off.",),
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
        ("Fetch /metrics from each rank's port. Read the log of one that fails; make the others targets.",),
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
        ("The API server or DNS is away, the scraper's access was revoked, or a file is missing or broken.",),
        ("Mend the source. Until then new pods go unseen, and deleted ones are reported down.",),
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
            "If it reads from Prometheus, that is away or has stopped scraping.",
        ),
        ("Check the scraper's log and its /readyz. Open incidents stay open until data returns.",),
    ),
    "detector_error": Advice(
        ("inferwatch has a bug that these metrics set off, or runs on a library version that it does not support.",),
        (
            "Until this is fixed, watch the group by other means, since some of its faults would go unseen.",
            "Run `pip check`, and report the traceback from inferwatch's log, with a recording if you can.",
        ),
    ),
}


def assess(window: Window, settings: Settings, context: Context) -> Verdicts:
    verdicts: Verdicts = {GROUP: _split(window, settings, GROUP in context.open_now) or FINE}
    # Where a pod is down as well, target_down pages for the group.
    is_ours_to_page = not any(pod.is_down and not pod.terminating for pod in window.expected_pods())
    severity = _severity(window, window.now_ms) if is_ours_to_page else "warning"
    for pod in window.expected_pods():
        if pod.problem is None:
            if verdict := _assess_ranks(window, pod, settings, context):
                verdicts[pod.subject] = verdict
        elif not pod.is_down and not pod.terminating and pod.failing_since_ms is not None:
            seconds = (window.now_ms - pod.failing_since_ms + window.interval_ms) / 1000
            if pod.subject in context.open_now or (seconds >= settings.gap_seconds and pod.failed_scrapes > 1):
                is_discovery = pod.problem.kind in DISCOVERY_PROBLEMS
                state = "has found nothing" if is_discovery else "answers but has shown nothing of its health"
                verdicts[pod.subject] = Bad(
                    pod.problem.kind,
                    f"{pod.name} {state} for {phrases.duration(seconds)}: {pod.problem.detail}",
                    evidence(blind_seconds=seconds),
                    _ADVICE[pod.problem.kind],
                    pod.failing_since_ms,
                    severity,
                    common_cause=window.isolation.common_cause if window.isolation and is_discovery else None,
                )
    return verdicts


def _severity(window: Window, now_ms: int) -> Severity:
    return "critical" if window.use.has_long_been_invisible(now_ms) else "warning"


def assess_errors(window: Window, errors: Errors) -> Bad:
    in_order = sorted(errors.recent.items(), key=lambda pair: (pair[1].since_ms, pair[0]))
    step, first = in_order[0]
    seconds = (window.now_ms - first.since_ms) / 1000
    failures = describe_failures({name: error.message for name, error in in_order})
    return Bad(
        "detector_error",
        f"{window.group} is not fully watched, because {failures}",
        evidence(blind_seconds=seconds, failing_steps=len(errors.recent)),
        _ADVICE["detector_error"],
        first.since_ms,
        _severity(window, window.now_ms) if "window" in errors.recent else "warning",
        common_cause=f"detector_error:{step}"[:128],
    )


def _assess_ranks(window: Window, pod: PodHistory, settings: Settings, context: Context) -> Verdict | None:
    count = pod.server.at("unscraped_ranks", -1) if pod.server and not pod.terminating else None
    announced = context.open_now.get(pod.subject)
    if not count:
        context.remember(pod, _RANKS_SINCE, ())
        # A router that has fallen silent has not made its ranks seen.
        return None if count is None and announced and announced.cause == "unscraped_ranks" else FINE
    (since_ms,) = context.recall(pod, _RANKS_SINCE) or (window.now_ms,)
    # The ranks of a pod that is starting come up one by one.
    since_ms = window.now_ms if pod.is_warming_up else since_ms
    context.remember(pod, _RANKS_SINCE, [since_ms])
    seconds = (window.now_ms - since_ms) / 1000
    if seconds < settings.gap_seconds and not announced:
        return None
    return Bad(
        "unscraped_ranks",
        f"{pod.name} has shown nothing of {phrases.counted(count, 'rank')} for {phrases.duration(seconds)}",
        evidence(blind_seconds=seconds, unscraped_ranks=count),
        _ADVICE["unscraped_ranks"],
        round(since_ms),
    )


def _split(window: Window, settings: Settings, is_open: bool) -> Bad | None:
    """A twin may learn of a new pod a little earlier, so the same pod must stay unwatched."""
    unwatched = window.split.pods
    since_ms = min((pod.since_ms for pod in unwatched.values()), default=window.now_ms)
    seconds = (window.now_ms - since_ms) / 1000
    limit_seconds = max(settings.gap_seconds, (_MISSED_ROUNDS + 1) * window.interval_ms / 1000)
    if not unwatched or (seconds < limit_seconds and not is_open):
        return None
    scrapers = phrases.listed(sorted({pod.scraper for pod in unwatched.values()}))
    return Bad(
        "split_group",
        f"{window.group} is split over scrapers and can follow only one, leaving "
        f"{phrases.listed(sorted(unwatched))} (scraped by {scrapers}) unwatched",
        evidence(blind_seconds=seconds, pods_unwatched=len(unwatched), pods_watched=len(window.expected_pods())),
        _ADVICE["split_group"],
        since_ms,
    )


def assess_silence(window: Window, settings: Settings, silent_ms: int) -> Bad | None:
    # A group that has no pods left has nothing to send rounds of.
    if not window.pods or silent_ms < max(settings.gap_seconds * 1000, _MISSED_ROUNDS * window.interval_ms):
        return None
    pod_count = len(window.expected_pods())
    return Bad(
        "no_rounds",
        f"No samples of {window.group} have arrived for {phrases.duration(silent_ms / 1000)}, "
        f"leaving {phrases.counted(pod_count, 'pod')} unwatched",
        evidence(blind_seconds=silent_ms / 1000, pods=pod_count),
        _ADVICE["no_rounds"],
        window.now_ms,
        _severity(window, window.now_ms + silent_ms),
    )


def _figures(look: Look, settings: Settings) -> str | Standing:
    blind = sorted(
        pod.name for pod in look.window.expected_pods() if pod.problem and not (pod.is_down or pod.terminating)
    )
    if not blind:
        return "samples arrive, and each target that answers has its series"
    limit = phrases.duration(settings.gap_seconds)
    return Standing("pending", f"there is nothing to judge {phrases.listed(blind)} by; after {limit} that is a gap")


RULE = Rule(
    "telemetry_gap",
    title="No usable metrics",
    noun="telemetry gap",
    defaults=Settings(),
    assess=assess,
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
