"""The command line. Each command's work is imported only when it runs, so that --help is quick."""

import gc
import io
import os
import signal
import sys
from pathlib import Path
from typing import Any

import click

from inferwatch.cli import exits, options
from inferwatch.cli.hangups import hold_hangups
from inferwatch.cli.options import Duration, Time
from inferwatch.terminal.outputs import set_up_outputs
from inferwatch.terminal.text import printable
from streams.errors import InputError
from streams.redaction import redacted, without_paths


def _with_destination(given: dict[str, Any]) -> dict[str, Any]:
    from streams.recordings.writer import Destination

    path, *details = (given.pop(name) for name in ("output", "overwrite", "rotate_bytes", "rotate_ms"))
    if path is None and any(details):
        raise InputError("--overwrite, --rotate-size and --rotate-age can be used only with --record FILE")
    return given | {"destination": path and Destination(path, *details)}


_COMMANDS_BY_JOB = {
    "Everyday commands": ("demo", "watch", "check", "replay", "console", "silence"),
    "Look into an incident": ("record", "review", "inspect", "mcp"),
    "Run the services on Kafka": ("scrape", "detect", "notify"),
    "Read and manage what is on Kafka": ("alerts", "status", "forget"),
    "Test your rules and settings": ("simulate", "test"),
}


class _GroupedHelp(click.Group):
    """Lists the commands by job. Each has its whole first paragraph, which click would cut off at the margin."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for job, names in _COMMANDS_BY_JOB.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), self._summary(name)) for name in names])

    def _summary(self, name: str) -> str:
        return (self.commands[name].help or "").partition("\n\n")[0]


@click.group(cls=_GroupedHelp, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="inferwatch")
def cli() -> None:
    """inferwatch finds stalls, imbalance and growing queues in fleets of vLLM servers, and says why.

    To see it work, run `inferwatch demo`. To try it on your own pods, run `inferwatch watch URL...`.
    For a command's options, run `inferwatch COMMAND --help`.
    """


@cli.command()
@options.console(
    "Show the fleet in the web console until you press Ctrl-C.  [default: a free port]", is_flag=False, flag_value="0"
)
@options.json
@options.common
def demo(**given: Any) -> None:
    """Watch inferwatch find three faults in a simulated fleet."""
    from inferwatch.cli.commands.demo import run

    run(**given)


@cli.command()
@options.targets
@options.prometheus
@options.record
@click.option(
    "--state",
    "state_path",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Save incidents, baselines, silences and sent notifications in this folder, so that they survive a restart.",
)
@options.console("Serve the web console and its API at this address. The default HOST is 127.0.0.1.")
@options.json
@options.listen
@options.common
def watch(**given: Any) -> None:
    """Monitor pods and send notifications, without Kafka.

    Give the URL of each pod, such as http://host:8000, or find the pods with --namespace, --selector, --prometheus
    or a config file.
    """
    hold_hangups(given["config_path"])
    from inferwatch.cli.commands.watch import run

    run(**_with_destination(given))


@cli.command()
@options.targets
@click.option(
    "--duration", "duration_ms", type=Duration(), default="60s", show_default=True, help="Watch for this long."
)
@options.json
@options.common
def check(**given: Any) -> int:
    """Watch pods for a minute, and say whether they are healthy.

    The exit status is 0 if they are healthy, 1 if there are findings, 2 if inferwatch cannot tell, and 3 if
    inferwatch itself has failed.
    """
    from inferwatch.cli.commands.check import run

    return run(**given)


@cli.command()
@options.targets
@options.prometheus
@options.kafka
@options.record
@options.listen
@options.common
def scrape(**given: Any) -> None:
    """Scrape pods, and write their metrics to the samples topic."""
    hold_hangups(given["config_path"])
    from inferwatch.cli.commands.scrape import run

    run(**_with_destination(given))


@cli.command()
@options.kafka
@options.listen
@options.common
def detect(**given: Any) -> None:
    """Read the samples topic, and write findings to the alerts topic."""
    hold_hangups(given["config_path"])
    from inferwatch.cli.commands.detect import run

    run(**given)


@cli.command()
@options.kafka
@options.listen
@options.common
def notify(**given: Any) -> None:
    """Send findings to Alertmanager, Slack, PagerDuty or webhooks."""
    hold_hangups(given["config_path"])
    from inferwatch.cli.commands.notify import run

    run(**given)


@cli.command()
@click.argument("files", nargs=-1, type=options.FILE, metavar="[FILE]...")
@options.console("Serve the console at this address. The default HOST is 127.0.0.1.", default="8080", show_default=True)
@click.option("--until", "until_ms", type=Time(), help="Show a recording as it stood at this time.")
@options.files
@options.kafka
@options.listen
@options.common
def console(**given: Any) -> None:
    """Serve the web console and its API.

    The console shows the live fleet from Kafka, unless you give it any FILE that `replay` reads.
    """
    hold_hangups(given["config_path"])
    from inferwatch.cli.commands.console import run

    run(**given)


@cli.group()
def silence() -> None:
    """Mute notifications for a while, or acknowledge incidents."""


@silence.command("add")
@options.match
@click.option(
    "--for",
    "duration_ms",
    type=Duration(),
    required=True,
    help="End the silence after this long, such as 30m. The maximum is 30d.",
)
@click.option(
    "--start",
    "start_ms",
    type=Time(is_ahead=True),
    help="Start the silence at this time, such as 2026-09-21T14:00Z, or 3h for three hours from now.  [default: now]",
)
@click.option("--reason", required=True, metavar="TEXT", help="Tell your colleagues why you are adding the silence.")
@click.option(
    "--acknowledge",
    "is_acknowledgement",
    is_flag=True,
    help="Acknowledge the matching open incidents instead, to show that someone is working on them.",
)
@click.option("--dry-run", "is_dry_run", is_flag=True, help="Print what the silence would match, and do not add it.")
@options.silences
def add_silence(**given: Any) -> None:
    """Mute the incidents that match all of the given options.

    The name of a pod, node, model, namespace, cluster or role may be a pattern, such as 'chat-*'.
    """
    from inferwatch.cli.commands.silence import add

    add(**given)


@silence.command("list")
@click.option("--all", "with_ended", is_flag=True, help="Also print the silences that ended recently.")
@options.silences
def list_silences(**given: Any) -> None:
    """Print the active and scheduled silences and acknowledgements."""
    from inferwatch.cli.commands.silence import list_all

    list_all(**given)


@silence.command("end")
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@options.silences
def end_silences(**given: Any) -> None:
    """End or cancel silences and acknowledgements."""
    from inferwatch.cli.commands.silence import end

    end(**given)


@cli.command()
@click.argument("group")
@options.kafka
@options.common
def forget(**given: Any) -> None:
    """Close the incidents of a group that is no longer scraped.

    Write GROUP as it appears in findings, such as llm/chat.
    """
    from inferwatch.cli.commands.forget import run

    run(**given)


@cli.command()
@options.kafka
@click.option("--open", "only_open", is_flag=True, help="Print only the incidents that are open now, and exit.")
@click.option(
    "--follow/--no-follow", default=True, help="At the end of the topic, wait for new findings (the default), or exit."
)
@options.incident_filter
@options.json
@options.listen
@options.common
def alerts(**given: Any) -> None:
    """Print the findings on the alerts topic, oldest first.

    With --since, --until, --model, --pod or --node, print every event of the incidents that match. An incident
    matches a range of time if it overlaps the range.
    """
    from inferwatch.cli.commands.alerts import run

    run(**given)


@cli.command()
@options.models
@options.kafka
@options.json
@options.common
def status(**given: Any) -> None:
    """Show why each rule is or is not firing, for each group of pods.

    This command reads the status topic. For a recording, use `inferwatch replay --status`.
    """
    from inferwatch.cli.commands.status import run

    run(**given)


@cli.command()
@options.targets
@click.option(
    "-o",
    "--output",
    type=options.FILE,
    required=True,
    metavar="FILE",
    help="Write the recording to this file, such as incident.iwr.",
)
@click.option("--raw", "is_raw", is_flag=True, help="Save each whole /metrics response, as JSON Lines.")
@click.option("--duration", "duration_ms", type=Duration(), help="Stop after this long.")
@options.rotation
@options.prometheus
@options.kafka
@options.time_range
@options.listen
@options.common
def record(**given: Any) -> None:
    """Save the metrics of pods to a file that you can replay.

    With --since, copy that range of time from Kafka's samples topic instead of scraping the pods.
    """
    if given["since_ms"] is None:
        hold_hangups(given["config_path"])
    from inferwatch.cli.commands.record import run

    run(**_with_destination(given))


@cli.command()
@click.argument("files", nargs=-1, type=options.FILE, metavar="[FILE]...")
@options.prometheus
@options.replay
@options.kafka
@options.json
@options.common
def replay(**given: Any) -> int:
    """Find incidents in recordings, logs or Prometheus's history.

    A FILE can be a recording, a model server's log, a /metrics response, saved Prometheus series, a CSV file from
    Grafana or a poller, or AIPerf's server metrics. It can also be a folder or an archive of these, or - for
    standard input.
    """
    from inferwatch.cli.commands.replay import run

    return run(**given)


@cli.command()
@click.argument("files", nargs=-1, type=options.FILE, metavar="[FILE]...")
@options.time_range
@options.models
@options.file("--report", help="Also write the review as an HTML file.")
@click.option("--overwrite", is_flag=True, help="Replace the --report file even if its name does not end in .html.")
@click.option(
    "--state",
    "state_path",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Read the history that `watch --state` saved in this folder.",
)
@click.option("--console", "url", metavar="URL", help="Get the review from the console at this URL.")
@options.kafka
@options.prometheus
@options.files
@options.json
@options.common
def review(**given: Any) -> int:
    """Summarize a week's faults, queues and idle capacity.

    The review reads Kafka, unless you give it --state, --console, --prometheus, or any FILE that `replay` reads.
    By default it covers the last 7 days, or all of the time in the files.
    """
    from inferwatch.cli.commands.review import run

    return run(**given)


@cli.command()
@click.argument("files", nargs=-1, type=options.FILE, metavar="[FILE]...")
@click.option(
    "--console",
    "url",
    metavar="URL",
    help="Get the answers from the console at this URL.  [default: console.url, or port 8080]",
)
@options.files
@options.common
def mcp(**given: Any) -> None:
    """Give an AI assistant read-only tools for your fleet.

    This command serves the Model Context Protocol (MCP) on standard input and output. The tools answer from a
    console, or from any FILE that `replay` reads. It needs the extra `mcp` to be installed.
    """
    from inferwatch.cli.commands.mcp import run

    run(**given)


@cli.command()
@click.argument("paths", nargs=-1, required=True, type=options.FILE, metavar="DIR_OR_FILE...")
@click.option(
    "--draft",
    "is_drafting",
    is_flag=True,
    help="Write a truth file for each recording that has none, instead of checking.",
)
@options.common
def test(**given: Any) -> int:
    """Check that recordings give the incidents that you expect.

    Each recording has a truth file beside it, NAME.truth.json, which lists the expected incidents. The exit status
    is 1 if an incident is missed or there is a false alarm, and 3 if inferwatch itself has failed.
    """
    from inferwatch.cli.commands.test import run

    return run(**given)


@cli.command()
@click.argument("source", metavar="FILE_OR_URL")
@options.json
@options.common
def inspect(**given: Any) -> None:
    """Show what inferwatch reads from one /metrics response.

    Give a pod's URL, a file, or - for standard input.
    """
    from inferwatch.cli.commands.inspect import run

    run(**given)


@cli.command()
@options.simulate
@options.common
def simulate(**given: Any) -> None:
    """Run a simulated fleet, healthy or with a fault."""
    from inferwatch.cli.commands.simulate import run

    run(**given)


def main() -> None:
    # A round allocates many objects and few cycles. At its default thresholds the collector would run far too often.
    gc.set_threshold(50_000, 20, 20)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # river loads numpy, whose threads would only spin.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    set_up_outputs()
    try:
        status = cli.main(prog_name="inferwatch", standalone_mode=False)
        gc.freeze()  # This saves a last collection over every module at exit.
        sys.exit(status)
    except click.ClickException as error:
        shown = io.StringIO()
        error.show(shown)
        click.echo(without_paths(shown.getvalue()), err=True, nl=False)
        sys.exit(error.exit_code)
    except InputError as error:
        click.echo(f"inferwatch: {printable(str(error))}", err=True)
        sys.exit(exits.BAD_INPUT)
    except OSError as error:  # For example, standard output is a file on a full disk.
        click.echo(f"inferwatch: {printable(redacted(str(error)))}", err=True)
        os._exit(exits.BAD_INPUT)  # An ordinary exit would try the write again.
    except (click.Abort, KeyboardInterrupt):
        sys.exit(exits.INTERRUPTED)
