"""Prints the statuses of groups, as text or as JSON."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator

import orjson
from rich.table import Table
from rich.text import Text

from detectors import phrases
from detectors.figures import Attainment, Capacity
from detectors.incidents.findings import group_from
from detectors.samples import INFRASTRUCTURE
from detectors.status import QueueStatus, Status
from detectors.unjudged import why_unjudged
from inferwatch.terminal.findings import SEVERITY_STYLES, FindingPrinter
from inferwatch.terminal.text import printable

# Rules are listed in this order of their states.
_STYLES = {
    "firing": "red",
    "pending": "yellow",
    "inhibited": "yellow",
    "warming_up": "cyan",
    "ok": "green",
    "no_data": "dim",
    "disabled": "dim",
}
_GOALS = {
    "first_token": "of requests with TTFT under {:g} s",
    "token_gap": "of tokens with ITL under {:g} s",
    "queue": "of requests queued for at most {:g} s",
    "request": "of requests finished within {:g} s",
    "errors": "of requests without an error",
}


def show_statuses(statuses: Iterable[Status], printer: FindingPrinter) -> None:
    for status in sorted(statuses, key=name_of):
        if printer.as_json:
            sys.stdout.buffer.write(orjson.dumps(status) + b"\n")
            continue
        print(*map(printable, [_heading(status), *_outlook(status)]), sep="\n")
        rules = sorted(status.rules.items(), key=lambda item: list(_STYLES).index(item[1].state))
        table = Table.grid(padding=(0, 2), pad_edge=True)
        for name, rule in rules:
            state, style = rule.severity or rule.state, SEVERITY_STYLES.get(rule.severity or "") or _STYLES[rule.state]
            if printer.console.is_terminal:
                style = _STYLES["warming_up"] if status.starting and rule.state == "ok" else style
                table.add_row(Text(state, style), Text(printable(name), "bold"), Text(printable(rule.reason)))
            else:  # The line is not wrapped, so that grep finds all of it.
                print(printable(f"  {state:<10}  {name:<20}  {rule.reason}"))
        if printer.console.is_terminal:
            printer.console.print(table)


def name_of(status: Status) -> str:
    return str(group_from(status.group))


def _heading(status: Status) -> str:
    states = Counter(pod.state.replace("_", " ") for pod in status.pods)
    counts = [f"{count} {state}" for state, count in states.most_common()]
    counts += [f"{status.pods_left_out} not listed"] if status.pods_left_out else []
    pods = f"{phrases.counted(len(status.pods) + status.pods_left_out, 'pod')} ({', '.join(counts)})"
    pods = pods if counts else "no pods"
    return f"{name_of(status)} at {status.time}: {pods}"


def _outlook(status: Status) -> Iterator[str]:
    if unjudged := why_unjudged(status):
        yield f"  Not checked for faults: {unjudged.reason}"
    if status.queue:
        yield f"  Queue: {describe_queue(status.queue)}"
    if status.group["role"] != INFRASTRUCTURE:
        yield f"  Capacity: {describe_room(status.capacity)}"
    for each in status.objectives:
        yield f"  Objective {each.name} ({phrases.attained(each.target)} {goal_of(each)}): {describe_attainment(each)}"
    if rollout := status.rollout:
        changes = f"; it differs in {phrases.listed(rollout.changes, 4)}" if rollout.changes else ""
        yield f"  Rollout: {rollout.candidate} {phrases.VERDICTS[rollout.verdict]} {rollout.baseline}{changes}"


def describe_queue(queue: QueueStatus) -> str:
    wait = f"wait about {phrases.duration(queue.wait_seconds)}" if queue.wait_seconds else "keep waiting"
    return f"requests {wait} (bottleneck: {queue.bottleneck})"


def describe_room(capacity: Capacity) -> str:
    demand, limit = capacity.requests_per_second, capacity.limit
    said = "demand is unknown" if demand is None else f"demand is {phrases.rate(demand)} requests/s"
    if limit is None:
        return f"{said}{_describe_replicas(capacity)}; the limit is unknown: {capacity.basis}"
    said += f", and the estimated limit is {phrases.rate(limit.estimate)} requests/s"
    said += f" (range: {phrases.rate(limit.low)} to {phrases.rate(limit.high)})"
    said += f", limited by {capacity.bound_by}" if capacity.bound_by else ""
    said += _describe_replicas(capacity)
    if (seconds := capacity.seconds_to_saturation) is not None:
        said += f"; saturated in {phrases.duration(seconds)}" if seconds else "; saturated"
    return said


def _describe_replicas(capacity: Capacity) -> str:
    if capacity.replicas_needed is None:
        return ""
    held = " (this figure is frozen during an incident or while data is missing)" if capacity.replicas_held else ""
    return f"; {phrases.counted(capacity.replicas_needed, 'replica')} needed{held}"


def goal_of(objective: Attainment) -> str:
    return _GOALS[objective.signal].format(objective.under_seconds)


def describe_attainment(objective: Attainment) -> str:
    said = "unknown"
    if objective.attained is not None:
        said = f"{phrases.attained(objective.attained)} attained over {phrases.counted(objective.requests, 'request')}"
    said += "" if objective.burn_rate is None else f", burn rate {objective.burn_rate:g}"
    return f"{said}; {objective.note}" if objective.note else said
