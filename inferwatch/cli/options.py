"""The options that several commands share, and the longer lists."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from inferwatch.cli.values import Duration, Size, Time
from inferwatch.terminal.logs import set_up_logging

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
    file("--config", "config_path", help="A TOML config file."),
    click.option("--log-format", type=click.Choice(["text", "json"]), default="text", help="Of the log.", **_LOGGING),
    click.option("-v", "--verbose", is_flag=True, help="Log more, the Kafka libraries included.", **_LOGGING),
)
json = click.option("--json", "as_json", is_flag=True, help="Print JSON only, one object a line.")
listen = click.option(
    "--listen", metavar="[HOST:]PORT", help="Serve /metrics, /healthz and /readyz. HOST is 127.0.0.1 unless given."
)


def console(help: str, **options: Any) -> Callable[[Command], Command]:  # noqa: A002 - as click calls it.
    return click.option("--console", "address", metavar="[HOST:]PORT", help=help, **options)


targets = _all_of(
    click.argument("urls", nargs=-1, metavar="[URL]..."),
    click.option("--namespace", multiple=True, metavar="NAME", help="Find Kubernetes pods here. May be repeated."),
    click.option("--selector", metavar="LABELS", help="Find the Kubernetes pods with these labels, such as app=vllm."),
    click.option("--interval", type=float, metavar="SECONDS", help="Time between scrapes.  [default: 5]"),
)
kafka = _all_of(
    click.option("--brokers", metavar="HOST:PORT", help="Separated by commas.  [default: localhost:9092]"),
    click.option("--topic-prefix", metavar="PREFIX", help="Begins each topic's name.  [default: inferwatch]"),
)
silences = _all_of(
    click.option("--console", "url", metavar="URL", help="Go through this console, as for `watch`, and not to Kafka."),
    kafka,
    json,
    common,
)
match = _all_of(
    click.option(
        "--pod",
        metavar="NAME",
        help="Or a pattern, such as 'chat-*'. Also covers the imbalance that draining it causes.",
    ),
    *(click.option(f"--{key}", metavar="NAME") for key in ("node", "model", "namespace", "cluster", "role", "rule")),
    click.option("--incident", "incident_id", metavar="ID"),
    click.option(
        "--label", "labels", multiple=True, metavar="NAME=VALUE", help="One that findings carry. May be repeated."
    ),
)
prometheus = _all_of(
    click.option("--prometheus", metavar="URL", help="Read the pods' samples from this Prometheus."),
    click.option("--match", metavar="MATCHERS", help='Only these series of Prometheus, such as namespace="llm".'),
)
files = _all_of(
    click.option("--year", type=int, metavar="YEAR", help="Of times that have none, as in a log."),
    click.option("--zone", metavar="ZONE", help="Of times that have none, such as Europe/Berlin.  [default: UTC]"),
    click.option(
        "--metric",
        multiple=True,
        metavar="[FILE=]NAME",
        help="Of series that do not name theirs, or COLUMN=NAME, COLUMN=time or COLUMN=pod. May be repeated.",
    ),
)
time_range = _all_of(
    click.option("--since", "since_ms", type=Time(), help="RFC 3339, Unix seconds, or how long ago, such as 3h."),
    click.option("--until", "until_ms", type=Time(), help="Likewise."),
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace the recording if it exists.")
rotation = _all_of(
    overwrite,
    click.option("--rotate-size", "rotate_bytes", type=Size(), help="Begin a new file at this size, such as 100MB."),
    click.option("--rotate-age", "rotate_ms", type=Duration(), help="Begin a new file this often, such as 1h."),
)
record = _all_of(file("--record", "output", help="Also write a recording."), rotation)
models = click.option("--model", "models", multiple=True, metavar="NAME", help="Only this model. May be repeated.")
incident_filter = _all_of(
    time_range,
    models,
    click.option("--pod", "pods", multiple=True, metavar="NAME", help="Only incidents on this pod. May be repeated."),
    click.option(
        "--node", "nodes", multiple=True, metavar="NAME", help="Only incidents on this node. May be repeated."
    ),
)
replay = _all_of(
    files,
    time_range,
    click.option(
        "--warmup", "warmup_ms", type=Duration(), default="15m", show_default=True, help="Learn from this long before."
    ),
    models,
    click.option("--speed", type=click.FloatRange(0.001), metavar="FACTOR", help="Keep a pace; 1 is real time."),
    file("--report", help="Write an HTML report."),
    file("--record", help="Save what is read as a recording."),
    overwrite,
    click.option(
        "--status", "shows_status", is_flag=True, help="Instead of findings, print each group's status at the end."
    ),
    file("--compare", "other_config", help="Instead, show what this other config would change."),
    click.option("--publish", is_flag=True, help="Instead, write the rounds to the samples topic of --topic-prefix."),
)
simulate = _all_of(
    click.option(
        "--output", type=click.Path(path_type=Path), metavar="FILE", help="Write a recording, and its truth file."
    ),
    click.option(
        "--serve", "address", metavar="[HOST:]PORT", help="Serve /metrics in real time, by default on loopback."
    ),
    click.option(
        "--fault-after",
        type=click.IntRange(0),
        metavar="SECONDS",
        help="With --serve: skip ahead to this long before it.",
    ),
    click.option("--fault", metavar="NAME", help="The fault to inject; `--fault list` names them."),
    click.option(
        "--model",
        "models",
        multiple=True,
        metavar="NAME",
        help="Run a model of this name. May be repeated.  [default: chat]",
    ),
    click.option("--fault-model", metavar="NAME", help="The model that has the fault.  [default: the first]"),
    click.option("--seed", default=0, show_default=True),
    click.option("--pods", type=click.IntRange(1, 10_000), default=3, show_default=True, help="Of each model."),
    click.option("--engines", type=click.IntRange(1, 64), default=1, show_default=True, help="In each pod."),
    click.option(
        "--prefill-pods", type=click.IntRange(0, 10_000), default=0, help="Split prefill off onto this many more."
    ),
    click.option(
        "--routing",
        type=click.Choice(["round_robin", "random", "least_loaded"]),
        default="round_robin",
        show_default=True,
    ),
    click.option(
        "--load",
        type=click.FloatRange(0.01, 5),
        default=0.4,
        show_default=True,
        help="At its peak, as a share of capacity.",
    ),
    click.option("--trace", type=click.Path(path_type=Path), metavar="FILE", help="Take arrivals from a CSV file."),
    click.option("--daily-cycle", is_flag=True, help="Let the load follow the time of day."),
    click.option("--deploy", is_flag=True, help="Replace every pod, in a rolling deploy."),
    click.option("--autoscale", is_flag=True, help="Let the number of pods follow the load."),
    click.option(
        "--interval",
        "interval_seconds",
        type=click.IntRange(1, 60),
        default=5,
        metavar="SECONDS",
        help="Of the recording.  [default: 5]",
    ),
    click.option(
        "--duration",
        "seconds",
        type=click.IntRange(1),
        metavar="SECONDS",
        help="[default: as long as the fault needs, or 1800]",
    ),
)
