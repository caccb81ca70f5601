"""What each server other than vLLM exports, from its text to samples and findings."""

import pytest

from detectors.dialects import DIALECTS, VLLM
from detectors.signals import Histogram
from streams.parsing.reading import read_body
from tests.replays import opened, replayed
from tests.servers import llama_body, sglang_body
from tests.streams.parsing.test_reading import only_pod

UNUSED_TGI = "tgi_batch_max_total_tokens 16000\n"


def sglang(name, value, **labels):
    pairs = "".join(f',{label}="{text}"' for label, text in labels.items())
    return f'sglang:{name}{{model_name="chat"{pairs}}} {value}\n'


def responses(count, status, endpoint="/v1/chat/completions"):
    return f'sglang:http_responses_total{{endpoint="{endpoint}",method="POST",status_code="{status}"}} {count}\n'


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
def test_every_server_has_every_word(dialect):
    assert dialect.words.keys() == VLLM.words.keys()


def test_llama_cpp():
    sample = only_pod(llama_body(running=4, waiting=7, steps=288))
    (engine,) = sample.engines
    assert (sample.dialect, engine.running, engine.waiting, engine.steps) == ("llama.cpp", 4, 7, 288)


def test_a_long_answer_of_llama_cpp_is_no_stall_but_frozen_steps_are(tmp_path):
    assert replayed(tmp_path, a=lambda second: llama_body(steps=20 * second)) == []
    frozen = replayed(tmp_path, a=lambda second: llama_body(steps=20 * min(second, 100)))
    assert opened(frozen) == [("engine_stall", "no_progress", "a")]


def test_an_unused_tgi_is_idle():
    (engine,) = only_pod(UNUSED_TGI).engines
    assert (engine.running, engine.waiting, engine.steps) == (0, 0, 0)
    (engine,) = only_pod(UNUSED_TGI + "tgi_queue_size 3\n").engines
    assert (engine.running, engine.waiting, engine.steps) == (0, 3, 0)


def test_a_used_tgi_without_its_gauges_is_not_taken_for_idle():
    assert read_body(UNUSED_TGI + 'tgi_batch_inference_success{method="decode"} 9\n').kind == "no_engine_series"


def test_sglang_statuses_on_inference_routes():
    counted = responses(90, 200) + responses(5, 200, "/generate") + responses(3, 400) + responses(7, 503)
    sample = only_pod(sglang_body() + counted + responses(50, 503, "/health"))
    assert (sample.http_requests, sample.http_client_errors, sample.http_server_errors) == (95, 3, 7)


def test_sglang_counts_each_request_under_one_priority():
    body = sglang_body() + "".join(
        sglang("time_to_first_token_seconds_sum", count / 2, priority=priority)
        + sglang("time_to_first_token_seconds_count", count, priority=priority)
        + sglang("time_to_first_token_seconds_bucket", count, priority=priority, le="1.0")
        + sglang("num_requests_total", count, priority=priority)
        for priority, count in (("", 1), ("0", 40), ("5", 9))
    )
    (engine,) = only_pod(body).engines
    assert (engine.first_token_seconds, engine.finished) == (Histogram(25, 50, [1], [50]), 50)


def test_sglang_cached_tokens_transfers_and_speculation():
    body = sglang_body() + sglang("prompt_tokens_total", 1000) + sglang("spec_accept_length", 0)
    (engine,) = only_pod(body).engines
    assert (engine.prefix_queries, engine.prefix_hits) == (1000, 0)
    assert (engine.kv_transfers_failed, engine.accepted_length) == (0, None)
    body = body.replace(sglang("spec_accept_length", 0), sglang("spec_accept_length", 2.5))
    body += sglang("cached_tokens_total", 300, cache_source="device")
    body += sglang("cached_tokens_total", 50, cache_source="host")
    body += "".join(sglang("num_transfer_failed_reqs_total", 4, tp_rank=rank) for rank in (0, 1))
    (engine,) = only_pod(body).engines
    assert (engine.prefix_hits, engine.kv_transfers_failed, engine.accepted_length) == (350, 4, 2.5)


def test_what_sglang_counts_for_all_ranks_adds_up_over_them():
    body = sglang_body(dp_rank=2) + sglang_body(dp_rank=3) + sglang("num_requests_total", 50)
    body += sglang("inter_token_latency_seconds_sum", 8) + sglang("inter_token_latency_seconds_count", 400)
    found = [(engine.engine, engine.finished, engine.token_gap_seconds) for engine in only_pod(body).engines]
    assert found == [("2", 25, Histogram(4, 200)), ("3", 25, Histogram(4, 200))]


def test_an_sglang_prefill_pod_is_judged_by_its_prompts_in_a_group_of_its_own(tmp_path):
    def prefill(until):
        return lambda second: sglang_body(prompt=5000 * min(second, until), engine_type="prefill")

    def decode(second):
        return sglang_body(running=60, decoded=900 * second, engine_type="decode")

    assert replayed(tmp_path, seconds=900, p=prefill(900), d=decode) == []
    found = replayed(tmp_path, p=prefill(100), d=decode)
    assert (opened(found), found[0]["group"]["role"]) == ([("engine_stall", "no_progress", "p")], "prefill")


def test_failed_transfers_of_sglang_count_from_the_first(tmp_path):
    def body(second):
        failed = sglang("num_transfer_failed_reqs_total", (second - 100) // 10) if second > 100 else ""
        return sglang_body(decoded=900 * second) + failed

    assert opened(replayed(tmp_path, a=body)) == [("kv_transfer_failures", "transfers", "a")]


def test_sglang_speculation_is_judged_by_the_length_that_it_accepts(tmp_path):
    def pod(length):
        return lambda second: (
            sglang_body(decoded=900 * second)
            + sglang("num_requests_total", 3 * second)
            + sglang("spec_accept_length", length)
        )

    assert replayed(tmp_path, a=pod(3), b=pod(2.4), off=pod(0)) == []
    found = replayed(tmp_path, a=pod(3), b=pod(1.25))
    assert opened(found) == [("speculation_drop", "below_peers", "b")]
    assert all(share in found[0]["summary"] for share in ("20%", "67%"))


def test_sglang_side_queues_wait_too_and_its_transfers_are_deferred():
    queues = {"prefill_bootstrap": 1, "decode_prealloc": 20, "decode_transfer": 300, "prefill_inflight": 4000}
    body = sglang_body() + "".join(
        sglang(f"num_{name}_queue_reqs", count, tp_rank=rank, priority=priority)
        for name, count in queues.items()
        for rank in (0, 1)
        for priority in ("", "1")
    )
    (engine,) = only_pod(body).engines
    assert (engine.waiting, engine.deferred) == (321, 300)


def test_a_side_queue_alone_is_not_the_queue():
    (engine,) = only_pod(sglang("num_running_reqs", 2) + sglang("num_decode_prealloc_queue_reqs", 0)).engines
    assert engine.waiting is None


@pytest.mark.parametrize(("nixl", "failed"), [("", 7), ("vllm:nixl_num_failed_transfers_total 10\n", 17)])
def test_mooncake_failures_of_both_ends_are_added(nixl, failed):
    mooncake = "vllm:mooncake_num_failed_transfers_total 3\nvllm:mooncake_num_failed_recvs_total 4\n"
    (engine,) = only_pod(f"vllm:num_requests_running 1\n{nixl}{mooncake}").engines
    assert engine.kv_transfers_failed == failed


@pytest.mark.parametrize(("route", "errors"), [("/v1/rerank", 5), ("/score", 5), ("/pooling", 5), ("/tokenize", None)])
def test_errors_count_on_every_route_that_reaches_the_engine(route, errors):
    body = f'vllm:num_requests_running 1\nhttp_requests_total{{handler="{route}",status="5xx"}} 5\n'
    assert only_pod(body).http_server_errors == errors
