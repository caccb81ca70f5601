from threading import Event

from streams.kafka import following
from streams.kafka.clients import BrokerError
from streams.kafka.settings import KafkaSettings
from tests.processes import eventually


def test_the_pause_grows_in_an_outage_and_starts_over_once_the_topic_is_read(monkeypatch):
    tries, is_patched, pauses_seconds = [[], [], [False], [False, True], []], Event(), []

    def follow(*_, **__):
        is_patched.wait()
        yield from (following.Batch([], is_current) for is_current in tries.pop(0))
        if not tries:
            follower.close()
        raise BrokerError("it is away")

    monkeypatch.setattr(following, "follow", follow)
    follower = following.Follower(KafkaSettings(), "topic", print)
    monkeypatch.setattr(follower._is_closed, "wait", pauses_seconds.append)
    is_patched.set()
    eventually(lambda: len(pauses_seconds) == 5)
    assert pauses_seconds == [1, 2, 4, 1, 2]
