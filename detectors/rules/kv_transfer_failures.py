"""A pod's KV transfers, or the notifications that follow them, fail."""

from detectors import panels, phrases, readouts
from detectors.diagnosis.facts import Facts, recent_total
from detectors.panels import Charts
from detectors.readouts import Readout, Requirement
from detectors.rule import Condition, Context, Rule, RuleSettings
from detectors.scales import SEVERAL
from detectors.verdicts import FINE, Advice, Assessment, Diagnosis, RuleState, Verdicts, evidence
from detectors.window.periods import PLACES, SHORT_PERIODS, combined
from detectors.window.pod import PodHistory

_ADVICE = {
    "transfers": Advice(
        ("A prefill pod has gone or freed its blocks too soon, or the link between the pods is failing.",),
        ("Find the remote pod in this pod's log, then check the remote pod and the RDMA links of both nodes.",),
    ),
    "notifications": Advice(
        ("The prefill pod is not told that its blocks were read, so it holds them until they expire.",),
        ("Check the side channel's host and port between the pods, and the prefill pods' cache use.",),
    ),
}


def assess(facts: Facts, settings: RuleSettings, context: Context) -> Assessment:
    window = facts.window
    verdicts: Verdicts = {}
    for pod in window.answering:
        subject, periods = pod.subject, pod.periods.kept[-2 * SHORT_PERIODS :]
        if not periods or pod.periods.closed_at_ms != window.now_ms:
            continue
        whole = combined(periods)
        if "kv_transfers_failed" not in whole and "kv_notifications_failed" not in whole:
            continue
        failing = [bool(period["kv_transfers_failed"] + period["kv_notifications_failed"]) for period in periods]
        transfers, notifications = whole["kv_transfers_failed"], whole["kv_notifications_failed"]
        is_least = bool(notifications) and _may_count_notifications_twice(pod)
        transfers -= notifications if is_least else 0
        # The transfers in flight fail once whenever a prefill pod is replaced, so failures must come again.
        is_lasting = sum(failing) > 1 and transfers + notifications >= SEVERAL
        if not any(failing[-SHORT_PERIODS:]):  # Sparse transfers leave gaps.
            verdicts[subject] = FINE
            continue
        cause = "transfers" if transfers >= notifications else "notifications"
        failed = [("at least " if is_least else "") + phrases.counted(transfers, "KV transfer")] if transfers else []
        failed += [phrases.counted(notifications, "KV notification")] if notifications else []
        verdicts[subject] = Diagnosis(
            cause,
            f"{pod.name} had {' and '.join(failed)} fail in {phrases.duration(whole.seconds)}",
            evidence(failed_transfers=transfers, failed_notifications=notifications, window_seconds=whole.seconds),
            _ADVICE[cause],
            window.now_ms - (len(failing) - failing.index(True)) * window.period_ms,
            may_open=is_lasting and failing[-1],
        )
    return verdicts


def _may_count_notifications_twice(pod: PodHistory) -> bool:
    """Whether failed notifications may also be counted as failed transfers.

    vLLM 0.35 does that, and no metric names the release. Fewer transfers than notifications rule it out.
    """
    rows = [pod.periods.counters, *(period.row for period in pod.periods.kept)]
    return all(row[PLACES["kv_transfers_failed"]] >= row[PLACES["kv_notifications_failed"]] for row in rows)


def _has_failures(facts: Facts) -> bool:
    total = recent_total(facts)
    return total is not None and bool(total["kv_transfers_failed"] or total["kv_notifications_failed"])


_TRANSFERS, _NOTIFICATIONS = panels.panel_of("kv_transfers_failed"), panels.panel_of("kv_notifications_failed")


def _figures(facts: Facts, settings: RuleSettings) -> RuleState:
    failed = [each["kv_transfers_failed"] + each["kv_notifications_failed"] for each in readouts.lately(facts).values()]
    return readouts.against_threshold(
        f"{phrases.counted(sum(failed), 'KV transfer failure')} {readouts.span(facts)}",
        f"{SEVERAL}",
        sum(failed) >= SEVERAL,
        Requirement("no single pod has that many", max(failed) >= SEVERAL),
        Requirement("the failures have not continued, and one burst is normal when a prefill pod is replaced"),
    )


RULE = Rule(
    "kv_transfer_failures",
    title="KV transfers failing",
    noun="run of KV transfer failures",
    may_be_its_node=True,
    may_be_its_gpu=True,
    defaults=RuleSettings(),
    assess=assess,
    is_worth_asking=_has_failures,
    readout=Readout(_figures, (readouts.series("kv_transfers_failed", "kv_notifications_failed"),)),
    charts=Charts((_TRANSFERS, _NOTIFICATIONS), {"notifications": (_NOTIFICATIONS, _TRANSFERS)}),
    resolve_after_ms=30_000,
    is_periodic=True,
    pauses_learning=True,
    shows=(Condition.SERVES_LESS, Condition.DELAYS, Condition.FAILURES),
)
