"""The URL checks, Basic authentication, backoff and spelling suggestions that the rest of the code shares."""

import base64

import pytest

from streams.backoff import Backoff
from streams.http_client import basic_auth
from streams.spelling import closest, did_you_mean
from streams.urls import http_url, url_or_address


@pytest.mark.parametrize("parse", [http_url, url_or_address])
@pytest.mark.parametrize(
    "text",
    ["ftp://h/hunter2", "http:///hunter2", "http://h:0/hunter2", "http://h:hunter2", "http://a b/hunter2", "http://["],
)
def test_a_bad_url_is_refused_and_not_quoted(parse, text):
    with pytest.raises(ValueError, match="URL") as caught:
        parse(text)
    assert "hunter2" not in str(caught.value)
    assert caught.value.__context__ is None


@pytest.mark.parametrize(("text", "url"), [("h:80/a", "http://h/a"), ("https://h/a b", "https://h/a%20b")])
def test_only_an_address_may_lack_a_scheme_or_have_a_space(text, url):
    assert str(url_or_address(text)) == url
    with pytest.raises(ValueError, match="URL"):
        http_url(text)


@pytest.mark.parametrize(("username", "password"), [("me", ""), ("mé", "p:ß"), ("a:b", "c")])
def test_basic_authentication_sends_the_pair_as_utf8(username, password):
    scheme, encoded = basic_auth(username, password).split()
    assert (scheme, base64.b64decode(encoded).decode()) == ("Basic", f"{username}:{password}")


def test_backoff_doubles_up_to_its_limit_and_starts_again_after_a_success():
    backoff = Backoff(1.0, 5)
    assert [backoff.next_seconds() for _ in range(2000)] == [1, 2, 4] + [5] * 1997
    backoff.reset()
    assert (backoff.failures, backoff.next_seconds(), backoff.failures) == (0, 1, 1)


def test_jitter_takes_at_most_half_of_the_delay_off():
    backoff = Backoff(8, 8, jitter=True)
    assert all(4 <= backoff.next_seconds() <= 8 for _ in range(100))


def test_only_a_similar_name_is_suggested():
    known = ["engine_stall", "error_rate"]
    assert "engine_stall" in did_you_mean(closest("engine_stal", known))
    assert not did_you_mean(closest("xyz", known))
