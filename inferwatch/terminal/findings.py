"""Prints findings: as JSON for programs, as a few lines for people."""

import sys

import orjson
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from detectors.incidents.findings import Event
from inferwatch.terminal.text import printable

SEVERITY_STYLES = {"info": "cyan", "warning": "yellow", "critical": "bold red"}


class FindingPrinter:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.console = Console(highlight=False, markup=False, emoji=False)

    def show(self, encoded: bytes) -> None:
        if self.as_json:
            sys.stdout.buffer.write(encoded + b"\n")
            sys.stdout.buffer.flush()
            return
        heading, *details = _lines(orjson.loads(encoded))
        if self.console.is_terminal:
            self.console.print(heading)
            for line in details:
                self.console.print(Padding(line, (0, 0, 0, 2), expand=False))
        else:
            # One line for each event, unwrapped, so that grep finds it whole. Its advice follows indented.
            print(f"{heading.plain}: " + "\n  ".join(line.plain for line in details), flush=True)


def _lines(event: Event) -> list[Text]:
    data = event["data"]
    is_resolved = data["status"] == "resolved"
    state, style = data["severity"].upper(), SEVERITY_STYLES.get(data["severity"], "")
    if is_resolved:  # A superseded incident's fault may be getting worse.
        state, style = ("CLOSED", "dim") if data["resolution"] == "superseded" else ("RESOLVED", "green")
    qualifiers = [data["resolution"] if is_resolved else data["cause"]]
    if not is_resolved and data["confidence"] != "high":
        qualifiers.append(f"{data['confidence']} confidence")
    if data["status"] == "updated":
        qualifiers.append("updated")
    heading = Text.assemble(
        (printable(event["time"]), "dim"),
        " ",
        (printable(state), style),
        " ",
        (printable(data["rule"]), "bold"),
        printable(f" ({', '.join(qualifiers)}) {event['subject']}"),
    )
    lines = [heading, Text(printable(data["summary"]))]
    if data["status"] == "firing":
        lines += [Text(printable(f"likely: {cause}"), "dim") for cause in data["likely_causes"]]
        lines += [Text(printable(f"do: {advice}"), "dim") for advice in data["recommendations"]]
    elif data["status"] == "updated":  # What to do first may have changed with the diagnosis.
        lines += [Text(printable(f"do: {advice}"), "dim") for advice in data["recommendations"][:1]]
    return lines
