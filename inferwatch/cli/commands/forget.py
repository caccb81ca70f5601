"""`inferwatch forget` tells the workers to close a group's incidents."""

from pathlib import Path

from detectors import phrases
from inferwatch.config import load_config
from inferwatch.terminal.text import printable
from streams.publish.forgetting import forget_group


def run(group: str, config_path: Path | None, **flags: object) -> None:
    count = forget_group(load_config(config_path, **flags).kafka, group)
    print(printable(f"The workers will close {phrases.counted(count, 'incident')} of {group}."))
