"""Who hears of what, at times that a test cannot wait for."""

from streams.notify.ledger import MAX_HASHES, Ledger, decode_hashes, encode_hashes, hash_of
from streams.notify.notice import Notice
from streams.notify.settings import NotifierSettings
from streams.notify.silence_store import Silences
from streams.notify.tracker import Tracker
from tests.streams.notify.stand_ins import finding

CRITICAL_ONLY = NotifierSettings(kind="slack", url="http://127.0.0.1:1", min_severity="critical")


def notice(*arguments, at_seconds=0, **data):
    return Notice(finding(*arguments, **data), at_seconds)


def released(tracker, at_seconds):
    return [each.event_id for each in tracker.release(at_seconds)]


def test_a_workers_backlog_is_held_until_it_has_caught_up():
    tracker = Tracker(CRITICAL_ONLY, Ledger(), Silences())
    assert not any(tracker.admit(notice(name), is_late=True) for name in ("over", "just-over", "open"))
    assert not tracker.admit(notice("open", 1, at_seconds=50), is_late=True)
    assert released(tracker, 100) == []
    assert not tracker.admit(notice("over", 1, "resolved", at_seconds=100), is_late=True)
    assert not tracker.admit(notice("just-over", 1, "resolved", at_seconds=110))
    assert tracker.admit(notice("fresh", at_seconds=110))
    assert (released(tracker, 159), released(tracker, 161), released(tracker, 162)) == ([], ["open-1"], [])
    assert tracker.admit(notice("open", 2, "resolved", at_seconds=170), is_late=True)


def test_a_backlog_stays_held_after_a_takeover():
    Tracker(CRITICAL_ONLY, ledger := Ledger(), Silences()).admit(notice("a", at_seconds=1000), is_late=True)
    successor = Tracker(CRITICAL_ONLY, ledger, Silences())
    assert (released(successor, 1010), released(successor, 1061)) == ([], ["a-0"])


def test_a_worker_that_never_catches_up_still_pages():
    tracker = Tracker(CRITICAL_ONLY, Ledger(), Silences())
    tracker.admit(notice("a"), is_late=True)
    tracker.admit(notice("b", at_seconds=600), is_late=True)
    assert released(tracker, 601) == ["a-0"]


def test_an_incident_that_no_worker_confirms_is_not_announced_and_in_the_end_given_up():
    tracker = Tracker(CRITICAL_ONLY, Ledger(), Silences())
    tracker.recall(notice("a"))
    assert released(tracker, 1000) == []
    tracker.confirm([notice("a", at_seconds=1100)])
    assert released(tracker, 1100) == ["a-0"]
    assert (tracker.unconfirmed(80_000), tracker.unconfirmed(90_000)) == ([], ["a"])


def test_a_resolution_follows_a_page_whose_events_are_gone():
    tracker = Tracker(CRITICAL_ONLY, Ledger(inherited_hashes={hash_of("a")}), Silences())
    assert not tracker.admit(notice("b", 2, "resolved", "info"))
    assert tracker.admit(notice("a", 2, "resolved", "info"))


def test_with_too_many_incidents_to_commit_the_routing_says_who_was_notified():
    names = [f"n{number}" for number in range(MAX_HASHES + 50)]
    note = encode_hashes({*map(hash_of, names)}, is_complete=True)
    assert len(note) <= 4096
    for hashes, is_complete in (decode_hashes(note), decode_hashes(""), decode_hashes("2:writer:7")):
        tracker = Tracker(CRITICAL_ONLY, Ledger(inherited_hashes=hashes, guesses_shown=not is_complete), Silences())
        for name in names:
            tracker.recall(notice(name))
            tracker.recall(notice(name, 1, severity="info"))
        assert released(tracker, 0) == []
        assert all(tracker.admit(notice(name, 2, "resolved", "info")) for name in names)


def test_it_is_bounded(monkeypatch):
    monkeypatch.setattr("streams.notify.tracker.MAX_OPEN", 5)
    monkeypatch.setattr("streams.notify.tracker.MAX_ENDED", 3)
    tracker = Tracker(CRITICAL_ONLY, ledger := Ledger(), Silences())
    for number in range(20):
        tracker.recall(notice(f"open{number}"))
        tracker.recall(notice(f"over{number}", 1, "resolved"))
    tracker.forget(tracker.surplus())
    assert (len(ledger.incidents), len(ledger.ended)) == (5, 3)
