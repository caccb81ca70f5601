"""`inferwatch status`, from a real worker."""

import time

from tests.processes import eventually, run
from tests.topics import publish, rounds_in, write_records
from tests.truth import recording_of


def test_it_is_what_a_replay_gives_and_goes_with_its_group(kafka, processes):
    recording, place = recording_of("cases/stall-then-unreachable"), ("--brokers", kafka.brokers[0])
    place += ("--topic-prefix", kafka.topic_prefix)
    assert "there is no topic" in run("status", *place).stderr
    publish(kafka, rounds := list(rounds_in(recording)))
    processes.start_on(kafka, "detect")

    def identity(output):
        """The rest changes as the worker notices that the rounds have stopped."""
        return output.partition(',"pods"')[0]

    expected = identity(run("replay", recording, "--status", "--json").stdout)
    eventually(lambda: identity(run("status", *place, "--json").stdout) == expected)
    write_records(kafka, kafka.status_topic, [b"[" * 1000, b'{"schema": 1}'])
    result = run("status", *place)
    assert (result.returncode, result.stdout.startswith(f"{rounds[0].group} at ")) == (0, True)
    assert "left out 2 record(s)" in result.stderr
    assert ("is over 3 min old" in result.stderr) == (rounds[-1].time_ms / 1000 < time.time() - 180)
    assert "the groups are chat" in run("status", *place, "--model", "code").stderr

    assert run("forget", rounds[0].group, *place).returncode == 0
    eventually(lambda: "holds no status" in run("status", *place).stderr)
