from detectors.samples import ClusterSample, NodeCards
from tests.detectors.cases import alone, diagnosed, then, timeline, unmentioned
from tests.scenes import Cluster, during, pod

SHORT = [NodeCards("n1", "gpu", 8, 6)]


def play(nodes):
    cluster = Cluster(lambda second: ClusterSample(nodes(second), []))
    return alone("cards_withheld", pod(), cluster, seconds=600, withheld_seconds=180)


def test_what_it_tells():
    finding = play(then([], SHORT, 60))[0]
    assert diagnosed(finding) == (60, "unallocatable", {"capacity": 8, "allocatable": 6, "withheld_seconds": 180})
    assert not unmentioned(finding, "n1", "6", "8", "gpu", "3 min")


def test_a_short_return_restarts_the_wait_but_ends_no_incident():
    assert timeline(play(during(90, 120, [], SHORT))) == [(300, "warning")]
    assert timeline(play(during(240, 270, [], SHORT))) == [(180, "warning")]


def test_it_ends_when_the_cards_are_back_and_not_when_nothing_is_known():
    assert timeline(play(then(SHORT, then(None, [], 420), 210))) == [(180, "warning"), (450, "recovered")]
