from detectors.samples import ClusterSample, PendingPod
from tests.detectors.cases import alone, diagnosed, table, then, timeline, unmentioned
from tests.scenes import Cluster, pod


def pending(name="large", node=None, free=6):
    return PendingPod(name, "llm", "gpu", 4, node, free, 2)


def play(pods):
    return alone("pods_pending", pod(), Cluster(lambda s: ClusterSample([], pods(s))), seconds=600, pending_seconds=150)


@table(
    ("waiting", "cause", "terms"),
    {
        "enough GPUs, but on several nodes": (pending(free=4), "fragmentation", ["4 GPUs free", "at most 2"]),
        "too few": (pending(free=3), "no_free_cards", ["3 GPUs free", "at most 2"]),
        "placed": (pending(node="n1"), "not_starting", ["n1"]),
    },
)
def test_what_each_cause_tells(waiting, cause, terms):
    (finding,) = play(then([], [waiting], 60))
    assert not unmentioned(finding, "llm/large", "2 min", "4 GPUs", "gpu", *terms)
    assert diagnosed(finding) == (
        60,
        cause,
        {"pending_seconds": 150, "pods": 1, "cards": 4, "free_cards": waiting.free_cards, "most_free_on_a_node": 2},
    )


def test_only_the_overdue_are_counted():
    overdue = [pending(name) for name in "cab"]
    assert play(then(overdue, [*overdue, pending("new")], 30))[0].diagnosis.evidence["pods"] == 3


def test_it_ends_when_the_pod_is_placed_and_not_when_nothing_is_known():
    assert timeline(play(then([pending()], then(None, [], 420), 210))) == [(150, "warning"), (450, "recovered")]
