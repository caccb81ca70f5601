"""What a state folder's history takes over weeks of pod churn, and how long a review of it takes."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import orjson

from benchmarks.speed.fleets import DAY_SECONDS, repeating_fleet
from benchmarks.speed.usage import memory_megabytes, usage_of_run
from detectors.fleet import Fleet
from detectors.samples import Departure, GroupKey, Problem, Round
from detectors.scales import DAY_MS, HOUR_MS
from detectors.settings import Settings
from inferwatch.history.store import History
from streams.judging import encode_finding
from streams.notify.notice import Notice

_PODS, _INTERVAL_SECONDS, _DAYS, _MODELS = 20, 60, 42, 40
_ROUNDS_PER_HOUR, _DOWN_ROUNDS = 3600 // _INTERVAL_SECONDS, 10


def _churning() -> Iterator[Round]:
    """In each hour one pod is down for ten minutes, and is then replaced by a pod of another name."""
    names = [f"pod-{slot}" for slot in range(_PODS)]
    for number, (round_,) in enumerate(repeating_fleet([_PODS], _INTERVAL_SECONDS)):
        hour, step = divmod(number, _ROUNDS_PER_HOUR)
        slot, departed = hour % _PODS, []
        if step == _DOWN_ROUNDS:
            departed, names[slot] = [Departure(names[slot])], f"pod-{slot}-{hour}"
        pods = [replace(pod, pod=name) for pod, name in zip(round_.pods, names, strict=True)]
        if step < _DOWN_ROUNDS:
            pods[slot] = replace(pods[slot], engines=[], problem=Problem("refused", "connection refused"))
        yield replace(round_, pods=pods, departed=departed)


def over_weeks(folder: Path) -> Iterator[str]:
    fleet, rounds, last_ms = Fleet(Settings()), _churning(), 0
    yield "| Simulated day | Resident MB | history.sqlite MB | evidence.sqlite MB | Folder MB |\n|---|---|---|---|---|"
    with closing(History(folder)) as history:
        for day in range(1, _DAYS + 1):
            for round_ in islice(rounds, DAY_SECONDS // _INTERVAL_SECONDS):
                outcome, last_ms = fleet.on_round(round_), round_.time_ms
                history.add_hours(outcome.hours)
                for finding in outcome.findings:
                    history.add_event(Notice(encode_finding(finding), 0))
                history.follow(fleet)
                history.add_round(round_)
            if day % 7 == 0:
                sizes = {each.name: each.stat().st_size / 1e6 for each in folder.iterdir()}
                figures = memory_megabytes(os.getpid(), False), sizes["history.sqlite"], sizes["evidence.sqlite"]
                yield f"| {day} | {' | '.join(f'{each:.0f}' for each in (*figures, sum(sizes.values())))} |"
        (copies := folder / "copies").mkdir()
        _copy_to_models(history, copies, last_ms)
    yield f"\nA review of a week of {_MODELS} models, each with these hours and a fault or more a day:\n"
    yield "| Output | Seconds | CPU seconds |\n|---|---|---|"
    span = "--since", str((last_ms - 7 * DAY_MS) // 1000), "--until", str(last_ms // 1000)
    for output in ([], ["--json"], ["--report", str(folder / "review.html")]):
        began_at = time.monotonic()
        used = usage_of_run([sys.executable, "-m", "inferwatch", "review", "--state", str(copies), *span, *output])
        yield f"| {next(iter(output), 'text')} | {time.monotonic() - began_at:.1f} | {used.cpu_seconds:.1f} |"


def _copy_to_models(history: History, folder: Path, last_ms: int) -> None:
    """Every model gets all the hours, and the incidents that began in one hour of each day."""
    hours, notices = history.hours(0, last_ms), history.events(0, last_ms)
    with closing(History(folder)) as copies:
        for number in range(_MODELS):
            copies.add_hours(replace(hour, group=GroupKey(f"model-{number}")) for hour in hours)
            for notice in notices:
                if notice.data.since.timestamp() * 1000 // HOUR_MS % 24 == number % 24:
                    event = orjson.loads(notice.encoded)
                    event["data"]["group"]["model"] = f"model-{number}"
                    event["data"] |= {name: f"{event['data'][name]}-{number}" for name in ("incident_id", "fault_id")}
                    copies.add_event(Notice(orjson.dumps(event), 0))
