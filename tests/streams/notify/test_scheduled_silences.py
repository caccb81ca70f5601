"""Silences that start later."""

import json
import time
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import urlencode

import msgspec
import pytest

from streams.errors import InputError
from streams.kafka.bad_records import BadRecords
from streams.notify.interventions import interventions_on
from streams.notify.ledger import Ledger
from streams.notify.silence_store import FolderSilences, Silences
from streams.notify.silence_topic import TopicSilences
from streams.notify.tracker import Tracker
from streams.state.folder import StateFolder
from tests.inferwatch.console.site import console_of, stall
from tests.inferwatch.console.test_access import DRAIN, FORM
from tests.processes import run
from tests.streams.notify.test_silences import ALL, notice, request, silences_of

DAY = 86_400


def starting(at_seconds, **match):
    """A request for 100 s."""
    start = datetime.fromtimestamp(at_seconds, UTC)
    return msgspec.structs.replace(request(**match or {"model": "chat"}), starts_at=start)


def test_a_notifier_holds_events_from_the_start_to_the_end_and_not_a_second_early():
    tracker = Tracker(ALL, Ledger(), silences_of(starting(200).granted(0)))
    sent = [bool(tracker.admit(notice(f"at-{at}", at_seconds=at))) for at in (199, 200, 299, 300)]
    assert sent == [True, False, False, True]
    assert [[each.id for each in tracker.release(at)] for at in (299, 300)] == [[], ["at-200", "at-299"]]


def test_an_event_from_a_clock_that_is_ahead_does_not_start_it():
    now = time.time()
    assert silences_of(starting(now + 50).granted(now)).active(now + 51) == []


def test_a_cancelled_one_never_holds_anything():
    silences = silences_of(starting(200).granted(0).ended(100, "bo"))
    assert [silences.active(at) for at in (50, 100, 250)] == [[], [], []]


@pytest.mark.parametrize("match", [{"model": "chat"}, {"incident_id": "it"}])
def test_a_history_has_it_only_if_it_started_while_the_incident_was_open(match):
    def is_shown(silence, resolved_ms=None):
        return bool(interventions_on([silence], notice("it").data, 50_000, resolved_ms))

    planned = starting(200, **match).granted(60)
    assert [is_shown(planned), is_shown(planned.ended(250))] == [True, True]
    assert [is_shown(planned, 150_000), is_shown(planned.ended(100))] == [False, False]
    assert not is_shown(starting(time.time() + DAY, **match).granted(60 + time.time()))


def test_it_counts_against_the_limit_until_it_is_cancelled(monkeypatch):
    monkeypatch.setattr("streams.notify.silence_store.MAX_ACTIVE", 1)
    silences = Silences()
    planned = silences.add(starting(time.time() + DAY))
    with pytest.raises(InputError, match="in force or scheduled"):
        silences.add(request(pod="a"))
    silences.end(planned)
    assert [silences.add(request(pod="a"))] == silences.active(time.time())


def test_it_is_kept_in_the_folder_however_many_have_ended(tmp_path, monkeypatch):
    monkeypatch.setattr("streams.notify.silence_store.MAX_KEPT", 2)
    with closing(StateFolder(tmp_path)) as folder:
        silences = FolderSilences(folder)
        planned = silences.add(starting(time.time() + DAY))
        for _ in range(3):
            silences.end(silences.add(request(pod="a")))
        assert FolderSilences(folder).unended(time.time()) == [planned]


def test_it_is_kept_on_the_topic(site):
    with closing(TopicSilences(site.kafka, BadRecords())) as silences:
        planned = silences.add(starting(time.time() + DAY))
    with closing(TopicSilences(site.kafka, BadRecords())) as later:
        assert (later.unended(time.time()), later.active(time.time())) == ([planned], [])


@pytest.fixture
def console():
    with console_of(stall()) as running:
        yield running


def from_now(seconds, form="%FT%TZ"):
    return datetime.fromtimestamp(time.time() + seconds, UTC).strftime(form)


def test_the_api_refuses_a_start_that_cannot_be_meant(console):
    for fields, words in [
        ({"starts_at": from_now(-3600)}, "in the past"),
        ({"starts_at": from_now(31 * DAY)}, "30 days ahead"),
        ({"starts_at": "9999-12-31T23:59:59-23:00"}, "30 days ahead"),
        ({"starts_at": from_now(DAY, "%FT%T")}, "timezone"),
        ({"starts_at": from_now(DAY), "kind": "acknowledgement"}, "cannot start later"),
    ]:
        for path in ("/api/v1/silences", "/api/v1/silences/preview"):
            answer = console(path, "POST", DRAIN | fields)
            assert (answer.status, words in answer.json["error"]) == (400, True)
    assert console("/api/v1/silences", "POST", DRAIN | {"starts_at": from_now(0)}).json["scheduled_at"] is None


def test_the_form_schedules_one_once_and_the_page_cancels_it(console):
    start = from_now(DAY, "%FT%H:%M")
    fields = {"model": "chat", "reason": "upgrade", "for_seconds": 3600, "starts_at": start}
    preview = console("/silences", "POST", urlencode(fields | {"previewed": "none"}), **FORM).text
    assert ("It silences nothing until" in preview, f'value="{start}"' in preview) == (True, True)
    assert [console("/silences", "POST", urlencode(fields), **FORM).status for _ in range(2)] == [303, 303]
    (made,) = console("/api/v1/silences?scheduled=true").json
    assert (made["starts_at"], console("/api/v1/silences").json) == (f"{start}:00Z", [])
    incident = console(f"/api/v1/incidents/{console.incident_id}").json
    assert (incident["silence_ids"], incident["interventions"]) == ([], [])
    page = console("/silences").text
    assert all(words in page for words in ("Nothing is silenced", "<h2>Scheduled", "and lasts 1 h", "Cancel it"))
    console(f"/silences/{made['id']}/end", "POST", "", **FORM)
    page = console("/silences").text
    assert ("<h2>Scheduled" in page, "Cancelled" in page) == (False, True)


def test_the_command_schedules_lists_and_cancels_one(console):
    def silence(*arguments):
        return run("silence", *arguments, "--console", console.url).stdout

    made = json.loads(silence("add", "--pod", "a", "--start", "3h", "--for", "1h", "--reason", "drain", "--json"))
    start, end = (datetime.fromisoformat(made[key]).timestamp() for key in ("starts_at", "ends_at"))
    assert (round((start - time.time()) / 3600), round(end - start)) == (3, 3600)
    assert f"scheduled from {made['starts_at'][:19]}" in silence("list")
    assert ", cancelled " in silence("end", made["id"])
