import math

from tests.broker import Cluster
from tests.chaos.receivers import Told, count_pages
from tests.chaos.run import Chaos, Plan
from tests.conftest import create_broker


def test_no_finding_or_page_is_lost_or_repeated(tmp_path):
    disruptions = {"detect": 4, "notify": 2, "scrape": 3, "receivers": 4, "brokers": 1}
    plan = Plan(large_group_pods=120, recorded_intervals=140, seconds=50, disruptions=disruptions)
    with create_broker(tmp_path, Cluster) as cluster:
        report = Chaos(plan, cluster, tmp_path).run()
    assert not report.has_failed, str(report)
    assert report.findings > 50
    assert report.hangs > 5


def test_each_fault_of_paging_is_counted():
    def page(name, *ids, closed_at=9):
        return [Told(0, name, True, ids), Told(0, name, True, ids), Told(closed_at, name, is_open=False)]

    history = [*page("good", "a", "b"), *page("twice", "c") * 2, *page("again", "b"), *page("early", "d", closed_at=1)]
    history += page("open", "e")[:1]
    grown, escalated = page("grown", "g", closed_at=1), page("grown:escalation-1", "g", "h")
    history += [grown[0], escalated[0], grown[-1], escalated[-1]]
    count = count_pages(history, dict.fromkeys("abcdfgh", 5) | {"e": math.inf})
    assert count == (7, ["f"], ["twice", "again"], ["open"], ["early"])
