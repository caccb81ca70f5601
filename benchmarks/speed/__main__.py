import argparse
import os
import platform
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.speed import (
    console,
    detection,
    gpus,
    history,
    interfaces,
    live,
    offline,
    own_detectors,
    topic_history,
    week,
    worker,
)

# These take a share of their usual size too.
SCALED_PARTS: dict[str, Callable[[Path, float], Iterator[str]]] = {
    "cost": live.cost_beside_prometheus,
    "gpus": gpus.cost_of_exporters,
    "worker": worker.beside_release,
    "week": week.replay_with_report,
}
OTHER_PARTS: dict[str, Callable[[Path], Iterator[str]]] = {
    "scale": live.cost_at_scale,
    "latency": live.latency,
    "console": console.with_viewers,
    "interfaces": interfaces.commands_and_routes,
    "topics": topic_history.reading,
    "replay": offline.replay_speed,
    "churn": offline.churn,
    "history": history.over_weeks,
    "detection": detection.beside_promql,
    "detectors": own_detectors.cost,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument("--only", default=",".join([*SCALED_PARTS, *OTHER_PARTS]), help="default: %(default)s")
    scaled = ", ".join(SCALED_PARTS)
    parser.add_argument("--scale", type=float, default=1.0, help=f"multiplies the fleets of {scaled}, for a trial run")
    options = parser.parse_args()
    names = options.only.split(",")
    if unknown := set(names) - {*SCALED_PARTS, *OTHER_PARTS}:
        parser.error(f"there is no part {min(unknown)}")
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    print(f"{cores} cores of {processor[1] if processor else platform.machine()}, Python {platform.python_version()}")
    for name in names:
        print(f"\n## {name}\n", flush=True)
        with tempfile.TemporaryDirectory(prefix="inferwatch-bench-") as folder:
            path = Path(folder)
            for line in SCALED_PARTS[name](path, options.scale) if name in SCALED_PARTS else OTHER_PARTS[name](path):
                print(line, flush=True)


main()
