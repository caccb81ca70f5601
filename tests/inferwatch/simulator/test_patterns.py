"""What clients, the API server and wrong answers do to the metrics. "Real" is what recordings of vLLM 0.32 show."""

from itertools import pairwise
from statistics import fmean

import pytest

from inferwatch.simulator.exporter import cache_config_of, render_pod, render_router, sample_of
from inferwatch.simulator.faults import FAULTS
from inferwatch.simulator.habits import HABITS
from inferwatch.simulator.scenario import Scenario
from inferwatch.simulator.world import MODEL, Shape, World
from streams.parsing.reading import read_body


def during(fault, after_seconds=0, pod=0, **shape):
    """One pod's samples, from that long into the fault to its end."""
    scenario = Scenario(Shape(**{"pods": 1} | shape), fault, 5)
    return [
        sample_of(targets[pod].pod)
        for second, targets, _ in scenario.scrapes()
        if scenario.start + after_seconds < second < scenario.end
    ]


def healthy(habit, seconds, interval_seconds=15):
    scenario = Scenario(Shape(pods=1, load=0.25), None, interval_seconds, seconds, habit)
    return [sample_of(targets[0].pod) for _, targets, _ in scenario.scrapes()]


def values(samples, name):
    return [getattr(sample if hasattr(sample, name) else sample.engines[0], name) or 0 for sample in samples]


def gain(samples, name):
    first, *_, last = values(samples, name)
    return last - first


def mean_seconds(samples, name):
    first, *_, last = values(samples, name)
    return (last.sum - first.sum) / (last.count - first.count)


def before_and_during(fault):
    scenario = Scenario(Shape(pods=1), fault, 5)
    samples = {second: sample_of(targets[0].pod) for second, targets, _ in scenario.scrapes()}
    spans = ((0, scenario.start), (scenario.start + 60, scenario.end))
    return [[sample for second, sample in samples.items() if start < second < end] for start, end in spans]


def prompt_length(samples):
    first, *_, last = values(samples, "first_token_seconds")
    return gain(samples, "prompt_tokens") / (last.count - first.count)


@pytest.mark.parametrize("fault", ["slow-prefill", "bursty-prefill"])
def test_slow_prefill_delays_prompts_of_the_same_length(fault):
    before, after = before_and_during(fault)
    assert prompt_length(after) == pytest.approx(prompt_length(before), rel=0.15)
    assert mean_seconds(after, "first_token_seconds") > 2 * mean_seconds(before, "first_token_seconds")


def test_bursts_leave_the_engine_idle_between_them():
    running = values(during("bursty-prefill"), "running")
    assert running.count(0) > len(running) / 4


def test_as_on_real_vllm_one_tenants_long_prompts_delay_everyones_tokens():
    before, after = before_and_during("long-tenant-early")
    assert prompt_length(after) > 3 * prompt_length(before)
    assert mean_seconds(after, "first_token_seconds") > 10 * mean_seconds(before, "first_token_seconds")
    assert mean_seconds(after, "token_gap_seconds") > 2 * mean_seconds(before, "token_gap_seconds")


def test_as_on_real_vllm_a_pod_without_prefix_caching_makes_no_queries():
    bad, good = (during("wrong-prefix", 5, pod) for pod in (0, 1))
    assert gain(bad, "prefix_queries") == gain(bad, "prefix_hits") == 0 < gain(bad, "finished")
    assert gain(good, "prefix_hits") > 0.4 * gain(good, "prefix_queries")


@pytest.mark.parametrize(
    ("fault", "stated"),
    [
        ("wrong-prefix", {"enable_prefix_caching"}),
        ("wrong-cache", {"kv_cache_size_tokens", "num_gpu_blocks"}),
        ("wrong-cap", set()),
    ],
)
def test_a_pod_states_its_cache_settings_but_not_its_cap(fault, stated):
    scenario = Scenario(Shape(pods=2), fault, 5)
    scenario.world.run_until(scenario.start + 5)
    bad, good = map(cache_config_of, scenario.world.deployment.pods)
    assert {name for name in bad if bad[name] != good[name]} == stated


@pytest.mark.parametrize("fault", ["wrong-cap", "wrong-cache"])
def test_only_the_pod_with_the_wrong_limit_queues(fault):
    bad, good = (values(during(fault, 150, pod), "waiting") for pod in (0, 1))
    assert min(bad) > 20 > max(good)


def test_as_on_real_gpus_agents_keep_the_cache_full_with_a_level_queue_and_few_preemptions():
    samples = during("agents", 400)
    waiting = values(samples, "waiting")
    assert fmean(values(samples, "kv_usage")) > 0.85
    assert min(waiting) > 0.8 * max(waiting)
    assert mean_seconds(samples, "queue_seconds") > 180
    assert gain(samples, "preemptions") < 0.1 * gain(samples, "finished")
    assert gain(samples, "prompt_tokens") > 10 * gain(samples, "generation_tokens")


@pytest.mark.parametrize("habit", ["longer-prompts", "unlike-caches", "stopped-ramps"])
def test_the_fleet_has_room_for_it(habit):
    samples = healthy(habit, 5400)
    assert fmean(values(samples, "waiting")) < 0.5
    assert gain(samples, "preemptions") == 0


def test_as_in_a_real_retry_storm_the_engine_is_busy_and_next_to_nothing_finishes():
    samples = during("retry-storm", 300)
    assert gain(samples, "finished") < 0.1 * gain(samples, "http_requests")
    assert gain(samples, "generation_tokens") > 0 == gain(samples, "aborted")
    assert min(values(samples, "waiting")) > max(values(samples, "running"))


def test_as_on_real_vllm_a_pod_that_rejects_everything_looks_idle_and_draws_the_traffic():
    bad, good = (during("rejecting-pod", 90, pod, pods=3) for pod in (0, 1))
    assert set(values(bad, "running")) == {0}
    assert gain(bad, "http_client_errors") > 5 * gain(good, "http_requests") > 0
    assert good[-1].http_client_errors is good[-1].http_server_errors is None


def test_as_in_real_short_freezes_the_gauges_stand_while_open_files_rise():
    frozen = [pair for pair in pairwise(during("freezes")) if not gain(pair, "steps")]
    assert 10 < len(frozen) < 50
    assert not any(gain(pair, "running") or gain(pair, "waiting") for pair in frozen)
    assert sum(gain(pair, "open_files") for pair in frozen) > len(frozen)


def test_clients_give_up_on_a_hung_engine_which_drops_them_when_it_resumes():
    world = World(Shape(pods=1))
    pod, world.traffic.timeout_seconds = world.deployment.pods[0], 60
    world.change(100, 300, pod.engines[0], "is_hung", True)
    world.change(200, 400, world.traffic, "requests_per_second", 0)
    samples = [world.run_until(second) or sample_of(pod) for second in (100, 290, 305)]
    assert samples[0].engines == samples[1].engines
    assert (samples[1].http_requests, pod.clients) == (world.deployment.router.admitted, 0)
    assert values(samples, "running")[2] == values(samples, "kv_usage")[2] == gain(samples, "finished") == 0


@pytest.mark.parametrize(
    ("fault", "signal"), [("runaway", "cut_off"), ("empty-answers", "empty_answers"), ("nans", "corrupted")]
)
def test_wrong_answers_are_counted(fault, signal):
    samples = during(fault, load=0.1)
    assert values(samples, signal)[0] < 0.03 * values(samples, "finished")[0]
    assert gain(samples, signal) > 0.1 * gain(samples, "finished")


def test_a_leak_fills_the_cache_of_an_idle_prefill_pod():
    floors = [sample.engines[0].kv_usage for sample in during("prefill-leak") if not sample.engines[0].running]
    assert floors == sorted(floors)
    assert floors[0] < 0.05 < 0.4 < floors[-1]


def test_a_busy_api_server_holds_its_clients_before_the_engine():
    samples = during("busy-api-server", 200)
    assert 0.95 < gain(samples, "cpu_seconds") / (5 * (len(samples) - 1)) < 1.1
    assert max(values(samples, "waiting")) <= 1
    assert samples[-1].open_files - 32 > 2 * samples[-1].engines[0].running


def test_a_deferred_queue_stands():
    samples = during("standing-deferred")
    assert 0.5 * max(values(samples, "waiting")) < min(values(samples, "deferred"))


def test_as_on_real_vllm_a_connection_pool_grows_while_nobody_gives_up():
    idle = [pair for pair in pairwise(healthy("connection-pool", 6300, 30)) if not gain(pair, "steps")]
    assert sum(gain(pair, "open_files") for pair in idle) >= 15
    assert not any(gain(pair, "http_requests") for pair in idle)


def test_as_a_real_embedding_server_it_generates_nothing_and_counts_each_input():
    samples = healthy("embeddings", 300)
    assert set(values(samples, "running")) <= {0, 1}
    assert gain(samples, "generation_tokens") == 0 < gain(samples, "http_requests") <= gain(samples, "finished")
    assert gain(samples, "empty_answers") == gain(samples, "finished")


def test_as_a_real_batch_job_it_holds_the_engine_at_its_cap_with_a_level_queue():
    world = World(Shape(pods=1, load=0))
    cap, engine = world.spec.max_num_seqs, world.deployment.pods[0].engines[0]
    world.traffic.batch_requests = 3 * cap
    for second in range(30, 200, 10):
        world.run_until(second)
        assert engine.running >= cap - 2
        assert 1.7 * cap < engine.waiting <= 2 * cap + 2


@pytest.mark.parametrize("habit", ["steady-aborts", "abort-bursts"])
def test_aborts_close_requests_that_never_finish_with_no_queue(habit):
    samples = healthy(habit, 1900)
    assert gain(samples, "http_requests") > gain(samples, "finished")
    assert max(values(samples, "waiting")) <= 1


def test_scale_to_zero_states_its_departures_and_fails_no_request():
    scenario = Scenario(Shape(pods=2, load=0.1), None, 30, 7300, "scale-to-zero")
    rounds = [(len(targets), len(departed)) for _, targets, departed in scenario.scrapes()]
    assert (2, 0) in rounds[rounds.index((0, 2)) :]
    assert not scenario.world.deployment.router.errors


def test_the_router_counts_as_requests_only_those_that_it_admits():
    world = World(Shape(pods=1))
    world.deployment.pods[0].is_ready = False
    world.run_until(60)
    assert render_router(world.deployment).splitlines()[0].endswith(" 0")
    assert world.deployment.router.errors["ServiceUnavailable"]


@pytest.mark.parametrize("name", ["load-shedding", "rejecting-pod", "bad-drafts-early", "wrong-prefix", *HABITS])
def test_the_text_carries_the_signals_that_only_some_pods_have(name):
    shape = Shape(pods=1, load=0.2)
    world = (Scenario(shape, name, 5) if name in FAULTS else Scenario(shape, None, 5, habit_name=name)).world
    world.spec.counts_nans = True
    world.run_until(480 if name in FAULTS else 60)
    pod = world.deployment.pods[0]
    assert read_body(render_pod(MODEL, pod)).models == {MODEL: sample_of(pod)}
