"""Credentials, and servers that answer badly."""

import asyncio
import gzip
import json
import socket
import ssl
from urllib.parse import parse_qs

import pytest
from pydantic import SecretStr, ValidationError

from streams.errors import InputError
from streams.prometheus import history as history_module
from streams.prometheus.client import MAX_ANSWER_BYTES, Client
from streams.prometheus.errors import QueryTooLargeError, UnavailableError
from streams.prometheus.settings import PrometheusSettings, base_url
from streams.scraping.targets import TargetAuth
from tests.certificates import create_certificates
from tests.servers import Handler, serving
from tests.streams.prometheus.reading import history


def success(result):
    return json.dumps({"status": "success", "data": {"result": result}})


NOW = success([1, "1"])


@pytest.fixture(autouse=True)
def _servers_take_forms(monkeypatch):
    def post(request):
        request.form = request.rfile.read(int(request.headers["Content-Length"])).decode()
        request.do_GET()

    monkeypatch.setattr(Handler, "do_POST", post, raising=False)


def client(url, **settings):
    return Client(PrometheusSettings(url=url, **settings))


@pytest.mark.parametrize("match", ["namespace=llm", 'a="b" c="d"', 'a="b"} or up{c="d"', 'up{a="b"}', 'a="b'])
def test_a_malformed_match_is_refused(match):
    with pytest.raises(ValidationError, match="label matchers like"):
        PrometheusSettings(match=match)


@pytest.mark.parametrize("tail", ["", "/", "/api/v1", "/api/v1/query", "/graph", "/vmui/"])
def test_a_pasted_url_is_cut_to_its_base(tail):
    assert str(base_url(f"mimir:8080/prometheus{tail}")) == "http://mimir:8080/prometheus"


def test_token_tenant_and_query_go_over_tls(tmp_path):
    files, seen = create_certificates(tmp_path), []
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=files.ca)
    tls.load_cert_chain(files.server)
    tls.verify_mode = ssl.CERT_REQUIRED

    def answer(request):
        seen.append((request.path, request.headers["Authorization"], request.headers["X-Scope-OrgID"]))
        return NOW

    auth = TargetAuth(bearer_token=SecretStr("t0ken"), ca_file=files.ca, cert_file=files.client)
    with serving(answer, tls) as address:
        assert client(f"https://{address}/p?namespace=llm", auth=auth, tenant="team").now_ms() == 1000
        with pytest.raises(InputError, match=r"certificate.*was refused"):
            client(f"https://{address}").now_ms()
    assert seen == [("/p/api/v1/query?namespace=llm", "Bearer t0ken", "team")]


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (401, "bad: hunter2", r"HTTP 401; check \[prometheus.auth\]"),
        (404, "", "check the URL's path"),
        (302, "", "a redirect"),
        (502, "<p>hunter2</p>", "HTTP 502"),
        (200, "<html>", "does not answer as the query API does"),
        (200, success([{"metric": 3}]), "does not answer as the query API does"),
    ],
)
def test_a_refusal_names_its_cause_and_no_secret(status, body, message):
    seen = []

    def answer(request):
        seen.append(request.headers["Authorization"])
        request.reply(status, body)

    with serving(answer) as address, pytest.raises(InputError, match=message) as caught:
        history(f"http://me:hunter2@{address}?key=hunter2")
    assert "hunter2" not in str(caught.value)
    assert seen == ["Basic bWU6aHVudGVyMg=="]


def test_an_answer_is_bounded_once_unpacked():
    packed = gzip.compress(b" " * (MAX_ANSWER_BYTES + 1), 1)
    server = serving(lambda request: request.reply(200, packed, Content_Encoding="gzip"))
    with server as address, pytest.raises(QueryTooLargeError):
        client(address).now_ms()


def test_a_caller_may_have_an_event_loop_of_its_own():
    async def ask(address):
        return client(address).now_ms()

    with serving(lambda _: NOW) as address:
        assert asyncio.run(ask(address)) == 1000


def test_a_refused_connection_may_be_tried_again():
    with socket.socket() as unopened:
        unopened.bind(("127.0.0.1", 0))
        with pytest.raises(UnavailableError, match="connection refused"):
            client(f"127.0.0.1:{unopened.getsockname()[1]}").now_ms()


def test_a_user_in_the_url_goes_with_a_configured_password():
    seen = []
    with serving(lambda request: seen.append(request.headers["Authorization"]) or NOW) as address:
        client(f"http://me@{address}", auth=TargetAuth(username="other", password=SecretStr("hunter2"))).now_ms()
    assert seen == ["Basic bWU6aHVudGVyMg=="]


def test_a_token_of_several_lines_is_neither_sent_nor_shown():
    with serving(lambda _: NOW) as address, pytest.raises(InputError, match="token") as caught:
        client(address, auth=TargetAuth(bearer_token=SecretStr("a\r\nX: hunter2"))).now_ms()
    assert "hunter2" not in str(caught.value)


def test_a_range_has_its_end_and_not_its_start():
    series = {"metric": {"__name__": "up"}, "values": [[1, "1"], [1.001, "1"], [2, "0"]]}
    with serving(lambda _: success([series])) as address:
        assert client(address).samples("up", 1000, 2000)[0].samples == [(1001, "1"), (2000, "0")]


def test_a_partial_answer_is_not_used():
    partial = json.dumps({"status": "success", "isPartial": True, "data": {"result": []}})
    with serving(lambda _: partial) as address, pytest.raises(UnavailableError, match="partial answer"):
        client(address).samples("up", 1000, 2000)


def test_a_parameter_in_the_url_prevails():
    forms = []

    def answer(request):
        forms.append((request.path, parse_qs(request.form).keys()))
        return NOW

    with serving(answer) as address:
        client(f"{address}?dedup=true").now_ms()
    assert forms == [("/api/v1/query?dedup=true", {"query", "timeout", "partial_response"})]


def test_halving_ends():
    refusal = json.dumps({"status": "error", "error": "query timed out in expression evaluation"})
    server = serving(lambda request: request.reply(503, refusal))
    with server as address, pytest.raises(InputError, match=r"timed out.*even for one second"):
        history(address)


def test_a_long_read_survives_a_failed_query(monkeypatch):
    monkeypatch.setattr(history_module, "_RETRY_SECONDS", (0,))
    forms = []

    def answer(request):
        forms.append(parse_qs(request.form))
        return request.reply(502) if len(forms) == 2 else success([])

    with serving(answer) as address, pytest.raises(InputError, match="no vLLM"):
        history(address)
    assert forms[1] == forms[2]
