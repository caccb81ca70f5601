"""What opens on logs, and above all which silences are hangs."""

import pytest

from tests.streams.importing.log_writing import (
    DATA,
    POLL,
    Replayed,
    access,
    at,
    busy,
    decode,
    logs_of,
    prefill,
    real,
    said,
    stats,
)

STALL = [("engine_stall", "chat-0")]
STUCK = [*busy(0, 60), stats(at(70), generated=0)]
PEER = {"chat-1.log": busy(0, 400)}


def hang(*pods):
    return {f"{pod}.log": real(f"hang/{pod}") for pod in pods}


def cut_after_the_last_figures(more_lines):
    lines = real("hang/chat-0")
    return lines[: next(number for number, line in enumerate(lines) if "16:55:01" in line) + 1 + more_lines]


@pytest.mark.parametrize("pods", [("chat-0", "chat-1", "chat-2"), ("chat-0",)])
def test_the_real_hang(pods, tmp_path):
    (incident,) = Replayed(tmp_path, hang(*pods)).incidents
    assert (incident.rule, incident.pod, incident.severity) == (*STALL[0], "critical")
    assert "16:54:48" <= f"{incident.since:%T}" <= "16:55:01"
    assert "16:57:18" <= f"{incident.resolved:%T}" <= "16:57:40"


@pytest.mark.parametrize(
    ("more_lines", "others", "basis"), [(25, (), "access lines"), (0, ("chat-1", "chat-2"), "other logs")]
)
def test_the_real_hang_in_a_log_that_is_cut_off(more_lines, others, basis, tmp_path):
    replayed = Replayed(tmp_path, hang(*others) | {"chat-0.log": cut_after_the_last_figures(more_lines)})
    assert replayed.found == STALL
    assert replayed.incidents[0].resolved is None
    assert basis in replayed.assumed[-1]


def test_a_log_that_ends_as_a_hang_would_begin_says_so(tmp_path):
    replayed = Replayed(tmp_path, {"chat-0.log": cut_after_the_last_figures(1)})
    assert replayed.found == []
    assert "too soon" in replayed.assumed[-1]


def test_the_real_overload(tmp_path):
    (incident,) = Replayed(tmp_path, {"chat-0.log": real("overload/chat-0")}).incidents
    assert (incident.rule, incident.cause) == ("queue_growth", "concurrency_cap")


@pytest.mark.parametrize(
    "lines",
    [
        pytest.param(busy(0, 60), id="ends"),
        pytest.param([*busy(0, 60), *busy(300, 400)], id="loses lines"),
        pytest.param([*busy(0, 60), stats(at(70), 0, running=0), said(at(400), "Hello")], id="idles"),
        pytest.param([*STUCK, "(APIServer pid=1) INFO:     Shutting down"], id="exits"),
        pytest.param([*STUCK[:-1], said(at(65), "EngineCore encountered a fatal error."), STUCK[-1]], id="crashes"),
        pytest.param([POLL, *STUCK, said(at(200), "vLLM API server version 0.11.0"), *busy(300, 400)], id="is killed"),
        pytest.param([stats(at(10.4 * step)) for step in range(38)], id="drifts"),
        pytest.param([stats(at(60 * step)) for step in range(7)], id="logs seldom"),
        pytest.param(
            [*busy(0, 60), stats(at(70), 0, running=1, cache=30), stats(at(200), 2, prompt=3000), *busy(210, 400)],
            id="prefills",
        ),
    ],
)
@pytest.mark.parametrize("others", [{}, PEER], ids=["alone", "beside a peer"])
def test_no_hang_where_the_pod(lines, others, tmp_path):
    assert [rule for rule, _ in Replayed(tmp_path, {"chat-0.log": lines} | others).found] in ([], ["replica_imbalance"])


def test_lines_that_were_due_are_missed_aloud(tmp_path):
    assumed = Replayed(tmp_path, {"chat-0.log": [*busy(0, 60), *busy(300, 400)]}).assumed
    assert "From 2025-06-01 12:01:00 UTC to 2025-06-01 12:05:00 UTC chat-0 logs no statistics" in assumed[-1]


def test_the_log_of_another_day_makes_no_hang(tmp_path):
    assert Replayed(tmp_path, {"chat-0.log": STUCK, "chat-1.log": busy(90_000, 90_100)}).found == []


def test_a_sidecar_exits_for_itself_only(tmp_path):
    lines = [f"[pod/chat-0/vllm] {line}" for line in (*STUCK, *busy(200, 240))]
    lines.append(f"[pod/chat-0/proxy] {said(at(75), 'Shutting down')}")
    assert Replayed(tmp_path, {"all.log": lines}).found == STALL


@pytest.mark.parametrize(
    "ending",
    [
        [said(at(200), "EngineCore encountered a fatal error.")],
        [said(at(200), "vLLM API server version 0.11.0"), "INFO:     Application startup complete.", said(at(300), "")],
        busy(300, 400, pid=2),
    ],
    ids=["an exit", "a restart into idleness", "a new process"],
)
def test_a_hang_is_ended_by(ending, tmp_path):
    replayed = Replayed(tmp_path, {"chat-0.log": STUCK + ending} | PEER)
    assert replayed.found[:1] == STALL
    assert replayed.incidents[0].resolved


def test_a_lone_request_whose_cache_stands_still_hangs(tmp_path):
    lines = [*busy(0, 60, running=1), stats(at(70), 0, running=1), *busy(200, 260, prompt=3000)]
    assert Replayed(tmp_path, {"chat-0.log": lines}).found == STALL


def test_one_of_two_engines_hangs(tmp_path):
    (incident,) = Replayed(tmp_path, {"chat-0.log": sorted(STUCK + busy(0, 200, engine="Engine 001"))}).incidents
    assert (incident.rule, incident.events[0]["data"]["engine"]) == ("engine_stall", "0")


def test_an_old_release_repeats_its_line_in_a_hang(tmp_path):
    lines = [stats(at(5 * step)) for step in range(13)] + busy(70, 200, generated=0)
    lines = [line.replace("Engine 000: ", "").replace("Waiting", "Swapped: 0 reqs, Pending") for line in lines]
    assert Replayed(tmp_path, {"chat-0.log": lines}).found == STALL


def test_a_crash_loop_is_found_and_told_briefly(tmp_path):
    runs = [
        [said(at(start), "vLLM API server version 0.11.0"), *busy(start + 20, start + 50), "INFO:     Shutting down"]
        for start in range(0, 3000, 60)
    ]
    replayed = Replayed(tmp_path, {"chat-0.log": [line for run in runs for line in run]})
    assert replayed.found == [("restart_loop", "chat-0")]
    assert len(set(replayed.assumed)) == 4


def decoding(from_s, to_s, **figures):
    return [decode(at(seconds), **figures) for seconds in range(from_s, to_s + 1)]


def answered(seconds):
    return f'[{at(seconds):%Y-%m-%d %H:%M:%S}] INFO:     10.0.0.9:1 - "GET /metrics HTTP/1.1" 200 OK'


@pytest.mark.parametrize(
    ("then", "found"),
    [
        pytest.param([decode(at(200), rate=2.3), *decoding(201, 260)], STALL, id="the same requests go on"),
        pytest.param([prefill(at(200)), decode(at(201), rate=2.3), *decoding(202, 260)], STALL, id="others still run"),
        pytest.param([decode(at(61), queue=3), answered(200)], STALL, id="a queue is never admitted"),
        pytest.param([f"[{at(360):%F %T} TP0] Watchdog timeout (self.watchdog_timeout=300)"], STALL, id="watchdog"),
        pytest.param([prefill(at(200), running=0), decode(at(201), rate=2.3)], [], id="all had ended"),
        pytest.param([answered(200)], [], id="all may have ended"),
        pytest.param([decode(at(200), rate=2.3) + "#prealloc-req: 0"], [], id="a decode pod is sent more"),
        pytest.param([decode(at(61)) + "#transfer-req: 4", answered(200)], [], id="transfers may have been aborted"),
    ],
)
def test_a_silence_of_sglang(then, found, tmp_path):
    assert Replayed(tmp_path, {"chat-0.log": decoding(0, 60) + then}).found == found


def test_a_silence_of_sglang_that_cannot_be_judged_is_told(tmp_path):
    assert "idles or hangs" in Replayed(tmp_path, {"chat-0.log": [*decoding(0, 60), answered(200)]}).assumed[-1]


def test_sglang_may_log_seldom(tmp_path):
    lines = [(prefill if step % 2 else decode)(at(20 * step)) for step in range(30)]
    assert Replayed(tmp_path, {"chat-0.log": lines}).found == []


def test_a_queue_of_sglang_grows(tmp_path):
    lines = [decode(at(seconds), queue=max(0, seconds - 120) // 2) for seconds in range(400)]
    assert Replayed(tmp_path, {"chat-0.log": lines}).found == [("queue_growth", "chat-0")]


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("healthy-a", []),
        ("long-prefill", []),
        ("restart", []),
        ("stall-a", [("engine_stall", "chat-1")]),
        ("queue-kv-a", [("queue_growth", "chat-0")]),
    ],
)
def test_the_logs_that_a_recording_would_have_left(name, found, tmp_path):
    assert Replayed(tmp_path, logs_of(DATA / "recordings" / f"{name}.scrapes.jsonl.xz")).found == found


def test_the_real_hang_as_the_rust_frontend_would_log_it(tmp_path):
    words = {"APIServer": "RustFrontend", "Engine 000: ": "", "throughput": "tput", "tokens/s": "toks/s"}
    words |= {"Running": "Reqs Running", " reqs": "", "cache usage": "cache used", "loggers.py": "log_stats.rs"}
    text = "\n".join(real("hang/chat-0"))
    expected = Replayed(tmp_path, {"chat-0.log": text.splitlines()})
    for python, rust in words.items():
        text = text.replace(python, rust)
    replayed = Replayed(tmp_path, {"chat-0.log": text.splitlines()})
    assert (replayed.found, replayed.rounds) == (STALL, expected.rounds)


@pytest.mark.parametrize(
    ("seconds", "prompt", "generated", "found"),
    [(318, 20_000, 0.8, []), (1200, 100_000, 3, []), (600, 3000, 0.8, STALL), (600, 20_000, 900, STALL)],
    ids=["five minutes", "a million tokens", "too few tokens", "a backlog"],
)
def test_a_long_silence_is_a_prefill_only_if_its_tokens_explain_it(seconds, prompt, generated, found, tmp_path):
    lines = [*busy(0, 60, running=1), stats(at(70), 0, 1, cache=11), stats(at(70 + seconds), generated, 1, 0, prompt)]
    assert Replayed(tmp_path, {"chat-0.log": lines}).found == found


def bursts(first_usage_of):
    """A prefill pod whose cache is fuller after each burst, and which logs nothing in between."""
    for number, usage in enumerate([2, 5, 11, 19, 28, 37]):
        start = 180 * number
        yield stats(at(start), 0.5, 1, prompt=4000, cache=first_usage_of(usage))
        yield stats(at(start + 10), 1.4, 2, prompt=9000, cache=max(first_usage_of(usage), 0.6 * usage))
        yield from (stats(at(start + 20), 1, 0, prompt=9000, cache=usage), stats(at(start + 30), 0, 0, cache=usage))


@pytest.mark.parametrize(("first_usage_of", "causes"), [(lambda _: 1.5, []), (lambda usage: usage, ["leak"])])
def test_blocks_leak_only_if_they_are_never_freed(first_usage_of, causes, tmp_path):
    replayed = Replayed(tmp_path, {"chat-prefill-0.log": list(bursts(first_usage_of))})
    assert [incident.cause for incident in replayed.incidents] == causes


@pytest.mark.parametrize("names", [("chat-prefill", "chat-decode"), ("a", "b")])
def test_prefill_pods_are_not_compared_with_decode_pods(names, tmp_path):
    files = {f"{names[0]}-{n}.log": busy(0, 600, generated=2.4, running=2, prompt=11_000) for n in range(3)}
    files |= {f"{names[1]}-{n}.log": busy(0, 600, generated=2400, running=62, prompt=11_000) for n in range(2)}
    replayed = Replayed(tmp_path, files)
    assert replayed.found == []
    assert [pod for pod, role in sorted(replayed.roles.items()) if role == "prefill"] == [
        f"{names[0]}-{n}" for n in range(3)
    ]


def served(from_s, to_s, *answers, **figures):
    return [line for of_figures in busy(from_s, to_s, **figures) for line in (of_figures, *answers)]


@pytest.mark.parametrize("crash", [[], [said(at(305), "Engine background task failed")]], ids=["silent", "logged"])
def test_an_engine_dies_and_its_api_server_goes_on_with_500s(crash, tmp_path):
    replayed = Replayed(tmp_path, {"chat-0.log": [*served(0, 300, *[access()] * 5), *crash, *[access(500)] * 200]})
    assert sorted(replayed.found) == [*STALL, ("error_rate", "chat-0")]
    assert not any(incident.resolved for incident in replayed.incidents)


@pytest.mark.parametrize(
    "then",
    [
        pytest.param([access(500)] * 3, id="a few errors"),
        pytest.param([*[access()] * 49, access(500)] * 4, id="mostly answers"),
        pytest.param([access(500, "GET /v1/models")] * 200, id="another route"),
        pytest.param([said(at(305), "EngineCore encountered a fatal error."), *[access(500)] * 8], id="an exit"),
    ],
)
def test_no_stall_where_the_figures_stop_and_there_follow(then, tmp_path):
    assert Replayed(tmp_path, {"chat-0.log": [*served(0, 300, *[access()] * 5), *then]}).found == []


def test_errors_beside_the_figures_are_counted(tmp_path):
    lines = served(0, 300, *[access()] * 9) + served(310, 600, *[access(), access(500, "POST /v1/rerank?a=1")] * 5)
    assert Replayed(tmp_path, {"chat-0.log": lines}).found == [("error_rate", "chat-0")]


@pytest.mark.parametrize("message", ["Health check failed. Server couldn't get a response", access(503, "GET /health")])
@pytest.mark.parametrize(("count", "found"), [(1, []), (6, STALL)])
def test_failed_health_checks_tell_a_hang_of_sglang_from_idleness(message, count, found, tmp_path):
    checks = [f"[{at(100 + 30 * number):%F %T}] {message}" for number in range(count)]
    assert Replayed(tmp_path, {"chat-0.log": decoding(0, 60) + checks}).found == found


@pytest.mark.parametrize(("answers", "found"), [(2, [("queue_delay", "chat-0")]), (40, []), (0, [])])
def test_access_lines_give_the_wait_of_a_deep_level_queue(answers, found, tmp_path):
    assert Replayed(tmp_path, {"chat-0.log": served(0, 700, *[access()] * answers, waiting=90)}).found == found


def test_streamed_answers_are_logged_as_they_begin_but_count_as_they_leave(tmp_path):
    draining = [stats(at(10 + 10 * step), waiting=300 - 5 * step) for step in range(41)]
    replayed = Replayed(tmp_path, {"chat-0.log": [stats(at(0)), *[access()] * 300, *draining]})
    assert [engine.finished for engine in replayed.engines] == [0, *range(0, 201, 5)]
