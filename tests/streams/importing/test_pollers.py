"""What a script that polls /metrics writes: its own CSV, or AIPerf's lines of JSON."""

import json
from pathlib import Path

import pytest

from streams.errors import InputError
from tests.streams.importing.saved_series import RUNNING, START, date, incidents, read, values

HANG = range(100, 200)
HEADINGS = ("timestamp_sec", "num_requests_running", "num_requests_waiting", "kv_cache_usage_pct", "generation_tokens")
# Other people's runs on real GPUs, which are not part of this repository.
REAL_RUNS = sorted((Path(__file__).parents[4] / "shared" / "real-gpu").glob("*/files/server_metrics.csv.xz"))


def polls(hang=HANG, seconds=300, pace=1.007, offset=0.0):
    """Each has a time, running and waiting requests, the cache's use in percent, and the tokens so far."""
    tokens = 0
    for at in (index * pace for index in range(int(seconds / pace))):
        tokens += 0 if int(at) in hang else 500
        yield round(START + offset + at, 3), 8, 2, 25, tokens


def csv(headings=HEADINGS, cells=lambda *poll: poll, rows=None):
    return "".join(",".join(map(str, row)) + "\n" for row in (headings, *(cells(*each) for each in rows or polls())))


def stall(pod):
    return [("engine_stall", pod, None), ("engine_stall", pod, "recovered")]


def told(assumed, words):
    return any(words in sentence for sentence in assumed)


def test_a_pollers_columns_are_read_by_their_headings(tmp_path):
    rounds = read(tmp_path, csv(), assumed=(assumed := []))
    first = rounds[0].pods[0].engines[0]
    assert (first.running, first.waiting, first.kv_usage, first.generation_tokens) == (8, 2, 0.25, 500)
    assert (incidents(rounds), {each.interval_ms for each in rounds}) == (stall("server"), {1000})
    assert told(assumed, "kv_cache_usage_pct as vllm:kv_cache_usage_perc")


@pytest.mark.parametrize(
    "headings",
    [
        "ts,running,waiting,kv_pct,gen_tokens",
        "unix_time,num_running,num_waiting,gpu_cache_usage,output_tokens_total",
        "epoch_s,running_reqs,queue_depth,kv_cache_util,generated_tokens",
        "t,requests_running,requests_queued,kv_usage_percent,completion_tokens",
        "sampleTime,numRequestsRunning,numRequestsWaiting,kvCacheUsage,generationTokensTotal",
        "Time (s),Running Requests,Pending Requests,KV Cache (%),Generation Tokens",
        "TIMESTAMP,ACTIVE_REQUESTS,WAITING_COUNT,GPU_KV_CACHE_USAGE_PCT,DECODE_TOKENS",
        "time,vllm_num_requests_running,vllm_num_requests_waiting,vllm_kv_cache_usage,vllm_generation_tokens",
    ],
)
def test_other_spellings(tmp_path, headings):
    assert read(tmp_path, csv(headings.split(","))) == read(tmp_path, csv())


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        (["timestamp_ms"], lambda at: [round(at * 1000)]),
        (["elapsed_sec", "timestamp"], lambda at: [round(at - START, 3), at]),
        (["time", "unix_ts"], lambda at: [date(at)[11:], at]),
        (["date", "phase", "time"], lambda at: [date(at)[:10], "load", f"{date(at)[11:]}.{round(at % 1 * 1000):03}"]),
        (["", "timestamp", "cpu_kv_cache_usage_pct", "tok_per_sec"], lambda at: [7, at, 99, 1]),
        (["ts", "run", "success", "kv_cache_total", "prefill", "avg_waiting"], lambda at: [at, 3, 1, 64, 2, 5]),
    ],
    ids=["milliseconds", "elapsed too", "a clock too", "the date apart", "columns that say less", "look-alikes"],
)
def test_the_best_columns_are_chosen(tmp_path, headings, cells):
    text = csv([*headings, *HEADINGS[1:]], lambda at, *rest: (*cells(at), *rest))
    assert read(tmp_path, text) == read(tmp_path, csv())


@pytest.mark.parametrize(("heading", "scale"), [("elapsed_s", 1), ("relative_time_ms", 1000), ("time", 1)])
def test_times_since_the_start_of_a_run(tmp_path, heading, scale):
    text = csv([heading, *HEADINGS[1:]], lambda at, *rest: (round((at - START) * scale, 3), *rest))
    rounds = read(tmp_path, text, assumed=(assumed := []))
    assert (incidents(rounds), told(assumed, "counted from 2000-01-01")) == (stall("server"), True)
    assert 295_000 < rounds[-1].time_ms - rounds[0].time_ms < 301_000


@pytest.mark.parametrize(
    ("heading", "cell", "fraction"),
    [
        ("kv_cache_usage_pct", 0.5, 0.005),
        ("kv_cache_usage_pct", 0.99, 0.99),
        ("kv_cache_usage_pct", "40%", 0.4),
        ("kv_cache_usage_perc", 0.5, 0.5),
        ("kv_cache_usage", 0.5, 0.5),
        ("kv_cache_usage", 50, 0.5),
        ("kv_cache_used", 5000, None),
    ],
)
def test_percent_against_fraction(tmp_path, heading, cell, fraction):
    text = csv([*HEADINGS[:3], heading], lambda *poll: (*poll[:3], cell))
    assert set(values(read(tmp_path, text), "kv_usage", "server")) == {fraction}


@pytest.mark.parametrize(
    "heading", ["tok_per_sec", "gen_tps", "output tokens/s", "avg_generation_throughput_toks_per_s"]
)
def test_a_rate_stands_in_for_the_counter(tmp_path, heading):
    text = csv([*HEADINGS[:4], heading], lambda at, *rest: (at, *rest[:3], 0 if int(at - START) in HANG else 496.5))
    assert incidents(read(tmp_path, text)) == stall("server")


def test_tokens_of_each_interval_are_no_counter(tmp_path):
    text = csv(cells=lambda at, *rest: (at, *rest[:3], int(at) % 3 * 100))
    assert set(values(read(tmp_path, text, assumed=(assumed := [])), "generation_tokens", "server")) == {None}
    assert told(assumed, "--metric 'COLUMN=rate(vllm:generation_tokens_total)'")


def test_sglangs_tokens_are_not_taken_for_progress(tmp_path):
    rounds = read(tmp_path, csv(["ts", "num_running_reqs", "num_queue_reqs", "token_usage", "generation_tokens_total"]))
    assert (set(values(rounds, "waiting", "server")), incidents(rounds)) == ({2}, [])


@pytest.mark.parametrize("pace", [0.1, 0.5, 1, 1.4, 5.3, 15])
def test_any_pace_shows_a_hang_until_the_end(tmp_path, pace):
    assert incidents(read(tmp_path, csv(rows=polls(range(60, 999), 360, pace)))) == stall("server")[:1]


def two_pods(heading, name):
    rows = sorted([*((*poll, "a") for poll in polls()), *((*poll, "b") for poll in polls((), offset=0.02))])
    return csv([*HEADINGS, heading], lambda *poll: (*poll[:-1], name.format(poll[-1])), rows)


@pytest.mark.parametrize(
    ("heading", "name", "pod"),
    [
        ("pod", "{}", "a"),
        ("Endpoint", "http://{}:8000/metrics", "a:8000"),
        ("replica_id", "chat-{}", "chat-a"),
        ("node", "{}", "a"),
    ],
)
def test_a_column_of_pods(tmp_path, heading, name, pod):
    assert incidents(read(tmp_path, two_pods(heading, name))) == stall(pod)


def test_an_unknown_column_of_pods_is_pointed_out(tmp_path):
    read(tmp_path, two_pods("box", "{}"), assumed=(assumed := []))
    assert told(assumed, "take turns between a, b. For pods, add --metric box=pod")
    assert incidents(read(tmp_path, two_pods("box", "{}"), metric=["box=pod"])) == stall("a")


def test_a_file_for_each_pod(tmp_path):
    assert incidents(read(tmp_path, ("a.csv", csv()), ("b.csv", csv(rows=polls(()))))) == stall("a")
    for pod in "ab":
        (tmp_path / pod).mkdir()
    assert incidents(read(tmp_path, ("a/polls.csv", csv()), ("b/polls.csv", csv(rows=polls(()))))) == stall("a")


def test_a_row_for_each_metric(tmp_path):
    rows = [(at, name, value) for at, *rest in polls() for name, value in zip(HEADINGS[1:], rest, strict=True)]
    assert read(tmp_path, csv(["ts", "metric_name", "value"], rows=rows)) == read(tmp_path, csv())


def test_one_damaged_time_is_refused_and_does_not_make_the_others_relative(tmp_path):
    with pytest.raises(InputError, match=r"line 4: the time '1000402\.014' cannot be read"):
        read(tmp_path, csv().replace("1700000402.014", "1000402.014"))


@pytest.mark.parametrize("heading", ["Time", "timestamp"])
def test_rows_a_millisecond_apart_do_not_set_the_pace(tmp_path, heading):
    rows = [(START + at, 8, 2, 25, round(1000 * at)) for at in (0, 0.001, 1, 2)]
    assert min(each.interval_ms for each in read(tmp_path, csv([heading, *HEADINGS[1:]], rows=rows))) >= 100


def test_half_a_last_row_is_left_out(tmp_path):
    text = csv([*HEADINGS, "note"], lambda *poll: (*poll, "fine"))
    assert read(tmp_path, f"{text}{START + 300},8,2,25,10") == read(tmp_path, text)


@pytest.mark.parametrize(
    ("headings", "says", "flag"),
    [
        (
            ["when", *HEADINGS[1:]],
            "none of the columns 'when', .* as the time; name it with --metric COLUMN=time",
            "when=time",
        ),
        (
            [HEADINGS[0], "busy", *HEADINGS[2:]],
            f"no sample of running requests.* 'busy'.* --metric COLUMN={RUNNING}",
            f"busy={RUNNING}",
        ),
    ],
    ids=["time", "running"],
)
def test_a_missing_column_is_named_with_its_option(tmp_path, headings, says, flag):
    with pytest.raises(InputError, match=says):
        read(tmp_path, csv(headings))
    assert read(tmp_path, csv(headings), metric=[flag]) == read(tmp_path, csv())


@pytest.mark.parametrize(
    "other",
    [
        "Time,gpu-0\n03/04 10:00,81\n03/04 10:01,lots\n",
        "Time,gpu-0\n2026-03-04 10:00:00,81,5\n",
        "Time,Running,Pending,Failed\n2026-03-04 10:00:00,3,1,0\n",
        "name,restarts\nchat-0,3\n",
        f"timestamp,prompt_tokens,output_tokens\n{START},900,20\n{START + 1},100,70\n",
        "# AIPerf Server Metrics Export (CSV)\nEndpoint,Type,Metric,avg\nlocalhost:8000,gauge,x,1\n",
    ],
    ids=["unclear times", "a long row", "phases of pods", "no times", "requests", "a summary"],
)
def test_an_unrelated_table_is_left_out_and_named(tmp_path, other):
    assert read(tmp_path, csv(), ("other.csv", other), assumed=(assumed := [])) == read(tmp_path, csv())
    assert told(assumed, "other.csv")


@pytest.mark.parametrize(
    ("text", "says"),
    [(",".join(HEADINGS) + "\n", "has no rows of values"), (csv().partition("\n")[2], "--metric COLUMN=time")],
    ids=["no rows", "no header"],
)
def test_half_a_table_is_refused_with_its_cause(tmp_path, text, says):
    with pytest.raises(InputError, match=says):
        read(tmp_path, text)


def aiperf(pods, omits_repeats=False, has_cpu=False):
    """As its JSONL writer does, at three scrapes a second."""
    records, labels, last = [], {"engine": "0", "model_name": "chat"}, {}
    for pod, of_pod in pods.items():
        for at, running, waiting, cache, tokens in of_pod:
            numbers = {"num_requests_running": running, "num_requests_waiting": waiting, "generation_tokens": tokens}
            numbers["kv_cache_usage_perc"] = cache / 100
            metrics = {f"vllm:{name}": [{"labels": labels, "value": value}] for name, value in numbers.items()}
            histogram = {"labels": labels, "buckets": {"0.5": 3, "+Inf": 4}, "sum": 1.5, "count": 4}
            metrics["vllm:time_to_first_token_seconds"] = [histogram]
            metrics |= {"process_cpu_seconds": [{"value": at - START}]} if has_cpu else {}
            if not omits_repeats or metrics != last.get(pod):
                url = f"http://{pod}:8000/metrics"
                records.append({"endpoint_url": url, "timestamp_ns": round(at * 1e9), "metrics": metrics})
            last[pod] = metrics
    return "".join(json.dumps(each) + "\n" for each in sorted(records, key=lambda each: each["timestamp_ns"]))


@pytest.mark.parametrize("omits_repeats", [False, True])
@pytest.mark.parametrize(("hang", "events"), [(HANG, 2), (range(200, 300), 1)])
def test_aiperf_shows_a_hang_though_it_omits_repeats(tmp_path, omits_repeats, hang, events):
    rounds = read(tmp_path, aiperf({"a": polls(hang, pace=0.334), "b": polls((), pace=0.334)}, omits_repeats))
    histogram = values(rounds, "first_token_seconds", "a:8000")[0]
    assert (histogram.sum, histogram.count, histogram.bounds, histogram.buckets) == (1.5, 4, [0.5], [3])
    assert incidents(rounds) == stall("a:8000")[:events]


@pytest.mark.parametrize("has_cpu", [False, True])
def test_aiperfs_failed_scrapes_are_no_hang(tmp_path, has_cpu):
    answered = [poll for poll in polls(()) if int(poll[0] - START) not in HANG]
    tokens = values(read(tmp_path, aiperf({"a": answered}, has_cpu=has_cpu)), "generation_tokens", "a:8000")
    assert len(tokens) == len(set(tokens)) > 190


def test_aiperf_at_a_slow_pace_has_no_gaps_to_fill(tmp_path):
    rounds = read(tmp_path, aiperf({"a": polls(pace=30)}))
    assert ({each.interval_ms for each in rounds}, len(rounds)) == ({30_000}, 10)


def test_a_pod_with_several_models_is_pointed_out(tmp_path):
    read(tmp_path, aiperf({"a": polls(seconds=20)}).replace('"chat"', '"Chat"', 1), assumed=(assumed := []))
    assert told(assumed, "a:8000 has several models, each checked separately: 'Chat', 'chat'")


def test_aiperfs_summary_and_damaged_lines(tmp_path):
    summary = {"schema_version": "1.0", "aiperf_version": "0.3.0", "summary": {"endpoints_configured": []}}
    with pytest.raises(InputError, match="--server-metrics-formats jsonl"):
        read(tmp_path, json.dumps(summary, indent=2))
    text = aiperf({"a": polls(seconds=20)})
    assert read(tmp_path, text + text[:50]) == read(tmp_path, text)
    with pytest.raises(InputError, match=r"line 20: .*timestamp_ns"):
        read(tmp_path, text + '{"endpoint_url": "a", "metrics": {}}\n')


@pytest.mark.slow
@pytest.mark.parametrize("path", REAL_RUNS, ids=lambda path: path.parts[-3])
def test_every_useful_column_of_a_real_run_is_read(tmp_path, path):
    rounds = read(tmp_path, path.read_bytes())
    signals = "running waiting kv_usage prompt_tokens generation_tokens preemptions finished prefix_hits prefix_queries"
    assert [signal for signal in signals.split() if None in values(rounds, signal, "server")] == []
    assert {each.interval_ms for each in rounds} == {1000}
