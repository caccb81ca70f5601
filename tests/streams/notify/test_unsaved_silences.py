"""A change that cannot be saved is refused on every way in, and is not shown as made."""

import time
from contextlib import closing
from urllib.parse import urlencode

import pytest
from kafka import KafkaAdminClient

from streams.kafka.bad_records import BadRecords
from streams.kafka.topics import ensure_topics
from streams.notify.silence_store import FolderSilences
from streams.notify.silence_topic import TopicSilences
from streams.state.folder import StateFolder
from tests.inferwatch.console.site import console_of, stall
from tests.processes import run
from tests.streams.notify.test_silences import request

FORM = {"Content_Type": "application/x-www-form-urlencoded"}
ASKED = {"match": {"pod": "a"}, "for_seconds": 60, "reason": "drain"}
ADD = ("silence", "add", "--pod", "a", "--for", "1h", "--reason", "drain")


@pytest.fixture
def console():
    with console_of(stall()) as served:
        yield served


@pytest.fixture
def folder(tmp_path):
    with closing(StateFolder(tmp_path)) as made:
        yield made


def assert_refused(console, earlier):
    form = urlencode({"pod": "a", "for_seconds": 60, "reason": "drain"})
    answers = [
        (console("/silences", "POST", form, **FORM), "silence could not be saved, so it is not in force"),
        (
            console("/api/v1/silences", "POST", ASKED | {"kind": "acknowledgement"}),
            "acknowledgement could not be saved",
        ),
        (console(f"/silences/{earlier.id}/end", "POST", "back=silences", **FORM), "could not be saved, so it goes on"),
        (console(f"/api/v1/silences/{earlier.id}", "DELETE"), "could not be saved, so it goes on"),
    ]
    for answer, words in answers:
        assert (answer.status, words in answer.text) == (503, True), answer.text
    assert console.store.silences.listed() == [earlier]


def assert_command_fails(*arguments):
    result = run(*arguments)
    assert (result.returncode, result.stdout, "could not be saved" in result.stderr) == (2, "", True), result.stderr


def test_a_state_folder_that_cannot_be_written(console, folder):
    console.store.silences = FolderSilences(folder)
    earlier = console.store.silences.add(request(pod="earlier"))
    (obstacle := folder.path / "silences.a.partial").mkdir()
    assert_refused(console, earlier)
    assert_command_fails(*ADD, "--console", console.url)
    assert_command_fails("silence", "end", earlier.id, "--console", console.url)

    obstacle.rmdir()
    answer = console("/api/v1/silences", "POST", ASKED)
    assert "Inferwatch-Warning" not in answer.headers
    assert {each.id for each in FolderSilences(folder).listed()} == {earlier.id, answer.json["id"]}


def test_one_copy_of_two_is_enough_for_a_restart(folder):
    silences = FolderSilences(folder)
    (folder.path / "silences.b.partial").mkdir()
    made = silences.add(request(pod="a"))
    assert silences.listed() == FolderSilences(folder).listed() == [made]


def test_a_topic_that_refuses_the_record(console, kafka):
    ensure_topics(kafka, [kafka.alerts_topic])
    with closing(KafkaAdminClient(bootstrap_servers=kafka.brokers)) as admin:
        specification = {"num_partitions": 1, "replication_factor": 1, "configs": {"max.message.bytes": "10"}}
        admin.create_topics({kafka.silences_topic: specification})
        admin.wait_for_topics([kafka.silences_topic])
    with closing(TopicSilences(kafka, BadRecords())) as console.store.silences:
        console.store.silences.take_in([earlier := request(pod="earlier").granted(time.time())])
        assert_refused(console, earlier)
    assert_command_fails(*ADD, "--brokers", kafka.brokers[0], "--topic-prefix", kafka.topic_prefix)


def test_without_a_state_folder_each_way_in_says_that_a_restart_loses_it(console):
    added = run(*ADD, "--console", console.url)
    assert (added.returncode, "will be lost when watch stops" in added.stderr) == (0, True)
    answer = console("/api/v1/silences", "POST", ASKED | {"match": {"incident_id": console.incident_id}})
    assert "--state" in answer.headers["Inferwatch-Warning"]
    assert "It is not saved" in console(f"/incidents/{console.incident_id}").text
