"""When each fault's incident opens, changes and ends, and what a reader is told.

After a deliberate change, run `python -m tests.detectors.test_wording` and read the diff.
"""

import random
from copy import deepcopy
from pathlib import Path

import pytest
import yaml

from detectors.fleet import Fleet
from detectors.settings import Settings
from tests.detectors.cases import told
from tests.detectors.faults import FAULTS, with_objectives_of
from tests.detectors.test_laws import every_fault, restored, rounds_for
from tests.scenes import Pod, judge, second_of, story

FILE = Path(__file__).with_name("wording.yaml")
EXPECTED = yaml.load(FILE.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def unevenly(fault):
    """As a real scraper sees it: never on the second, with gauges that move, and by a worker that is restarted."""
    rounds, chance = rounds_for(fault, 15), random.Random(1)
    for round_ in rounds:
        round_.time_ms += chance.randrange(900)
        for engine in (engine for pod in round_.pods for engine in pod.engines):
            engine.waiting += chance.randrange(3) if engine.waiting > 5 else 0
            # A hang freezes every gauge.
            if fault[0] != "engine_stall":
                engine.running += chance.randrange(2) if engine.running > 5 else 0
                engine.kv_usage = round(engine.kv_usage * chance.uniform(0.98, 1), 4)
    fleet, findings = Fleet(Settings()), []
    for start in range(0, len(rounds), 11):
        findings += judge(rounds[start : start + 11], fleet=fleet)
        fleet = restored(fleet)
    return findings


def sparsely(fault):
    """From a server that exports little."""
    rounds = rounds_for(fault, 15)
    for pod in (pod for round_ in rounds for pod in round_.pods):
        pod.open_files = pod.http_requests = pod.cpu_seconds = None
        for engine in pod.engines:
            engine.steps = engine.kv_usage = engine.deferred = engine.preemptions = engine.finished = None
    return judge(rounds)


def widely(fault):
    """On twice the pods with twice the engines, at an interval that makes a period 40 s."""
    parts = FAULTS[fault].parts()
    parts += [deepcopy(part) for part in parts if isinstance(part, Pod)]
    for pod in (part for part in parts if isinstance(part, Pod)):
        pod.engines += deepcopy(pod.engines)
    rounds = rounds_for(fault, 20, parts)
    for router in (router for round_ in rounds for router in round_.routers):
        router.ready_endpoints *= 2
    return judge(rounds)


WAYS = {"exactly": lambda fault: judge(rounds_for(fault)), "unevenly": unevenly, "sparsely": sparsely, "widely": widely}


def wording_of(fault, way):
    with with_objectives_of(fault):
        findings, events = WAYS[way](fault), []
    for finding, words in zip(findings, story(findings), strict=True):
        since, summary, numbers = told(finding)
        when = (
            f"{words} at {second_of(finding):.10g} s, since {since:.10g} s, {finding.diagnosis.confidence} confidence"
        )
        events.append({"event": when, "summary": summary} | ({} if finding.resolution else {"evidence": numbers}))
    return events


@every_fault
@pytest.mark.parametrize("way", [pytest.param(way, marks=() if way == "exactly" else pytest.mark.slow) for way in WAYS])
def test_what_a_fault_tells(fault, way):
    assert wording_of(fault, way) == EXPECTED.get("/".join(fault), {}).get(way), __doc__


if __name__ == "__main__":
    wording = {"/".join(fault): {way: wording_of(fault, way) for way in WAYS} for fault in sorted(FAULTS)}
    FILE.write_text(yaml.safe_dump(wording, default_flow_style=None, sort_keys=False, width=200))
