"""The settings that vLLM states in the labels of `cache_config_info`."""

import re
from functools import lru_cache

from detectors.dialects import dialect_named
from detectors.samples import MAX_SETTING_LENGTH, MAX_SETTINGS
from streams.parsing.exposition import MAX_LINE_CHARS, ExpositionError, lines_named, select_series

_METRIC = "cache_config_info"
NAMES = frozenset(prefix + _METRIC for prefix in dialect_named("vllm").prefixes)
_LINES = lines_named(NAMES)
# Other labels name the engine, the process or, through Prometheus, the pod, and would differ between any two.
_SETTING = re.compile("cache|caching|block|kv_|gpu_memory|offload|swap|window|mamba|attention|prefix")


def read_cache_config(body: str) -> dict[str, str] | None:
    """Returns the first engine's cache settings. The result is shared between bodies and must not be changed."""
    # vLLM writes it near the end, with the lines of all engines together.
    if (found := body.rfind(_METRIC + "{")) < 0:
        return None
    start = body.rfind("\n", 0, found) + 1
    while start and body.find(_METRIC + "{", previous := body.rfind("\n", 0, start - 1) + 1, start) >= 0:
        start = previous
    end = body.find("\n", start)
    line = body[start:end] if end >= 0 else body[start:]
    return _settings_in(line) if len(line) <= MAX_LINE_CHARS else None


@lru_cache(maxsize=128)
def _settings_in(line: str) -> dict[str, str] | None:
    try:
        labels = next((series.labels for series in select_series(line, _LINES)), {})
    except ExpositionError:  # The settings only add detail to a finding, so a bad line is no reason to reject the body.
        return None
    names = sorted(name for name in labels if len(name) <= MAX_SETTING_LENGTH and _SETTING.search(name))
    return {name: labels[name][:MAX_SETTING_LENGTH] for name in names[:MAX_SETTINGS]} or None
