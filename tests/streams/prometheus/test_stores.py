"""Other stores give the rounds that Prometheus gives. VictoriaMetrics is real, and the rest are stand-ins."""

import asyncio
from functools import partial

import pytest

from streams.errors import InputError
from streams.prometheus import selecting
from streams.prometheus.client import Client
from streams.prometheus.errors import QueryTooLargeError
from streams.prometheus.queries import Queries
from streams.prometheus.settings import PrometheusSettings
from tests.prometheus_server import Backfill, Prometheus
from tests.streams.prometheus.gateways import GOOGLE_PATH, gateway, google, openshift
from tests.streams.prometheus.reading import START, findings_of, history, in_order, polled
from tests.streams.prometheus.test_fleets import fill, working
from tests.victoria_server import VictoriaMetrics

CASES = (
    *("staggered", "down", "mixed", "blind", "leaves", "last", "outage", "twice", "pair", "ranks", "lost-rank"),
    *("sglang", "tgi", "llama", "gaudi", "revisions", "paces", "rules", "alias", "collector", "host", "odd", "around"),
)
# Their addresses are more than any one query may hold.
MANY_PODS = 300


@pytest.fixture(scope="module")
def backfill():
    fill(filled := Backfill())
    for pod in range(MANY_PODS):
        instance = f"chat-{pod}.{'headless-' * 6}service.llm.svc:8000"
        for second in range(0, 46, 15):
            target = {"case": "many", "job": f"many-{pod % 7}", "instance": instance, "namespace": "llm"}
            filled.scrape(START + second + 1, target, working(second) + "process_open_fds 9\n")
    return filled


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory, backfill):
    with Prometheus(tmp_path_factory.mktemp("prometheus"), backfill=backfill) as running:
        yield running


@pytest.fixture(scope="module")
def victoria(tmp_path_factory, backfill):
    with VictoriaMetrics(tmp_path_factory.mktemp("victoria")) as running:
        running.fill(backfill)
        yield running


def read(url, case, scope="", **options):
    return in_order(history(url, match=f'case="{case}"{scope}', **options))


@pytest.mark.parametrize("case", CASES)
def test_victoria_metrics(prometheus, victoria, case):
    assert read(victoria.url, case) == read(prometheus.url, case)


def test_victoria_metrics_cache_moves_no_departure(prometheus, victoria):
    for since in (0, 7, 7, 100):
        span = {"since": since, "until": 3000}
        assert read(victoria.url, "last", **span) == read(prometheus.url, "last", **span)


def test_victoria_metrics_names_a_bad_pattern(victoria):
    with pytest.raises(InputError, match=r"invalid regexp.*check --match"):
        history(victoria.url, match='limit=~"("')


def test_victoria_metrics_with_tight_limits(prometheus, backfill, tmp_path):
    with VictoriaMetrics(tmp_path, "-search.maxQueryLen=5000") as tight:
        tight.fill([each for each in backfill if each[1]["case"] == "staggered"])
        assert read(tight.url, "staggered") == read(prometheus.url, "staggered")
        with pytest.raises(InputError, match="too long for it; shorten --match"):
            history(tight.url, match=f'pod="{"x" * 5000}"')


@pytest.mark.parametrize("case", ["down", "last", "pair", "around"])
def test_google(prometheus, case):
    with gateway(prometheus.port, google) as url:
        assert read(url + GOOGLE_PATH, case) == read(prometheus.url, case)


def test_google_is_asked_only_for_names_that_it_has(prometheus, backfill):
    with gateway(prometheus.port, google, seen := []) as url:
        read(url + GOOGLE_PATH, "down", until=30)
    exact = [form["query"].split('"')[1] for _, _, form in seen if '{__name__="' in form.get("query", "")]
    assert {"up", "vllm:num_requests_running"} <= set(exact) <= {name for name, _, _ in backfill}


def test_a_name_that_is_new_to_google_is_found(prometheus, monkeypatch):
    monkeypatch.setattr(selecting, "_NAMES_KEPT_SECONDS", 0)
    is_empty = True

    def refuse(request, form):
        return (200, '{"status":"success"}') if is_empty and "/label/" in request.path else google(request, form)

    with gateway(prometheus.port, refuse) as url:
        queries = Queries(Client(PrometheusSettings(url=url + GOOGLE_PATH)), 'case="down"', ())
        assert not queries.chunk(START * 1000, (START + 30) * 1000, ()).series
        is_empty = False
        assert queries.chunk(START * 1000, (START + 30) * 1000, ()).series


def test_the_answers_to_one_selection_are_bounded_together(prometheus, monkeypatch):
    monkeypatch.setattr(selecting, "MAX_ANSWER_BYTES", 1000)
    with gateway(prometheus.port, google) as url, pytest.raises(QueryTooLargeError):
        Queries(Client(PrometheusSettings(url=url + GOOGLE_PATH)), "", ()).chunk(START * 1000, (START + 30) * 1000, ())


@pytest.mark.parametrize(("parameters", "scope"), [("?namespace=llm", ""), ("", ', namespace = "llm"')])
@pytest.mark.parametrize("case", ["down", "last", "pair"])
def test_openshift(prometheus, case, parameters, scope):
    with gateway(prometheus.port, openshift, seen := []) as url:
        assert read(url + parameters, case, scope) == read(prometheus.url, case)
    assert {method for method, _, _ in seen[2:]} == {"GET"}
    assert seen[-1][2]["dedup"] == "false"


def test_a_proxy_with_a_lower_limit_on_urls(prometheus):
    with gateway(prometheus.port, partial(openshift, max_url_bytes=2048)) as url:
        assert read(f"{url}?namespace=llm", "down", until=60) == read(prometheus.url, "down", until=60)


@pytest.mark.parametrize(
    ("match", "message"),
    [
        ("", "needs --match 'namespace="),
        ('exported_namespace="llm",namespace=~"llm|b"', "needs --match 'namespace="),
        ('namespace="theirs"', r"HTTP 403; check \[prometheus.auth\]"),
    ],
)
def test_openshift_without_ones_own_project(prometheus, match, message):
    with gateway(prometheus.port, openshift) as url, pytest.raises(InputError, match=message):
        history(url, match=match)


def test_a_large_fleet_fits_every_stores_queries(prometheus, victoria):
    expected = read(prometheus.url, "many", until=45)
    assert [(pod.open_files, pod.engines[0].running) for pod in expected[-1].pods] == [(9, 4)] * MANY_PODS
    assert read(victoria.url, "many", until=45) == expected
    with gateway(prometheus.port, openshift) as url:
        assert read(f"{url}?namespace=llm", "many", until=45) == expected


@pytest.mark.parametrize(("refuse", "path"), [(google, GOOGLE_PATH), (openshift, "")])
def test_polling_through_a_stand_in(prometheus, refuse, path):
    def in_the_past(request, form):
        if form.get("query") == "time()":
            form["time"] = START + next(clock, 500)
        return refuse(request, form)

    def is_enough(rounds):
        return rounds[-1].time_ms >= (START + 450) * 1000

    clock = iter([150] * 4)
    with gateway(prometheus.port, in_the_past) as url:
        rounds = asyncio.run(polled(url + path, is_enough, match='case="leaves",namespace="llm"'))
    assert findings_of(rounds) == [("engine_stall", "goes", None), ("engine_stall", "goes", "removed")]
