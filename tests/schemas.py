"""Writes the schemas in docs/ from the code: `make schemas`."""

import json
from pathlib import Path

from detectors import status
from inferwatch.console import openapi
from streams import wire
from streams.history import hours
from streams.kafka import statuses
from streams.notify import silence
from streams.state import schema

FOLDER = Path(__file__).parents[1] / "docs" / "schemas"

for name, content in {
    f"samples-v{wire.SCHEMA_VERSION}.json": wire.json_schema(),
    f"state-v{schema.VERSION}.json": schema.json_schema(),
    f"status-v{status.SCHEMA_VERSION}.json": statuses.json_schema(),
    "hour-v1.json": hours.json_schema(),
    "silence-v1.json": silence.json_schema(),
    "openapi.json": openapi.document(),
}.items():
    (FOLDER / name).write_text(json.dumps(content, indent=1) + "\n")
