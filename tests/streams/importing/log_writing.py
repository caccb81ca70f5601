"""Logs as the servers write them, from a few numbers or from a recording."""

import lzma
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path, PurePath

import inferwatch
from inferwatch.config import load_config
from inferwatch.replaying.session import Replay
from streams.importing.logs import read_logs
from streams.recordings.native import Entry
from streams.recordings.raw import read_scrapes
from streams.recordings.rounds import form_rounds
from tests.streams.importing.documents import document_of, importing

DATA = Path(__file__).parents[2] / "data"
START = datetime(2025, 6, 1, 12, 0, tzinfo=UTC)
POLL = 'INFO:     10.0.0.9:4000 - "GET /metrics HTTP/1.1" 200 OK'


def real(name):
    return lzma.decompress((DATA / "logs" / f"{name}.log.xz").read_bytes()).decode().splitlines()


def at(seconds, start=START):
    return start + timedelta(seconds=seconds)


def said(moment, message, pid=1):
    return f"(APIServer pid={pid}) INFO {moment:%m-%d %H:%M:%S} [loggers.py:335] {message}"


def stats(moment, generated=50.0, running=4, waiting=0, prompt=None, cache=10.0, engine="Engine 000", more="", pid=1):
    prompt = 2 * generated if prompt is None else prompt
    return said(
        moment,
        f"{engine}: Avg prompt throughput: {prompt:.1f} tokens/s, Avg generation throughput: {generated:.1f} tokens/s, "
        f"Running: {running:.0f} reqs, Waiting: {waiting:.0f} reqs, {more}GPU KV cache usage: {cache:.1f}%, "
        "Prefix cache hit rate: 5.0%",
        pid,
    )


def access(status=200, route="POST /v1/chat/completions"):
    return f'INFO:     10.0.0.9:4000 - "{route} HTTP/1.1" {status} OK'


def busy(from_s, to_s, start=START, **figures):
    return [stats(at(seconds, start), **figures) for seconds in range(from_s, to_s + 1, 10)]


def decode(moment, running=8, queue=0, rate=320.0, ranks=" TP0"):
    return (
        f"[{moment:%Y-%m-%d %H:%M:%S}{ranks}] Decode batch, #running-req: {running:.0f}, #token: 900, "
        f"token usage: 0.25, cuda graph: True, gen throughput (token/s): {rate:.2f}, #queue-req: {queue:.0f}, "
    )


def prefill(moment, running=7, queue=0, tokens=100, ranks=" TP0"):
    return (
        f"[{moment:%Y-%m-%d %H:%M:%S}{ranks}] Prefill batch. #new-seq: 1, #new-token: {tokens:.0f}, #cached-token: 0, "
        f"token usage: 0.25, #running-req: {running:.0f}, #queue-req: {queue:.0f}"
    )


def logs_of(recording, phase=0):
    """What each pod would have logged, at every other scrape: nothing where two intervals in a row had no tokens."""
    config, logs, last, counts = load_config(None), defaultdict(list), {}, defaultdict(lambda: phase)
    for round_ in form_rounds(read_scrapes("", document_of(recording).lines(), config.reader()), config.groups):
        moment = datetime.fromtimestamp(round_.time_ms / 1000, UTC)
        for pod in (pod for pod in round_.pods if pod.dialect == "vllm" and pod.engines):
            counts[pod.pod] += 1
            if pod.pod not in logs:
                logs[pod.pod].append(said(moment, f"non-default args: {{'model': '{round_.group}'}}"))
            logs[pod.pod].append(POLL)
            for engine in pod.engines if counts[pod.pod] % max(1, 10_000 // round_.interval_ms) == 0 else ():
                tokens = engine.prompt_tokens or 0, engine.generation_tokens or 0
                then, before, had_tokens = last.get((pod.pod, engine.engine), (None, tokens, False))
                if tokens < before:
                    logs[pod.pod].append(said(moment, "vLLM API server version 0.32.0"))
                    last = {key: value for key, value in last.items() if key[0] != pod.pod}
                    continue
                seconds = (moment - then).total_seconds() if then else 1
                prompt, generated = ((now - old) / seconds for now, old in zip(tokens, before, strict=True))
                last[pod.pod, engine.engine] = moment, tokens, tokens != before
                if had_tokens or tokens != before:
                    gauges = engine.running, engine.waiting, prompt, 100 * (engine.kv_usage or 0)
                    more = f"Deferred: {engine.deferred:.0f} reqs, " if engine.deferred else ""
                    logs[pod.pod].append(stats(moment, generated, *gauges, f"Engine {engine.engine:0>3}", more))
    return {f"{pod}.log": lines for pod, lines in logs.items()}


class Replayed:
    def __init__(self, folder, files, end="\n", **settings):
        documents = []
        for name, lines in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(lines if isinstance(lines, bytes) else (end.join(lines) + end).encode())
            documents.append(dated(document_of(folder / name), name))
        self.documents, self.assumed = documents, []
        self.rounds = list(read_logs(documents, importing(self.assumed, **settings)))

    @property
    def incidents(self):
        findings = Replay(load_config(None).rules).findings(map(Entry, self.rounds))
        return inferwatch.incidents(finding.to_event() for finding in findings)

    @property
    def found(self):
        return [(incident.rule, incident.pod) for incident in self.incidents]

    @property
    def pods(self):
        return sorted({pod.pod for round_ in self.rounds for pod in round_.pods})

    @property
    def engines(self):
        return [engine for round_ in self.rounds for pod in round_.pods for engine in pod.engines]

    @property
    def roles(self):
        return {pod.pod: round_.group.role for round_ in self.rounds for pod in round_.pods}

    @property
    def times(self):
        return [datetime.fromtimestamp(round_.time_ms / 1000, UTC) for round_ in self.rounds]


def dated(document, name):
    """As if it lay in a folder that was given, and was saved on 10 January 2026."""
    return replace(document, path=PurePath(name), modified_ms=1_768_003_200_000)
