"""A progress bar on standard error, shown only once the work has turned out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

from inferwatch.terminal.findings import FindingPrinter

_SHOW_AFTER_SECONDS = 0.5


@contextmanager
def progress_bar(printer: FindingPrinter) -> Iterator[Callable[[float], None] | None]:
    """Yields a function that takes the share of the work that is done, or None if nobody would see the bar."""
    shares_screen = printer.console.is_terminal
    # JSON is written past rich, and would tear a bar on the same screen.
    if not sys.stderr.isatty() or (shares_screen and printer.as_json):
        yield None
        return
    progress = Progress(
        "replaying",
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=printer.console if shares_screen else Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task, started = progress.add_task("", total=1), time.monotonic()

    def on_progress(share: float) -> None:
        if time.monotonic() - started >= _SHOW_AFTER_SECONDS:
            progress.update(task, completed=share)
            if not progress.live.is_started:
                progress.start()

    try:
        yield on_progress
    finally:
        if progress.live.is_started:
            progress.stop()
