"""The keys of a truth file that judge an incident's words, and all incidents together."""

import json

import pytest

import inferwatch
from inferwatch.replaying.truth import read_truth
from tests.truth import DATA, complaints, recording_of

STALL_TRUTH = json.loads((DATA / "recordings/stall-a.truth.json").read_text())


@pytest.fixture(scope="module")
def events():
    return list(inferwatch.replay(recording_of("recordings/stall-a")))


@pytest.fixture
def truth_with(tmp_path):
    def write(in_entry, in_file):
        path = tmp_path / "case.truth.json"
        path.write_text(json.dumps(STALL_TRUTH | {"expect": [STALL_TRUTH["expect"][0] | in_entry]} | in_file))
        return path

    return write


@pytest.mark.parametrize(
    ("in_entry", "in_file", "failure"),
    [
        ({"rule": "target_down|engine_stall"}, {}, None),
        ({"rule": "target_down|engine"}, {}, "missed"),
        ({"pod": None}, {}, "missed"),
        ({"max_severity": "warning"}, {}, "is critical, not at most warning"),
        ({"says": "NO PROGRESS|bananas"}, {}, None),
        ({"says": "restart"}, {}, None),
        ({"says": "bananas"}, {}, "says nothing that matches 'bananas'"),
        ({}, {"never_says": "bananas", "never_ends_as": "superseded", "most_incidents": 9}, None),
        ({}, {"never_says": "no prog.ess"}, "says 'no progress'"),
        ({}, {"never_ends_as": "recovered"}, "engine_stall ends as recovered"),
        ({}, {"never_safe": True}, "engine_stall calls its action safe"),
        ({"action": "restart_pod"}, {"most_pages": 1}, None),
        ({"action": "drain_node"}, {}, "has the action restart_pod, not drain_node"),
        ({}, {"most_pages": 0}, "more critical incidents than 0"),
        ({}, {"most_incidents": 0}, "more incidents than 0"),
    ],
)
def test_a_key_is_judged(events, truth_with, in_entry, in_file, failure):
    failures = complaints(truth_with(in_entry, in_file), events)
    assert failure in failures[0] if failure else failures == []


@pytest.mark.parametrize(
    ("in_entry", "in_file", "message"),
    [
        ({"says": "(open"}, {}, r"expect.0.says: .*'\(open' is not a regular expression: missing \)"),
        ({}, {"never_says": "*"}, "never_says: .* is not a regular expression"),
        ({}, {"never_say": "x"}, "did you mean never_says?"),
        ({}, {"never_ends_as": "healed"}, "never_ends_as: .*'recovered'"),
        ({}, {"most_incidents": -1}, "most_incidents"),
    ],
)
def test_a_bad_key_is_named(truth_with, in_entry, in_file, message):
    with pytest.raises(inferwatch.InputError, match=message):
        read_truth(truth_with(in_entry, in_file))


def test_notes_for_the_reader_pass_without_a_warning(truth_with, caplog):
    read_truth(truth_with({}, {"schema": 1, "about": "", "origin": "", "events": [{"what": "x"}], "max_num_seqs": {}}))
    assert not caplog.records
