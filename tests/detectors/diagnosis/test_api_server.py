"""A pod's API server is starved from second 300, long before any baseline is warm."""

from tests.detectors.cases import alone, cause_of, table, then, timeline, told
from tests.scenes import during, pod

RULE = "latency_regression"
STARVED = {"cpu_share": 1, "extra_clients": 60, "first_token_seconds": 20, "running": 1}
USUAL = {"cpu_share": 0.1, "extra_clients": 0, "first_token_seconds": 0.2, "running": 8}


def starved(start=300, end=9999, **values):
    return pod(**{name: during(start, end, value, USUAL[name]) for name, value in (STARVED | values).items()})


@table(
    ("name", "quiet", "found"),
    {
        "a full core": ("cpu_share", 0.84, 0.86),
        "ten clients": ("extra_clients", 9, 11),
        "two seconds outside the engine": ("first_token_seconds", 6.9, 7.1),
    },
)
def test_every_sign_is_needed(name, quiet, found):
    assert [cause_of(alone(RULE, starved(**{name: x}), seconds=450)) for x in (quiet, found)] == [None, "api_server"]


def test_what_it_tells_of_one_pod_among_healthy_peers():
    (finding,) = alone(RULE, pod(), starved(), pod(), seconds=450)
    assert told(finding) == (
        270,
        "chat-1 takes 20 s to the first token, as its API server is short of CPU: "
        "it uses 100% of a core and holds about 60 clients that the engine has yet to see",
        {"first_token_seconds": 20, "api_server_cpu_share": 1, "held_clients": 60, "running": 1},
    )


def test_it_needs_no_finished_request():
    (finding,) = alone(RULE, starved(running=0), seconds=450)
    assert finding.diagnosis.summary.startswith("chat-0 gives no first token")


def test_it_needs_no_healthy_past():
    assert cause_of(alone(RULE, starved(start=0, first_token_seconds=90), seconds=450)) == "api_server"


def test_a_busy_pod_with_a_pool_of_connections_is_healthy():
    assert alone(RULE, pod(cpu_share=1, extra_clients=then(0, 500, 200), first_token_seconds=4), seconds=450) == []


def test_it_is_one_incident_that_ends_with_the_wait():
    assert timeline(alone(RULE, starved(900, 1500, running=2), seconds=1800)) == [(960, "warning"), (1530, "recovered")]


def test_a_starved_pod_is_not_also_an_outlier_without_a_reason():
    findings = alone("replica_outlier", pod(), starved(running=8), pod(), seconds=600)
    slow_engine = alone("replica_outlier", pod(), starved(running=8, cpu_share=0.2), pod(), seconds=600)
    assert (cause_of(findings), cause_of(slow_engine)) == (None, "first_token")
