"""A group's limit, and the warning before it is reached."""

import json
import math
import re

import pytest

from detectors.figures import figures_of
from detectors.fleet import Fleet
from detectors.rules import saturation_forecast
from detectors.settings import Settings
from streams.telemetry import Telemetry
from tests.detectors.cases import by_period, counting, noisy, only, table, then
from tests.scenes import REFUSED, START_MS, at, during, fired, judge, pod, ramp, rounds_of, story
from tests.topics import rounds_in
from tests.truth import DATA, recording_of

BUSY = by_period(28, 28, 32, 32)
CHAT_LABELS = {"group": "chat", "model": "chat", "namespace": "", "role": "", "cluster": ""}


def capacity_in(fleet):
    [group] = fleet.groups.values()
    return figures_of(group, fleet.settings).capacity


def real(name, until_seconds, cap=None):
    rounds = list(rounds_in(recording_of(name)))
    fleet = Fleet(only("queue_growth", max_num_seqs=cap))
    judge([each for each in rounds if each.time_ms <= rounds[0].time_ms + until_seconds * 1000], fleet=fleet)
    return capacity_in(fleet)


def server(running=20, cache=None, **values):
    """A request runs for 5 s and takes a fiftieth of the cache, so it serves about 9.6 a second."""
    return pod(running=running, cache=cache or (lambda second: at(running, second) / 50), gap_seconds=1 / 30, **values)


def after(seconds, *pods, settings=None):
    fleet = Fleet(settings or Settings())
    return judge(rounds_of(pods, seconds, 15), fleet=fleet), fleet


@pytest.mark.parametrize(("name", "cap"), [("ramp-cap-a", 16), ("ramp-kv-a", None)])
def test_the_limit_of_a_real_server_at_four_fifths_of_it(name, cap):
    rise, crossing, *_ = json.loads((DATA / "ahead" / f"{name}.truth.json").read_text())["events"]
    true = crossing["capacity_req_s"]
    share = (0.8 * true - rise["from_rate"]) / (rise["to_rate"] - rise["from_rate"])
    found = real(f"ahead/{name}", rise["from_s"] + share * (rise["to_s"] - rise["from_s"]), cap)
    assert found.limit.estimate == pytest.approx(true, rel=0.1)
    assert found.limit.low < true < found.limit.high
    assert (found.bound_by, found.requests_per_second) == (rise["cause"], pytest.approx(0.8 * true, rel=0.15))


@table(
    ("name", "served", "bound"),
    {
        "the cap": ("queue-cap-a", 1.2, "concurrency_cap"),
        "the cache": ("queue-kv-a", 1.4, "kv_cache"),
        "prompts 20 times as long": ("queue-prefill", 0.35, "prefill"),
    },
)
def test_saturation_that_has_been_seen_gives_the_limit(name, served, bound):
    found = real(f"recordings/{name}", 340)
    assert (found.limit.estimate, found.bound_by) == (pytest.approx(served, rel=0.08), bound)


@pytest.mark.parametrize(("inputs", "waiting", "is_full"), [(6, 8, False), (6, 100, True), (1, 8, True)])
def test_the_queue_that_one_call_makes_does_not_show_the_limit(inputs, waiting, is_full):
    fleet, rates = Fleet(Settings()), {"finished": 8, "http_requests": 8 / inputs}
    judge(counting(rounds_of([server(waiting=waiting)], 600, 30), **rates), fleet=fleet)
    [group] = fleet.groups.values()
    assert (group.facts.baselines.service.saturation is not None) == is_full


def test_an_unknown_cap_far_below_what_the_cache_allows_gives_no_limit():
    found = real("ahead/ramp-cap-a", 310)
    assert (found.limit, found.replicas_needed, "max_num_seqs" in found.basis) == (None, None, True)


@pytest.mark.parametrize(("name", "second"), [("retry-storm-a", 300), ("api-server-bound", 1700)])
def test_an_engine_whose_work_is_wasted_or_held_back_shows_no_room(name, second):
    assert real(f"field/{name}", second).limit is None


def test_other_prompts_are_unknown_until_they_have_been_learned():
    def limit_after(seconds):
        return capacity_in(after(seconds, server(BUSY, prompt_ratio=then(2, 40)))[1])

    assert limit_after(890).limit.estimate == pytest.approx(9.6, rel=0.05)
    assert re.search(r"prompts .* \d{4} tokens.* 120 tokens", limit_after(950).basis)
    assert limit_after(950).limit is None
    assert limit_after(2400).limit is not None


def test_the_limit_is_of_the_pods_that_serve_and_the_replicas_follow_the_utilization():
    def room(third, utilization):
        settings = Settings({"saturation_forecast": saturation_forecast.Settings(utilization=utilization)})
        return capacity_in(after(700, server(BUSY), server(BUSY), third, settings=settings)[1])

    whole, short = room(server(BUSY), 0.8), room(server(BUSY, problem=then(None, REFUSED, 690)), 0.5)
    assert (whole.replicas, whole.replicas_needed, whole.requests_per_second) == (3, 3, 18)
    assert (short.replicas, short.replicas_needed, short.requests_per_second) == (2, 4, 18)
    assert short.limit.estimate == pytest.approx(whole.limit.estimate * 2 / 3, rel=0.01)


def test_a_cap_that_the_pod_states_binds():
    found = capacity_in(after(600, server(8, cap=16))[1])
    assert (found.limit.estimate, found.bound_by) == (pytest.approx(2.8, rel=0.15), "concurrency_cap")


def test_our_metrics_give_the_status_and_only_the_size_once_it_is_stale():
    _, fleet = after(600, server(BUSY))
    telemetry = Telemetry()

    def value(name, **labels):
        telemetry.show_groups(fleet.groups.values(), fleet.settings)
        return telemetry.registry.get_sample_value(f"inferwatch_{name}", CHAT_LABELS | labels)

    assert value("group_limit_requests_per_second", bound="estimate") == capacity_in(fleet).limit.estimate
    assert (value("group_replicas_needed"), value("group_seconds_to_saturation")) == (1, None)
    for second in range(600, 700, 5):
        fleet.on_tick(START_MS + second * 1000)
    assert (value("group_replicas_needed"), value("group_limit_requests_per_second", bound="estimate")) == (1, None)


def rising(second):
    return 20 + max(0, second - 300) / 30


@table(
    ("values", "is_warned"),
    {
        "a rise": ({"running": lambda second: min(rising(second), 46)}, True),
        "a noisy rise": ({"running": noisy(lambda second: min(rising(second), 45), 0.04, 1)}, True),
        "a rise that ends well below": ({"running": lambda second: min(rising(second), 35)}, False),
        "a step": ({"running": noisy(then(20, 43, 610), 0.03, 1)}, False),
        "a burst": ({"running": during(610, 700, 47, 20)}, False),
        "a leak": ({"cache": lambda second: 0.4 + second / 3000}, False),
        "a cycle": ({"running": lambda second: 27 - 10 * math.cos(second / 380)}, False),
    },
)
def test_what_is_warned_of(values, is_warned):
    findings, _ = after(1500, server(**values), server(**values), settings=only("saturation_forecast"))
    assert fired(findings) == [("saturation_forecast", "kv_cache")] * is_warned


def test_the_warning_says_when_and_how_many_and_ends_with_more_pods():
    load = then(rising, lambda second: rising(second) / 2, 960)
    findings, _ = after(1500, server(load), server(load, present=lambda second: second >= 960))
    said = findings[0].diagnosis
    assert said.evidence["replicas_to_add"] == 1
    assert said.evidence["seconds_to_saturation"] == pytest.approx(
        1140 - (findings[0].time_ms - START_MS) / 1000, abs=45
    )
    assert story(findings) == ["saturation_forecast firing kv_cache warning", "saturation_forecast recovered"]


def test_the_warning_gives_way_to_the_queue():
    findings, fleet = after(1400, server(lambda second: min(rising(second), 47), waiting=ramp(1110, 1400, 1)))
    assert [each for each in story(findings) if "forecast" in each][1:] == ["saturation_forecast superseded"]
    assert capacity_in(fleet).seconds_to_saturation == 0
