"""The types of options, the options that several commands share, and the long lists of `replay` and `simulate`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from inferwatch.terminal.logs import set_up_logging
from inferwatch.times import duration_ms_of, time_ms_of


class Duration(click.ParamType):
    """Converts a duration such as 90s to milliseconds."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        found = duration_ms_of(value if value[-1:].isalpha() else f"{value}s")
        return self.fail(f"{value!r} is not a duration such as 90s, 15m or 1h30m") if found is None else found


class Time(click.ParamType):
    """Converts a time to Unix milliseconds."""

    name = "time"

    def __init__(self, is_ahead: bool = False) -> None:
        self._is_ahead = is_ahead

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return time_ms_of(value, self._is_ahead)
        except ValueError as error:
            self.fail(str(error))


class Size(click.ParamType):
    """Converts a size such as 100MB to bytes."""

    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([kmg])(i?)b?", value.lower())
        if not match:
            self.fail(f"{value!r} is not a size such as 500kB, 100MB or 1GiB")
        return max(1, round(float(match[1]) * float((1024 if match[3] else 1000) ** (1 + "kmg".index(match[2])))))


Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(path_type=Path, allow_dash=True)


def _all_of(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _set_up_logging(context: click.Context, option: click.Parameter, value: object) -> None:
    context.meta[str(option.name)] = value
    set_up_logging(context.meta.get("log_format") == "json", bool(context.meta.get("verbose")))


def file(*names: str, help: str) -> Callable[[Command], Command]:  # noqa: A002 - as click calls it.
    return click.option(*names, type=FILE, metavar="FILE", help=help)


_LOGGING: dict[str, Any] = {"expose_value": False, "callback": _set_up_logging}
common = _all_of(
    file("--config", "config_path", help="Read settings from this TOML file."),
    click.option(
        "--log-format",
        type=click.Choice(["text", "json"]),
        default="text",
        help="Write the log in this format.",
        **_LOGGING,
    ),
    click.option(
        "-v",
        "--verbose",
        is_flag=True,
        help="Log more detail, including messages from the Kafka libraries.",
        **_LOGGING,
    ),
)
json = click.option("--json", "as_json", is_flag=True, help="Print JSON only, with one object on each line.")
listen = click.option(
    "--listen",
    metavar="[HOST:]PORT",
    help="Serve inferwatch's own /metrics, /healthz and /readyz at this address. The default HOST is 127.0.0.1.",
)


def console(help: str, **options: Any) -> Callable[[Command], Command]:  # noqa: A002 - as click calls it.
    return click.option("--console", "address", metavar="[HOST:]PORT", help=help, **options)


targets = _all_of(
    click.argument("urls", nargs=-1, metavar="[URL]..."),
    click.option(
        "--namespace", multiple=True, metavar="NAME", help="Find Kubernetes pods in this namespace. May be repeated."
    ),
    click.option("--selector", metavar="LABELS", help="Find the Kubernetes pods with these labels, such as app=vllm."),
    click.option("--interval", type=float, metavar="SECONDS", help="Wait this long between scrapes.  [default: 5]"),
)
kafka = _all_of(
    click.option(
        "--brokers",
        metavar="HOST:PORT",
        help="Connect to these Kafka brokers, separated by commas.  [default: localhost:9092]",
    ),
    click.option(
        "--topic-prefix", metavar="PREFIX", help="Use the Kafka topics with this prefix.  [default: inferwatch]"
    ),
)
silences = _all_of(
    click.option(
        "--console",
        "url",
        metavar="URL",
        help="Use the console at this URL instead of Kafka. You need this option with `watch`.",
    ),
    kafka,
    json,
    common,
)
match = _all_of(
    click.option(
        "--pod",
        metavar="NAME",
        help="Match incidents on this pod, and the load imbalance that draining the pod causes.",
    ),
    *(
        click.option(f"--{key}", metavar="NAME", help=f"Match the incidents of this {key}.")
        for key in ("node", "model", "namespace", "cluster", "role", "rule")
    ),
    click.option("--incident", "incident_id", metavar="ID", help="Match the incident with this id."),
    click.option(
        "--label",
        "labels",
        multiple=True,
        metavar="NAME=VALUE",
        help="Match findings that have this label. May be repeated.",
    ),
)
prometheus = _all_of(
    click.option("--prometheus", metavar="URL", help="Read the pods' metrics from this Prometheus server."),
    click.option(
        "--match",
        metavar="MATCHERS",
        help='Read only the Prometheus series with these labels, such as namespace="llm".',
    ),
)
files = _all_of(
    click.option(
        "--year", type=int, metavar="YEAR", help="Assume this year for timestamps that have none, as in a log."
    ),
    click.option(
        "--zone",
        metavar="ZONE",
        help="Assume this time zone, such as Europe/Berlin, for timestamps that have none.  [default: UTC]",
    ),
    click.option(
        "--metric",
        multiple=True,
        metavar="[FILE=]NAME",
        help="Name the metric in a file that does not name it. To say what a CSV column holds, give COLUMN=NAME, "
        "COLUMN=time or COLUMN=pod. May be repeated.",
    ),
)
time_range = _all_of(
    click.option(
        "--since",
        "since_ms",
        type=Time(),
        help="Start at this time. Give 2026-09-21T14:00Z (RFC 3339), Unix seconds, or how long ago, such as 3h.",
    ),
    click.option("--until", "until_ms", type=Time(), help="End at this time, written as for --since."),
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace the recording if it exists.")
rotation = _all_of(
    overwrite,
    click.option("--rotate-size", "rotate_bytes", type=Size(), help="Begin a new file at this size, such as 100MB."),
    click.option("--rotate-age", "rotate_ms", type=Duration(), help="Begin a new file this often, such as 1h."),
)
record = _all_of(file("--record", "output", help="Also save the metrics to this file as a recording."), rotation)
models = click.option(
    "--model", "models", multiple=True, metavar="NAME", help="Include only this model. May be repeated."
)
incident_filter = _all_of(
    time_range,
    models,
    click.option(
        "--pod", "pods", multiple=True, metavar="NAME", help="Include only incidents on this pod. May be repeated."
    ),
    click.option(
        "--node", "nodes", multiple=True, metavar="NAME", help="Include only incidents on this node. May be repeated."
    ),
)
replay = _all_of(
    files,
    time_range,
    click.option(
        "--warmup",
        "warmup_ms",
        type=Duration(),
        default="15m",
        show_default=True,
        help="Learn baselines from this much data before --since.",
    ),
    models,
    click.option(
        "--speed",
        type=click.FloatRange(0.001),
        metavar="FACTOR",
        help="Replay at this speed, where 1 is real time.  [default: as fast as possible]",
    ),
    file("--report", help="Write an HTML report to this file."),
    file("--record", help="Save the data to this file as a recording."),
    overwrite,
    click.option(
        "--status", "shows_status", is_flag=True, help="Print each group's final status instead of the findings."
    ),
    file("--compare", "other_config", help="Show how the incidents would change with this other config file."),
    click.option(
        "--publish",
        is_flag=True,
        help="Write the data to the Kafka samples topic of --topic-prefix, instead of printing findings.",
    ),
)
simulate = _all_of(
    click.option(
        "--output",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Write a recording to this file, and a truth file that lists the expected incidents.",
    ),
    click.option(
        "--serve",
        "address",
        metavar="[HOST:]PORT",
        help="Serve each pod's /metrics in real time. The default HOST is 127.0.0.1.",
    ),
    click.option(
        "--fault-after",
        type=click.IntRange(0),
        metavar="SECONDS",
        help="With --serve, skip ahead so that the fault begins after this many seconds.",
    ),
    click.option("--fault", metavar="NAME", help="Inject this fault. To see the choices, use `--fault list`."),
    click.option(
        "--model",
        "models",
        multiple=True,
        metavar="NAME",
        help="Run a model of this name. May be repeated.  [default: chat]",
    ),
    click.option("--fault-model", metavar="NAME", help="Inject the fault into this model.  [default: the first]"),
    click.option(
        "--seed", default=0, show_default=True, help="Seed the random numbers, so that a run can be repeated."
    ),
    click.option(
        "--pods",
        type=click.IntRange(1, 10_000),
        default=3,
        show_default=True,
        help="Run this many pods for each model.",
    ),
    click.option(
        "--engines", type=click.IntRange(1, 64), default=1, show_default=True, help="Run this many engines in each pod."
    ),
    click.option(
        "--prefill-pods",
        type=click.IntRange(0, 10_000),
        default=0,
        help="Disaggregate prefill onto this many extra pods.",
    ),
    click.option(
        "--routing",
        type=click.Choice(["round_robin", "random", "least_loaded"]),
        default="round_robin",
        help="Share requests among the pods in this way.",
        show_default=True,
    ),
    click.option(
        "--load",
        type=click.FloatRange(0.01, 5),
        default=0.4,
        show_default=True,
        help="Set the peak load, as a share of the fleet's capacity.",
    ),
    click.option(
        "--trace",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Read the requests' arrival times from this CSV file.",
    ),
    click.option("--daily-cycle", is_flag=True, help="Let the load follow the time of day."),
    click.option("--deploy", is_flag=True, help="Replace every pod, in a rolling deploy."),
    click.option("--autoscale", is_flag=True, help="Let the number of pods follow the load."),
    click.option(
        "--interval",
        "interval_seconds",
        type=click.IntRange(1, 60),
        default=5,
        metavar="SECONDS",
        help="Leave this long between the recording's scrapes.  [default: 5]",
    ),
    click.option(
        "--duration",
        "seconds",
        type=click.IntRange(1),
        metavar="SECONDS",
        help="Run for this long.  [default: as long as the fault needs, or 1800]",
    ),
)
