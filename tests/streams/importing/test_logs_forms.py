"""The same log gives the same rounds, whatever has been put around its lines and however it is split."""

import gzip
import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from streams.errors import InputError
from streams.importing.logs import is_log
from tests.streams.importing.documents import document_of
from tests.streams.importing.log_writing import POLL, START, Replayed, at, busy, decode, prefill, real, said, stats

PODS = ("chat-0", "chat-1", "chat-2")


def timed(pod):
    moment = None
    for line in real(f"hang/{pod}"):
        if stamp := re.search(r"INFO (\d\d-\d\d \S+)", line):
            moment = datetime.fromisoformat(f"2025-{stamp[1]}Z")
        if moment:
            yield moment, line


def rfc(moment):
    return f"{moment:%Y-%m-%dT%H:%M:%S}.123456789Z"


def coloured(line):
    return re.sub(r"\(APIServer pid=\d+\)|INFO|\d\d-\d\d \S+|\[loggers.py:335\]", "\x1b[1;36m\\g<0>\x1b[0;0m", line)


def journal_entry(pod, moment, line):
    message = list(coloured(line).encode())
    return json.dumps({"__REALTIME_TIMESTAMP": f"{moment.timestamp() * 1e6:.0f}", "_HOSTNAME": pod, "MESSAGE": message})


FORMS = {
    "colours": lambda pod, moment, line: coloured(line),
    "colours without their escapes": lambda pod, moment, line: coloured(line).replace("\x1b", ""),
    "no-break spaces": lambda pod, moment, line: line.replace(", ", ",\xa0"),
    "no process": lambda pod, moment, line: re.sub(r"^\(.*?\) ", "", line),
    "timestamps": lambda pod, moment, line: f"{rfc(moment)} {line}",
    "offset": lambda pod, moment, line: f"{moment + timedelta(hours=2):%Y-%m-%dT%H:%M:%S}+02:00 {line}",
    "json-file": lambda pod, moment, line: json.dumps({"log": f"{coloured(line)}\n", "time": rfc(moment)}),
    "cri": lambda pod, moment, line: f"{rfc(moment)} stdout F {line}",
    "one host": lambda pod, moment, line: f"{moment:%b %d %H:%M:%S} node vllm[7]: {line}",
    "ray": lambda pod, moment, line: f"\x1b[36m(ServeReplica:app:LLM pid=7, ip=10.0.0.1)\x1b[0m {line}",
}
NAMING_FORMS = {
    "prefix": lambda pod, moment, line: f"[pod/{pod}/vllm] {line}",
    "prefix and timestamps": lambda pod, moment, line: f"[pod/{pod}/vllm] {rfc(moment)} {line}",
    "compose": lambda pod, moment, line: f"\x1b[33m{pod}  | \x1b[0m{line}",
    "compose and timestamps": lambda pod, moment, line: f"{pod}  | {rfc(moment)} {line}",
    "journal": lambda pod, moment, line: f"{moment:%b %d %H:%M:%S} {pod} vllm[7]: {line}",
    "journal iso": lambda pod, moment, line: f"{moment:%Y-%m-%dT%H:%M:%S}+0000 {pod} vllm[7]: {line}",
    "journal json": journal_entry,
}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return Replayed(tmp_path_factory.mktemp("plain"), {f"{pod}.log": real(f"hang/{pod}") for pod in PODS}).rounds


@pytest.mark.parametrize("form", FORMS)
def test_a_file_for_each_pod(form, plain, tmp_path):
    files = {f"{pod}.log": [FORMS[form](pod, *each) for each in timed(pod)] for pod in PODS}
    replayed = Replayed(tmp_path, files, end="\r\n")
    assert all(map(is_log, replayed.documents))
    assert replayed.rounds == plain


@pytest.mark.parametrize("is_interleaved", [False, True])
@pytest.mark.parametrize("form", NAMING_FORMS)
def test_all_pods_in_one_file(form, is_interleaved, plain, tmp_path):
    lines = [(pod, *each) for pod in PODS for each in timed(pod)]
    lines.sort(key=lambda each: each[1] if is_interleaved else 0)
    replayed = Replayed(tmp_path, {"all.txt": [NAMING_FORMS[form](*each) for each in lines]})
    assert is_log(replayed.documents[0])
    assert replayed.rounds == plain


def test_rotated_files_that_overlap_and_come_in_any_order(plain, tmp_path):
    lines = real("hang/chat-0")
    files = {"chat-0.log": lines[150:], "chat-0.log.2.gz": gzip.compress("\n".join([*lines[:60], ""]).encode())}
    files |= {"chat-0.log-20251225": lines[40:170]} | {f"{pod}.log": real(f"hang/{pod}") for pod in PODS[1:]}
    assert Replayed(tmp_path, files).rounds == plain


def test_newest_lines_first(tmp_path):
    lines = [stats(at(10 * step), waiting=step) for step in range(20)]
    assert Replayed(tmp_path, {"a.log": lines[::-1]}).rounds == Replayed(tmp_path, {"a.log": lines}).rounds


def test_equal_lines_of_sglang_count_but_copies_do_not(tmp_path):
    lines = [prefill(at(seconds)) for seconds in range(21) for _ in range(3)]
    replayed = Replayed(tmp_path, {"a.log": lines, "a.log.1": lines[:30]})
    assert [engine.prompt_tokens for engine in replayed.engines] == [200, 3200, 6200]


@pytest.mark.parametrize(
    ("names", "pods"),
    [
        (["chat-0.previous.LOG", "chat.v1.2.txt"], ["chat-0", "chat.v1.2"]),
        (["chat-0/vllm.log", "chat-1/vllm/logs/current.log"], ["chat-0", "chat-1"]),
        (["east/chat-0.log", "west/chat-0.log"], ["east/chat-0", "west/chat-0"]),
        (["vllm.log"], ["vllm"]),
        (["10.0.0.1.log", "10.0.0.2.log", "vllm.1.log", "vllm.2.log"], ["10.0.0.1", "10.0.0.2", "vllm.1", "vllm.2"]),
        ([f"llm_chat-0_{'a' * 32}/vllm/0.log", f"chat-1_llm_vllm-{'b' * 64}.log"], ["chat-0", "chat-1"]),
    ],
)
def test_files_name_their_pods(names, pods, tmp_path):
    replayed = Replayed(tmp_path, dict.fromkeys(names, busy(0, 30)))
    assert replayed.pods == pods
    assert len({round_.group for round_ in replayed.rounds}) == 1


def test_ray_replicas_in_one_file_are_pods(tmp_path):
    lines = [f"(LLM pid=7, ip=10.0.0.{host}) {line}" for line in busy(0, 30) for host in (1, 2)]
    assert Replayed(tmp_path, {"serve.log": lines}).pods == ["10.0.0.1:7", "10.0.0.2:7"]


@pytest.mark.parametrize(
    "line",
    [
        said(START, "non-default args: {'model_tag': '/m', 'model': '/m', 'served_model_name': ['org/chat', 'b']}"),
        said(START, "Initializing a V1 LLM engine (v0.11.0) with config: model='/m', served_model_name=org/chat, x=1"),
        said(START, "args: Namespace(model='org/chat', max_model_len=None, served_model_name=None)"),
        "[2025-06-01 12:00:00] server_args=ServerArgs(model_path='/m', served_model_name='org/chat')",
    ],
)
def test_a_pod_that_names_no_model_is_given_the_only_one(line, tmp_path):
    replayed = Replayed(tmp_path, {"a.log": [line, *busy(0, 30)], "b.log": busy(0, 30)})
    assert {round_.group.model for round_ in replayed.rounds} == {"org/chat"}
    assert any("No model is named for b" in sentence for sentence in replayed.assumed)


def test_two_models_are_two_groups(tmp_path):
    files = {f"{name}.log": [said(START, f"non-default args: {{'model': '{name}'}}"), *busy(0, 30)] for name in "ab"}
    assert {round_.group.model for round_ in Replayed(tmp_path, files).rounds} == {"a", "b"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "INFO 06-01 12:00:00 metrics.py:341] Avg prompt throughput: 1.5 tokens/s, Avg generation throughput: 2.0 "
            "tokens/s, Running: 8 reqs, Swapped: 1 reqs, Pending: 3 reqs, GPU KV cache usage: 90.5%, "
            "CPU KV cache usage: 2.0%.",
            ("0", 8, 4, 0.905, None),
        ),
        (stats(START, waiting=5, engine="Engine 012", more="Deferred: 2 reqs, Preemptions: 1, "), ("12", 4, 5, 0.1, 2)),
        (stats(START, engine="4 Engines Aggregated"), ("all", 4, 0, 0.1, None)),
        (stats(START, cache=-3), ("0", 4, 0, None, None)),
        (decode(START, queue=3, ranks=" DP1 TP1 EP0"), ("1", 8, 3, 0.25, None)),
        (decode(START, queue=3) + "#prealloc-req: 20, #transfer-req: 7, #retracted-req: 0", ("0", 8, 30, 0.25, 7)),
        *(
            (f"{prefill(START, queue=1)}, #{name}-req: 5, #inflight-req: 2,", ("0", 8, 6, 0.25, None))
            for name in ("prealloc", "bootstrap", "unbootstrapped")
        ),
        (decode(START) + "mamba usage: 0.90, pre-allocated usage: 0.95", ("0", 8, 0, 0.9, None)),
        (
            "(RustFrontend pid=7) INFO 06-01 12:00:00 [log_stats.rs:273] Avg prompt tput: 1.5 toks/s, Avg generation "
            "tput: 2.0 toks/s, Reqs Running: 8, Waiting: 3, Deferred: 2 reqs, Preemptions: 1, GPU KV cache used: 9.5%",
            ("0", 8, 3, 0.095, 2),
        ),
        (prefill(START, ranks=".178"), ("0", 8, 0, 0.25, None)),
        (
            "[2025-06-01 12:00:00] Decode batch [17], #running-req: 1, #full token: 9, full token usage: 0.10, "
            "#swa token: 9, swa token usage: 0.40, accept len: 2.85, gen throughput (token/s): 0.73, #queue-req: 2",
            ("0", 1, 2, 0.4, None),
        ),
    ],
)
def test_wordings(line, expected, tmp_path):
    (engine,) = Replayed(tmp_path, {"a.log": [line]}).engines
    assert (engine.engine, engine.running, engine.waiting, engine.kv_usage, engine.deferred) == expected
    assert engine.finished is engine.steps is engine.prefix_queries is None


def test_ranks_that_repeat_a_line_count_once(tmp_path):
    lines = [decode(at(seconds), ranks=f" PP{rank} TP0") for seconds in range(11) for rank in (0, 1)]
    assert Replayed(tmp_path, {"a.log": lines}).engines[-1].generation_tokens == 3200


def test_what_a_prompt_says_is_not_read(tmp_path):
    quoted = said(at(15), f"Received request 1: prompt: 'Shutting down\\n{stats(at(15), waiting=99)}'")
    lines = busy(0, 60)
    noisy = [*lines[:2], quoted, "2019-03-01 10:00:00 a date in a prompt", "name | value", *lines[2:]]
    assert Replayed(tmp_path, {"a.log": noisy}).rounds == Replayed(tmp_path, {"a.log": lines}).rounds


def test_what_is_a_log(tmp_path):
    def holds(text):
        (tmp_path / "file").write_text(text)
        return is_log(document_of(tmp_path / "file"))

    assert holds("Loading a shard\n" * 10_000 + stats(START))
    assert holds(POLL)
    assert not holds("Loading a shard\n" * 10_000)
    assert not holds('# TYPE vllm:num_requests_running gauge\nvllm:num_requests_running{engine="0"} 1\n')
    assert not holds('{"ts": 1, "pod": "a", "status": 200, "body": ""}\n')
    assert not holds("")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([stats(START), stats(at(10))[:150], stats(at(20))], "line 2: .*no readable 'Running'"),
        ([stats(START).replace("50.0", "50,0")], "line 1: .*no readable 'Avg generation throughput'"),
        ([stats(START).replace("100.0", "1,100.0")], "line 1: .*no readable 'Avg prompt throughput'"),
        ([" ".join(busy(0, 20))], "line 1: several lines"),
        ([stats(START).partition("] ")[2]], "line 1: .*no time"),
        ([stats(START).replace("06-01", "25-12")], "line 1: '25-12 12:00:00' is not a time"),
        ([said(START, "vLLM API server version 0.11.0"), POLL], "no line has an engine's statistics"),
        (busy(0, 90) + busy(5, 95, running=9), r"line \d+: a seems to be several servers.*same time"),
        (sorted(busy(0, 90) + busy(3, 93, running=9)), r"line \d+: a seems to be several servers.*unevenly"),
        ([stats(at(5 * step), pid=step % 2) for step in range(12)], "several servers.*take turns"),
    ],
)
def test_what_cannot_be_read_is_refused(lines, message, tmp_path):
    with pytest.raises(InputError, match=rf"a\.log.*{message}"):
        Replayed(tmp_path, {"a.log": lines})


def test_a_last_line_that_is_cut_off_is_left_out(tmp_path):
    replayed = Replayed(tmp_path, {"a.log": "\n".join(busy(0, 30)).encode()[:-80]})
    assert len(replayed.rounds) == 3
    assert "cut off in line 4" in replayed.assumed[-1]


def test_the_year_and_the_zone_are_told_unless_they_are_known(tmp_path):
    replayed = Replayed(tmp_path, {"a.log": busy(0, 30)})
    assert replayed.times[0] == START
    assert re.search("2025.*--year.*UTC.*--zone", " ".join(replayed.assumed))
    replayed = Replayed(tmp_path, {"a.log": busy(0, 30)}, year=2023, zone="Europe/Berlin")
    assert (replayed.times[0], replayed.assumed) == (datetime(2023, 6, 1, 10, tzinfo=UTC), [])
    replayed = Replayed(tmp_path, {"a.log": [f"2021-02-03T04:05:06Z {stats(START)}"]}, year=2023, zone="+05:00")
    assert (replayed.times, replayed.assumed) == ([datetime(2021, 2, 3, 4, 5, 6, tzinfo=UTC)], [])


@pytest.mark.parametrize("year", [None, 2025])
def test_the_turn_of_a_year(year, tmp_path):
    eve = datetime(2025, 12, 31, 23, 59, tzinfo=UTC)
    replayed = Replayed(tmp_path, {"a.log": busy(90, 120, eve), "a.log.1": busy(0, 80, eve)}, year=year)
    assert replayed.times == [at(seconds, eve) for seconds in range(0, 121, 10)]


def test_a_leap_day(tmp_path):
    day = datetime(2024, 2, 29, tzinfo=UTC)
    assert Replayed(tmp_path, {"a.log": busy(0, 30, day)}).times[0] == day
    with pytest.raises(InputError, match=r"line 3: 29 February.*--year"):
        Replayed(tmp_path, {"a.log": busy(-20, 30, day)})


def test_the_end_of_summer_time(tmp_path):
    two = datetime(2025, 10, 26, 2, tzinfo=UTC)
    lines = busy(3540, 3590, two) + busy(0, 50, two)
    first = datetime(2025, 10, 26, 0, 59, tzinfo=UTC)
    times = Replayed(tmp_path, {"a.log": lines}, zone="Europe/Berlin").times
    assert times == [at(seconds, first) for seconds in range(0, 111, 10)]
    with pytest.raises(InputError, match=r"line 7: time goes back by an hour.*--zone"):
        Replayed(tmp_path, {"a.log": lines})


@pytest.mark.parametrize(
    ("settings", "cap", "role"),
    [
        (["non-default args: {'max_num_seqs': 32}", "Initializing a V1 LLM engine (v0.11.0)"], 32, None),
        (["args: Namespace(max_num_seqs=None, kv_transfer_config=C(kv_role='kv_producer'))"], None, "prefill"),
        (["server_args={'max_running_requests': 48, 'dp_size': 1, 'disaggregation_mode': 'decode'}"], 48, "decode"),
        (["non-default args: {'max_num_seqs': 32, 'data_parallel_size': 2, 'kv_role': 'kv_both'}"], None, None),
        (["non-default args: {'max_num_seqs': 32}", "non-default args: {'port': 1}"], None, None),
    ],
)
def test_the_cap_and_the_role_that_a_start_states(settings, cap, role, tmp_path):
    replayed = Replayed(tmp_path, {"a.log": [*(said(START, each) for each in settings), *busy(10, 30)]})
    assert (replayed.engines[0].max_running, replayed.roles) == (cap, {"a": role})


def test_a_name_alone_does_not_make_a_prefill_pod(tmp_path):
    assert Replayed(tmp_path, {"chunked-prefill.log": busy(0, 30)}).roles == {"chunked-prefill": None}
