"""Which records belong to an incident's history, what a match would cover, and how long records are kept."""

import time

import msgspec
import pytest

from streams.errors import InputError
from streams.notify.interventions import interventions_on, interventions_over
from streams.notify.ledger import Ledger
from streams.notify.notice import Notice
from streams.notify.silence import Match, covering, decode_silence, wrong_mark
from streams.notify.silence_preview import preview_of
from streams.notify.silence_store import MAX_ACTIVE, MAX_KEPT, FolderSilences, stored_records
from streams.notify.tracker import Tracker
from streams.state.folder import StateFolder
from tests.inferwatch.console.site import console_of, stall
from tests.processes import run
from tests.streams.notify.stand_ins import finding
from tests.streams.notify.test_silences import ALL, MERGED, ON_ONE, notice, request, silences_of

DAY = 86_400


def record(at, kind="silence", **match):
    """It lasts 100 s."""
    return request(kind, **match).granted(at)


@pytest.mark.parametrize(
    ("data", "records", "shown"),
    [
        (ON_ONE, [record(at, pod="a") for at in (1500, 900, 950, 2001)], [2, 0]),
        (ON_ONE, [record(1500, pod="a"), record(1510, node="n1"), record(1520, pod="b")], [0, 1]),
        (ON_ONE, [record(at, "acknowledgement", model="chat") for at in (950, 1000)], [1]),
        (ON_ONE, [wrong_mark(name, "a test", None, 5000) for name in ("it", "other")], [0]),
        (MERGED, [record(1100, pod="a"), record(1150, pod="b"), record(1500, pod="a")], [0, 1]),
        (MERGED, [record(1100, pod="a"), record(1200, pod="b")], []),
        (MERGED, [record(1100, pod="a"), record(1100, "acknowledgement", pod="b")], []),
    ],
)
def test_a_history_has_what_covered_the_incident_while_it_was_open(data, records, shown):
    found = interventions_on(records, notice("it", **data).data, 1_000_000, 2_000_000)
    assert [each.id for each in found] == [records[index].id for index in shown]


def test_a_silence_is_in_the_history_only_if_it_covered_the_incident_before_that_spread():
    now = time.time()
    events = [finding("it", age_seconds=900, **ON_ONE), finding("it", 1, age_seconds=500, **MERGED)]
    early, late = record(now - 800, pod="a"), record(now - 300, pod="a")
    assert [each.id for each in interventions_over([early, late], [Notice(each, now) for each in events])] == [early.id]


def test_a_mark_holds_nothing_back_even_if_a_bot_gives_it_a_length():
    mark = msgspec.structs.replace(request(incident_id="a", for_seconds=3600).granted(time.time()), kind="wrong")
    silences = silences_of(mark)
    tracker = Tracker(ALL, Ledger(), silences)
    assert all(tracker.admit(notice("a", sequence)) for sequence in range(2))
    assert (silences.records(), silences.listed(), silences.active(0), silences.get(mark.id)) == ([mark], [], [], None)


def test_acknowledgements_and_silences_each_have_their_own_limit():
    silences = silences_of(*(record(time.time(), "acknowledgement", pod="a") for _ in range(MAX_ACTIVE)))
    assert silences.add(request(pod="a")) in silences.active(time.time())
    with pytest.raises(InputError, match="500 acknowledgements are in force"):
        silences.add(request("acknowledgement", pod="a"))


def test_five_weeks_are_kept_within_the_bound_and_can_be_read_while_the_folder_is_in_use(tmp_path):
    silences, now = FolderSilences(StateFolder(tmp_path)), time.time()
    lasting = request(for_seconds=30 * DAY, pod="a").granted(now - 29 * DAY)
    silences.take_in([lasting, *(record(now - number * DAY / 140, pod="a") for number in range(1, 60 * 140))])
    mark = silences.mark_wrong("a", "a load test", "ann")
    (tmp_path / "silences.a").write_bytes(b"damaged")
    stored = stored_records(tmp_path)
    assert (len(stored), stored[:2]) == (MAX_KEPT, [lasting, mark])
    assert not stored[-1].lasts_past(now - 35 * DAY)
    assert ((tmp_path / "silences.a").read_bytes(), stored_records(tmp_path / "none")) == (b"damaged", [])


def test_only_a_new_silence_takes_a_star_for_a_pattern():
    new, data = record(0, pod="chat-*"), notice("it", pod="chat-1").data
    released = decode_silence(msgspec.json.encode(new).replace(b',"patterns":true', b""))
    assert (covering([new], data), covering([released], data)) == ([new], [])
    assert not covering([new], notice("it", pod="code-1").data)
    assert not covering([record(0, node="*")], notice("it", node=None).data)
    assert b"patterns" not in msgspec.json.encode(record(0, pod="chat-1"))


def test_a_preview_counts_on_the_silences_in_force():
    incidents = [notice("it", **MERGED).data]
    alone, second = (preview_of(Match(pod="a"), incidents, [], active) for active in ([], [record(0, pod="b")]))
    assert (alone.covered, alone.partly_covered, "Silence b too" in alone.warnings[0]) == ([], ["it"], True)
    assert (second.covered, second.partly_covered, second.warnings) == (["it"], [], [])


def test_the_command_says_what_a_silence_matches_and_a_dry_run_adds_none():
    with console_of(stall()) as console:
        command = ("silence", "add", "--for", "1h", "--reason", "drain", "--console", console.url)
        assert "It matches 3 pods" in run(*command, "--pod", "chat-?", "--dry-run").stdout
        assert console.store.silences.records() == []
        added = run(*command, "--pod", "caht-1")
    assert (added.returncode, len(added.stdout.splitlines())) == (0, 1)
    assert "warning: It matches nothing" in added.stderr
