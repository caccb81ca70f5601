"""Parses a log message of vLLM or SGLang: an engine's statistics, a response, a start, an exit or the settings."""

import re
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from detectors.dialects import INFERENCE_ROUTES


class Kind(IntEnum):
    STATS = 1  # vLLM's periodic line.
    OLD_STATS = 2  # The periodic line of vLLM's V0 engine.
    PREFILL = 3  # SGLang writes this line for each prefill batch.
    DECODE = 4  # SGLang writes this line every 40 decode steps.
    REMOTE_DECODE = 5  # The decode line of a pod that only decodes, whose requests arrive without a line.
    START = 6
    READY = 7
    EXIT = 8
    CRASH = 9  # The engine has died. The API server usually exits too.
    WATCHDOG = 10  # SGLang's scheduler gives up on a step.
    ALIVE = 11  # The last of the process's lines.
    ESTIMATED_ALIVE = 12  # Like ALIVE, but the line has no time of its own.
    ANSWERED = 13  # An inference request got a 2xx.
    REFUSED = 14  # An inference request got a 4xx.
    FAILED = 15  # An inference request got a 5xx.
    UNHEALTHY = 16  # A health check failed.
    GPU_MEMORY = 17  # This and the next two are errors of which a server dies.
    DOES_NOT_FIT = 18
    NCCL_TIMEOUT = 19


OF_SGLANG = frozenset({Kind.PREFILL, Kind.DECODE, Kind.REMOTE_DECODE})
FATAL = {Kind.GPU_MEMORY: "gpu_memory", Kind.DOES_NOT_FIT: "does_not_fit", Kind.NCCL_TIMEOUT: "nccl_timeout"}
_BY_STATUS = {"2": Kind.ANSWERED, "4": Kind.REFUSED, "5": Kind.FAILED}


class EngineStats(NamedTuple):
    kind: Kind
    engine: str
    running: float
    waiting: float
    kv_usage: float | None
    generated_per_second: float = 0
    prompt_per_second: float = 0
    prompt_tokens: float = 0
    new_requests: float = 0
    deferred: float | None = None
    preemptions: float | None = None
    accepted_length: float | None = None
    role: str | None = None
    side_queues: float = 0  # The part of `waiting` that waits for SGLang's other pod.


class ServerSettings(NamedTuple):
    # Whether the name is the served name, which outranks the loaded path, and then the name.
    model: tuple[bool, str] | None
    role: str | None
    cap: int | None  # It is 0 where the server starts without a stated cap.


MARKER = re.compile(r"Avg prompt t(?:hrough)?put: ?\d|(?:Prefill|Decode) batch(?: \[\d+\])?[.,] #")
_ENGINE = re.compile(r"(?:Engine (\d{1,6})|\d+ Engines (Aggregated)): $")
# A custom logging format may put any text before the statistics, but a quote means a prompt or source code.
_QUOTING = re.compile(r"""prompt: |['"].*['"]|\\n""")
_NUMBER = r"(-?\d{1,9}(?:\.\d+)?)"
_VLLM_FIELD = re.compile(rf"([A-Z][A-Za-z ]{{1,40}}): {_NUMBER}(?: tok(?:en)?s/s| reqs|%|(?=, ))")
_RUST_WORDS = {"tput:": "throughput:", "Reqs Running": "Running", "cache used": "cache usage"}
# Releases differ in what they call the queue of requests that wait for the other pod.
_SGLANG_SIDE_QUEUES = ("#prealloc-req", "#bootstrap-req", "#unbootstrapped-req", "#transfer-req")
_SGLANG_POOLS = ("token usage", "mamba usage")
_SGLANG_FIELD = re.compile(rf"(?:^|[.,] )([#a-z][^:,.]{{1,40}}): {_NUMBER}(?=, |[,.\"]?$| \[repeated)")
_DP_RANK = re.compile(r" DP(\d{1,6})")
_LIFE = re.compile(
    r"(?:INFO: +)?(?:"
    r"(?P<START>vLLM API server version|Initializing an? (?:V\d )?LLM engine|server_args=(?:ServerArgs\(|\{)"
    r"|non-default args:|Started server process \[)"
    r"|(?P<READY>Application startup complete|OpenAI server is ready)"
    r"|(?P<EXIT>Shutting down(?:$| FastAPI)|Finished server process|Application shutdown complete"
    r"|Received sigquit|SIGQUIT received|SIGTERM received)"
    r"|(?P<CRASH>EngineCore encountered a fatal error|Engine core proc \S+ died|AsyncLLM output_handler failed"
    r"|[\w.]*EngineDeadError\b|Engine background task failed|(?:MQLLMEngine|AsyncLLMEngine) is already dead"
    r"|Scheduler hit an exception)"
    r"|(?P<UNHEALTHY>Health check failed)"
    r"|(?P<WATCHDOG>(?:Scheduler w|W)atchdog timeout))"
)
# Only an exception's own line counts, since a prompt or a line of source code can have the same words.
_FATAL = re.compile(
    r"(?:\[[^\]]{1,200}\][: ]{0,2}){0,4}(?:(?P<NCCL_TIMEOUT>Watchdog caught collective operation timeout)"
    r"|[\w.]{0,60}Error: (?:Worker failed with error ')?(?:"
    r"(?P<GPU_MEMORY>(?:CUDA|HIP)(?: error:)? out of memory)"
    r"|(?P<DOES_NOT_FIT>No available memory for the cache blocks|To serve at least one request with the model"
    r"|Not enough memory\. Please try to increase"
    r"|The model's max seq len \(\d+\) is larger than|Free memory on device .{0,60} on startup is less than)))"
)
_SETTINGS = re.compile(r"Initializing an? |server_args=|non-default args:|args: Namespace\(")
_MODEL_NAME = r"""['"]?[=:] ?\[?['"]?(?!None\b)([^\s'",\]\\)]{1,253})"""
_SERVED, _LOADED = re.compile(rf"\bserved_model_name{_MODEL_NAME}"), re.compile(rf"\bmodel(?:_path)?{_MODEL_NAME}")
_ROLE = re.compile(r"""(?:disaggregation_mode|kv_role)['"]?[=:] ?['"](prefill|decode|kv_producer|kv_consumer)\b""")
_KV_ROLES = {"kv_producer": "prefill", "kv_consumer": "decode"}
_CAP = re.compile(r"""\bmax_(?:num_seqs|running_requests)['"]?[=:] ?(\d{1,6})[,)}]""")
# With data parallelism the cap is not used, because one line's statistics may be a sum over the engines.
_DATA_PARALLEL = re.compile(r"""\b(?:data_parallel|dp)_size['"]?[=:] ?(?!1\b)\d""")
ACCESS = re.compile(r'"(?P<method>[A-Z]+) (?P<route>/[^\s?]*+)\S*+ HTTP/[\d.]+"+ (?P<status>\d)\d\d')


def stats_in(message: str, ranks: str) -> EngineStats | None:
    """Returns the statistics in a message, or None if it has none. Raises ValueError if they are damaged."""
    marker = MARKER.search(message)
    if marker is None or _QUOTING.search(before := message[: marker.start()]):
        return None
    if MARKER.search(message, marker.end()):
        raise ValueError("several lines of statistics have run into one; the log has lost its line ends")
    text = message[marker.start() :]
    try:
        return _of_vllm(before, text) if text.startswith("Avg") else _of_sglang(ranks or f" {before}", text)
    except KeyError as error:
        raise ValueError(f"a line of statistics has no readable {error.args[0]!r}; is it wrapped or cut?") from None


def _fields(pattern: re.Pattern[str], text: str) -> dict[str, float]:
    return {name: float(value) for name, value in pattern.findall(text) if not value.startswith("-")}


def _of_vllm(before: str, text: str) -> EngineStats:
    for theirs, ours in _RUST_WORDS.items():
        text = text.replace(theirs, ours)
    fields, named = _fields(_VLLM_FIELD, text), _ENGINE.search(before)
    is_old = "Swapped" in fields or "Pending" in fields
    # The first is the device's own cache, whatever the device is called.
    percent = next((value for name, value in fields.items() if name.endswith("KV cache usage")), None)
    return EngineStats(
        Kind.OLD_STATS if is_old else Kind.STATS,
        "0" if named is None else "all" if named[2] else str(int(named[1])),
        prompt_per_second=fields["Avg prompt throughput"],
        generated_per_second=fields["Avg generation throughput"],
        running=fields["Running"],
        waiting=fields["Pending"] + fields.get("Swapped", 0) if is_old else fields["Waiting"],
        kv_usage=None if percent is None or percent > 100 else round(percent / 100, 6),
        deferred=fields.get("Deferred"),
        preemptions=fields.get("Preemptions"),
    )


def _of_sglang(ranks: str, text: str) -> EngineStats:
    fields, engine = _fields(_SGLANG_FIELD, text), rank[1] if (rank := _DP_RANK.search(ranks)) else "0"
    # A hybrid model has several pools, of which the fullest holds requests back.
    usage = max((min(fields[name], 1) for name in fields if name.endswith(_SGLANG_POOLS)), default=None)
    aside = [fields[name] for name in _SGLANG_SIDE_QUEUES if name in fields]
    running, waiting = fields.get("#running-req", 0), fields["#queue-req"] + sum(aside)
    figures = partial(EngineStats, engine=engine, waiting=waiting, kv_usage=usage, side_queues=sum(aside))
    if text.startswith("Prefill"):
        new, tokens = fields["#new-seq"], fields["#new-token"] + fields["#cached-token"]
        role = "prefill" if aside else None
        return figures(Kind.PREFILL, running=running + new, new_requests=new, prompt_tokens=tokens, role=role)
    return figures(
        Kind.REMOTE_DECODE if aside else Kind.DECODE,
        running=fields["#running-req"],
        generated_per_second=fields["gen throughput (token/s)"],
        accepted_length=length if (length := fields.get("accept len", 0)) >= 1 else None,
        deferred=fields.get("#transfer-req"),
        role="decode" if aside else None,
    )


def life_event_in(message: str) -> Kind | None:
    found = _LIFE.match(message) or _FATAL.match(message)
    return Kind[found.lastgroup] if found and found.lastgroup else None


def answer_in(access: re.Match[str]) -> Kind | None:
    if access["method"] == "POST" and access["route"] in INFERENCE_ROUTES:
        return _BY_STATUS.get(access["status"])
    return Kind.UNHEALTHY if access["status"] == "5" and access["route"].startswith(("/health", "/ping")) else None


def settings_in(message: str) -> ServerSettings | None:
    if not _SETTINGS.match(message):
        return None
    served, role, cap = _SERVED.search(message), _ROLE.search(message), _CAP.search(message)
    model = served or _LOADED.search(message)
    stated_cap = int(cap[1]) if cap and not _DATA_PARALLEL.search(message) else 0
    return ServerSettings(
        (served is not None, model[1]) if model else None,
        _KV_ROLES.get(role[1], role[1]) if role else None,
        # An engine's own line of settings never has the cap, so its absence there does not mean the default.
        None if message.startswith("Initializing") else stated_cap,
    )
