"""inferwatch's own metrics and health."""

import logging
import time
from collections import Counter as Tally
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import NamedTuple, Protocol

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from detectors.figures import Figures, figures_of
from detectors.group import GroupDetector
from detectors.replicas import replicas_to_hold
from detectors.samples import INFRASTRUCTURE, GroupKey, Problem
from detectors.settings import Settings

log = logging.getLogger(__name__)

STARTING = "starting"
_GROUP_LABELS = ("group", "model", "namespace", "role", "cluster")
_BEHIND_RECORDS = 200  # A worker with more unread records than this on a partition is lagging.
_MIN_STUCK_SECONDS = 60


class ScrapeOutcome(Protocol):
    """The fields of a scrape that are counted. The scraper imports this module, so its class cannot be used here."""

    @property
    def pod(self) -> str: ...

    @property
    def labels(self) -> Mapping[str, str]: ...

    @property
    def result(self) -> object: ...


class Snapshot(Collector):
    """A gauge whose rows are all replaced at once, so that none outlives its pod, group or partition."""

    def __init__(self, name: str, help_text: str, labels: list[str], registry: CollectorRegistry) -> None:
        self._name, self._help_text, self._labels = name, help_text, labels
        self.rows: Mapping[tuple[str, ...], float] = {}
        registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(self._name, self._help_text, labels=self._labels)
        for labels, value in self.rows.items():
            family.add_metric(labels, value)
        yield family


class TargetsUp(Snapshot):
    """The `inferwatch_target_up` gauge. Its rows are built on request, which is far less often than every scrape."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.outcomes: Sequence[tuple[str, Mapping[str, str], bool]] = ()
        # Maps a target's name and labels to its pod, namespace and cluster.
        self.identify: Callable[[str, Mapping[str, str]], Sequence[str | None]] = lambda pod, _: (pod, None, None)
        labels = ["pod", "namespace", "cluster"]
        super().__init__(
            "inferwatch_target_up", "Whether the last scrape of the target returned usable metrics.", labels, registry
        )

    def collect(self) -> Iterator[GaugeMetricFamily]:
        self.rows = {
            tuple(part or "" for part in self.identify(pod, labels)): is_up for pod, labels, is_up in self.outcomes
        }
        return super().collect()


# Each gauge's help text, followed by any labels that it has in addition to the group's.
_FIGURES = {
    "group_occupancy": ("Running requests as a share of the working engines' concurrency limits.",),
    "group_prefix_hit_rate": ("The prefix cache hit rate over the last three minutes.",),
    "group_queued_minutes": ("Minutes with a queue in the last 7 days.",),
    "group_requests_per_second": ("Requests that arrived in the last two minutes.",),
    "group_limit_requests_per_second": ("The highest request rate that the group can serve.", "bound"),
    "group_replicas_needed": ("Replicas needed for the demand and backlog, or the current size if unknown.",),
    "group_seconds_to_saturation": ("Time until demand reaches capacity. Set only while it rises or is at capacity.",),
    "objective_attained": ("The share of requests that met the objective in the last hour.", "objective"),
    "objective_burn_rate": ("The error budget's burn rate over the last five minutes.", "objective"),
    "rollout_verdict": ("1 for the verdict on the new revision.", "revision", "verdict"),
}


def _series_of(figures: Figures) -> Iterator[tuple[str, tuple[str, ...], float | None]]:
    capacity, objectives, rollout = figures
    # An autoscaler may read an absent series as 0.
    capacity = replace(capacity, replicas_needed=capacity.replicas_needed or capacity.size)
    for name in _FIGURES:
        if hasattr(capacity, field := name.removeprefix("group_")):
            yield name, (), getattr(capacity, field)
    for bound, value in asdict(capacity.limit).items() if capacity.limit else ():
        yield "group_limit_requests_per_second", (bound,), value
    for each in objectives:
        yield "objective_attained", (each.name,), each.attained
        yield "objective_burn_rate", (each.name,), each.burn_rate
    if rollout:
        yield "rollout_verdict", (rollout.candidate, rollout.verdict), 1


def _labels_of(key: GroupKey) -> tuple[str, ...]:
    return str(key), key.model or "", key.namespace or "", key.role or "", key.cluster or ""


class _GroupMetrics(NamedTuple):
    basis: tuple[object, ...] | None
    series: list[tuple[str, tuple[str, ...], float]]


class Telemetry:
    def __init__(self, beat_interval_seconds: float = 5) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, help_text: str, *labels: str) -> Counter:
            return Counter(f"inferwatch_{name}", help_text, labels, registry=registry)

        def snapshot(name: str, help_text: str, *labels: str) -> Snapshot:
            return Snapshot(f"inferwatch_{name}", help_text, list(labels), registry)

        self.ready = snapshot("ready", "Whether /readyz answers 200.", "command")
        self.scrapes = counter("scrapes", "Scrapes, failed ones included.")
        self.scrape_errors = counter("scrape_errors", "Scrapes that returned no usable metrics.", "kind")
        self.probes = counter("probes", "Probes that have ended.", "outcome")
        self.probes_put_off = counter("probes_put_off", "Times that a due probe had to wait for the fleet's limit.")
        self.missed_rounds = counter("missed_rounds", "Rounds skipped because the scraper was late.")
        self.round_seconds = Histogram(
            "inferwatch_scrape_round_duration_seconds", "Time to scrape every target once.", registry=registry
        )
        self.target_up = TargetsUp(registry)
        self.buffer_bytes = Gauge("inferwatch_buffer_bytes", "Samples waiting for the broker.", registry=registry)
        self.buffer_dropped = counter("buffer_dropped_records", "Records dropped from a full buffer.")
        self.rounds = counter("rounds", "Rounds of scrapes that the rules evaluated.")
        self.dropped_rounds = counter("dropped_rounds", "Rounds of scrapes that were skipped.", "reason")
        self.rule_failures = counter("rule_failures", "Times that a rule or a later step raised an error.", "rule")
        self.findings = counter("findings", "Findings made.", "rule", "status")
        self.open_findings = snapshot("open_findings", "Incidents open now.", *_GROUP_LABELS, "rule", "severity")
        self.figures = {
            name: snapshot(name, help_text, *_GROUP_LABELS, *labels) for name, (help_text, *labels) in _FIGURES.items()
        }
        self._shown: dict[GroupKey, _GroupMetrics] = {}
        self._has_logged_failure = False
        self.dead_letters = counter("dead_letters", "Records that could not be read.")
        self.bad_records = counter("bad_records", "Invalid records that a reader skipped.", "topic")
        self.lag_records = snapshot("lag_records", "Records not yet evaluated.", "partition")
        self.clock_skew = snapshot("clock_skew_seconds", "How far a scraper's clock is ahead of ours.", "scraper")

        # Why the command cannot do its job just now, or None if it can.
        self.not_ready: str | None = STARTING
        self._stuck_seconds = max(_MIN_STUCK_SECONDS, 3 * beat_interval_seconds)
        self._beaten_at = time.monotonic()

    def beat(self) -> None:
        """Records that the main loop has completed another turn."""
        self._beaten_at = time.monotonic()

    @property
    def not_alive(self) -> str | None:
        seconds = time.monotonic() - self._beaten_at
        return f"no progress for {seconds:.0f} s" if seconds > self._stuck_seconds else None

    def scraped(self, scrapes: Sequence[ScrapeOutcome], seconds: float) -> None:
        self.scrapes.inc(len(scrapes))
        self.round_seconds.observe(seconds)
        self.target_up.outcomes = [(each.pod, each.labels, not isinstance(each.result, Problem)) for each in scrapes]
        for scrape in scrapes:
            if isinstance(scrape.result, Problem):
                self.scrape_errors.labels(scrape.result.kind).inc()

    def show_groups(self, groups: Collection[GroupDetector], settings: Settings) -> None:
        is_behind = any(lag > _BEHIND_RECORDS for lag in self.lag_records.rows.values())
        self._shown = {group.window.group: self._show(group, settings, is_behind) for group in groups}
        rows: dict[str, dict[tuple[str, ...], float]] = {name: {} for name in _FIGURES}
        for shown in self._shown.values():
            for name, labels, value in shown.series:
                rows[name][labels] = value
        for name, of_name in rows.items():
            self.figures[name].rows = of_name
        self.open_findings.rows = Tally(
            (*_labels_of(group.window.group), track.rule, diagnosis.severity)
            for group in groups
            for track, diagnosis in group.incidents.announced()
        )

    def _show(self, group: GroupDetector, settings: Settings, is_behind: bool) -> _GroupMetrics:
        """Returns a group's metrics.

        They are cached, as most change only when a period closes and cost a pass over all pods.
        """
        window, sizing = group.window, group.baselines.service.sizing
        key, is_up = window.group, bool(window.answering)
        basis = (
            window.period_closed_at_ms,
            len(group.incidents.tracks),
            (sizing.size, sizing.estimate, sizing.floor),
            is_up,
            is_behind,
            settings,
        )
        if (shown := self._shown.get(key)) and shown.basis == basis and not group.is_stale:
            return shown
        held = [] if key.role == INFRASTRUCTURE else [("group_replicas_needed", (), replicas_to_hold(window, sizing))]
        is_reusable, found = not group.is_stale, list[tuple[str, tuple[str, ...], float | None]]()
        try:
            found += _series_of(figures_of(group, settings))
        except Exception:  # A failure to compute metrics must not stop detection.
            self.rule_failures.labels("figures").inc()
            if not self._has_logged_failure:
                log.exception("cannot compute the metrics of %s; detection continues", key)
            self._has_logged_failure, is_reusable, found = True, False, []
        if is_behind or not found:
            found += held  # If a series has two rows, the later row wins.
        series = [(name, (*_labels_of(key), *labels), value) for name, labels, value in found if value is not None]
        return _GroupMetrics(basis if is_reusable else None, series)
