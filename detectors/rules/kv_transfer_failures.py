"""A pod's KV transfers, or the notifications that follow them, fail."""

from detectors import panels, phrases, readouts
from detectors.panels import Charts
from detectors.readouts import Look, Readout
from detectors.rule import Condition, Context, Rule, RuleSettings
from detectors.verdicts import FINE, Advice, Bad, Verdicts, evidence
from detectors.window.group import Window
from detectors.window.periods import combined
from detectors.window.pod import PodHistory

# The transfers in flight fail once whenever a prefill pod is replaced, so failures must come again.
_MIN_FAILURES = 3
_SPAN_PERIODS, _FAILING_PERIODS = 4, 2
_QUIET_PERIODS = 2  # To end, since sparse transfers leave gaps.
_ADVICE = {
    "transfers": Advice(
        ("A prefill pod has gone or freed its blocks too soon, or the link between the pods is failing.",),
        ("Read the pod's log for the remote end, then check that pod and the RDMA links of both nodes.",),
    ),
    "notifications": Advice(
        ("The prefill pod is not told that its blocks were read, so it holds them until they expire.",),
        ("Check the side channel's host and port between the pods, and the prefill pods' cache use.",),
    ),
}


def assess(window: Window, settings: RuleSettings, context: Context) -> Verdicts:
    verdicts: Verdicts = {}
    for pod in window.answering_pods():
        subject, periods = pod.subject, pod.periods.kept[-_SPAN_PERIODS:]
        if not periods or pod.periods.closed_at_ms != window.now_ms:
            continue
        whole = combined(periods)
        if "kv_transfers_failed" not in whole.work and "kv_notifications_failed" not in whole.work:
            continue
        failing = [
            bool(period.work["kv_transfers_failed"] + period.work["kv_notifications_failed"]) for period in periods
        ]
        transfers, notifications = whole.work["kv_transfers_failed"], whole.work["kv_notifications_failed"]
        is_least = bool(notifications) and _may_count_notifications_twice(pod)
        transfers -= notifications if is_least else 0
        is_lasting = sum(failing) >= _FAILING_PERIODS and transfers + notifications >= _MIN_FAILURES
        if not (any(failing[-_QUIET_PERIODS:]) if subject in context.open_now else is_lasting and failing[-1]):
            verdicts[subject] = FINE
            continue
        cause = "transfers" if transfers >= notifications else "notifications"
        failed = [("at least " if is_least else "") + phrases.counted(transfers, "KV transfer")] if transfers else []
        failed += [phrases.counted(notifications, "KV notification")] if notifications else []
        verdicts[subject] = Bad(
            cause,
            f"{pod.name} had {' and '.join(failed)} fail in {phrases.duration(whole.seconds)}",
            evidence(failed_transfers=transfers, failed_notifications=notifications, window_seconds=whole.seconds),
            _ADVICE[cause],
            window.now_ms - (len(failing) - failing.index(True)) * window.period_ms,
        )
    return verdicts


def _may_count_notifications_twice(pod: PodHistory) -> bool:
    """vLLM 0.35 counts them among the transfers too, and no metric names the release. Fewer transfers rule it out."""
    counts = [pod.periods.counters, *(period.work for period in pod.periods.kept)]
    return all(each["kv_transfers_failed"] >= each["kv_notifications_failed"] for each in counts)


_TRANSFERS, _NOTIFICATIONS = panels.panel_of("kv_transfers_failed"), panels.panel_of("kv_notifications_failed")


def _figures(look: Look, settings: RuleSettings) -> str:
    failed = look.whole.work["kv_transfers_failed"] + look.whole.work["kv_notifications_failed"]
    return f"{phrases.counted(failed, 'failure')} {look.span}; it takes {_MIN_FAILURES} on one pod, and not all at once"


RULE = Rule(
    "kv_transfer_failures",
    title="KV transfers failing",
    noun="run of KV transfer failures",
    may_be_its_node=True,
    defaults=RuleSettings(),
    assess=assess,
    readout=Readout(_figures, (readouts.series("kv_transfers_failed", "kv_notifications_failed"),)),
    charts=Charts((_TRANSFERS, _NOTIFICATIONS), {"notifications": (_NOTIFICATIONS, _TRANSFERS)}),
    resolve_after_ms=30_000,
    is_periodic=True,
    pauses_learning=True,
    shows=(Condition.SERVES_LESS, Condition.DELAYS, Condition.FAILURES),
)
