"""What servers send, byte for byte, on the loop that the commands use."""

import asyncio
import gc
import gzip
import tracemalloc
import zlib
from contextlib import asynccontextmanager, suppress

import pycurl
import pytest
import uvloop

from detectors.samples import Problem
from streams.scraping import transfers
from streams.scraping.fetch import Fetcher
from streams.scraping.targets import TargetAuth, TargetSettings, build_targets
from tests.broker import free_port
from tests.detectors.cases import table
from tests.processes import PATIENCE_SECONDS

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
CUT_OFF = Problem("invalid_metrics", "the response is cut off or wrongly compressed")
NOT_HTTP = Problem("unreachable", "the exchange broke off or was not HTTP")
ZIPPED = gzip.compress(b"hello")


def encoded(body, encoding=b"gzip"):
    return OK + b"Content-Encoding: %s\r\nContent-Length: %d\r\n\r\n%s" % (encoding, len(body), body)


def in_chunks(body, headers):
    return OK + b"%s\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (headers, len(body), body)


def with_lengths(*lengths):
    return OK + b"".join(b"Content-Length: %s\r\n" % each for each in lengths) + b"X: y\r\n\r\nhello"


def target(url, **auth):
    return build_targets([TargetSettings(url=url)], TargetAuth(**auth))[0]


@asynccontextmanager
async def scripted(*replies, hangs_up=False, piece_bytes=2**20):
    """Gives its port, and each request with the number of the connection that it came on."""
    script, requests, handlers = iter(replies), [], []

    async def talk(reader, writer):
        handlers.append(asyncio.current_task())
        number = len(handlers)
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                requests.append((number, await reader.readuntil(b"\r\n\r\n")))
                reply = next(script)
                for start in range(0, len(reply), piece_bytes):
                    if not writer.is_closing():
                        writer.write(reply[start : start + piece_bytes])
                        await asyncio.sleep(0)
                if hangs_up:
                    break
        writer.close()

    async with await asyncio.start_server(talk, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1], requests, handlers


def fetched(*replies, times=1, host="127.0.0.1", path="", **manner):
    async def run():
        async with scripted(*replies, **manner) as (port, requests, _), Fetcher(PATIENCE_SECONDS) as fetcher:
            return [await fetcher.fetch(target(f"{host}:{port}{path}")) for _ in range(times)], requests

    return uvloop.run(run())


@pytest.mark.parametrize("piece_bytes", [1, 2**20])
@table(
    ("reply", "expected"),
    {
        "with a length": (HELLO, "hello"),
        "in chunks": (CHUNKED + b"2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\nA-Trailer: 1\r\n\r\n", "hello"),
        "until it hangs up": (b"HTTP/1.0 200 OK\r\n\r\nhello", "hello"),
        "with bare line feeds": (b"HTTP/1.1 200 OK\nContent-Length: 5\n\nhello", "hello"),
        "after an interim response": (b"HTTP/1.1 103 Early Hints\r\nLocation: /x\r\n\r\n" + HELLO, "hello"),
        "gzip": (encoded(gzip.compress(b"hello"), b"GZip "), "hello"),
        "gzip in two members": (encoded(gzip.compress(b"he") + gzip.compress(b"llo")), CUT_OFF),
        "deflate": (encoded(zlib.compress(b"hello"), b"deflate"), "hello"),
        "x-gzip": (encoded(ZIPPED, b"x-gzip"), "hello"),
        "gzip in a list": (encoded(ZIPPED, b"identity, gzip"), "hello"),
        "gzip in the first of two headers": (encoded(ZIPPED, b"gzip\r\nContent-Encoding: identity"), "hello"),
        "the coding none": (encoded(b"hello", b"none"), "hello"),
        "an unknown coding": (encoded(b"hello", b"compress"), CUT_OFF),
        "gzip as a transfer coding": (in_chunks(ZIPPED, b"Transfer-Encoding: gzip, chunked"), "hello"),
        "transfer codings in two headers": (
            in_chunks(ZIPPED, b"Transfer-Encoding: X-Gzip\r\nTransfer-Encoding: chunked"),
            "hello",
        ),
        "a transfer coding until it hangs up": (OK + b"Transfer-Encoding: gzip\r\n\r\n" + ZIPPED, "hello"),
        "a coding in a trailer": (CHUNKED + b"5\r\nhello\r\n0\r\nContent-Encoding: gzip\r\n\r\n", "hello"),
        "a repeated length": (with_lengths(b"5", b"5"), "hello"),
        "a list of equal lengths": (with_lengths(b"5, 5"), "hello"),
        "a repeated length with bare line feeds": (with_lengths(b"5", b"5").replace(b"\r", b""), "hello"),
        "a repeated length after an interim response": (b"HTTP/1.1 100 Go\r\n\r\n" + with_lengths(b"5", b"5"), "hello"),
        "a repeated length in an error": (
            with_lengths(b"5", b"5").replace(b"200", b"503"),
            Problem("http_error", "HTTP 503"),
        ),
        "a length before chunks": (in_chunks(b"hello", b"Content-Length: 2\r\nTransfer-Encoding: chunked"), "hello"),
        "a length after chunks": (in_chunks(b"hello", b"Transfer-Encoding: chunked\r\nContent-Length: 2"), "hello"),
        "a length and no real transfer coding": (with_lengths(b"5\r\nTransfer-Encoding: identity"), "hello"),
        "lengths that differ": (with_lengths(b"5", b"4"), NOT_HTTP),
        "a length that is no number": (with_lengths(b"five"), NOT_HTTP),
        "shorter than its repeated length": (with_lengths(b"6", b"6"), CUT_OFF),
        "a transfer coding without its end": (in_chunks(ZIPPED[:-4], b"Transfer-Encoding: gzip, chunked"), CUT_OFF),
        "gzip twice": (encoded(gzip.compress(ZIPPED), b"gzip, gzip"), "hello"),
        "empty": (encoded(b""), ""),
        "not UTF-8": (HELLO.replace(b"hello", b"h\xffllo"), "h\ufffdllo"),
        "gzip without its end": (encoded(gzip.compress(b"hello")[:-4]), CUT_OFF),
        "gzip without its body": (encoded(gzip.compress(b"hello")[:8]), CUT_OFF),
        "not gzip after all": (encoded(b"hello"), CUT_OFF),
        "shorter than its length": (HELLO[:-1], CUT_OFF),
        "without its last chunk": (CHUNKED + b"5\r\nhello\r\n", CUT_OFF),
        "with a bad chunk": (CHUNKED + b"zz\r\nhello\r\n", CUT_OFF),
        "half a status line": (OK[:7], NOT_HTTP),
        "another protocol": (b"SSH-2.0-OpenSSH_9.2\r\n", NOT_HTTP),
        "an upgrade": (b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n", NOT_HTTP),
    },
)
def test_a_response(reply, expected, piece_bytes):
    assert fetched(reply, hangs_up=True, piece_bytes=piece_bytes)[0] == [expected]


@pytest.mark.parametrize(
    "opening",
    [OK + b"X: ", CHUNKED + b"0\r\nX: ", OK + b"Content-Length: 5, 5\r\nX: "],
    ids=["head", "trailer", "head with a repeated length"],
)
def test_endless_headers_are_refused(opening):
    assert fetched(opening + b"x" * 2**20)[0] == [NOT_HTTP]


def test_an_errors_body_is_not_waited_for_nor_taken_for_the_next_answer():
    bodies, requests = fetched(b"HTTP/1.1 503 Busy\r\nContent-Length: 99\r\n\r\nha", HELLO, times=2)
    assert (bodies, [number for number, _ in requests]) == ([Problem("http_error", "HTTP 503"), "hello"], [1, 2])


@table(
    ("first", "numbers"),
    {
        "kept": (HELLO, [1, 1]),
        "junk follows the body": (HELLO + b"junk", [1, 2]),
        "a second response follows": (HELLO + HELLO.replace(b"hello", b"stale"), [1, 2]),
        "the server means to close it": (HELLO.replace(OK, OK + b"Connection: close\r\n"), [1, 2]),
    },
)
def test_a_connection_is_used_again_only_if_it_is_sound(first, numbers):
    bodies, requests = fetched(first, HELLO, times=2)
    assert (bodies, [number for number, _ in requests]) == (["hello", "hello"], numbers)


def test_a_server_that_hangs_up_without_a_word_spoils_one_scrape():
    assert fetched(b"", HELLO, times=2, hangs_up=True)[0] == [NOT_HTTP, "hello"]


def test_a_proxy_in_the_environment_is_not_used(monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert fetched(HELLO)[0] == ["hello"]


def test_a_transfer_coding_is_held_to_the_size_limit():
    reply = in_chunks(gzip.compress(bytes(2**25 + 1), 1), b"Transfer-Encoding: gzip, chunked")
    assert "too large" in fetched(reply)[0][0].detail


def test_a_large_error_page_is_still_an_error_of_http():
    page = b"HTTP/1.1 503 Busy\r\nContent-Length: 100000\r\n\r\n" + b"x" * 100_000
    assert fetched(page)[0] == [Problem("http_error", "HTTP 503")]


@pytest.mark.parametrize(
    "reply",
    [encoded(gzip.compress(bytes(2**24), 1))[:-1], encoded(gzip.compress(bytes(2**25 + 1), 1))],
    ids=["cut off", "large"],
)
def test_a_refused_body_is_freed_without_the_collector(reply):
    async def run():
        async with scripted(reply, hangs_up=True) as (port, _, _), Fetcher(PATIENCE_SECONDS) as fetcher:
            problem = await fetcher.fetch(target(f"127.0.0.1:{port}"))
            await asyncio.sleep(0)
            return problem.kind, tracemalloc.get_traced_memory()[0] < 2**22

    gc.disable()
    tracemalloc.start()
    try:
        assert uvloop.run(run()) == ("invalid_metrics", True)
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_redirect_costs_no_connection():
    moved = b"HTTP/1.1 307 Moved\r\nLocation: /metrics/\r\nContent-Length: 0\r\n\r\n"
    bodies, requests = fetched(moved, HELLO)
    assert (bodies, [(number, head.split()[1]) for number, head in requests]) == (
        ["hello"],
        [(1, b"/metrics"), (1, b"/metrics/")],
    )


def test_the_request_names_its_host_and_keeps_odd_characters_out_of_the_head():
    _, ((_, request),) = fetched(HELLO, host="localhost", path="/a b/é?x=%0d%0aY:1")
    start, host, *_ = request.decode("ascii").split("\r\n")
    assert (start, host.rpartition(":")[0]) == ("GET /a%20b/%C3%A9?x=%0D%0AY:1 HTTP/1.1", "Host: localhost")


def test_a_token_of_several_lines_is_not_sent():
    async def run():
        async with scripted(HELLO) as (port, requests, _), Fetcher(PATIENCE_SECONDS) as fetcher:
            return await fetcher.fetch(target(f"127.0.0.1:{port}", bearer_token="a\r\nX: secret")), requests

    problem, requests = uvloop.run(run())
    assert (problem.detail, requests) == ("its bearer token has a line break or another control character in it", [])


def test_an_answer_that_comes_too_late_is_not_the_next_scrapes():
    async def run():
        async with scripted(HELLO[:-2], HELLO) as (port, requests, _), Fetcher(PATIENCE_SECONDS) as fetcher:
            first = asyncio.create_task(fetcher.fetch(target(f"127.0.0.1:{port}")))
            while not requests:  # noqa: ASYNC110
                await asyncio.sleep(0.001)
            first.cancel()
            return await fetcher.fetch(target(f"127.0.0.1:{port}")), [number for number, _ in requests]

    assert uvloop.run(run()) == ("hello", [1, 2])


def test_a_departed_targets_connection_is_closed(monkeypatch):
    monkeypatch.setitem(transfers._OPTIONS, pycurl.MAXAGE_CONN, 1)

    async def run():
        async with (
            scripted(HELLO) as (departed, _, handlers),
            scripted(*[HELLO] * 10_000) as (staying, _, _),
            Fetcher(PATIENCE_SECONDS) as fetcher,
            asyncio.timeout(PATIENCE_SECONDS),
        ):
            await fetcher.fetch(target(f"127.0.0.1:{departed}"))
            while (await asyncio.wait(handlers, timeout=0.2))[1]:
                assert await fetcher.fetch(target(f"127.0.0.1:{staying}")) == "hello"

    uvloop.run(run())
