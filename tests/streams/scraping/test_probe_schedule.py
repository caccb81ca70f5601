from itertools import pairwise

import pytest
from yarl import URL

from detectors.samples import MAX_PROBES_PER_POD, EngineSample, GroupKey, PodSample, PodState
from detectors.settings import ModelSettings, Settings
from streams.scraping.probe_routes import routes_to
from streams.scraping.probe_schedule import FLEET_BURST, FLEET_PER_SECOND
from streams.scraping.targets import Listing, Target, TargetAuth
from tests.probed import Rank, Vllm, probed_rounds, vllm
from tests.scenes import CHAT, cycle, during, ramp

HUNG = {"running": 8, "alive": False}
GROWING = ramp(20, 9999, 0.4)


@pytest.mark.parametrize(
    "values",
    [
        pytest.param({}, id="idle"),
        pytest.param({"clients": cycle(0, 2, 1, 3, 0)}, id="idle, with connections that come and go"),
        pytest.param({"clients": during(50, 999, 30, 0)}, id="a pool that opens at once"),
        pytest.param({"running": 8, "waiting": 90, "requests_per_second": 2, "clients": GROWING}, id="overloaded"),
        pytest.param({"running": 1, "cache": lambda second: second / 1000}, id="a long prefill"),
        pytest.param({"waiting": 4, "deferred": 4}, id="deferred"),
        pytest.param(HUNG | {"awake": False, "clients": GROWING}, id="asleep"),
        pytest.param({"awake": False, "clients": GROWING}, id="asleep and idle"),
        pytest.param(HUNG | {"listing": Listing(terminating=True)}, id="terminating"),
        pytest.param(HUNG | {"listing": Listing(PodState("a", ready=False))}, id="never ready"),
    ],
)
def test_never_probed(values):
    probed_rounds(server := vllm(**values), seconds=200)
    assert server.probed == []


def test_not_for_a_model_whose_rule_is_off():
    settings = Settings(models={"chat": ModelSettings({"engine_stall": {"enabled": False}})})
    probed_rounds(server := vllm(**HUNG), seconds=100, settings=settings)
    assert server.probed == []


@pytest.mark.parametrize(
    ("values", "pauses"),
    [
        ({"clients": GROWING}, [30, 60, 120, 240, 300, 300]),
        (HUNG, [30, 30, 30, 30, 30, 60, 120, 240, 300]),
        (HUNG | {"refuses": True}, [60, 120, 240, 300, 300]),
    ],
)
def test_the_pause_grows_while_the_result_stays_the_same(values, pauses):
    probed_rounds(server := vllm(**values), seconds=1120)
    assert [after[0] - before[0] for before, after in pairwise(server.probed)] == pauses


def test_a_hung_fleet_is_probed_at_a_bounded_rate_and_each_pod_in_turn():
    probed_rounds(*(servers := [vllm(**HUNG) for _ in range(100)]), seconds=120)
    times = sorted(second for server in servers for second, _ in server.probed)
    assert all(number <= FLEET_BURST + FLEET_PER_SECOND * (t - times[0]) for number, t in enumerate(times, 1))
    assert all(server.probed for server in servers)


def test_the_ranks_of_a_wide_pod_take_turns():
    probed_rounds(server := Vllm([Rank(**HUNG) for _ in range(12)]), seconds=50)
    assert len(server.probed) == 2 * MAX_PROBES_PER_POD
    assert len({engine for _, engine in server.probed}) == 12


def routes(dialect="vllm", engines=("0",), url="http://pod:8000/metrics", group=CHAT, **target):
    sample = PodSample("a", [EngineSample(name) for name in engines], dialect=dialect)
    found = routes_to(Target("a", URL(url), {}, TargetAuth(), **target), group, sample, engines[-1])
    return [(str(each.url).removeprefix("http://pod:8000"), *each.headers.values()) for each in found]


def test_routes():
    assert routes() == [("/v1/completions",), ("/v1/embeddings",), ("/health_generate?timeout_s=30",)]
    assert routes(engines=("3",)) == routes(url="http://pod:8000/v1/metrics") == routes()
    assert routes(engines=("4", "5")) == [("/v1/completions", "1"), ("/v1/embeddings", "1")]
    assert routes(engines=("0", "1"), more_ports=(8001,))[0] == ("http://pod:8001/v1/completions",)
    assert routes("tgi", url="http://pod:8000/a/metrics/") == [("/a/generate",)]
    assert routes("llama.cpp") == routes()[:2]
    assert routes("sglang", ("0", "2")) == [("/v1/completions", "2"), ("/v1/embeddings", "2")]
    assert routes("sglang", group=GroupKey("chat", role="decode")) == [("/health_generate",)]


def test_no_route_where_the_engine_cannot_be_told():
    assert routes(url="http://pod:8000/pod-a") == routes(engines=("a/0", "b/0")) == routes(more_ports=(8001,)) == []
