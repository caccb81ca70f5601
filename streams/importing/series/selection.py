"""Which series are read, and what is known of each from its name."""

import re
import warnings
from ast import literal_eval
from collections.abc import Sequence

from detectors.dialects import DIALECTS, PROCESS_METRICS
from detectors.rules.threshold import Threshold
from streams.errors import InputError
from streams.importing.series.store import Labels
from streams.parsing import cache_config, cluster, slots
from streams.prometheus.queries import GPU_RESOURCES, STARTED, target_kinds
from streams.prometheus.settings import MATCHER

_USES = [(name, *use) for name in slots.NAMES for each in DIALECTS for use in slots.signals_named(name, each.name)]


def names_of(*signals: str) -> frozenset[str]:
    return frozenset(name for name, signal, _, _ in _USES if signal in signals)


RUNNING, WAITING = names_of("running"), names_of("waiting")
WAITING_BESIDE = {
    prefix + running.name: prefix + dialect.metrics["waiting"][0].name
    for dialect in DIALECTS
    for prefix in dialect.prefixes
    for running in dialect.metrics["running"]
}
CACHE_USE = names_of("kv_usage")
PROGRESS = names_of("steps", "generation_tokens", "prompt_tokens")
CPU_SECONDS = names_of("cpu_seconds")
COUNTERS = frozenset(name for name, _, kind, _ in _USES if kind != "gauge")
SECONDS = names_of("cpu_seconds", "started_at_seconds") | {name for name, _, kind, _ in _USES if kind == "sum"}
WHOLE_NUMBERS = (COUNTERS - SECONDS) | RUNNING | WAITING | names_of("deferred", "open_files")
# Nearly every target has these, and they name no model or engine.
OF_PROCESS = frozenset({"up", *(each.name for metrics in PROCESS_METRICS.values() for each in metrics)})
OF_PODS = slots.NAMES | cache_config.NAMES | {"up"}
ENGINE_MARKS = RUNNING | WAITING | STARTED


class Selection:
    def __init__(self, match: str, thresholds: Sequence[Threshold]) -> None:
        self.kinds = target_kinds(thresholds, ENGINE_MARKS)
        self.names = OF_PODS | {*cluster.MARKERS, *GPU_RESOURCES, *self.kinds}
        self._by_lower_case = {name.lower(): name for name in sorted(self.names)}
        try:
            texts = ((_unquoted(label), sign, _unquoted(text)) for label, sign, text in MATCHER.findall(match))
            self._matchers = [
                (label, re.compile(text if "~" in sign else re.escape(text), re.S), "!" not in sign)
                for label, sign, text in texts
            ]
        except (re.error, SyntaxError) as error:
            raise InputError(f"--match has a pattern that cannot be read: {error}") from None

    def known(self, name: str) -> str | None:
        """Returns the name as its server spells it, or None if the series is not read."""
        return name if name in self.names else self._by_lower_case.get(name.lower())

    def matches(self, name: str, labels: Labels) -> bool:
        # As with a running Prometheus, the match may name a label that only the engines' series have.
        return all(
            bool(pattern.fullmatch(labels.get(label, ""))) == is_wanted
            for label, pattern, is_wanted in self._matchers
            if label in labels or name not in OF_PROCESS
        )


def _unquoted(text: str) -> str:
    """Decodes a PromQL string. PromQL escapes as Python does, except between backticks, where nothing is escaped."""
    with warnings.catch_warnings(action="ignore"):
        return str(literal_eval(text)) if text[0] in "\"'" else text.strip("`")
