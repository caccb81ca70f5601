"""Notifiers behind an egress proxy."""

import asyncio
import logging
import ssl
from base64 import b64encode
from contextlib import asynccontextmanager, closing, suppress

import pytest
from yarl import URL

from inferwatch.config import load_config
from streams.errors import InputError
from tests.broker import free_port
from tests.certificates import create_certificates
from tests.processes import eventually
from tests.streams.notify.stand_ins import Direct, finding, stand_in

LOGIN = b"Proxy-Authorization: Basic " + b64encode(b"ann:hush/1") + b"\r\n"


async def _copy(reader, writer):
    with closing(writer), suppress(OSError):
        while chunk := await reader.read(65_536):
            writer.write(chunk)


@asynccontextmanager
async def proxy_to(receiver, tls=None):
    """Gives the address of a proxy that leads only to that receiver, and the requests that it has let through."""
    passed = []

    async def serve(reader, writer):
        with closing(writer):
            head = await reader.readuntil(b"\r\n\r\n")
            if LOGIN not in head:
                writer.write(b"HTTP/1.1 407 Login Needed\r\nContent-Length: 0\r\n\r\n")
                await reader.read()
                return
            passed.append(head.decode().partition(" HTTP/")[0])
            answers, requests = await asyncio.open_connection("127.0.0.1", URL(receiver.url).port)
            if head.startswith(b"CONNECT"):
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                requests.write(head.replace(LOGIN, b""))
            await asyncio.gather(_copy(reader, requests), _copy(answers, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", passed


@pytest.mark.parametrize(("scheme", "is_tunnelled"), [("http", False), ("http", True), ("https", True)])
def test_a_page_waits_for_its_proxy_and_the_password_is_never_logged(tmp_path, caplog, scheme, is_tunnelled):
    caplog.set_level(logging.DEBUG)
    files, tls = create_certificates(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(files.server)
    file, next_file = tmp_path / "proxy", tmp_path / "next"

    def point_at(url):
        next_file.write_text(url)
        next_file.replace(file)

    def page(receiver, address):
        point_at(f"{scheme}://ann:hush%2F1@127.0.0.1:{free_port()}")
        with Direct(pager=receiver.table(proxy_url_file=file, ca_file=files.ca)) as notifiers:
            notifiers.send(finding("a"))
            eventually(lambda: "cannot connect to the proxy" in caplog.text)
            point_at(f"{scheme}://ann:hush-old@{address}")
            eventually(lambda: "HTTP 407; check the user and password in proxy_url" in caplog.text)
            assert receiver.requests == []
            point_at(f"{scheme}://ann:hush%2F1@{address}")
            receiver.wait_for(1)

    async def through_proxy(receiver):
        async with proxy_to(receiver, tls if scheme == "https" else None) as (address, passed):
            await asyncio.to_thread(page, receiver, address)
            return passed

    with stand_in("pagerduty", tls if is_tunnelled else None) as receiver:
        passed = asyncio.run(through_proxy(receiver))
    assert passed == [f"CONNECT 127.0.0.1:{URL(receiver.url).port}" if is_tunnelled else f"POST {receiver.url}"]
    assert (receiver.actions, receiver.requests[0].headers["Proxy-Authorization"]) == (["trigger a"], None)
    assert "hush" not in caplog.text


def test_only_the_notifier_that_names_a_proxy_uses_one(webhook, slack, monkeypatch):
    dead = f"http://127.0.0.1:{free_port()}"
    for name in ("http_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, dead)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with Direct(direct=webhook.table(), proxied=slack.table(proxy_url=dead)) as notifiers:
        notifiers.send(finding("a"))
        webhook.wait_for(1)
        eventually(lambda: notifiers.count("proxied", "retried"))
    assert (webhook.ids, slack.requests) == (["a-0"], [])


@pytest.mark.parametrize("url", ["ann:hush@proxy:3128", "socks5://ann:hush@proxy:1080", "http://ann:1/hush@proxy", ""])
def test_a_bad_proxy_url_is_refused_and_not_shown(url):
    with pytest.raises(InputError, match="proxy_url") as refused:
        load_config({"notifiers": {"chat": {"kind": "slack", "url": "http://127.0.0.1:1", "proxy_url": url}}})
    assert "hush" not in str(refused.value)
