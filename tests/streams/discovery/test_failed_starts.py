"""From a pod's status to the words and the first advice of its finding."""

import pytest

from streams.discovery.pods import state_of
from tests.scenes import REFUSED, during, judge, pod, rounds_of
from tests.streams.discovery.pods import crashing, manifest, status

LOOPING = {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 5m0s"}}
NO_NODE = "0/4 nodes are available: 4 Insufficient nvidia.com/gpu"


def listed(reported, probe=None, node="gpu-1", **of_container):
    found = manifest("chat-0", node=node)
    found["metadata"]["uid"] = "u"
    found["spec"]["containers"][0] |= {probe: {"httpGet": {"port": 8000}}} if probe else {}
    for container in reported.get("containerStatuses", ()):
        container |= of_container
    return found | {"status": reported}


def waiting(reason, message):
    return listed(status(False, state={"waiting": {"reason": reason, "message": message}}))


def exited(code, probe=None):
    return listed(status(False, 5, LOOPING), probe, lastState={"terminated": {"exitCode": code, "reason": "Error"}})


def unschedulable():
    message = f"{NO_NODE}. preemption: 0/4 nodes are available: 4 No preemption victims found for incoming pod."
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    return listed({"phase": "Pending", "conditions": [condition]}, node=None)


def first_finding(listing, problem=REFUSED):
    rounds = rounds_of([pod(problem=problem)], 720, 30)
    for round_ in rounds:
        round_.pods[0].state = state_of(listing)
    return judge(rounds)[0].diagnosis


@pytest.mark.parametrize(
    ("listing", "words", "advice"),
    [
        (listed(crashing(5)), "CrashLoopBackOff, last exit OOMKilled with code 137", "memory limit"),
        (exited(1), "last exit Error with code 1", "kubectl logs --previous"),
        (exited(137, "livenessProbe"), "last exit Error with code 137", "`Unhealthy`"),
        (exited(137), "last exit Error with code 137", "Compare the last exits"),
        (unschedulable(), f"Unschedulable ({NO_NODE})", "node that fits"),
        (
            waiting("ErrImagePull", 'Get "https://host/v2?sig=s3cret": 403'),
            '(Get "https://host/…": 403)',
            "image's name",
        ),
        (
            waiting("CreateContainerConfigError", 'secret "hf" not found'),
            '(secret "hf" not found)',
            "Create the Secret",
        ),
        (waiting("RunContainerError", "exec: --api-key s3cret"), "says RunContainerError", "runtime's error"),
        (listed(status(False), "startupProbe", started=False), "its startup probe does not pass", "failureThreshold"),
        (listed(status(False), "readinessProbe"), "its readiness probe does not pass", "target's URL"),
        (listed(status(False), started=False), "answers", "target's URL"),
    ],
)
def test_the_reason_is_said_and_leads_the_advice(listing, words, advice):
    said = first_finding(listing)
    assert said.summary.endswith(words)
    assert advice in said.advice.recommendations[0]


def test_an_init_container_that_fails_is_named():
    listing = waiting("PodInitializing", "")
    listing["spec"]["initContainers"] = [{"name": "fetch"}]
    ended = {"terminated": {"exitCode": 2, "reason": "Error"}}
    listing["status"]["initContainerStatuses"] = [{"name": "fetch", "restartCount": 0, "state": ended}]
    assert first_finding(listing).summary.endswith("last exit Error with code 2 in container fetch")
    ended["terminated"] = {"exitCode": 0, "reason": "Completed"}
    assert not state_of(listing).has_failed


def test_an_old_exit_does_not_explain_a_new_silence():
    said = first_finding(listed(status(restarts=1, last_exit="OOMKilled")), during(300, 900, REFUSED, None))
    assert "memory limit" not in " ".join(said.advice.recommendations)
