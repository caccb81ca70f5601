"""Charts as data: a rule says which signals show its fault, and the report draws them."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from detectors.signals import SIGNALS, Combine

Unit = Literal["count", "share", "seconds", "yes_no"]


class Measure(NamedTuple):
    """A `rate` is per second, and a `ratio` is the increase of `column` over that of `per`."""

    column: str
    kind: Literal["gauge", "rate", "ratio", "quantile"] = "gauge"
    # A gauge may be divided by another too.
    per: str = ""
    # How a pod's engines give its gauge.
    combine: Combine = max
    # Whether a rate is taken from round to round, not over half a minute, to show exactly when a counter stops.
    is_sharp: bool = False
    # The column is the name of a threshold rule.
    is_watched: bool = False
    # The quantile to draw of a threshold rule's histogram.
    quantile: float = 0.0


class Line(NamedTuple):
    label: str
    measure: Measure
    # Added up over all pods or over the incident's, or else a figure of what is named.
    of: Literal["group", "subject", "router", "status", "size", "cluster"] = "group"


class Panel(NamedTuple):
    title: str
    unit: Unit = "count"
    # This measure is drawn for the subject and for its peers.
    measure: Measure | None = None
    # A panel without a measure draws these lines.
    lines: tuple[Line, ...] = ()
    # A level to draw across: its key in the evidence, and its label.
    level: tuple[str, str] | None = None
    # Without data, or with only zeros, the chart is left out.
    is_optional: bool = False
    # The scale reaches at least this, so that a nearly empty cache looks it.
    least_top: float = 0

    def against(self, key: str, label: str = "usual") -> "Panel":
        return self._replace(level=(key, label))

    def for_whole_group(self) -> "Panel":
        assert self.measure is not None
        return self._replace(measure=None, lines=(Line("whole group", self.measure),))


class Charts(NamedTuple):
    """The first panel of each is the one that shows the fault itself."""

    usual: tuple[Panel, ...]
    by_cause: Mapping[str, tuple[Panel, ...]] = {}
    # These panels replace the others for an incident that is merged over many pods.
    merged: tuple[Panel, ...] = ()
    # The causes for which the `affected` pods are the story, and not just the named pod's peers.
    affected_for: tuple[str, ...] = ()


def panel_of(name: str, unit: Unit = "count", is_optional: bool = False) -> Panel:
    """Returns the usual chart of a signal: a gauge's value, a counter's rate or a histogram's mean."""
    signal = SIGNALS[name]
    title, measure = {
        "gauge": (signal.title, Measure(name, combine=signal.of_pod)),
        "counter": (f"{signal.title} per second", Measure(name, "rate")),
        "histogram": (
            f"Mean {signal.title[0].lower()}{signal.title[1:]}",
            Measure(f"{name}_sum", "ratio", f"{name}_count"),
        ),
    }[signal.kind]
    return Panel(title, "seconds" if name.endswith("_seconds") else unit, measure, is_optional=is_optional)


def share_of(title: str, column: str, per: str) -> Panel:
    return Panel(title, "share", Measure(column, "ratio", per))


def of_router(title: str, unit: Unit, label: str, measure: Measure) -> Panel:
    return Panel(title, unit, lines=(Line(label, measure, "router"),))


# Several rules show these panels.
RUNNING, WAITING, DEFERRED = panel_of("running"), panel_of("waiting"), panel_of("deferred", is_optional=True)
CACHE = panel_of("kv_usage", "share")._replace(least_top=1)
TOKENS = panel_of("generation_tokens").against("usual_tokens_per_second")
PROMPTS, FINISHED, PREEMPTIONS = panel_of("prompt_tokens"), panel_of("finished"), panel_of("preemptions")
QUEUE_TIME = panel_of("queue_seconds")
GAP = panel_of("token_gap_seconds").against("usual_token_gap_seconds")
FIRST_TOKEN = panel_of("first_token_seconds").against("usual_first_token_seconds")
HITS = share_of("Prefix cache hit rate", "prefix_hits", "prefix_queries")
ANSWERS = Panel("Scrapes with usable metrics", "yes_no", Measure("usable"))
SIZE = Panel(
    "Pods in the group", lines=(Line("answering", Measure("usable")), Line("expected", Measure("pods"), "size"))
)
ROUTED = of_router("Requests per second", "count", "at the router", Measure("router_requests", "rate"))
DEMAND = Panel(
    "Requests per second, and the group's limit",
    lines=(Line("arriving", Measure("demand"), "status"), Line("limit", Measure("limit"), "status")),
    level=("limit_requests_per_second", "limit in the finding"),
    is_optional=True,
)
GPU = (panel_of("gpu_clock_mhz", is_optional=True), panel_of("gpu_celsius", is_optional=True))
OVERVIEW = (RUNNING, WAITING, CACHE, TOKENS, DEMAND)
