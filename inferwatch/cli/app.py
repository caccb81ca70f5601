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
from inferwatch.cli.values import Duration, Time
from inferwatch.terminal.outputs import set_up_outputs
from inferwatch.terminal.text import printable
from streams.errors import InputError
from streams.redaction import redacted, without_paths


def _with_destination(given: dict[str, Any]) -> dict[str, Any]:
    from streams.recordings.writer import Destination

    path, *details = (given.pop(name) for name in ("output", "overwrite", "rotate_bytes", "rotate_ms"))
    if path is None and any(details):
        raise InputError("--overwrite, --rotate-size and --rotate-age go with --record FILE")
    return given | {"destination": path and Destination(path, *details)}


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="inferwatch")
def cli() -> None:
    """Finds stalls, imbalance and growing queues in fleets of vLLM servers, and says why.

    To see it work, run `inferwatch demo`. To try it on your pods, `inferwatch watch URL...`.
    """


@cli.command()
@options.console("Show it in the web console, until Ctrl-C.  [default: a free port]", is_flag=False, flag_value="0")
@options.json
@options.common
def demo(**given: Any) -> None:
    """Find three faults in a simulated fleet."""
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
    help="Keep incidents, baselines, silences and what was delivered here, across restarts.",
)
@options.console("Serve the web console and its API. HOST is 127.0.0.1 unless given.")
@options.json
@options.listen
@options.common
def watch(**given: Any) -> None:
    """Scrape pods and show findings, without Kafka."""
    hold_hangups(given["config_path"])
    from inferwatch.cli.commands.watch import run

    run(**_with_destination(given))


@cli.command()
@options.targets
@click.option("--duration", "duration_ms", type=Duration(), default="60s", show_default=True)
@options.json
@options.common
def check(**given: Any) -> int:
    """Watch for a minute and give a verdict. Exit 0 if healthy, 1 on findings, 2 if it cannot tell.

    Exit 3 if inferwatch itself has failed.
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
    """Scrape pods into the samples topic."""
    hold_hangups(given["config_path"])
    from inferwatch.cli.commands.scrape import run

    run(**_with_destination(given))


@cli.command()
@options.kafka
@options.listen
@options.common
def detect(**given: Any) -> None:
    """Turn the samples topic into findings on the alerts topic."""
    hold_hangups(given["config_path"])
    from inferwatch.cli.commands.detect import run

    run(**given)


@cli.command()
@options.kafka
@options.listen
@options.common
def notify(**given: Any) -> None:
    """Send the alerts topic to Alertmanager, Slack, PagerDuty or webhooks."""
    hold_hangups(given["config_path"])
    from inferwatch.cli.commands.notify import run

    run(**given)


@cli.command()
@click.argument("files", nargs=-1, type=options.FILE, metavar="[FILE]...")
@options.console("Where to serve it. HOST is 127.0.0.1 unless given.", default="8080", show_default=True)
@click.option("--until", "until_ms", type=Time(), help="Show a recording as it stood at this time.")
@options.files
@options.kafka
@options.listen
@options.common
def console(**given: Any) -> None:
    """Serve the web console and its API, from the topics or from what `replay` reads."""
    hold_hangups(given["config_path"])
    from inferwatch.cli.commands.console import run

    run(**given)


@cli.group()
def silence() -> None:
    """Keep incidents from the notifiers for a while, or acknowledge them."""


@silence.command("add")
@options.match
@click.option("--for", "duration_ms", type=Duration(), required=True, help="Such as 30m. At most 30d.")
@click.option(
    "--start", "start_ms", type=Time(is_ahead=True), help="Such as 2026-09-21T14:00Z, or 3h (from now).  [default: now]"
)
@click.option("--reason", required=True, metavar="TEXT", help="For whoever wonders why it is quiet.")
@click.option("--acknowledge", "is_acknowledgement", is_flag=True, help="Only say that what is open is being seen to.")
@click.option("--dry-run", "is_dry_run", is_flag=True, help="Only say what it would match.")
@options.silences
def add_silence(**given: Any) -> None:
    """Silence what matches all of the names given."""
    from inferwatch.cli.commands.silence import add

    add(**given)


@silence.command("list")
@click.option("--all", "with_ended", is_flag=True, help="Also those that have ended lately.")
@options.silences
def list_silences(**given: Any) -> None:
    """Print the silences and acknowledgements that are in force or scheduled."""
    from inferwatch.cli.commands.silence import list_all

    list_all(**given)


@silence.command("end")
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@options.silences
def end_silences(**given: Any) -> None:
    """End silences or acknowledgements now, or cancel scheduled silences."""
    from inferwatch.cli.commands.silence import end

    end(**given)


@cli.command()
@click.argument("group")
@options.kafka
@options.common
def forget(**given: Any) -> None:
    """Close the incidents of a group that is no longer scraped. Name it as findings do: llm/chat."""
    from inferwatch.cli.commands.forget import run

    run(**given)


@cli.command()
@options.kafka
@click.option("--open", "only_open", is_flag=True, help="Instead, print the incidents that are open now, and stop.")
@click.option("--follow/--no-follow", default=True, help="Wait for more at the end of the topic, or stop.")
@options.incident_filter
@options.json
@options.listen
@options.common
def alerts(**given: Any) -> None:
    """Print the alerts topic from its start.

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
    """Say of each group why each rule is or is not firing, from the status topic."""
    from inferwatch.cli.commands.status import run

    run(**given)


@cli.command()
@options.targets
@click.option("-o", "--output", type=options.FILE, required=True, metavar="FILE", help="Such as incident.iwr.")
@click.option("--raw", "is_raw", is_flag=True, help="Keep the bodies whole, as JSON Lines.")
@click.option("--duration", "duration_ms", type=Duration(), help="Stop after this long.")
@options.rotation
@options.prometheus
@options.kafka
@options.time_range
@options.listen
@options.common
def record(**given: Any) -> None:
    """Record pods, or with --since cut a recording out of the samples topic."""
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
    """Print the findings in files, or in Prometheus's history.

    A FILE is a recording, a model server's log, a /metrics body, saved series, Grafana's or a poller's CSV, or
    AIPerf's server metrics; a folder or an archive of these; or - for standard input.
    """
    from inferwatch.cli.commands.replay import run

    return run(**given)


@cli.command()
@click.argument("files", nargs=-1, type=options.FILE, metavar="[FILE]...")
@options.time_range
@options.models
@options.file("--report", help="Also write the review as an HTML file.")
@click.option("--overwrite", is_flag=True, help="Replace that file even if it is not named like a report.")
@click.option(
    "--state", "state_path", type=click.Path(path_type=Path), metavar="DIR", help="Read the folder of `watch --state`."
)
@click.option("--console", "url", metavar="URL", help="Ask this console.")
@options.kafka
@options.prometheus
@options.files
@options.json
@options.common
def review(**given: Any) -> int:
    """Review the last week: faults, repeat offenders, queues and idle capacity.

    It reads Kafka, unless you give it --state, --console, --prometheus, or any FILE that `replay` reads.
    The range is all that the files hold, and otherwise the last 7 days.
    """
    from inferwatch.cli.commands.review import run

    return run(**given)


@cli.command()
@click.argument("files", nargs=-1, type=options.FILE, metavar="[FILE]...")
@click.option("--console", "url", metavar="URL", help="Ask this console.  [default: console.url, or port 8080]")
@options.files
@options.common
def mcp(**given: Any) -> None:
    """Give an assistant read-only tools, by the Model Context Protocol on standard input and output.

    The tools answer from a console, or from any FILE that `replay` reads. This needs the extra `mcp`.
    """
    from inferwatch.cli.commands.mcp import run

    run(**given)


@cli.command()
@click.argument("paths", nargs=-1, required=True, type=options.FILE, metavar="DIR_OR_FILE...")
@click.option("--draft", "is_drafting", is_flag=True, help="Instead, write a truth file for each recording without.")
@options.common
def test(**given: Any) -> int:
    """Check recordings against their truth files. Exit 1 on a miss or a false alarm.

    Exit 3 if inferwatch itself has failed.
    """
    from inferwatch.cli.commands.test import run

    return run(**given)


@cli.command()
@click.argument("source", metavar="FILE_OR_URL")
@options.json
@options.common
def inspect(**given: Any) -> None:
    """Show what is read from one /metrics body (- is standard input)."""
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
    # A round makes many objects and hardly a cycle. By default the collector would walk them all, over and over.
    gc.set_threshold(50_000, 20, 20)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # river loads numpy, whose threads would only spin.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    set_up_outputs()
    try:
        status = cli.main(prog_name="inferwatch", standalone_mode=False)
        gc.freeze()  # Spares the exit a last walk over every module.
        sys.exit(status)
    except click.ClickException as error:
        shown = io.StringIO()
        error.show(shown)
        click.echo(without_paths(shown.getvalue()), err=True, nl=False)
        sys.exit(error.exit_code)
    except InputError as error:
        click.echo(f"inferwatch: {printable(str(error))}", err=True)
        sys.exit(exits.BAD_INPUT)
    except OSError as error:  # Such as a full disk under standard output.
        click.echo(f"inferwatch: {printable(redacted(str(error)))}", err=True)
        os._exit(exits.BAD_INPUT)  # An ordinary exit would try the write again.
    except (click.Abort, KeyboardInterrupt):
        sys.exit(exits.INTERRUPTED)
