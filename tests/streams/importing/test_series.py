"""Saved answers and dumps: what a query's steps hide, and files that make one recording together."""

import json
import logging
from dataclasses import replace

import pytest

from streams.errors import InputError
from streams.importing.series import is_series, read_series, store
from streams.importing.series.selection import Selection
from streams.prometheus.client import Client
from streams.prometheus.queries import Queries
from streams.prometheus.settings import PrometheusSettings
from streams.recordings import native
from tests.streams.importing.documents import document_of, importing
from tests.streams.importing.saved_series import (
    CACHE,
    RUNNING,
    START,
    TOKENS,
    WAITING,
    answer,
    fleet,
    incidents,
    only,
    read,
    selector,
    stepped,
    values,
)

HANG = (300, 480)
STALL = [("engine_stall", "a", None), ("engine_stall", "a", "recovered")]
GAUGES = (RUNNING, WAITING, CACHE)


def dump(series):
    texts = ((selector("", (("__name__", name), *labels)), samples) for (name, labels), samples in series.items())
    return "".join(f"{text} {value} {round(time * 1000)}\n" for text, samples in texts for time, value in samples)


def ups(series, down_from=10**9):
    return {
        ("up", labels[:3]): [(time, int(labels[2][1] != "a" or time < START + down_from)) for time, _ in samples]
        for (_, labels), samples in only(series, RUNNING).items()
    }


def rates(series):
    return {
        key: [
            (time, (value - before) / (time - then))
            for (then, before), (time, value) in zip(each, each[4:], strict=False)
        ]
        for key, each in only(series, TOKENS).items()
    }


def told(assumed, words):
    return any(words in sentence for sentence in assumed)


@pytest.mark.parametrize(
    "text",
    [
        "# TYPE vllm:num_requests_running gauge\nvllm:num_requests_running 3.0\nup 1\nother 1 1700000000000\n",
        "INFO 03-04 10:00:00 [loggers.py:1] Engine 000: Avg prompt throughput: 0.0 tokens/s, Running: 1 reqs\n",
        "INFO time, date, and so on\nINFO 10:00:00, 12\n",
        json.dumps({"ts": 1, "pod": "a", "body": '{"resultType":"matrix"}'}) + "\n",
        json.dumps({"status": 200, "ts": 1, "pod": "a", "body": "up 1 1700000000000"}) + "\n",
        native.HEADER.decode() + "\n",
        "Dear all, it was slow\nat noon, 12 times\n",
        "",
    ],
)
def test_other_files_are_no_series(tmp_path, text):
    (tmp_path / "file").write_text(text)
    assert not is_series(document_of(tmp_path / "file"))


def test_reads_every_kind_of_target_that_the_live_source_does():
    live = Queries(Client(PrometheusSettings(url="127.0.0.1")), "", ())
    assert live.kinds.items() <= Selection("", ()).kinds.items()


@pytest.mark.parametrize(
    ("interval", "step"), [(15, 1), (15, 10), (15, 14), (30, 15), (30, 7), (60, 15), (60, 20), (5, 2)]
)
def test_a_finer_step_gives_each_scrape_once(tmp_path, interval, step):
    rounds = read(tmp_path, answer(stepped(fleet(interval), step, until=890)))
    tokens = values(rounds, "generation_tokens")
    assert tokens == list(range(int(tokens[0]), int(tokens[-1]) + 1, 100 * interval))
    assert len(tokens) >= 890 // interval - 1
    assert ({each.interval_ms for each in rounds}, incidents(rounds)) == ({interval * 1000}, [])


@pytest.mark.parametrize(("interval", "step"), [(30, 5), (15, 15), (15, 20), (5, 60)])
@pytest.mark.parametrize("has_up", [False, True])
def test_a_stall_shows_at_any_step(tmp_path, interval, step, has_up):
    series = fleet(interval, hang=HANG)
    assert incidents(read(tmp_path, answer(stepped(series | (ups(series) if has_up else {}), step)))) == STALL


def test_scrapes_that_fall_on_the_steps_with_jitter(tmp_path):
    series = {
        key: [(time - 0.7 + (0.01 if index % 5 == 3 else -0.01), value) for index, (time, value) in enumerate(samples)]
        for key, samples in fleet(30, pods="a").items()
    }
    assert incidents(read(tmp_path, answer(stepped(series, 30, since=0, until=870)))) == []


def test_pods_with_different_intervals_and_a_short_file(tmp_path):
    assert incidents(read(tmp_path, answer(stepped(fleet(15, pods="ab") | fleet(60, pods="c"), 5)))) == []
    assert incidents(read(tmp_path, answer(stepped(fleet(60), 5, until=150)))) == []


def test_a_step_too_coarse_to_judge(tmp_path):
    with pytest.raises(InputError, match="file-0 has a step of 10 min"):
        read(tmp_path, answer(stepped(fleet(60, 7200), 600, until=7000)))


@pytest.mark.parametrize(
    "series",
    [fleet(gone=300), fleet(gone=750, cpu=True), fleet(seconds=750), fleet(seconds=300)],
    ids=["for five minutes", "without CPU time", "all at the end", "all for five minutes"],
)
def test_the_lookback_is_no_stall(tmp_path, series):
    assumed = []
    assert incidents(read(tmp_path, answer(stepped(series, 15)), assumed=assumed)) == []
    assert told(assumed, "repeated values")


@pytest.mark.parametrize("series", [fleet(hang=(750, 900)), fleet(hang=(600, 900)), fleet(hang=(200, 900))])
def test_a_hang_until_the_end_is_one(tmp_path, series):
    assert incidents(read(tmp_path, answer(stepped(series, 15)))) == STALL[:1]


def test_up_from_another_file_and_range_tells_a_dead_pod(tmp_path):
    series, up = stepped(fleet(gone=600), 15, 200, 800), stepped(ups(fleet(), 600), 5, 5, 800)
    assert incidents(read(tmp_path, answer(series), answer(up))) == [("target_down", "a", None)]
    assert incidents(read(tmp_path, answer(stepped(fleet(), 15)), dump(ups(fleet(seconds=300))))) == []


def test_failed_scrapes_are_no_lookback(tmp_path):
    series = stepped(fleet(gone=700, cpu=True) | ups(fleet(), 700), 5)
    assert incidents(read(tmp_path, answer(series))) == [("target_down", "a", None)]


def test_overlapping_files_in_any_order_take_each_sample_once(tmp_path):
    series = fleet(hang=HANG)
    early, late = answer(stepped(series, 15, 5, 600)), answer(stepped(series, 15, 305))
    assert read(tmp_path, late, early, late) == read(tmp_path, answer(stepped(series, 15)))
    assert read(tmp_path, dump(series), dump(fleet(seconds=200))) == read(tmp_path, dump(series))


@pytest.mark.parametrize(("hang", "expected"), [(None, []), (HANG, STALL)])
def test_files_of_different_forms_steps_and_ranges(tmp_path, hang, expected):
    series = fleet(hang=hang)
    gauges, tokens = only(series, *GAUGES), only(series, TOKENS)
    for files in [
        (answer(stepped(gauges, 5)), answer(stepped(tokens, 60, since=17))),
        (answer(stepped(gauges, 15, since=11)), answer(stepped(tokens, 15, 100, 700))),
        (dump(gauges), answer(stepped(tokens, 10))),
        (answer(stepped(only(series, RUNNING, TOKENS), 15)), answer(stepped(only(series, WAITING), 15, 200, 700))),
        (answer(stepped(gauges, 30)), dump(tokens)),
        (answer(stepped(series, 60)), answer(stepped(series, 5, 250, 400))),
        (dump(fleet(seconds=400, hang=hang)), answer(stepped(series, 30, since=350))),
    ]:
        assert incidents(read(tmp_path, *files)) == expected


def test_a_long_gap_is_skipped_and_told(tmp_path):
    series, assumed = fleet(seconds=120), []
    later = {key: [(time + 3 * 10**7, value) for time, value in samples] for key, samples in series.items()}
    assert len(read(tmp_path, dump(series), dump(later), assumed=assumed)) < 30
    assert told(assumed, "model server from 2023-11-14")


@pytest.mark.parametrize("form", [dump, lambda series: answer(stepped(series, 15))])
def test_only_gauges_show_a_growing_queue(tmp_path, form):
    series = only(fleet(pods="a"), *GAUGES)
    for (name, _), samples in series.items():
        samples[:] = [(time, max(0, int(time - START - 300)) if name == WAITING else value) for time, value in samples]
    assert {rule for rule, _, _ in incidents(read(tmp_path, form(series)))} == {"queue_growth"}


def test_a_stall_shows_without_the_count_of_waiting_requests(tmp_path):
    assumed = []
    assert incidents(read(tmp_path, dump(only(fleet(hang=HANG), RUNNING, TOKENS)), assumed=assumed)) == STALL
    assert told(assumed, "no fault of the queue can be seen")


def test_a_series_without_its_name_needs_the_flag_and_joins_its_pod(tmp_path):
    series = stepped(fleet(hang=HANG), 15)
    files = answer(only(series, *GAUGES)), ("my sum.json", answer(only(series, TOKENS), named=False, keep=["pod"]))
    assert values(read(tmp_path, *files, assumed=(assumed := [])), "generation_tokens")[0] is None
    assert told(assumed, "they name no metric: the series in my sum.json")
    with pytest.raises(InputError, match=r"--metric 'my sum.json=vllm:num_requests_running'"):
        read(tmp_path, files[1])
    for flag in (TOKENS, f"my sum.json={TOKENS}", f"*sum*={TOKENS}"):
        assert read(tmp_path, *files, metric=[flag]) == read(tmp_path, answer(series))
    with pytest.raises(InputError, match=f"did you mean {TOKENS}"):
        read(tmp_path, *files, metric=["vllm:generation_token_total"])


def test_one_name_for_files_of_two_metrics(tmp_path):
    files = (answer(only(stepped(fleet(), 15), name), named=False) for name in (RUNNING, WAITING))
    with pytest.raises(InputError, match="has other values than in"):
        read(tmp_path, *files, metric=[RUNNING])


def test_a_rate_is_never_read_as_a_counter(tmp_path):
    series = stepped(fleet(hang=HANG), 15)
    files = answer(only(series, *GAUGES)), answer(rates(series), named=False)
    with pytest.raises(InputError, match=rf"as a rate's do.* --metric 'rate\({TOKENS}\)'"):
        read(tmp_path, *files, metric=[TOKENS])
    assert incidents(read(tmp_path, *files, metric=[f"rate({TOKENS}[1m])"])) == STALL
    steady, assumed = answer(rates(stepped(fleet(), 15)), named=False), []
    assert incidents(read(tmp_path, files[0], steady, metric=[TOKENS], assumed=assumed)) == []
    assert told(assumed, "it may be a rate")


def test_series_that_belong_to_no_engine_are_told(tmp_path):
    assumed = []
    read(tmp_path, dump(only(fleet(pods="a"), *GAUGES) | only(fleet(pods="b"), TOKENS)), assumed=assumed)
    assert told(assumed, f"has the same labels: {TOKENS} of b")


def test_answers_as_jq_promtool_and_victoria_metrics_leave_them(tmp_path):
    text = answer(stepped(fleet(seconds=120), 15, until=120))
    whole = json.loads(text)
    result = whole["data"]["result"]
    exported = (
        {
            "metric": each["metric"],
            "values": [float(v) for _, v in each["values"]],
            "timestamps": [t * 1000 for t, _ in each["values"]],
        }
        for each in result
    )
    for other in (
        json.dumps(whole, indent=2, sort_keys=True).replace("\n", "\r\n").encode("utf-16"),
        json.dumps(whole["data"]),
        json.dumps(result),
        "\n".join(map(json.dumps, result)),
        "\n".join(map(json.dumps, exported)),
        text + text,
    ):
        assert read(tmp_path, other) == read(tmp_path, text)


def test_a_dump_with_stale_marks_exemplars_and_a_cut_off_end(tmp_path):
    text, assumed = dump(fleet(seconds=120)), []
    first, *rest = text.splitlines(keepends=True)
    stale = f"{first.rsplit(' ', 2)[0]} NaN {(START + 50) * 1000}\n"
    other = "".join([first.replace("\n", ' # {trace="x"} 1 2\n'), stale, *rest, first[:30]])
    assert read(tmp_path, other, assumed=assumed) == read(tmp_path, text) == read(tmp_path, text + first[:-4])
    assert told(assumed, "is cut off in line")


def test_the_match_applies(tmp_path, caplog):
    (tmp_path / "file").write_text(dump(fleet(seconds=120) | ups(fleet(seconds=120))))
    narrowed = replace(importing(), prometheus=PrometheusSettings(match='pod=~"a|b",pod!="b",model_name="m"'))
    with caplog.at_level(logging.WARNING):
        rounds = list(read_series([document_of(tmp_path / "file")], narrowed))
    assert ({pod.pod for each in rounds for pod in each.pods}, caplog.messages) == ({"a"}, [])


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (
            '{"status":"error","errorType":"bad_data","error":"exceeded maximum resolution"}',
            "line 1: .* maximum resolution",
        ),
        ('{"status":"success","data":{"resultType":"matrix","result":[]}}', "no sample of running"),
        (answer(fleet(seconds=60), indent=1)[:900], r"line \d+: the JSON is cut off"),
        (answer(fleet(seconds=60)).replace('"8"', '"eight"'), "line 1: the samples of .* are not pairs"),
        (answer(fleet(seconds=10)), "no model server has two samples"),
        (dump(only(fleet(seconds=60), TOKENS)), f"no sample of running requests, only {TOKENS}"),
        (dump(fleet(seconds=60)) + "oh, dear\n", "line 49: expected a value and a time"),
        (f"{RUNNING} 1 15\n", "line 1: 15 is not a time since 1970"),
        ('{"resultType":' + '{"a":' * 100, "nested too deeply"),
    ],
    ids=range(9),
)
def test_errors_name_the_place_and_the_cause(tmp_path, text, says):
    with pytest.raises(InputError, match=f"file-0.*{says}"):
        read(tmp_path, text)


@pytest.mark.parametrize("limit", ["MAX_SERIES", "MAX_SAMPLES", "MAX_SAMPLES_PER_SERIES"])
def test_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(store, limit, 5)
    with pytest.raises(InputError, match=r"file-0, line \d+: more than 5 s"):
        read(tmp_path, dump(fleet()))


def test_small_buffers_and_chunks_change_nothing(tmp_path, monkeypatch):
    series = fleet(hang=HANG, gone=700)
    text = dump(series | ups(fleet(), 700))
    expected = read(tmp_path, text)
    monkeypatch.setattr(store, "_BUFFERED_SAMPLES", 7)
    monkeypatch.setattr("streams.importing.series.rounds._CHUNK_SAMPLES", 7)
    assert read(tmp_path, text) == expected
