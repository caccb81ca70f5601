import pytest

from detectors.samples import EngineSample, PodSample, PodState
from detectors.verdicts import Subject
from detectors.window import group
from detectors.window.group import Traffic
from detectors.window.periods import KEPT_PERIODS
from tests.detectors.cases import table, window_of
from tests.scenes import REFUSED


def up(name, engines=1, state=None, terminating=False, **values):
    samples = [EngineSample(str(n), **{"running": 4, "waiting": 0} | values) for n in range(engines)]
    return PodSample(name, samples, state=state, terminating=terminating)


@pytest.mark.parametrize("every", [5, 7, 20, 120])
def test_a_period_is_whole_rounds_and_the_window_reaches_as_far_as_the_kept_periods(every):
    window = window_of(*[[up("a")]] * 60, every=every)
    pod, seconds = window.pods["a"], window.period_ms / 1000
    assert ({period.seconds for period in pod.periods.kept}, seconds % every) == ({seconds}, 0)
    assert len(pod.series) == len(pod.server) == len(window.totals)
    assert pod.series.seconds_since(0) == pytest.approx(KEPT_PERIODS * seconds, rel=0.3)


def test_traffic_is_the_sum_over_pods():
    rounds = [[up(name, finished=45 * n, generation_tokens=600 * n) for name in "ab"] for n in range(9)]
    assert window_of(*rounds, every=30).traffic == [Traffic(3, 40)] * KEPT_PERIODS
    assert window_of(*rounds, [], every=30).traffic == window_of(*[[up("a")]] * 3, every=30).traffic == []


def test_the_typical_queue_is_the_median_pods_and_any_queue_counts_as_queued_time():
    window = window_of(
        *([up(str(n), waiting=w) for n, w in enumerate(ws)] for ws in ([0, 0], [0, 9], [9, 2, 5])), every=30
    )
    assert (list(window.totals.waiting), window.queued.minutes) == ([0, 0, 5], 1)


@table(
    ("before", "after", "size"),
    {
        "down": (up("b"), PodSample("b", problem=REFUSED), 2),
        "never seen to answer": (PodSample("b", problem=REFUSED), PodSample("b", problem=REFUSED), 1),
        "loading, says Kubernetes": (up("c"), PodSample("b", problem=REFUSED, state=PodState("u", False)), 2),
        "shutting down": (up("b"), up("b", terminating=True), 1),
        "its successor may be yet to come": (up("b"), up("b", terminating=True, state=PodState("u")), 2),
        "a router": (up("b"), PodSample("r", kind="router"), 1),
    },
)
def test_whether_a_second_pod_counts_in_the_size(before, after, size):
    assert window_of(*[[up("a"), before]] * 2, *[[up("a"), after]] * 2, every=30).sizes.size == size


@pytest.mark.parametrize(("missed", "counts"), [(0, (2, 2)), (1, (1, 2)), (8, (1, 1))])
def test_a_pod_is_present_for_a_few_rounds_that_leave_it_out(missed, counts):
    window = window_of([up("a"), up("b")], *[[up("a")]] * missed)
    assert (len(window.expected), len(window.present)) == counts


@pytest.mark.parametrize(("minutes", "keep", "left"), [(30, [], "ab"), (120, [], "a"), (120, ["b"], "ab")])
def test_an_absent_pod_is_forgotten_in_the_end_unless_it_has_an_incident(minutes, keep, left):
    window = window_of([up("a"), up("b")], *[[up("a")]] * minutes, every=60)
    window.forget_absent_pods(keep)
    assert "".join(window.pods) == left


def test_at_the_limit_the_longest_absent_pod_makes_room(monkeypatch):
    monkeypatch.setattr(group, "MAX_PODS", 2)
    assert list(window_of([up("a"), up("b")], [up("a")], [up("c")]).pods) == ["a", "c"]


def test_a_pod_that_is_listed_twice_is_read_once():
    window = window_of([up("a", running=1), up("a", running=9), up("b")])
    assert (list(window.pods["a"].series.running), list(window.pods)) == ([1], ["a", "b"])


@pytest.mark.parametrize(("subject", "working"), [(Subject("a", "0"), ["1"]), (Subject("a"), [])])
def test_a_sidelined_engine_does_not_work_and_spoils_its_pods_period(subject, working):
    window = window_of(*[[up("a", 2), up("b")]] * 3, every=30)
    window.sideline(subject)
    pod, other = window.pods.values()
    assert list(window.working_engines(pod)) == working
    assert [(window.all_engines_work(each), window.has_unjudged_engine(each)) for each in (pod, other)] == [
        (False, True),
        (True, False),
    ]
    assert [period.is_calm for each in (pod, other) for period in each.periods.kept] == [True, False, True, True]


def test_after_a_jump_in_time_nothing_recent_is_left():
    window = window_of(*[[up("a", finished=1)]] * 3, every=30)
    window.forget_recent_past()
    assert (len(window.pods["a"].series), window.pods["a"].periods.kept, window.traffic) == (0, [], [])
