"""Why a status without incidents may not be read as health. Every screen, the API and the gates ask here."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from detectors.figures import Capacity
from detectors.group import GroupDetector
from detectors.incidents.findings import group_fields, group_id, rfc3339
from detectors.rules import engine_stall, queue_growth
from detectors.samples import INFRASTRUCTURE
from detectors.settings import Settings
from detectors.status import SCHEMA_VERSION, RuleStatus, Status, status_of

# Every model server gives what these need. Without one of them, an outage could go unseen.
_BASIC_RULES = (engine_stall.RULE.name, queue_growth.RULE.name)


class Unjudged(NamedTuple):
    state: Literal["starting", "no data"]
    reason: str


def why_unjudged(status: Status) -> Unjudged | None:
    """Returns why the group is not judged, or None if its rules would have found a common fault."""
    if not status.pods:
        is_blank = all(rule.state == "no_data" for rule in status.rules.values())
        return Unjudged("no data", status.capacity.basis if is_blank else "the group has no pods")
    if not any(pod.running is not None or pod.state == "answering" for pod in status.pods):
        return Unjudged("no data", "none of its pods returns current metrics")
    if status.starting:
        return Unjudged("starting", "watching has just started, and most faults take a minute to show")
    has_engines = status.group["role"] != INFRASTRUCTURE
    for name in _BASIC_RULES if has_engines else ():
        if (rule := status.rules.get(name)) and rule.state == "no_data":
            return Unjudged("no data", f"{name} has no data: {rule.reason}")
    return None


def status_or_failure(
    group: GroupDetector, settings: Settings, on_error: Callable[[Exception], None] = lambda _: None
) -> Status:
    """Returns the group's status, or a stand-in after an error, which must stop neither a view nor detection."""
    try:
        return status_of(group, settings)
    except Exception as error:
        on_error(error)
        return _failed_status(group, settings, error)


def _failed_status(group: GroupDetector, settings: Settings, error: Exception) -> Status:
    """Stands in for a status that raised, so that the group neither vanishes nor keeps its old figures."""
    window, reason = group.window, f"working out its status raised {type(error).__name__}"
    return Status(
        SCHEMA_VERSION,
        group_id(window.group),
        rfc3339(group.admission.time_ms),
        group_fields(window.group),
        pods=[],
        pods_left_out=len(window.expected),
        rules={name: RuleStatus("no_data", reason, None, []) for name in settings.all_rules},
        capacity=Capacity(basis=reason, queued_minutes=0.0),
        objectives=[],
        rollout=None,
        interval_seconds=window.interval_ms / 1000,
    )
