"""The live view: the groups, then the pods and incidents that need a look. All are the worst first."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from detectors import phrases
from detectors.fleet import Fleet
from detectors.incidents.findings import group_id
from detectors.samples import INFRASTRUCTURE
from detectors.status import PodStatus, QueueStatus, RuleStatus, Status, rules_by_pod
from detectors.unjudged import status_or_failure, why_unjudged
from detectors.verdicts import SEVERITIES, Severity
from inferwatch.incident import counted_faults
from inferwatch.terminal.findings import SEVERITY_STYLES, FindingPrinter
from inferwatch.terminal.status_view import describe_queue, name_of
from inferwatch.terminal.text import printable

_RulesByPod = dict[str, dict[str, Severity]]

_MAX_FINDINGS, _MAX_QUEUES = 4, 2
_WELL = ("serving", "busy", "idle", "answering")
_STATE_STYLES = {"serving": "green", "no_output": "yellow", "unknown": "yellow"}
_QUIET = ("busy", "idle", "answering", "asleep", "terminating")
_STATE_WIDTH, _PADDING = 20, 2
_LEAST_NAME_WIDTH, _NAME_WIDTH_IN_TEXT = 12, 22
_NARROW_WIDTH = 69  # Below this only one figure fits beside a name and a state.
_WORD = re.compile(r"[-_/:.]?(?:\d\.\d|[^-_/:.])+|.")  # A word includes the separator before it. A version is one word.
_FIXED_LINES = 6  # These are a blank line, the title, and a heading and a caption for each table.


@contextmanager
def live_view(printer: FindingPrinter, fleet: Fleet) -> Iterator[Callable[[str], None]]:
    """Yields a function that redraws the view under a title. It does nothing unless the output is a terminal."""
    console = printer.console
    if printer.as_json or not console.is_terminal:
        yield lambda _: None
        return
    with Live(Text("waiting for the first scrape", "dim"), console=console, auto_refresh=False) as live:
        live.refresh()
        yield lambda title: live.update(render(fleet, title, console.width, console.height), refresh=True)


def render(fleet: Fleet, title: str, width: int, height: int) -> RenderableType:
    statuses = sorted((status_or_failure(group, fleet.settings) for group in fleet.groups.values()), key=_by_trouble)
    named = {group_id(group.window.group): rules_by_pod(group) for group in fleet.groups.values()}
    firing = [(name, rule) for status in statuses for name, rule in status.rules.items() if rule.severity]
    firing.sort(key=lambda pair: -_rank(pair[1]))
    pods = [pod for status in statuses for pod in status.pods]
    findings = [_finding_line(name, rule, pods) for name, rule in firing[:_MAX_FINDINGS]]
    queues = [(name_of(status), status.queue) for status in statuses if status.queue][:_MAX_QUEUES]
    findings += [_queue_line(name, queue) for name, queue in queues]
    tracks = (track for group in fleet.groups.values() for track in group.incidents.tracks)
    fault_ids = [track.announcement.fault_id for track in tracks if track.announcement]
    # A quarter of the screen is left for the findings that scroll past above.
    rows = max(4, 3 * height // 4 - len(findings) - _FIXED_LINES)
    group_rows = min(len(statuses), max(rows // 2, rows - len(pods)))
    heading = Text(f"{title}: {_headline(statuses, fault_ids)}", "bold", no_wrap=True, overflow="ellipsis")
    return Group(
        Text(),
        heading,
        _group_table(statuses, group_rows, width),
        _pod_table(statuses, named, rows - group_rows, width),
        *findings,
    )


def _headline(statuses: Sequence[Status], fault_ids: Sequence[str]) -> str:
    """Summarizes the fleet. It avoids "0 open findings" while a group is not judged, as that would read as healthy."""
    if not statuses:
        return "no group is known yet"
    count = len(fault_ids)
    unjudged = [found.state for status in statuses if (found := why_unjudged(status))]
    if not count and unjudged.count("starting") == len(statuses):
        return "just started, too early to tell"
    said = [counted_faults(len(set(fault_ids)), count, "open", "finding")] if count or not unjudged else []
    return ", ".join(said + [f"{phrases.counted(len(unjudged), 'group')} not checked"] * bool(unjudged))


def _rank(rule: RuleStatus) -> int:
    return SEVERITIES.index(rule.severity) + 1 if rule.severity else 0


def _by_trouble(status: Status) -> tuple[int, bool, str]:
    is_well = all(pod.state in _WELL for pod in status.pods) and not why_unjudged(status)
    return -max(map(_rank, status.rules.values())), is_well, name_of(status)


def _finding_line(name: str, rule: RuleStatus, pods: Sequence[PodStatus]) -> Text:
    severity, reason = rule.severity or "info", rule.reason
    # A long name would fill the line before it says what is wrong.
    if named := [pod.pod for pod in pods if cell_len(pod.pod) > _NAME_WIDTH_IN_TEXT and pod.pod in reason]:
        shortened = _shortener((pod.pod for pod in pods), _NAME_WIDTH_IN_TEXT)
        for each in sorted(named, key=len, reverse=True):
            reason = reason.replace(each, shortened(each))
    line = Text.assemble(" ", (severity, SEVERITY_STYLES[severity]), f" {name}: ", printable(reason))
    line.no_wrap, line.overflow = True, "ellipsis"
    return line


def _queue_line(group: str, queue: QueueStatus) -> Text:
    return Text(printable(f" queue in {group}: {describe_queue(queue)}"), no_wrap=True, overflow="ellipsis")


def _table(name: str, figures: Sequence[str], left_out: int) -> Table:
    table = Table(box=None, header_style="dim", padding=(0, 1))
    table.add_column(name, no_wrap=True)
    table.add_column("state", no_wrap=True, max_width=_STATE_WIDTH)
    for figure in figures:
        table.add_column(figure, justify="right", no_wrap=True)
    if left_out > 0:
        table.caption, table.caption_justify = f" and {phrases.counted(left_out, f'more {name}')}", "left"
    return table


def _group_table(statuses: Sequence[Status], rows: int, width: int) -> Table:
    headings = ("healthy", "requests/s", "of limit")[: _figures_in(width)]
    table = _table("group", headings, len(statuses) - rows)
    shortened = _shortener(map(name_of, statuses), _name_width(width, headings))
    for status in statuses[:rows]:
        demand, limit = status.capacity.requests_per_second, status.capacity.limit
        pods = len(status.pods) + status.pods_left_out
        figures = (
            f"{pods - sum(not _is_well(pod) for pod in status.pods)}/{pods}",
            "-" if demand is None else phrases.rate(demand),
            f"{demand / limit.estimate:.0%}" if demand is not None and limit else "-",
        )
        table.add_row(Text(shortened(name_of(status))), _group_state(status), *figures[: len(headings)])
    return table


def _figures_in(width: int) -> int:
    return 1 if width < _NARROW_WIDTH else 3


def _name_width(width: int, headings: Sequence[str]) -> int:
    return width - _STATE_WIDTH - sum(map(len, headings)) - _PADDING * (len(headings) + 2)


def _is_well(pod: PodStatus) -> bool:
    return pod.state in _WELL and not pod.rules


def _group_state(status: Status) -> Text:
    name, worst = max(status.rules.items(), key=lambda item: _rank(item[1]))
    if worst.severity:
        return Text(name, SEVERITY_STYLES[worst.severity])
    if status.pods and all(pod.state == "asleep" for pod in status.pods):
        return Text("asleep", "dim")
    if unjudged := why_unjudged(status):
        return Text(unjudged.state, "yellow")
    if not any(pod.state in _WELL for pod in status.pods):
        return Text("no data", "yellow")
    return (
        Text("pending", "yellow") if any(r.state == "pending" for r in status.rules.values()) else Text("ok", "green")
    )


def _pod_table(statuses: Sequence[Status], named: Mapping[str, _RulesByPod], rows: int, width: int) -> Table:
    pods = [(status, pod) for status in statuses for pod in status.pods]

    def by_trouble(pair: tuple[Status, PodStatus]) -> tuple[int, bool, bool]:
        status, pod = pair
        rank = max(map(SEVERITIES.index, named[status.id].get(pod.pod, {}).values()), default=-1)
        return -rank, _is_well(pod), status.group["role"] == INFRASTRUCTURE

    pods.sort(key=by_trouble)
    left_out = len(pods) + sum(status.pods_left_out for status in statuses) - rows
    headings = ("running", "waiting", "cache")[: _figures_in(width)]
    table = _table("pod", headings, left_out)
    shortened = _shortener((pod.pod for _, pod in pods), _name_width(width, headings))
    for status, pod in pods[:rows]:
        figures = (pod.running, "{:.0f}"), (pod.waiting, "{:.0f}"), (pod.kv_usage, "{:.0%}")
        cells = ["-" if number is None else form.format(number) for number, form in figures[: len(headings)]]
        table.add_row(Text(shortened(pod.pod)), _pod_state(pod, named[status.id].get(pod.pod)), *cells)
    return table


def _pod_state(pod: PodStatus, rules: Mapping[str, Severity] | None) -> Text:
    if rules:
        name, severity = max(rules.items(), key=lambda item: SEVERITIES.index(item[1]))
        return Text(name, SEVERITY_STYLES[severity])
    return Text(pod.state.replace("_", " "), _STATE_STYLES.get(pod.state, "dim" if pod.state in _QUIET else "red"))


def _shortener(names: Iterable[str], width: int) -> Callable[[str], str]:
    """Returns a function that shortens a name. It keeps the words that best tell these names apart."""
    counts = Counter(word for name in names for word in set(_WORD.findall(printable(name))))
    width = max(width, _LEAST_NAME_WIDTH)

    def shortened(name: str) -> str:
        if cell_len(name := printable(name)) <= width:
            return name
        words: list[str] = _WORD.findall(name)
        rarest = min(range(len(words)), key=lambda place: (counts[words[place]], -place))
        kept: set[int] = set()
        for place in sorted(range(len(words)), key=lambda place: (counts[words[place]], abs(place - rarest), -place)):
            if cell_len(_joined(words, kept | {place})) > width:
                break
            kept.add(place)
        if kept:
            return _joined(words, kept)
        word = words[rarest][-width:]
        return "…" + next(word[start:] for start in range(len(word)) if cell_len(word[start:]) < width)

    return shortened


def _joined(words: Sequence[str], kept: set[int]) -> str:
    return re.sub("…+[-_/:.]?", "…", "".join(word if place in kept else "…" for place, word in enumerate(words)))
