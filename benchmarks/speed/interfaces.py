"""How long users wait for each command and each route, on a small fleet and on a large one."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks.speed.live import config_of, start_targets
from streams.kafka.settings import KafkaSettings
from tests.broker import Broker, free_port
from tests.processes import INFERWATCH, Processes

_SIZES, _GROUP_PODS, _HANG_EVERY = (8, 1_200), 8, 24
_FILL_SECONDS, _REPEATS = 200, 3
_NAMESPACE, _MODEL = "team-0", "chat"  # The first group, whose first pod hangs.
_SILENCE = {"match": {"node": "gpu-1"}, "for_seconds": 600, "reason": "a benchmark"}
Timings = dict[str, float]


def commands_and_routes(folder: Path) -> Iterator[str]:
    small, large = (_timings(folder / str(pods), pods) for pods in _SIZES)
    yield f"Seconds. A route's time is the median of {_REPEATS} requests.\n"
    yield f"| Command or route | {_SIZES[0]:,} pods | {_SIZES[1]:,} pods |\n|---|---|---|"
    for name in small:
        yield f"| {name} | {small[name]:.2f} | {large[name]:.2f} |"


def _timings(folder: Path, pods: int) -> Timings:
    folder.mkdir()
    recording, ports = folder / "fleet.jsonl.zst", {"watch": free_port(), "Kafka": free_port()}
    with Processes(folder) as processes, Broker(folder) as broker:
        addresses, kafka = start_targets(processes, pods, _HANG_EVERY), KafkaSettings(brokers=[broker.address])
        config = config_of(folder, addresses, _GROUP_PODS)
        processes.start_on(kafka, "detect").wait_for_log("detecting")
        processes.start_on(kafka, "scrape", "--config", config)
        processes.start_on(kafka, "console", "--console", ports["Kafka"])
        processes.start("watch", "--config", config, "--state", folder / "state", "--console", ports["watch"])
        recorder = processes.start("record", "--config", config, "--output", recording)
        time.sleep(_FILL_SECONDS)
        recorder.stop()
        timings = {f"{name} ({path})": each for path, port in ports.items() for name, each in _routes(port).items()}
        brokers, console = ("--brokers", broker.address), ("--console", f"http://127.0.0.1:{ports['watch']}")
        commands: dict[str, tuple[object, ...]] = {
            "--help": ("--help",),
            "inspect": ("inspect", f"http://{addresses[0]}/metrics"),
            "check --duration 10s": ("check", "--config", config, "--duration", "10s"),
            "status": ("status", *brokers),
            "alerts": ("alerts", *brokers, "--no-follow"),
            "alerts --open": ("alerts", *brokers, "--open", "--no-follow"),
            "silence add --brokers": ("silence", "add", *brokers, "--node", "gpu-2", "--for", "10m", "--reason", "x"),
            "silence add --console": ("silence", "add", *console, "--node", "gpu-2", "--for", "10m", "--reason", "x"),
            "silence list --brokers": ("silence", "list", *brokers),
            "review --brokers": ("review", *brokers),
            "review --console": ("review", *console),
            "review --state": ("review", "--state", folder / "state"),
            "record --brokers": ("record", *brokers, "--since", "1h", "--until", "now", "-o", folder / "kafka.jsonl"),
            "forget": ("forget", *brokers, f"{_NAMESPACE}/{_MODEL}"),
        }
        timings |= {f"`{name}`": _seconds(partial(_run, *arguments)) for name, arguments in commands.items()}
    simulated = folder / "simulated.jsonl.zst"
    commands = {
        "replay": ("replay", recording),
        "replay --report": ("replay", recording, "--report", folder / "report.html"),
        "review FILE": ("review", recording),
        "test --draft": ("test", "--draft", recording),
        "simulate": ("simulate", "--pods", min(pods, 100), "--duration", 200, "--output", simulated),
    }
    return timings | {f"`{name}`": _seconds(partial(_run, *arguments)) for name, arguments in commands.items()}


def _routes(port: int) -> Timings:
    incident = _get(port, "/api/v1/incidents")[0]
    group, of_incident = f"/groups/{incident['group_id']}", f"/incidents/{incident['id']}"
    gate = f"?namespace={_NAMESPACE}&model={_MODEL}"
    requests: list[tuple[str, str, object]] = [
        *(("GET", path, None) for path in ("/", group, of_incident, "/review", "/review.html", "/silences")),
        ("GET", "/runbooks/engine_stall", None),
        *(("GET", f"/api/v1{path}", None) for path in ("/groups", group, "/incidents", of_incident, "/review")),
        *(("GET", f"/api/v1{of_incident}/{part}", None) for part in ("report", "case")),
        ("GET", "/api/v1/silences", None),
        ("POST", "/api/v1/silences/preview", _SILENCE),
        ("POST", "/api/v1/silences", _SILENCE),
        ("POST", f"/api/v1{of_incident}/wrong", {"reason": "a benchmark"}),
        ("GET", f"/api/v1/rollout{gate}", None),
        *(("POST", f"/api/v1/rollout/{name}{gate}", None) for name in ("may-promote", "must-roll-back")),
    ]
    timings = {}
    for method, path, body in requests:
        name = path.partition("?")[0].replace(incident["id"], "ID").replace(incident["group_id"], "ID")
        ask = partial(_ask, port, method, path, body)
        timings[f"`{method} {name}`"] = median(_seconds(ask) for _ in range(_REPEATS))
    return timings


def _ask(port: int, method: str, path: str, body: object = None) -> bytes:
    request = Request(f"http://127.0.0.1:{port}{path}", json.dumps(body).encode() if body else None, method=method)
    try:
        with build_opener(ProxyHandler({})).open(request) as response:
            return bytes(response.read())
    except HTTPError as error:
        # A gate refuses with an error status while there is no rollout.
        if "/rollout" not in path or error.code == 400:
            raise
        return b""


def _get(port: int, path: str) -> Any:
    return json.loads(_ask(port, "GET", path))


def _run(*arguments: object) -> None:
    result = subprocess.run([*INFERWATCH, *map(str, arguments)], capture_output=True, text=True)
    # Status 1 means that incidents were found.
    if result.returncode > 1 or "Traceback" in result.stderr:
        raise RuntimeError(f"{arguments} failed: {result.stderr}")


def _seconds(action: Callable[[], object]) -> float:
    began_at = time.monotonic()
    action()
    return time.monotonic() - began_at
