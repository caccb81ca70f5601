"""A pod's API server is starved from second 300, long before any baseline is warm."""

from tests.detectors.cases import alone, cause_of, table, then, timeline
from tests.scenes import during, pod

RULE = "latency_regression"
STARVED = {"cpu_share": 1, "extra_clients": 60, "first_token_seconds": 20, "running": 1}
USUAL = {"cpu_share": 0.1, "extra_clients": 0, "first_token_seconds": 0.2, "running": 8}


def starved(start=300, end=9999, **values):
    return pod(**{name: during(start, end, value, USUAL[name]) for name, value in (STARVED | values).items()})


@table(
    ("one", "cause"),
    {
        "all the signs": (starved(), "api_server"),
        "no request finishes": (starved(running=0), "api_server"),
        "it has no healthy past": (starved(start=0, first_token_seconds=90), "api_server"),
        "it has CPU to spare": (starved(cpu_share=0.5), None),
        "it holds few clients": (starved(extra_clients=3), None),
        "the time is spent in the engine": (starved(first_token_seconds=5), None),
        "a pool of connections": (pod(cpu_share=1, extra_clients=then(0, 500, 200), first_token_seconds=4), None),
    },
)
def test_whether_the_api_server_is_starved(one, cause):
    assert cause_of(alone(RULE, one, seconds=450)) == cause


def test_what_it_tells_of_one_pod_among_healthy_peers():
    (finding,) = alone(RULE, pod(), starved(), pod(), seconds=450)
    assert finding.diagnosis.summary.startswith("chat-1")
    figures = {"first_token_seconds": 20, "api_server_cpu_share": 1, "held_clients": 60, "running": 1}
    assert finding.diagnosis.evidence == figures


def test_it_is_one_incident_that_ends_with_the_wait():
    (opened, first), (ended, last) = timeline(alone(RULE, starved(900, 1500, running=2), seconds=1800))
    assert (first, last) == ("warning", "recovered")
    assert 900 < opened <= 1020
    assert 1500 <= ended <= 1620


def test_a_starved_pod_is_not_also_an_outlier_without_a_reason():
    findings = alone("replica_outlier", pod(), starved(running=8), pod(), seconds=600)
    slow_engine = alone("replica_outlier", pod(), starved(running=8, cpu_share=0.2), pod(), seconds=600)
    assert (cause_of(findings), cause_of(slow_engine)) == (None, "first_token")
