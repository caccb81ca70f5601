"""When each fault's incident opens, changes and ends (behaviour.yaml), and what a reader is told (wording.yaml).

They are two files so that rewording cannot hide a change of verdict. After a deliberate change, run
`python -m tests.detectors.test_wording behaviour` or `... wording`, and read the diff.
"""

import random
import sys
from copy import deepcopy
from functools import cache
from pathlib import Path

import pytest
import yaml

from detectors.fleet import Fleet
from detectors.settings import Settings
from tests.detectors.cases import told
from tests.detectors.faults import FAULTS, with_objectives_of
from tests.detectors.test_laws import every_fault, restored, rounds_for
from tests.scenes import Pod, judge, second_of, story


@cache
def expected(aspect):
    return yaml.load(file_of(aspect).read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def file_of(aspect):
    return Path(__file__).with_name(f"{aspect}.yaml")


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


def behaviour_of(finding):
    said, action = finding.diagnosis, finding.action
    parts = [f"{story([finding])[0]} at {second_of(finding):.10g} s, since {told(finding)[0]:.10g} s"]
    if not finding.resolution:
        parts += [f"{said.confidence} confidence", said.bottleneck and f"limited by {said.bottleneck}"]
        parts += [action and f"{action.kind} is {'safe' if action.safe else 'not safe'}"]
    return ", ".join(filter(None, parts))


def wording_of(finding):
    _, summary, numbers = told(finding)
    return summary if finding.resolution else {"summary": summary, "evidence": numbers}


ASPECTS = {"behaviour": behaviour_of, "wording": wording_of}


def findings_of(fault, way):
    with with_objectives_of(fault):
        return WAYS[way](fault)


@every_fault
@pytest.mark.parametrize("way", [pytest.param(way, marks=() if way == "exactly" else pytest.mark.slow) for way in WAYS])
def test_what_a_fault_does_and_tells(fault, way):
    findings = findings_of(fault, way)
    for aspect, describe in ASPECTS.items():
        assert list(map(describe, findings)) == expected(aspect)["/".join(fault)][way], f"{aspect}.yaml differs"


if __name__ == "__main__":
    describe = ASPECTS[sys.argv[1]]
    found = {
        "/".join(fault): {way: list(map(describe, findings_of(fault, way))) for way in WAYS} for fault in sorted(FAULTS)
    }
    style = False if describe is behaviour_of else None
    file_of(sys.argv[1]).write_text(yaml.safe_dump(found, default_flow_style=style, sort_keys=False, width=200))
