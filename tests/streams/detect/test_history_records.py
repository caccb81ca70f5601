"""What a partition owes the history and evidence topics, without a broker."""

from dataclasses import replace

from detectors.settings import Settings
from streams import wire
from streams.detect import checkpoints, history_records
from streams.detect.partition import Context, Partition
from streams.history.evidence import span_ms
from streams.kafka.log_reader import TopicRecord
from streams.kafka.settings import KafkaSettings
from streams.telemetry import Telemetry
from tests.scenes import CHAT, START_MS, during, judge, pod, rounds_of

CONTEXT = Context(KafkaSettings(), Settings(), Telemetry(), "topic-id")
# Two pods hang, and the span of the second incident starts within that of the first.
TWO_HANGS = rounds_of([pod(pace=during(1500, 1700, 0, 1)), pod(pace=during(2100, 2300, 0, 1)), pod()], 3000, 15)


def apply(partition, *values):
    for value in values:
        partition.apply(TopicRecord(partition.position.next_offset, None, value))


def play(rounds, partition=None):
    partition = partition or Partition(0, CONTEXT, None)
    apply(partition, *(value for each in rounds for value in wire.encode_round(each)))
    return partition


def restored(partition):
    return Partition(0, CONTEXT, checkpoints.load_newest(0, checkpoints.to_entries(0, partition.checkpoint())))


def copy_all(partition, now_seconds=0):
    copied = []
    while blocks := partition.history.due_blocks(now_seconds):
        copied += blocks
        for block in blocks:
            partition.history.note_copied(block)
    return copied


def times_in(spans_ms):
    return sorted(each.time_ms for times_ms in spans_ms for each in TWO_HANGS if each.time_ms in times_ms)


def expected_times():
    findings = judge(TWO_HANGS)
    ends_ms = {each.incident_id: each.time_ms for each in findings if each.status == "resolved"}
    spans_ms = [span_ms(f.since_ms, f.time_ms, ends_ms[f.incident_id]) for f in findings if f.status == "firing"]
    assert len(spans_ms) == 2
    return sorted(set(times_in(spans_ms)))


def test_each_round_of_overlapping_incidents_is_copied_once_and_after_it_has_come():
    partition, blocks = play([]), []
    for number, round_ in enumerate(TWO_HANGS):
        blocks += (due := copy_all(play([round_], partition), now_seconds=15 * number))
        assert all(block.times_ms[-1] <= round_.time_ms for block in due)
    assert times_in(block.times_ms for block in blocks) == expected_times()
    assert all(TWO_HANGS[block.from_offset].time_ms < block.times_ms.start for block in blocks)
    assert blocks[-1].from_offset > 0
    assert partition.history.unwritten.spans == {}


def test_what_is_still_to_be_written_outlasts_a_crash():
    before = play(TWO_HANGS[:110])
    blocks = copy_all(before)
    after = restored(play(TWO_HANGS[110:], before))
    assert set(times_in(block.times_ms for block in blocks + copy_all(after))) == set(expected_times())
    assert after.history.unwritten.hours == before.history.unwritten.hours != []


def test_a_healthy_group_needs_no_copy_and_its_unfinished_hour_is_due_every_two_minutes():
    history = play(TWO_HANGS[:50]).history
    assert history.due_blocks(0) == []
    assert [len(history.take_unfinished_hours(second)) for second in (0, 119, 120)] == [1, 0, 1]


def test_a_group_that_goes_away_leaves_its_hour_and_its_evidence():
    partition = play(TWO_HANGS[:110])
    apply(partition, wire.encode_moved(CHAT, TWO_HANGS[109].time_ms))
    assert times_in(block.times_ms for block in copy_all(partition))[-1] >= TWO_HANGS[109].time_ms
    assert (len(partition.history.unwritten.hours), partition.history.unwritten.spans) == (1, {})


def test_hours_that_cannot_be_written_do_not_grow_the_checkpoint_without_bound(caplog):
    history = play(TWO_HANGS[:50]).history
    (hour,) = history.take_unfinished_hours(0)
    finished = [replace(hour, first_ms=START_MS + n) for n in range(history_records.MOST_HOURS + 1)]
    history.note_hours(finished)
    assert (history.unwritten.hours, "dropped 1 hourly" in caplog.text) == (finished[1:], True)
