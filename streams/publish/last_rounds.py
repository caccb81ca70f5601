"""What the samples topic last said of each pod, so that a restart loses neither a group nor a departure."""

from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass, field

from detectors.samples import GroupKey, Scraper
from streams import wire
from streams.kafka.bad_records import BadRecords
from streams.kafka.log_reader import LogReader
from streams.kafka.settings import KafkaSettings
from streams.scraping.grouping import PodId, is_discovery_group

_SILENT_ROUNDS = 4
_FIRST_READ_RECORDS = 16
_MOST_READ_RECORDS = 20_000  # A day of ticks, written while no scraper ran.


@dataclass
class LastRounds:
    groups_of: dict[PodId, tuple[GroupKey, ...]] = field(default_factory=dict)
    partition_of: dict[GroupKey, int] = field(default_factory=dict)
    # For each source of targets that is in trouble, the time by which a scraper that still runs says so again.
    trouble_due_ms: dict[tuple[PodId, GroupKey], int] = field(default_factory=dict)


def read_last_rounds(settings: KafkaSettings, partitions: Collection[int], bad: BadRecords) -> LastRounds:
    with closing(LogReader(settings, settings.samples_topic)) as reader:
        parts = [(part, number) for number in partitions for part in _tail(reader, number, bad)]
    found = LastRounds()
    best: dict[PodId, tuple[bool, bool, int]] = {}
    for part, partition in sorted(parts, key=lambda pair: pair[0].time_ms):
        found.partition_of[part.group] = partition
        for sample in part.pods:
            pod = _pod_id(sample.pod, part.group)
            if is_discovery_group(part.group):
                found.trouble_due_ms[pod, part.group] = part.time_ms + _SILENT_ROUNDS * part.interval_ms
            # A second scraper that cannot reach the pod may still be sending it in a group that is only a guess.
            merit = part.group.model is not None, sample.problem is None, part.time_ms
            if pod not in best or merit >= best[pod]:
                alongside = found.groups_of[pod] if part.group.model and merit == best.get(pod) else ()
                best[pod], found.groups_of[pod] = merit, tuple(dict.fromkeys((*alongside, part.group)))
    return found


def read_earlier_pods(
    settings: KafkaSettings, origins: Collection[str], own: Scraper, before_ms: int, bad: BadRecords
) -> set[tuple[PodId, GroupKey]]:
    """Returns the pods that earlier scrapers last found through these origins. Other origins' pods are left out."""
    marks = [origin.encode() for origin in origins]

    def is_earlier(part: wire.RoundPart) -> bool:
        return part.scraper != own and part.time_ms <= before_ms

    with closing(LogReader(settings, settings.samples_topic)) as reader:
        parts = [
            part
            for number in reader.partitions()
            for part in _tail(reader, number, bad, lambda value: any(mark in value for mark in marks), is_earlier)
        ]
    return {(_pod_id(s.pod, part.group), part.group) for part in parts for s in part.pods if s.origin in origins}


def _pod_id(name: str, group: GroupKey) -> PodId:
    return PodId(name, group.namespace, group.cluster)


def _tail(
    reader: LogReader,
    partition: int,
    bad: BadRecords,
    is_worth_decoding: Callable[[bytes], bool] = bool,
    is_wanted: Callable[[wire.RoundPart], bool] = bool,
) -> list[wire.RoundPart]:
    """Reads further and further back, until the wanted parts cover a whole scrape interval."""
    unread, parts, count = reader.offsets(partition), [], _FIRST_READ_RECORDS
    while unread and count <= _MOST_READ_RECORDS:
        for stored in reader.read(partition, unread[-count:]):
            if stored.key != wire.TICK_KEY and is_worth_decoding(stored.value or b""):
                try:
                    if isinstance(record := wire.decode(stored.value), wire.RoundPart) and is_wanted(record):
                        parts.append(record)
                except wire.BadRecordError as error:
                    bad.note(reader.topic, partition, stored.offset, str(error))
        times_ms = [part.time_ms for part in parts]
        if parts and max(times_ms) - min(times_ms) >= 2 * max(part.interval_ms for part in parts):
            break
        unread, count = unread[:-count], count * 4
    return parts
