"""Chooses which of a rule's charts an incident gets, and reads the values of their lines."""

from math import nan
from typing import Any

from detectors.panels import OVERVIEW, Charts, Line, Measure, Panel
from inferwatch.report.history import RateWindow
from inferwatch.report.signals import arrivals_per_second, by_member, known, of_router, total

Data = dict[str, Any]  # The `data` of an event.

UNKNOWN_RULE = Charts(OVERVIEW)


def panels_for(charts: Charts, data: Data) -> tuple[Panel, ...]:
    return _merged(charts, data) or charts.by_cause.get(data["cause"], charts.usual)


def panels_to_keep(charts: Charts, data: Data) -> tuple[Panel, ...]:
    """Returns the panels for every cause of the rule, because an incident's cause can change."""
    every = (panel for panels in (charts.usual, *charts.by_cause.values()) for panel in panels)
    return _merged(charts, data) or tuple(dict.fromkeys(every))


def _merged(charts: Charts, data: Data) -> tuple[Panel, ...]:
    return charts.merged if data["pod"] is None else ()


def read_line(line: Line, window: RateWindow, data: Data) -> float:
    match line.of:
        case "group":
            return total(window, line.measure)
        case "status" if line.measure.column == "demand" and "demand" not in window.now.group_numbers:
            return arrivals_per_second(window)
        case "router" | "status":
            return of_router(window, line.measure)
        case "subject":
            values, rows = by_member(window, line.measure, False), window.now.layout.pod_rows
            pods = [data["pod"]] if data["pod"] else data["affected"]
            return sum(known(values[rows[pod, None]] for pod in pods if (pod, None) in rows) or [nan])
        case "size":
            return _size(line.measure.column, window)
        case "cluster":
            return _of_cluster(line.measure.column, window, data)


def _size(name: str, window: RateWindow) -> float:
    if name == "pods":
        return len(window.now.layout.pods)
    # A router's pool can span groups, as with prefill and decode pods.
    return total(window, Measure("usable")) + window.now.group_numbers.get("router_other_pods", 0)


def _of_cluster(name: str, window: RateWindow, data: Data) -> float:
    cluster = window.now.cluster
    if name == "withheld":
        if cluster is None or cluster.withheld is None:
            return nan
        return sum(cards.capacity - cards.allocatable for cards in cluster.withheld if cards.node == data["node"])
    if cluster is None or cluster.pending is None:
        return nan
    if name == "pending":
        return len(cluster.pending)
    return next((float(getattr(pod, name)) for pod in cluster.pending if pod.pod == data["pod"]), nan)
