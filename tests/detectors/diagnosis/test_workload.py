import pytest

from detectors.diagnosis.workload import Workload, abandoned_share, dispersion, runs_batch_job, shape_of, workload_of
from detectors.window.periods import period_of
from tests.detectors.cases import counting, table, then
from tests.detectors.diagnosis.watching import facts_after, watched
from tests.scenes import during, pod, rounds_of

JOB, POSSIBLE = Workload.BATCH_JOB, Workload.POSSIBLE_BATCH_JOB


@table(
    ("running", "kinds"),
    {
        "an idle group": (0, set()),
        "traffic that was always there": (64, set()),
        "a job has just begun on an idle group": (then(0, 64, 540), {JOB, POSSIBLE, Workload.BATCH_JOB_STARTING}),
        "it has run for minutes": (then(0, 64, 60), {JOB, POSSIBLE}),
        "its last answers run": (then(0, then(64, 3, 480), 60), {JOB, Workload.BATCH_JOB_FINISHING}),
        "a job may have joined other traffic": (during(200, 999, 64, 5), {POSSIBLE}),
    },
)
def test_the_kind_of_traffic(running, kinds):
    facts = watched(pod(running=running), seconds=600)
    assert (workload_of(facts), runs_batch_job(facts)) == (kinds, JOB in kinds)


def dispersion_of(one, **rates):
    facts = facts_after(counting(rounds_of([one], 100), **rates))
    assert dispersion(facts) == dispersion(facts, *facts.window.answering)
    return dispersion(facts)


def test_work_varies_more_the_more_requests_a_call_brings_up_to_a_bound():
    found = [dispersion_of(pod(), finished=8, http_requests=8 / per_call) for per_call in (0.5, 1.1, 3, 8, 100, 1000)]
    assert 1 == found[0] == found[1] < found[2] < found[3] < found[4] == found[5]


def test_without_a_count_of_calls_an_embedding_server_is_taken_to_get_several_inputs_in_each():
    embedding, chat = (dispersion_of(pod(http_requests=0), generation_tokens=rate) for rate in (0, 100))
    assert embedding > chat == 1


def test_a_requests_shape_leaves_out_cached_prompt_tokens():
    shape = shape_of(period_of({"finished": 10, "prompt_tokens": 9000, "prefix_hits": 6000, "generation_tokens": 500}))
    assert (shape.prompt_tokens, shape.output_tokens) == (300, 50)


@table(
    ("amounts", "share"),
    {
        "all finish": ({"finished": 100}, 0),
        "clients leave": ({"finished": 25}, 0.75),
        "and the engine counts them as aborted": ({"finished": 100, "aborted": 75}, 0.75),
        "a call has several inputs": ({"finished": 800}, 0),
        "finished requests are not counted": ({}, 0),
    },
)
def test_the_abandoned_share_of_a_hundred_closed_requests(amounts, share):
    assert abandoned_share(period_of({"http_requests": 100, **amounts})) == pytest.approx(share)
