"""What the long-running commands share."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress

import click
import uvloop

from inferwatch.cli.hangups import answering_hangups
from inferwatch.terminal.outputs import outlive_unread_log
from streams.health_server import serve_health
from streams.telemetry import Telemetry


def run_until_stopped(
    work: Callable[[], Awaitable[None]],
    telemetry: Telemetry,
    listen: str | None = None,
    on_hangup: Callable[[], None] | None = None,
) -> None:
    """Runs the work until it ends, or until Ctrl-C or SIGTERM cancels it. The command then exits with 0."""

    async def supervised() -> None:
        task = asyncio.ensure_future(work())
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError), answering_hangups(asyncio.get_running_loop(), on_hangup):
            await task

    outlive_unread_log()
    context = click.get_current_context(silent=True)
    with serve_health(listen, telemetry, (context.info_name if context else None) or "inferwatch"):
        uvloop.run(supervised())
