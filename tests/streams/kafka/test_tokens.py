"""Getting and renewing tokens, without a broker."""

import json
import ssl
import threading
from types import SimpleNamespace

import pytest

from inferwatch.config import load_config
from streams.errors import InputError
from streams.kafka import tokens
from streams.kafka.grants import Grant, grant_in
from streams.kafka.settings import KafkaSettings
from streams.kafka.token_endpoint import request_grant
from streams.kafka.tokens import RenewedTokens, tokens_for
from tests.servers import serving
from tests.streams.kafka.logins import CLIENT_ID, CLIENT_SECRET, create_token, token_endpoint

OAUTH = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}


def settings_for(url, **keys):
    client = {"username": CLIENT_ID, "password": CLIENT_SECRET, "token_scope": "kafka"}
    return KafkaSettings(**OAUTH | client | keys, token_url=url)


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(seconds=0, asleep_seconds=0)
    fake = SimpleNamespace(monotonic=lambda: now.seconds, time=lambda: now.seconds + now.asleep_seconds)
    monkeypatch.setattr(tokens, "time", fake)
    monkeypatch.setattr(tokens, "_WAIT_WITH_TOKEN_SECONDS", None)
    return now


def renewed(*answers):
    """Each token lasts 100 s, and None is an endpoint that is away."""
    left = iter(answers)

    def request():
        if token := next(left):
            return Grant(token, 100)
        raise InputError("away")

    return RenewedTokens(request)


def tokens_at(source, clock, *times_seconds):
    return [source.current() for clock.seconds in times_seconds]


def test_a_token_is_renewed_halfway_and_serves_to_its_end_while_that_fails(clock, caplog):
    source = renewed("a", "b", None, None, None, "c")
    assert tokens_at(source, clock, 0, 49, 50, 100, 101, 149) == list("aabbbb")
    assert caplog.text.count("cannot renew the token") == 1
    with pytest.raises(InputError, match="away"):
        tokens_at(source, clock, 151)
    assert tokens_at(source, clock, 153) == ["c"]


def test_a_refused_token_is_replaced_early_but_not_at_once(clock):
    source = renewed("a", "b")
    source.current()
    source.note_refusal()
    assert tokens_at(source, clock, 29, 30) == ["a", "b"]


def test_a_token_ages_while_the_machine_sleeps(clock):
    source = renewed("a", "b")
    source.current()
    clock.asleep_seconds = 500
    assert source.current() == "b"


def test_an_endpoint_that_hangs_holds_up_no_login_that_has_a_token(clock, monkeypatch):
    monkeypatch.setattr(tokens, "_WAIT_WITH_TOKEN_SECONDS", 0)
    is_free, asked = threading.Event(), []

    def request():
        asked.append(None)
        return Grant("a" if len(asked) == 1 else is_free.wait() and "b", 100)

    source = RenewedTokens(request)
    assert tokens_at(source, clock, 0, 60, 70) == list("aaa")
    is_free.set()
    assert (tokens_at(source, clock, 100), len(asked)) == (["b"], 2)


def test_the_clients_of_a_process_share_a_token():
    with token_endpoint() as endpoint:
        assert [tokens_for(settings_for(endpoint.url)).current() for _ in range(2)] == endpoint.issued * 2


@pytest.mark.parametrize(("stated", "seconds"), [(60, 60), ("3599", 3599), (None, 300), ("nan", 300), ([], 300)])
def test_the_lifetime_of_an_opaque_token(stated, seconds):
    assert grant_in({"access_token": "opaque", "expires_in": stated}).lifetime_seconds == seconds


def test_an_unstated_lifetime_is_read_from_the_token():
    assert 300 < grant_in({"access_token": create_token(86_400)}).lifetime_seconds <= 86_401


def test_the_endpoint_is_trusted_by_ca_file(files):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(files.server)
    with token_endpoint(tls=tls) as endpoint:
        with pytest.raises(InputError, match="add its CA to ca_file"):
            request_grant(settings_for(endpoint.url))
        assert [request_grant(settings_for(endpoint.url, ca_file=files.ca)).token] == endpoint.issued


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"password": "wrong"}, "401, invalid_client; check username"), ({"token_scope": "x"}, "check token_scope")],
)
def test_a_refused_grant_names_the_key(keys, message):
    with token_endpoint() as endpoint, pytest.raises(InputError, match=message) as refusal:
        request_grant(settings_for(endpoint.url, **keys))
    assert "wrong" not in str(refusal.value)


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (200, "<html>hidden</html>", "without a usable access_token"),
        (200, json.dumps({"access_token": "hidden\x01"}), "without a usable access_token"),
        (400, json.dumps({"error": "hidden"}), "HTTP 400; check token_url"),
        (307, "", "a redirect, which is not followed"),
    ],
)
def test_a_bad_answer_is_not_quoted(status, body, message):
    def answer(request):
        request.rfile.read(int(request.headers["Content-Length"]))
        request.reply(status, body, Location="/hidden")

    with serving(answer) as address, pytest.raises(InputError, match=message) as refusal:
        request_grant(settings_for(f"http://{address}/hidden?key=hidden"))
    assert "hidden" not in str(refusal.value)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("", "either token_file or token_url"),
        ('token_file = "c.toml"\ntoken_url = "https://idp/"', "either token_file or token_url"),
        ('token_file = "hidden.hidden.hidden"', "not its contents"),
        ('token_file = "c.toml"\nusername = "me"', "go with token_url"),
        ('token_url = "https://me:hidden@idp/"', "go in username and password"),
        ('token_url = "hidden"', "not a URL"),
        ('token_url = "https://idp/"\nusername = "me"', "INFERWATCH_KAFKA_PASSWORD"),
        ('token_file = "c.toml"\nsasl_extensions = { extension_pool = "hidden" }', "only letters"),
        ('token_file = "c.toml"\nsasl_extensions = { pool = "hidden\\u0001" }', "printable ASCII"),
    ],
)
def test_a_login_that_cannot_work_is_refused_in_the_config(tmp_path, lines, message):
    (path := tmp_path / "c.toml").write_text(
        f'[kafka]\nsecurity_protocol = "SASL_SSL"\nsasl_mechanism = "OAUTHBEARER"\n{lines}'
    )
    with pytest.raises(InputError, match=message) as refusal:
        load_config(path)
    assert "hidden" not in str(refusal.value)


def test_a_token_key_needs_the_mechanism():
    with pytest.raises(ValueError, match='token_url needs sasl_mechanism = "OAUTHBEARER"'):
        KafkaSettings(token_url="https://idp/")
