"""`inferwatch detect` runs a worker that turns the samples topic into findings."""

import asyncio
import os
from pathlib import Path

from inferwatch.cli.commands.service import run_until_stopped
from inferwatch.cli.reloading import Reloader
from inferwatch.config import import_detectors, load_config
from streams.detect.worker import Worker
from streams.telemetry import Telemetry


def run(listen: str | None, config_path: Path | None, **flags: object) -> None:
    config, telemetry = load_config(config_path, **flags), Telemetry()
    import_detectors(config.rules)

    async def detect() -> None:
        try:
            await Worker(config.kafka, config.rules, telemetry).run()
        except asyncio.CancelledError:
            # The worker has cleaned up. If the broker is not answering, Faust's consumer thread would never end.
            os._exit(0)

    # No record says when the rules changed, so after a crash the same records could give other findings.
    reads = ("kafka", "rules", "models", "thresholds", "detectors", "objectives", "links", "console.url")
    reloader = Reloader(config, config_path, flags, reads=reads)
    run_until_stopped(detect, telemetry, listen, reloader)
