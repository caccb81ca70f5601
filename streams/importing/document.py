"""One file that was given, whether by itself, in a folder, in an archive or on standard input."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from detectors.rules.threshold import Threshold
from streams.importing.settings import FileSettings
from streams.parsing.target_reader import TargetReader
from streams.prometheus.settings import PrometheusSettings
from streams.scraping.grouping import GroupLabels

HEAD_CHARS = 64 * 1024


@dataclass(frozen=True)
class Document:
    # The name to use in messages.
    name: str
    # The file's path within the folder or archive that was given. None for standard input.
    path: PurePath | None
    modified_ms: int | None
    # The first lines, which are used to detect the format. The last line may be cut short.
    head: str
    # Each call reads the file from its start, and yields its numbered lines, decompressed and decoded, without blank
    # ones.
    lines: Callable[[], Iterator[tuple[int, str]]]


@dataclass(frozen=True)
class ImportContext:
    """The settings and callbacks that every reader is given."""

    files: FileSettings
    groups: GroupLabels
    prometheus: PrometheusSettings
    reader: TargetReader
    thresholds: Sequence[Threshold]
    # Takes a sentence about an assumption or a blind spot. Each sentence is shown once, and goes in the report.
    assume: Callable[[str], None] = field(default=lambda _: None)
    # For each rule, why this data cannot show its faults, in cases where the rule itself cannot know.
    blind_rules: dict[str, str] = field(default_factory=dict)

    @property
    def pod_label(self) -> str:
        """The label to use for a pod that a file names in some other way than by a label."""
        return "pod" if "pod" in self.prometheus.pod_labels else self.prometheus.pod_labels[0]


def without_endings(name: str) -> str:
    return re.sub(r"(?i)(\.(log|txt|out|prom|om|(open)?metrics|dump|[ct]sv|gz|xz|zst|bz2))+$", "", name)
