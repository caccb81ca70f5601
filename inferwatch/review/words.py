"""The review's sentences and table cells, which the terminal, the report and the console share."""

from detectors import phrases
from detectors.incidents.findings import group_from
from inferwatch.report.wording import number, quantity, span
from inferwatch.review.model import Fault, GroupFields, Review, ReviewedGroup, ReviewedHour
from streams.notify.interventions import Intervention

UNKNOWN = "–"  # noqa: RUF001 - a dash.
GROUP_COLUMNS = (
    *("Faults", "Median time to resolve", "Requests harmed", "Total requests", "Mean TTFT", "Objectives attained"),
    *("Time with a queue", "Main bottleneck", "Idle pod-hours"),
)
FAULT_COLUMNS = ("Time to detect", "Time to resolve", "Requests harmed")
OFFENDERS = "Pods and nodes with repeated faults"
COLUMN_NOTES = (
    "Times to detect and to resolve count from the start of a fault. TTFT is the time to first token.",
    "A request is harmed if it was seen to fail, miss an objective or hang during a fault.",
    f"A dash ({UNKNOWN}) means that nothing was measured.",
)
NO_LIMIT = "The number of replicas needed is unknown, because there is no estimate of this group's capacity."
_INTERVENTIONS = {"acknowledgement": "Acknowledged", "silence": "Silenced", "wrong": "Marked as wrong"}


def headline(review: Review) -> str:
    if not review.faults:
        return "No faults were recorded" if review.gaps else "No faults"
    critical = sum(each.severity == "critical" for each in review.fault_list)
    still_open = sum(each.resolved is None for each in review.fault_list)
    parts = (phrases.counted(review.faults, "fault"), f"{critical} critical", still_open and f"{still_open} still open")
    return ", ".join(str(part) for part in parts if part)


def timing(review: Review) -> str:
    if review.median_seconds_to_detect is None:
        return ""
    detect, resolve = seconds(review.median_seconds_to_detect), review.median_seconds_to_resolve
    ending = "" if resolve is None else f", and the median time to resolve it was {seconds(resolve)}"
    return f"The median time to detect a fault was {detect}{ending}."


def range_of(review: Review) -> str:
    return f"{review.since:%Y-%m-%d %H:%M} to {review.until:%Y-%m-%d %H:%M} UTC"


def name_of(group: GroupFields) -> str:
    return str(group_from(group))


def place_of(fault: Fault) -> str:
    where = phrases.listed(fault.pods) if fault.pods else f"node {fault.node}" if fault.node else None
    return f"{where} in {name_of(fault.group)}" if where else name_of(fault.group)


def seconds(length: int | None) -> str:
    return UNKNOWN if length is None else span(length * 1000)


def harmed(requests: int | None) -> str:
    return UNKNOWN if requests is None else f"≥ {number(requests)}"


def describe_intervention(done: Intervention) -> str:
    by = f" by {done.author}" if done.author else ""
    return f"{_INTERVENTIONS[done.kind]}{by} at {done.at:%Y-%m-%d %H:%M}: {done.reason}"


def group_cells(group: ReviewedGroup) -> tuple[str, ...]:
    """Returns a cell for each of `GROUP_COLUMNS`."""
    idle, queued = group.idle_pod_hours, group.queued_minutes
    return (
        str(group.faults),
        seconds(group.median_seconds_to_resolve),
        harmed(group.requests_harmed),
        UNKNOWN if group.requests is None else f"{group.requests:,}",
        UNKNOWN if group.first_token_seconds is None else quantity(group.first_token_seconds, "seconds"),
        ", ".join(f"{name} {phrases.attained(share)}" for name, share in group.objectives.items()) or UNKNOWN,
        UNKNOWN if queued is None else span(round(queued * 60_000)),
        next(iter(group.bottlenecks), UNKNOWN),
        UNKNOWN if idle is None else f"{number(idle)} of {number(group.pod_hours or 0)}",
    )


def fault_cells(fault: Fault) -> tuple[str, ...]:
    """Returns a cell for each of `FAULT_COLUMNS`."""
    to_resolve = seconds(fault.seconds_to_resolve) if fault.resolved else "still open"
    return seconds(fault.seconds_to_detect), to_resolve, harmed(fault.requests_harmed)


def hour_in_words(hour: ReviewedHour) -> str:
    if hour.replicas is None:
        return f"{hour.start:%a %H:%M}: nothing was recorded"
    parts = (
        hour.requests is not None and f"{hour.requests:,} requests",
        f"{phrases.counted(hour.replicas, 'replica')} running",
        hour.replicas_needed and f"{hour.replicas_needed} needed",
        hour.queued_minutes and f"a queue for {hour.queued_minutes:g} min (bottleneck: {', '.join(hour.bottlenecks)})",
        hour.idle_pod_hours and f"{hour.idle_pod_hours:g} idle pod-hours",
    )
    return f"{hour.start:%a %H:%M}: {', '.join(str(part) for part in parts if part)}"
