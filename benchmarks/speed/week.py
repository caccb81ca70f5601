"""`inferwatch replay --report` of a week of many small groups, beside the last release."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from benchmarks.speed.fleets import DAY_SECONDS, repeating_fleet
from benchmarks.speed.release import RELEASE, THIS_TREE, programs
from benchmarks.speed.usage import Usage, usage_of_run
from streams.recordings import native
from streams.recordings.writer import Destination, RecordingWriter

_MODELS, _MODEL_PODS, _INTERVAL_SECONDS = 40, 2, 60
_WEEK_DAYS = 7
# The release replays only the start of the week, which takes it about as long as the week takes this tree.
_DAYS = {THIS_TREE: _WEEK_DAYS, RELEASE: 2}
_ROUNDS_PER_DAY = DAY_SECONDS // _INTERVAL_SECONDS


def record(path_by_days: dict[int, Path], models: int) -> None:
    """Writes native recordings of the first days of one simulated fleet."""
    writers = {days: RecordingWriter(Destination(path)) for days, path in path_by_days.items()}
    fleet = repeating_fleet([_MODEL_PODS] * models, _INTERVAL_SECONDS)
    for number, rounds in enumerate(islice(fleet, max(writers) * _ROUNDS_PER_DAY)):
        lines = [line for round_ in rounds for line in native.encode(native.Entry(round_))]
        for days, writer in writers.items():
            if number < days * _ROUNDS_PER_DAY:
                writer.write(lines, rounds[0].time_ms)
    for writer in writers.values():
        writer.close()


def replay_with_report(folder: Path, scale: float) -> Iterator[str]:
    """The two run at the same time, so that a machine's drift slows both alike."""
    models, commands = max(1, round(_MODELS * scale)), programs()
    paths = {days: folder / f"{days}-days.jsonl.zst" for days in _DAYS.values()}
    record(paths, models)

    def replay(name: str) -> Usage:
        path = paths[_DAYS[name]]
        return usage_of_run([*commands[name], "replay", str(path), "--report", str(path.with_suffix(".html"))])

    with ThreadPoolExecutor() as pool:
        used = dict(zip(_DAYS, pool.map(replay, _DAYS), strict=True))
    yield f"{models} models of {_MODEL_PODS} pods at {_INTERVAL_SECONDS} s, with a report.\n"
    yield "| Program | Days replayed | CPU µs per round | CPU-minutes for a week | Peak MB |\n|---|---|---|---|---|"
    minutes = {name: used[name].cpu_seconds / 60 * _WEEK_DAYS / days for name, days in _DAYS.items()}
    for name, days in _DAYS.items():
        micros = 1e6 * used[name].cpu_seconds / (days * _ROUNDS_PER_DAY * models)
        yield f"| {name} | {days} | {micros:.0f} | {minutes[name]:.1f} | {used[name].peak_megabytes:.0f} |"
    yield f"\nCPU for a week, as a ratio to the release's: {minutes[THIS_TREE] / minutes[RELEASE]:.2f}."
