"""`inferwatch simulate` records or serves a simulated fleet."""

import asyncio
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from detectors.samples import Problem
from inferwatch.cli.commands.service import run_until_stopped
from inferwatch.config import load_config
from inferwatch.replaying.truth import encode_truth, truth_path_of
from inferwatch.simulator.faults import FAULTS
from inferwatch.simulator.faults.descriptions import DESCRIPTIONS
from inferwatch.simulator.scenario import START_SECONDS
from inferwatch.simulator.scenario_set import ScenarioSet
from inferwatch.simulator.server import serve_bodies
from inferwatch.simulator.traffic import read_trace
from inferwatch.simulator.world import MODEL, Shape
from streams.errors import InputError
from streams.listening import parse_listen
from streams.recordings.raw import encode_scrape
from streams.recordings.writer import Destination, RecordingWriter
from streams.telemetry import Telemetry

_REFUSED = Problem("refused", "connection refused")


def run(
    output: Path | None,
    address: str | None,
    fault_after: int | None,
    fault: str | None,
    models: Sequence[str],
    fault_model: str | None,
    trace: Path | None,
    interval_seconds: int,
    seconds: int | None,
    config_path: Path | None,
    **shape: Any,
) -> None:
    load_config(config_path)
    if fault == "list":
        for name, each in FAULTS.items():
            cause = f", cause {each.cause}" if each.cause else ""
            print(f"{name:19}{DESCRIPTIONS[name]} (rule {each.rule}{cause})")
        return
    if fault is not None and fault not in FAULTS:
        raise InputError(f"there is no fault {fault!r}; `--fault list` names them")
    if (output is None) == (address is None):
        raise InputError("give either --output FILE or --serve PORT")
    if fault_after is not None and not (fault and address):
        raise InputError("--fault-after needs both --fault and --serve")
    if fault_model is not None and not (fault and fault_model in models):
        raise InputError("--fault-model needs --fault, and must name one of the models given with --model")
    faulty_first = sorted(dict.fromkeys(models or [MODEL]), key=lambda name: name != fault_model)
    scenarios = ScenarioSet(
        faulty_first, Shape(trace=read_trace(trace) if trace else None, **shape), fault, interval_seconds, seconds
    )
    if output:
        _write(scenarios, output)
    else:
        host, port = parse_listen(address or "", "--serve")
        skipped = 0 if fault_after is None else max(0, scenarios.first.start - fault_after)
        run_until_stopped(lambda: _serve(scenarios, host, port, skipped, seconds), Telemetry())


def _write(scenarios: ScenarioSet, path: Path) -> None:
    truth_path = truth_path_of(path)
    for existing in (each for each in (path, truth_path) if each.exists()):
        raise InputError(f"{existing} exists: remove it, or choose another name")
    with closing(RecordingWriter(Destination(path), is_raw=True)) as writer:
        for second, targets, departed in scenarios.scrapes():
            time_ms = (START_SECONDS + second) * 1000
            lines = [encode_scrape(time_ms, t.name, t.labels, t.render() if t.render else _REFUSED) for t in targets]
            writer.write(lines + [encode_scrape(time_ms, t.name, t.labels, None) for t in departed], time_ms)
    truth_path.write_bytes(encode_truth(scenarios.truth()))
    print(
        f"Wrote {scenarios.first.seconds} simulated seconds to {path}, and the expected incidents to {truth_path}.",
        file=sys.stderr,
    )


async def _serve(scenarios: ScenarioSet, host: str, port: int, skipped_seconds: float, seconds: int | None) -> None:
    scenario, targets = scenarios.first, {target.name: target for target in scenarios.targets_at(skipped_seconds)}
    started = time.monotonic()

    def body_of(name: str) -> str | None:
        target = targets.get(name)
        return target.render() if target and target.render else None

    async with serve_bodies(body_of, host, port) as base_url:
        print("\n".join(f"{base_url}/{name}/metrics" for name in targets), flush=True)
        if scenario.fault:
            start, end = scenario.start - skipped_seconds, scenario.end - skipped_seconds
            model = scenario.world.shape.model
            print(
                f"{scenario.fault_name} lasts from second {start:.0f} to {end:.0f}, in the model {model}.",
                file=sys.stderr,
            )
        while (elapsed := time.monotonic() - started) < (seconds or float("inf")):
            targets = {target.name: target for target in scenarios.targets_at(skipped_seconds + elapsed)}
            await asyncio.sleep(0.2)
