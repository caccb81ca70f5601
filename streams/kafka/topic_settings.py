"""The settings that each topic is created with, and the fallbacks for a broker that refuses them."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from streams.history import KEPT_DAYS
from streams.kafka.settings import KafkaSettings

_MINUTE_MS, _HOUR_MS, _DAY_MS = 60_000, 3_600_000, 86_400_000
# A refusal need not say what the limit is, so a few round values are tried.
_LONGER_SEGMENTS_MS = (10 * _MINUTE_MS, 4 * _HOUR_MS)
_SHORTER_RETENTION_MS = 7 * _DAY_MS
# Retention removes whole segments, which hold 1 GiB by default. Confluent Cloud allows none smaller than this.
_SMALL_SEGMENT_BYTES = 50 * 2**20
_SLOW_RECOVERY = "outdated checkpoints stay longer, and a worker reads them all before it starts"
_SLOW_READING = "outdated records stay longer, and reading the topic takes longer"

Configs = dict[str, str]


class _Setting(NamedTuple):
    # The best choice comes first. An empty choice leaves the setting to the broker.
    choices: list[Configs]
    # What follows from using any choice but the first.
    consequence: str = ""


class TopicConfig(NamedTuple):
    configs: Configs
    # A sentence for each setting that is not as wanted.
    compromises: list[str]


def configs_to_try(settings: KafkaSettings, name: str) -> Iterator[TopicConfig]:
    """Yields the topic's possible configs, best first, so the first that a broker accepts gives up the least."""
    wanted = _settings_of(settings, name)
    for chosen in product(*(setting.choices for setting in wanted)):
        yield TopicConfig(
            {key: value for choice in chosen for key, value in choice.items()},
            [
                f"{_difference(setting.choices[0], choice)}, so {setting.consequence}"
                for setting, choice in zip(wanted, chosen, strict=True)
                if choice != setting.choices[0]
            ],
        )


def format_configs(configs: Configs) -> str:
    return " and ".join(f"{key}={value}" for key, value in configs.items())


def _difference(wanted: Configs, chosen: Configs) -> str:
    return (
        f"{format_configs(chosen)} in place of {format_configs(wanted)}"
        if chosen
        else f"{format_configs(wanted)} is left out"
    )


def _settings_of(settings: KafkaSettings, name: str) -> list[_Setting]:
    if name == settings.checkpoints_topic:
        # Faust reads the whole changelog to recover, so what is outdated should be cleaned away within minutes.
        return [
            # Retention would delete the only checkpoint of a quiet partition.
            _Setting([{"cleanup.policy": "compact"}]),
            _segments(_MINUTE_MS, _SLOW_RECOVERY),
            _optional("min.cleanable.dirty.ratio", "0.01", _SLOW_RECOVERY),
            _optional("delete.retention.ms", str(10 * _MINUTE_MS), "a worker reads more deletions before it starts"),
        ]
    if name in (settings.open_topic, settings.status_topic):
        # These topics also need retention, because nobody deletes a stale write.
        return _compacted(_DAY_MS)
    if name == settings.deliveries_topic:
        # Each ledger is written daily at least, so retention removes only those of processes that are long gone.
        return [*_compacted(14 * _DAY_MS), _optional("min.cleanable.dirty.ratio", "0.1", _SLOW_READING)]
    if name == settings.silences_topic:
        # A silence is written once and lasts 30 days at most. It is part of the history of its last day's incidents.
        return _compacted((30 + KEPT_DAYS) * _DAY_MS)
    if name == settings.history_topic:
        return [*_compacted(KEPT_DAYS * _DAY_MS), _small_segments()]
    if name == settings.evidence_topic:
        most_bytes = str(settings.evidence_retention_megabytes * 10**6)
        size = _optional("retention.bytes", most_bytes, "evidence_retention_megabytes does not limit its size")
        return [*_retained(settings.alerts_retention_hours, "alerts_retention_hours"), size, _small_segments()]
    if name == settings.samples_topic:
        # Retention removes whole segments, and by default one stays open for a week.
        segments = _segments(_HOUR_MS, "samples outstay their retention and take more disk")
        return [*_retained(settings.samples_retention_hours, "samples_retention_hours"), segments]
    return _retained(settings.alerts_retention_hours, "alerts_retention_hours")


def _optional(key: str, value: str, consequence: str) -> _Setting:
    return _Setting([{key: value}, {}], consequence)


def _small_segments() -> _Setting:
    return _optional("segment.bytes", str(_SMALL_SEGMENT_BYTES), "old records stay longer and take more disk")


def _segments(wanted_ms: int, consequence: str) -> _Setting:
    spans_ms = [wanted_ms, *(span_ms for span_ms in _LONGER_SEGMENTS_MS if span_ms > wanted_ms)]
    return _Setting([*({"segment.ms": str(span_ms)} for span_ms in spans_ms), {}], consequence)


def _compacted(retention_ms: int) -> list[_Setting]:
    """Deletion is asked for only together with our retention. The broker's default could delete a live record."""
    choices = [{"cleanup.policy": "compact,delete", "retention.ms": str(retention_ms)}, {"cleanup.policy": "compact"}]
    return [
        _Setting(choices, "the last record of a key that is no longer used stays for ever"),
        _segments(10 * _MINUTE_MS, _SLOW_READING),
    ]


def _retained(retention_hours: float, key: str) -> list[_Setting]:
    wanted_ms = round(retention_hours * _HOUR_MS)
    spans_ms = dict.fromkeys((wanted_ms, min(wanted_ms, _SHORTER_RETENTION_MS)))
    return [
        # A broker's default could be compaction, which keeps one record of each group or incident.
        _Setting([{"cleanup.policy": "delete"}]),
        _Setting(
            [*({"retention.ms": str(span_ms)} for span_ms in spans_ms), {}],
            f"records may be deleted sooner or later than {key} says",
        ),
    ]
