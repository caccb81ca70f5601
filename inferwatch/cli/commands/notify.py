"""`inferwatch notify` delivers the alerts topic to the configured receivers."""

from pathlib import Path

from inferwatch.cli.commands.service import run_until_stopped
from inferwatch.cli.reloading import Reloader
from inferwatch.cli.unmatched import warn_of_unrouted_labels
from inferwatch.config import load_config
from streams.errors import InputError
from streams.notify.registry import create_receivers
from streams.notify.service import notify_from_kafka
from streams.telemetry import Telemetry


def run(listen: str | None, config_path: Path | None, **flags: object) -> None:
    config, telemetry = load_config(config_path, **flags), Telemetry()
    receivers = create_receivers(config.notifiers, config.rules)
    if not receivers:
        raise InputError("there is nobody to notify: add a [notifiers.NAME] table to the --config file")
    warn_of_unrouted_labels(config)
    reloader = Reloader(
        config,
        config_path,
        flags,
        reads=("kafka", "notifiers"),
        apply=lambda new: create_receivers(new.notifiers, new.rules),
    )
    run_until_stopped(lambda: notify_from_kafka(config.kafka, receivers, telemetry), telemetry, listen, reloader)
