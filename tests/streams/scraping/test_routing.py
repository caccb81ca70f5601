"""Routers as they are deployed: several pools, a port for each rank, older releases, vllm-router."""

import pytest

from streams.parsing.target_reader import TargetReader
from tests.replays import opened, replayed
from tests.servers import vllm_body

UNREADY = {"uid": "u", "ready": False}


def read(body):
    return TargetReader((), []).read(body, None).router


def working(engine=0, waiting=0):
    return lambda second: vllm_body(8, waiting, 100 * second).replace('engine="0"', f'engine="{engine}"')


def idle(_):
    return vllm_body(0)


def picker(*pods, ranks=1, queues=(), ready=None):
    """`queues` are by rank, and the same on every pod."""
    lines = [f'llm_d_epp_ready_endpoints{{name="pool"}} {len(pods) * ranks if ready is None else ready}']
    lines += [
        f'llm_d_epp_per_endpoint_queue_size{{model_server_endpoint="{pod}-rank-{rank}"}} {dict(queues).get(rank, 0)}'
        for pod in pods
        for rank in range(ranks)
    ]
    return "\n".join(lines) + "\n"


def after(second, then, before):
    return lambda now: then if now >= second else before


def worst(findings):
    return {each["severity"] for each in findings} & {"critical"} or {each["severity"] for each in findings}


@pytest.mark.parametrize("prefix", ["llm_d_epp_", "inference_objective_", "inference_model_"])
def test_rejected_requests_are_added_to_those_admitted(prefix):
    (counts,) = read(
        f'{prefix}request_total{{model_name="chat"}} 82\n'
        f'{prefix}request_error_total{{model_name="chat",error_code="ResourceExhausted"}} 18\n'
        f'{prefix}request_error_total{{model_name="chat",error_code="ModelServerError"}} 5\n'
    ).models
    assert (counts.requests, counts.errors) == (100, {"ResourceExhausted": 18, "ModelServerError": 5})


def two_pools(tmp_path, new):
    pods = dict.fromkeys(("old0", "old1", "new0", "new1"), working())
    old = after(0, picker("old0", "old1"), None)
    return replayed(tmp_path, **pods, old=old, old_twin=old, new=new)


def test_two_pools_of_one_model_add_up_and_replicas_of_a_router_do_not(tmp_path):
    whole = picker("new0", "new1")
    assert two_pools(tmp_path, lambda _: whole) == []
    first = two_pools(tmp_path, after(100, picker("new0"), whole))[0]
    assert first["summary"].endswith("has 3 ready endpoints for 4 pods; the router does not list new1")


def test_one_empty_pool_of_two_is_no_outage(tmp_path):
    empty = picker() + "llm_d_epp_flow_control_pool_saturation 1\n"
    found = two_pools(tmp_path, after(100, empty, picker("new0", "new1")))
    assert (opened(found), worst(found)) == ([("endpoints_unready", "some_unready", None)], {"warning"})


def test_the_pods_of_a_silent_router_are_not_called_unready(tmp_path):
    found = two_pools(tmp_path, after(100, {"status": None, "error": "refused"}, picker("new0", "new1")))
    assert opened(found) == [("target_down", "refused", "new")]


def test_ranks_that_are_targets_of_their_own_are_each_compared_with_their_endpoint(tmp_path):
    targets = {f"{pod}:{8200 + rank}": working(rank, 2 * rank) for pod in "ab" for rank in range(4)}

    def causes(router):
        return {
            cause for rule, cause, _ in opened(replayed(tmp_path, **targets, epp=router)) if "imbalance" not in rule
        }

    right = {rank: 2 * rank for rank in range(4)}
    assert causes(lambda _: picker("a", "b", ranks=4, queues=right)) == set()
    assert causes(lambda _: picker("a", ranks=4, queues=right)) == {"some_unready"}
    assert causes(lambda _: picker("a", "b", ranks=4)) == {"stale_view"}


def test_ranks_that_only_the_router_sees_are_a_gap_and_no_mismatch(tmp_path):
    found = replayed(tmp_path, a=working(8), epp=lambda _: picker("a", ranks=8, queues={3: 9}))
    assert opened(found) == [("telemetry_gap", "unscraped_ranks", "a")]
    assert found[0]["evidence"]["unscraped_ranks"] == 7


def test_a_gap_in_ranks_ends_when_they_are_seen_and_not_when_the_router_is_lost(tmp_path):
    def resolutions(pod, router):
        found = replayed(tmp_path, a=pod, epp=router)
        return [each["resolution"] for each in found if each["rule"] == "telemetry_gap" and each["resolution"]]

    def widened(second):
        return working(0)(second) + (working(1)(second) if second >= 200 else "")

    listing = picker("a", ranks=2)
    assert resolutions(widened, lambda _: listing) == ["recovered"]
    assert resolutions(working(), after(200, {"status": 503}, listing)) == []


def test_a_ready_count_that_outlives_its_endpoints_is_not_believed(tmp_path):
    found = replayed(tmp_path, a=working(), epp=after(100, picker(ready=1), picker("a")))
    assert (opened(found), worst(found)) == ([("endpoints_unready", "none_ready", None)], {"critical"})


def test_a_router_that_has_never_listed_endpoints_is_believed_unless_kubernetes_differs(tmp_path):
    assert replayed(tmp_path, a=working(), epp=lambda _: picker(ready=1)) == []
    found = replayed(tmp_path, a=lambda s: {"body": working()(s), "pod_state": UNREADY}, epp=lambda _: picker(ready=1))
    assert (opened(found), worst(found)) == ([("endpoints_unready", "pods_unready", None)], {"critical"})


def test_no_ready_endpoint_pages_only_if_the_model_is_wanted(tmp_path):
    def rejecting(second):
        return f'{picker()}llm_d_epp_request_error_total{{model_name="chat",error_code="Internal"}} {second // 60}\n'

    assert worst(replayed(tmp_path, a=idle, epp=lambda _: picker())) == {"warning"}
    assert worst(replayed(tmp_path, a=idle, epp=rejecting)) == {"critical"}
    assert worst(replayed(tmp_path, a=lambda _: {"body": vllm_body(0), "pod_state": UNREADY})) == {"warning"}


def workers(name, **values):
    return "".join(f'vllm_router_{name}{{worker="http://{host}:8000"}} {value}\n' for host, value in values.items())


def test_vllm_router_counts_each_request_once():
    (counts,) = read(
        'vllm_router_requests_total{route="/v1/completions"} 80\n'
        'vllm_router_request_errors_total{error_type="non_retryable_error"} 8\n'
        'vllm_router_request_errors_total{error_type="no_available_workers"} 60\n'
        'vllm_router_retries_exhausted_total{route="/v1/completions"} 12\n'
    ).models
    assert (counts.requests, counts.errors) == (100, {"retries_exhausted": 12})


@pytest.mark.parametrize(
    ("body", "ready"),
    [
        (workers("worker_health", a=1, b=1, c=0) + workers("cb_state", a=2, b=1, c=1), 1),
        ("vllm_router_active_workers 3\n" + workers("worker_health", a=0), 2),
        ("vllm_router_active_workers 0\n" + workers("running_requests", a=3), None),
        ("".join(f'vllm_router_worker_health{{worker="http://a:8000@{rank}"}} 1\n' for rank in (0, 1)), 1),
    ],
)
def test_the_ready_workers_of_vllm_router(body, ready):
    assert read(body).ready_endpoints == ready


def test_a_workers_address_has_no_password():
    assert list(read('vllm_router_worker_health{worker="http://me:secret@a:8000@1"} 1\n').endpoints) == ["a:8000"]


def test_vllm_router_finds_its_group_by_its_workers_addresses(tmp_path):
    targets = {"a:8000": working(), "b:8000": working(), "c:8000": lambda s: vllm_body(8, 0, 100 * s, model="code")}
    health = after(100, workers("worker_health", a=1, b=0), workers("worker_health", a=1, b=1))
    found = replayed(tmp_path, **targets, router=health)
    assert (opened(found), found[0]["group"]["model"]) == ([("endpoints_unready", "some_unready", None)], "chat")
