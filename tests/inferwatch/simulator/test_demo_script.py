"""The script that `demo --console` repeats for ever."""

from dataclasses import replace

import pytest

from detectors.fleet import Fleet
from detectors.samples import GroupKey, Round
from inferwatch.config import load_config
from inferwatch.simulator.demo_script import HEAD_START_SECONDS, create_script
from inferwatch.simulator.exporter import sample_of
from tests.scenes import SCRAPER, START_MS


@pytest.mark.slow
def test_some_incident_is_always_open_and_each_closes_within_its_cycle():
    (deployments, steps), fleet = create_script(is_endless=True), Fleet(load_config(None).rules)
    step, opened_at, rules = next(steps), {}, []
    for sequence, seconds in enumerate(range(0, 3600, 5)):
        for each in deployments:
            each.run_until(seconds)
            pods = [replace(sample_of(pod), pod=pod.name) for pod in each.pods]
            round_ = Round(GroupKey(each.model), START_MS + seconds * 1000, 5000, SCRAPER, sequence, pods)
            for data in (finding.to_event()["data"] for finding in fleet.on_round(round_).findings):
                if data["status"] == "firing":
                    opened_at[data["incident_id"]] = seconds
                    rules.append(data["rule"])
                elif data["status"] == "resolved":
                    del opened_at[data["incident_id"]]
        if step.at_seconds == seconds:
            step.act()
            step = next(steps)
        assert opened_at or seconds < HEAD_START_SECONDS, seconds
        assert all(seconds - at < 900 for at in opened_at.values()), seconds
    assert [rules.count(each) for each in ("engine_stall", "replica_imbalance", "queue_growth")] == [3, 3, 3]
