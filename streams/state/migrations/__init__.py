"""From each released version of the stored state to the next, on plain documents. No step may use today's classes."""

from collections.abc import Callable
from typing import Any

from streams.state.migrations import version_1, version_2

MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {1: version_1.migrate, 2: version_2.migrate}
