"""`watch --state` as its users run it."""

import json
import signal
import time

import pytest

from tests.broker import free_port
from tests.processes import eventually, metric, run
from tests.servers import serving, vllm_body
from tests.streams.notify.stand_ins import stand_in, write_config


def events_of(*watches):
    return [json.loads(line)["data"] for watch in watches for line in watch.output.splitlines()]


def start(processes, *arguments):
    """Returns once it has judged some rounds."""
    port = free_port()
    watch = processes.start("watch", "--json", "--listen", port, *arguments)
    eventually(lambda: metric(port, "inferwatch_rounds_total") >= 5 or watch.popen.poll() is not None, "rounds")
    assert watch.popen.poll() is None, watch.log
    return watch


def working(model="chat"):
    return vllm_body(4, tokens=round(time.monotonic() * 100), model=model)


@pytest.mark.slow
def test_one_page_outlasts_every_kind_of_restart(processes, tmp_path):
    bodies = {"hung": lambda: vllm_body(4, tokens=7), "down": lambda: None, "well": working}
    pod, state = "hung", tmp_path / "state"
    with serving(lambda _: bodies[pod]()) as address, stand_in("pagerduty") as pager:
        rules = "[rules.engine_stall]\nwarning_seconds = 1\ncritical_seconds = 2\n"
        config = write_config(tmp_path / "config.toml", rules, pager=pager.table())
        arguments = address, "--state", state, "--interval", 0.5, "--config", config
        watch = start(processes, *arguments)
        pager.wait_for(1)
        assert watch.stop() == 0

        start(processes, *arguments).stop(signal.SIGKILL)

        pod = "down"
        start(processes, *arguments).stop(signal.SIGKILL)

        pod = "hung"
        for file in state.glob("*.a"):
            file.write_bytes(file.read_bytes()[:-5])
        watch = start(processes, *arguments)
        assert "detectors.a is damaged" in watch.log
        assert len(pager.taken) == 1

        pod = "well"
        pager.wait_for(2)
        assert watch.stop() == start(processes, *arguments).stop() == 0
    key = pager.actions[0].split()[1]
    assert pager.actions == [f"trigger {key}", f"resolve {key}"]
    events = events_of(*processes.started)
    assert [(each["incident_id"], each["sequence"]) for each in events] == [
        (events[0]["incident_id"], number) for number in range(len(events))
    ]


@pytest.mark.slow
def test_twenty_models_that_lose_the_network_are_one_page(processes, tmp_path):
    is_cut = False
    with (
        serving(lambda request: None if is_cut else working(request.path.split("/")[1])) as address,
        stand_in("pagerduty") as pager,
    ):
        urls = [f"{address}/model-{model}/{number}" for model in range(20) for number in range(3)]
        config = write_config(tmp_path / "config.toml", "[rules.target_down]\ndown_seconds = 6\n", pager=pager.table())
        arguments = *urls, "--state", tmp_path / "state", "--interval", 2, "--config", config
        watch = start(processes, *arguments)
        is_cut = True
        pager.wait_for(1)
        eventually(lambda: len(events_of(watch)) == 20, "every model's incident")
        assert watch.stop() == 0
        watch = start(processes, *arguments)
        is_cut = False
        eventually(lambda: len(events_of(watch)) == 20 and "resolve" in pager.actions[-1], "the end")
        assert watch.stop() == 0
    key = pager.actions[0].split()[1]
    assert pager.actions == [f"trigger {key}", f"resolve {key}"]
    assert "scraper reaches none of its 60 targets" in json.loads(pager.taken[0])["payload"]["summary"]


def test_a_second_watch_is_refused_the_folder(processes, tmp_path):
    with serving(lambda _: working()) as address:
        start(processes, address, "--state", tmp_path / "state", "--interval", 0.2)
        second = run("watch", address, "--state", tmp_path / "state")
    assert (second.returncode, "another watch is using it" in second.stderr) == (2, True)
