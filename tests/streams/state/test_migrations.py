"""Version 1 kept one track for a fault on many pods. The pods that have it must find their way back to it."""

from streams.state.migrations.version_1 import _tracks

PODS = {name: {"engines": {"0": {}}} for name in ("a", "b", "c")}
GROUP = [None, None, None]


def track(rule, subject=GROUP, affected=None):
    announced = {"evidence": {"pods_affected": 2}, "summary": "2 pods; for example, a is hot"}
    incident = affected and {"announced": announced | {"affected": [[name, None, None] for name in affected]}}
    return {"rule": rule, "subject": subject, "incident": incident, "holding": ["", "", "", None], "held_ms": 550_000}


def told(tracks):
    return [(each["subject"][0], bool(each["diagnosis"]), each["merged_into"], each["reach"]) for each in tracks]


def test_a_hold_that_is_under_way_goes_on_for_each_pod():
    tracks = _tracks([track("hot")], PODS)
    assert [(each["subject"][0], each["held_ms"]) for each in tracks] == [(name, 550_000) for name in PODS]


def test_a_rules_own_hold_for_the_group_stays_the_groups():
    assert told(_tracks([track("traffic_drop")], PODS)) == [(None, False, None, 0)]


def test_any_pod_may_have_the_fault_by_now():
    assert told(_tracks([track("hot", affected=["a", "gone"])], PODS)) == [
        ("a", True, GROUP, 0),
        ("b", False, GROUP, 0),
        ("c", False, GROUP, 0),
        (None, True, None, 2),
    ]


def test_a_pod_with_a_track_of_its_own_gets_no_second():
    tracks = _tracks([track("hot", affected=["a", "b"]), track("hot", ["a", None, None])], PODS)
    assert sorted(each["subject"][0] for each in tracks if each["subject"][0]) == ["a", "b", "c"]
