import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from detectors.samples import pod_values
from detectors.signals import Histogram
from streams.parsing.exposition import ExpositionError, SelectiveParser
from streams.parsing.layouts import LayoutCache
from streams.parsing.reading import read_body
from streams.parsing.slots import NAMES, slots_of
from tests.servers import vllm_body

DUMPS = Path(__file__).parents[4] / "shared" / "dumps"


def only_pod(body):
    (sample,) = read_body(body).models.values()
    return sample


@pytest.mark.skipif(not DUMPS.is_dir(), reason="other projects' dumps are not part of this repository")
def test_dumps_from_real_servers():
    for name, expected in json.loads((DUMPS / "expected.json").read_text()).items():
        ((model, sample),) = read_body((DUMPS / name).read_text()).models.items()
        found = {"model": model, "engines": len(sample.engines), **pod_values(sample.engines)}
        assert found == pytest.approx({"model": None} | expected, abs=1e-6), name


@pytest.mark.parametrize("prefix", ["vllm:", "vllm_", "kserve_vllm:", "ray_vllm:", "ray_vllm_", ""])
def test_every_prefix(prefix):
    (engine,) = only_pod(vllm_body(3, 4, 5).replace("vllm:", prefix)).engines
    assert (engine.running, engine.waiting, engine.generation_tokens, engine.kv_usage) == (3, 4, 5, None)


def test_pod_level_values_keep_every_engine():
    body = "".join(
        vllm_body(r, w).replace('"0"', f'"{n}"') for n, (r, w) in enumerate([(0, 2), (3, 9), (3, 14), (3, 5)])
    )
    assert pod_values(only_pod(body).engines) == {"running": 3, "waiting": 14, "kv_usage": None}


def test_old_and_new_names_are_never_added():
    body = (
        vllm_body()
        + 'vllm:gpu_cache_usage_perc{model_name="chat"} 0.9\nvllm:kv_cache_usage_perc{model_name="chat"} 0.3\n'
    )
    (engine,) = only_pod(body + vllm_body().replace("vllm:", "vllm_")).engines
    assert (engine.running, engine.kv_usage) == (1, 0.3)


def test_a_gauge_repeated_for_each_process_is_one_engine():
    body = vllm_body() + "".join(f'vllm:gpu_cache_usage_perc{{model_name="chat",pid="{n}"}} 0.{n}\n' for n in (1, 4, 2))
    assert [engine.kv_usage for engine in only_pod(body).engines] == [0.4]


@pytest.mark.parametrize("value", ["-0.2", "1.5", "NaN", "+Inf"])
def test_cache_use_out_of_range_is_missing(value):
    assert (
        only_pod(vllm_body() + f'vllm:kv_cache_usage_perc{{model_name="chat"}} {value}\n').engines[0].kv_usage is None
    )


def test_counters_histograms_and_the_api_server():
    sample = only_pod(
        vllm_body()
        + """vllm:request_success_total{model_name="chat",finished_reason="stop"} 7
vllm:request_success_total{model_name="chat",finished_reason="error"} 2
vllm:time_in_queue_requests_bucket{model_name="chat",le="10.0"} 4
vllm:time_in_queue_requests_bucket{model_name="chat",le="2.5"} 1
vllm:time_in_queue_requests_bucket{model_name="chat",le="+Inf"} 5
vllm:time_in_queue_requests_count{model_name="chat"} 5
vllm:time_in_queue_requests_sum{model_name="chat"} 40
http_requests_total{handler="/v1/completions",status="2xx"} 9
http_requests_total{handler="/v1/completions",status="4xx"} 100
http_requests_total{handler="/v1/models",status="2xx"} 100
"""
    )
    (engine,) = sample.engines
    assert (engine.finished, engine.failed, sample.http_requests) == (9, 2, 9)
    assert engine.queue_seconds == Histogram(40, 5, [2.5, 10], [1, 4])


def test_sglang_ranks_and_priorities_are_not_summed():
    body = "".join(
        f'sglang:{name}{{model_name="m",dp_rank="{dp}",tp_rank="{tp}",{label}}} {value}\n'
        for dp in (0, 1)
        for tp in (0, 1)
        for name, label, value in [
            ("num_running_reqs", 'priority=""', 5),
            ("num_running_reqs", 'priority="1"', 3),
            ("num_queue_reqs", 'priority="1"', 1),
            ("num_queue_reqs", 'priority="2"', 1),
            ("realtime_tokens_total", 'mode="decode"', 70),
            ("realtime_tokens_total", 'mode="prefill_compute"', 20),
            ("generation_tokens_total", "", 999),
        ]
    )
    found = [(e.running, e.waiting, e.generation_tokens, e.prompt_tokens) for e in only_pod(body).engines]
    assert found == [(5, 2, 70, 20)] * 2


def test_tgi():
    sample = only_pod(
        'tgi_queue_size 2\ntgi_batch_current_size 4\ntgi_batch_inference_success{method="prefill"} 1\n'
        'tgi_batch_inference_success{method="decode"} 9\n'
    )
    assert (sample.dialect, sample.engines[0].steps, *pod_values(sample.engines).values()) == ("tgi", 10, 4, 2, None)


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("process_open_fds 3\n", "no_engine_series", "--disable-log-stats"),
        ("", "no_engine_series", "empty"),
        ("<html><body>Sign in</body></html>", "invalid_metrics", "HTML"),
        (vllm_body("NaN", "NaN"), "invalid_metrics", "not valid numbers"),
        (vllm_body()[:-20], "invalid_metrics", "cut off"),
        ("".join(vllm_body(model=f"m{n}") for n in range(40)), "invalid_metrics", "32 models"),
        ("".join(vllm_body().replace('"0"', f'"{n}"') for n in range(300)), "invalid_metrics", "256 engines"),
        (
            "".join(f'num_requests_running{{x="{n}"}} 1\n' for n in range(100_001)),
            "invalid_metrics",
            "100,000",
        ),
        (vllm_body(model="m" * 600), "invalid_metrics", "512 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_body_without_usable_engines_says_why(body, kind, words):
    problem = read_body(body)
    assert problem.kind == kind
    assert words in problem.detail


_LINES = st.sampled_from(
    [
        "",
        "# HELP x",
        "other 1",
        'other{a="b c"} 2',
        "vllm:num_requests_running 3",
        "vllm:num_requests_running 4 1700000000",
        'vllm:num_requests_running{engine="1"} 5',
        "vllm:num_requests_waiting 6",
        "vllm:num_requests_waiting NaN",
        "vllm:num_requests_waiting x",
        "vllm:num_requests_waiting_too 7",
        "vllm:num_requests_waiting 1,2",
        "vllm:num_requests_waiting 1\x002",
        "vllm:num_requests_waiting 8\r",
        "vllm:num_requests_waiting ",
        *(f"vllm:num_requests_waiting {'9' * digits}.5" for digits in (29, 30, 31)),
        # These differ only far into the line, after characters of several bytes.
        *(f'vllm:num_requests_running{{model_name="{"模" * 20}",engine="{engine}"}} 5' for engine in "12"),
    ]
)


@given(st.lists(st.lists(_LINES, min_size=4, max_size=4).map("\n".join), min_size=2, max_size=12))
def test_a_remembered_layout_reads_as_a_fresh_one(bodies):
    def read(cache, body):
        try:
            return repr(cache.read(body))
        except ExpositionError as error:
            return str(error)

    used = LayoutCache(SelectiveParser(NAMES, slots_of), list)
    for body in bodies + bodies:
        assert read(used, body) == read(LayoutCache(SelectiveParser(NAMES, slots_of), list), body)


@pytest.mark.parametrize("ending", ["", "\n"])
@pytest.mark.parametrize("value", ["0", "12345.0", "1.7981801826187859e+09", "NaN", "+Inf"])
def test_a_body_with_a_known_layout_is_not_parsed_again(value, ending):
    def body(value):
        return f'# HELP é\n\nother {value}\nvllm:num_requests_running{{model_name="模型"}} {value}{ending}'

    cache = LayoutCache(SelectiveParser(NAMES, slots_of), list)
    first_plan, _ = cache.read(body(1))
    plan, values = cache.read(body(value))
    assert plan is first_plan
    assert repr(values) == repr([float(value)])
