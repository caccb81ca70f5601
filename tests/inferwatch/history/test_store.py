import logging
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from itertools import count

import pytest

from detectors.fleet import Fleet
from detectors.samples import Departure
from detectors.scales import DAY_MS, HOUR_MS
from detectors.settings import Settings
from inferwatch.history import recent_rounds, store
from inferwatch.history.store import History
from streams.errors import InputError
from streams.history import KEPT_DAYS
from streams.judging import encode_finding
from streams.notify.notice import Notice
from streams.state.folder import StateFolder
from tests.inferwatch.console.site import stall
from tests.scenes import CHAT, START_MS, pod, rounds_of
from tests.truth import DATA

EVER = 0, 2**50


def watch(history, rounds, fleet=None):
    fleet = fleet or Fleet(Settings())
    for round_ in rounds:
        outcome = fleet.on_round(round_)
        history.add_hours(outcome.hours)
        for finding in outcome.findings:
            history.add_event(Notice(encode_finding(finding), 0))
        history.add_round(round_)
        history.follow(fleet)


def seconds_kept(history):
    return [(each.time_ms - START_MS) // 1000 for each in history.rounds(CHAT, *EVER, lambda _: True)]


def test_an_incident_and_only_the_rounds_around_it_outlast_a_process_that_never_closed_them(tmp_path):
    with closing(History(tmp_path)) as first:
        watch(first, stall(end=200, seconds=1200))
        with closing(History(tmp_path)) as second:
            events = second.events(*EVER)
            assert (events[0].data.status, events[-1].data.status) == ("firing", "resolved")
            assert second.notices(events[0].id) == events
            end = round(events[-1].decided_at_seconds - START_MS / 1000) + 180
            assert seconds_kept(second) == list(range(0, end + 1, 5))
            assert sum(hour.watched_ms for hour in second.hours(*EVER)) > 1_100_000


def test_an_incident_that_the_detectors_have_lost_is_not_in_every_later_review(tmp_path):
    later = START_MS + DAY_MS, START_MS + 2 * DAY_MS
    with closing(History(tmp_path)) as history, closing(StateFolder(tmp_path)) as folder:
        watch(history, stall())
        history.resume(folder, known := history.events(*EVER)[-1:])
        assert history.events(*later)[-1:] == known
        history.resume(folder, [])
        assert history.events(*later) == []


def test_the_incidents_in_a_state_folder_of_version_1_are_taken_over(tmp_path):
    shutil.copy(DATA / "formats" / "console-v1.bin", tmp_path / "console.a")
    for _ in range(2):
        with closing(History(tmp_path)) as history, closing(StateFolder(tmp_path)) as folder:
            history.resume(folder, [])
            assert [each.data.status for each in history.events(*EVER)] == ["firing", "updated", "resolved"]
    assert not list(tmp_path.glob("console.*"))


def test_the_databases_of_version_1_open(tmp_path):
    with closing(History(shutil.copytree(DATA / "formats" / "history-v1", tmp_path / "state"))) as history:
        assert {each.data.rule for each in history.events(*EVER)} == {"engine_stall"}
        assert history.hours(*EVER)[0].totals["requests"] > 0
        assert seconds_kept(history)[:2] == [0, 30]


def test_a_damaged_database_is_set_aside_and_a_new_one_begun(tmp_path, caplog):
    (tmp_path / "history.sqlite").write_bytes(b"not a database" * 100)
    with closing(History(tmp_path)) as history:
        watch(history, stall())
    assert "is damaged" in caplog.text
    assert (tmp_path / "history.sqlite.damaged").exists()
    with closing(History(tmp_path, is_read_only=True)) as history:
        assert history.events(*EVER)


def test_the_database_of_a_later_release_is_left_as_it_is(tmp_path, caplog):
    with closing(sqlite3.connect(path := tmp_path / "history.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with closing(History(tmp_path)) as history:
        watch(history, stall())
        assert history.events(*EVER)
    assert "a later release" in caplog.text
    assert path.read_bytes() == before


def test_a_full_disk_is_logged_once_and_stops_nothing(tmp_path, caplog):
    with closing(History(tmp_path)) as history:
        history._evidence.read("PRAGMA max_page_count = 1")
        watch(history, stall())
        assert history.events(*EVER)
    assert [each.levelno for each in caplog.records if "cannot save" in each.message] == [logging.WARNING]


def test_events_that_met_a_locked_database_are_saved_once_it_is_free(tmp_path):
    rounds, fleet = stall(end=200, seconds=600), Fleet(Settings())
    with closing(History(tmp_path)) as history, closing(sqlite3.connect(tmp_path / "history.sqlite")) as other:
        assert history._summaries.read("PRAGMA busy_timeout")[0][0] <= 10
        other.execute("BEGIN IMMEDIATE")
        watch(history, rounds[:80], fleet)
        assert not history.events(*EVER)
        other.rollback()
        watch(history, rounds[80:], fleet)
        assert [each.data.status for each in history.events(*EVER)] == ["firing", "updated", "resolved"]


def test_a_state_folder_from_before_the_history_is_not_called_the_wrong_folder(tmp_path):
    StateFolder(tmp_path).close()
    with pytest.raises(InputError, match="of this release"):
        History(tmp_path, is_read_only=True)


def churning(hours):
    """Two minutes of each hour. In each, both pods are new, and in every sixth one of them hangs."""
    sequences = count()
    for hour in range(hours):
        for round_ in rounds_of([pod(), pod(pace=int(hour % 6 > 0))], 150, 30):
            for sample in round_.pods:
                sample.pod += f"-{hour}"
            round_.departed = [Departure(f"chat-{number}-{hour - 1}") for number in range(2)]
            yield replace(round_, time_ms=round_.time_ms + hour * HOUR_MS, sequence=next(sequences))


@pytest.mark.slow
def test_weeks_with_pod_churn_stay_within_the_stated_time_and_size(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "EVIDENCE", store.EVIDENCE._replace(most_bytes_on_disk=200_000))
    monkeypatch.setattr(recent_rounds, "BUDGET_BYTES", 50_000)
    days = KEPT_DAYS + 3
    with closing(History(tmp_path)) as history:
        watch(history, churning(24 * days))
        end_ms = START_MS + days * DAY_MS
        oldest_ms = min(each.first_ms for each in history.hours(*EVER))
        assert KEPT_DAYS <= (end_ms - oldest_ms) / DAY_MS < KEPT_DAYS + 0.2
        events_ms = [1000 * each.decided_at_seconds for each in history.events(*EVER)]
        assert 35 < (end_ms - min(events_ms)) / DAY_MS < KEPT_DAYS + 1.2
        assert 86_400 < seconds_kept(history)[0] < (days - 1) * 86_400
        assert len(history._spans_ms.get(CHAT, ())) < 5
    assert (tmp_path / "evidence.sqlite").stat().st_size <= 200_000


def test_at_the_size_limit_the_oldest_hours_go_together_with_their_incidents(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SUMMARIES", store.SUMMARIES._replace(most_bytes_on_disk=150_000))
    with closing(History(tmp_path)) as history:
        watch(history, churning(150))
        oldest_ms, events = min(each.start_ms for each in history.hours(*EVER)), history.events(*EVER)
        assert oldest_ms > START_MS + DAY_MS
        assert abs(1000 * events[0].decided_at_seconds - oldest_ms) < 7 * HOUR_MS
    assert (tmp_path / "history.sqlite").stat().st_size <= 150_000
