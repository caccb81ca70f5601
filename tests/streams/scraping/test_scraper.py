import asyncio
import gzip
import itertools
import ssl
import threading
import time
from dataclasses import replace

import pytest
import trustme

from detectors.samples import Departure, GroupKey
from streams.errors import InputError
from streams.scraping.fetch import Fetcher
from streams.scraping.grouping import GroupLabels
from streams.scraping.scraper import FleetScraper
from streams.scraping.targets import ScrapeSettings, TargetAuth, TargetSettings, build_targets
from streams.telemetry import Telemetry
from tests.broker import free_port
from tests.certificates import create_certificates
from tests.processes import PATIENCE_SECONDS
from tests.servers import serving, vllm_body


def targets(*urls, auth=None, **labels):
    return build_targets([TargetSettings(url=url, labels=labels) for url in urls], auth or TargetAuth())


def fetch(url, timeout_seconds=60, **auth):
    async def once():
        async with Fetcher(timeout_seconds) as fetcher:
            return await fetcher.fetch(targets(url, auth=TargetAuth(**auth))[0])

    return asyncio.run(once())


def scrape(*target_lists, timeout_seconds=60, labels=None):
    """One round for each list of targets."""

    async def run():
        settings = ScrapeSettings(interval_seconds=300, timeout_seconds=timeout_seconds)
        async with FleetScraper([], settings, labels or GroupLabels(), Telemetry()) as scraper:
            rounds = []
            for sequence, listed in enumerate(target_lists):
                scraper.set_targets(listed)
                rounds.append({r.group: r for r in await scraper.scrape_round(sequence * 300_000, sequence)})
            return rounds

    return asyncio.run(run())


def test_names_and_urls():
    found = targets("host:8000", "https://user:secret@other/", "http://[::1]:9/a", "http://[::1]:9/b", "host:8000")
    assert [(target.name, str(target.url)) for target in found] == [
        ("host:8000", "http://host:8000/metrics"),
        ("other:443", "https://other/metrics"),
        ("[::1]:9/a", "http://[::1]:9/a"),
        ("[::1]:9/b", "http://[::1]:9/b"),
    ]
    assert "secret" not in repr(found)


def test_two_targets_of_one_name_are_refused():
    with pytest.raises(InputError, match="two targets are named a"):
        build_targets([TargetSettings(url=url, name="a") for url in ("x:1", "y:1")], TargetAuth())


def test_hung_pods_hold_up_no_other():
    """The hung ones are let go only once the last target has been asked, so a scraper that waited would see none."""
    last_asked = threading.Event()

    def answer(request):
        if request.path == "/last":
            last_asked.set()
        return vllm_body() if last_asked.wait(30) else None

    with serving(answer) as address:
        (rounds,) = scrape(targets(*(f"{address}/{n}" for n in range(220)), f"{address}/last"))
    assert [pod.problem for pod in rounds[GroupKey("chat")].pods] == [None] * 221


def test_a_pod_keeps_its_group_while_down_and_departs_when_unlisted():
    replies = iter([503, 200, 503])
    with serving(lambda request: request.reply(next(replies), vllm_body())) as address:
        listed = targets(address, namespace="llm", node="n1")
        loading, up, down, gone = scrape(listed, listed, listed, [])
    unknown, chat = GroupKey(None, "llm"), GroupKey("chat", "llm")
    assert list(loading) == [unknown]
    assert (up[unknown].departed, up[chat].pods[0].node) == ([Departure(address, "identified")], "n1")
    assert (down[chat].pods[0].problem.detail, down[chat].departed) == ("HTTP 503", [])
    assert (gone[chat].pods, gone[chat].departed) == ([], [Departure(address, retired=True)])


def test_group_labels_are_configurable():
    with serving(lambda _: vllm_body()) as address:
        (rounds,) = scrape(
            targets(address, tier="decode", gpu="h100"), labels=GroupLabels(role=["tier"], extra=["gpu"])
        )
    assert list(rounds) == [GroupKey("chat", role="decode", labels=(("gpu", "h100"),))]


def test_rounds_are_aligned_and_numbered():
    async def three(address):
        async with FleetScraper(
            targets(address), ScrapeSettings(interval_seconds=0.2), GroupLabels(), Telemetry()
        ) as scraper:
            rounds = scraper.rounds()
            return [(await anext(rounds))[0] for _ in range(3)]

    with serving(lambda _: vllm_body()) as address:
        rounds = asyncio.run(three(address))
    assert all(round_.time_ms % 200 == 0 for round_ in rounds)
    assert all(a.sequence < b.sequence and a.time_ms < b.time_ms for a, b in itertools.pairwise(rounds))


def endless(request, pause_seconds=0.0):
    request.reply(200, Content_Length=None)
    for _ in range(2000):
        request.wfile.write(b"#" * (1 if pause_seconds else 2**16))
        time.sleep(pause_seconds)


@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        (lambda request: request.reply(404), "http_error", "check the path"),
        (lambda request: request.reply(200, "half", Content_Length=999), "invalid_metrics", "cut off"),
        (endless, "invalid_metrics", "too large"),
        (
            lambda r: r.reply(200, gzip.compress(bytes(2**27), 1), Content_Encoding="gzip"),
            "invalid_metrics",
            "too large",
        ),
        (lambda request: request.reply(302, Location="/metrics"), "http_error", "loop"),
        (lambda request: request.wfile.write(b"not http\r\n\r\n") and None, "unreachable", "not HTTP"),
    ],
    ids=["404", "half", "endless", "gzip bomb", "redirect loop", "not http"],
)
def test_bad_responses(answer, kind, words):
    with serving(answer) as address:
        problem = fetch(address)
    assert (problem.kind, words in problem.detail) == (kind, True), problem


def test_a_slow_body_times_out():
    with serving(lambda request: endless(request, 0.01)) as address:
        assert fetch(address, timeout_seconds=0.3).kind == "timeout"


def test_a_closed_port_is_refused():
    assert fetch(f"127.0.0.1:{free_port()}").kind == "refused"


def test_redirects_are_followed_on_the_same_host_only():
    asked_elsewhere = []
    with serving(asked_elsewhere.append) as elsewhere:
        moves = {"/metrics": "/metrics/", "/away": f"http://{elsewhere}/metrics"}
        with serving(lambda r: r.reply(307, Location=moves[r.path]) if r.path in moves else "here") as address:
            assert fetch(address) == "here"
            assert "not followed" in fetch(f"{address}/away").detail
    assert asked_elsewhere == []


def test_a_rotated_token_is_read_again(tmp_path):
    token = tmp_path / "token"
    token.write_text("first\n")

    async def twice(address):
        (target,) = targets(address, auth=TargetAuth(bearer_token_file=token))
        async with Fetcher(60) as fetcher:
            first = await fetcher.fetch(target)
            token.write_text("second")
            return first, await fetcher.fetch(target)

    with serving(lambda request: request.headers["Authorization"]) as address:
        assert asyncio.run(twice(address)) == ("Bearer first", "Bearer second")
        assert fetch(f"http://ann:pw@{address}") == "Basic YW5uOnB3"


def test_mutual_tls(tmp_path):
    files = create_certificates(tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=files.ca)
    tls.load_cert_chain(files.server)
    tls.verify_mode = ssl.CERT_REQUIRED
    with serving(lambda _: "hello", tls) as address:
        url = f"https://{address}"
        assert fetch(url, ca_file=files.ca, cert_file=files.client) == "hello"
        assert fetch(url, ca_file=files.ca).kind in ("tls", "unreachable")
        assert "certificate was refused" in fetch(url).detail


def test_the_systems_authorities_are_trusted_unless_a_ca_file_is_given(tmp_path):
    files, other = create_certificates(tmp_path), tmp_path / "other.pem"
    trustme.CA().cert_pem.write_to_path(other)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(files.server)
    with serving(lambda _: "hello", tls) as address, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(files.ca))
        assert fetch(f"https://{address}") == "hello"
        assert fetch(f"https://{address}", ca_file=other).kind == "tls"
        by_name = address.replace("127.0.0.1", "other.localhost")
        assert "certificate was refused" in fetch(f"https://{by_name}").detail


def test_a_kept_connection_that_closes_as_it_is_used_costs_no_scrape():
    def answer(request):
        if getattr(request, "has_answered", False):
            request.close_connection = True
            return None
        request.protocol_version, request.has_answered = "HTTP/1.1", True
        return request.reply(200, vllm_body(), Connection="keep-alive")

    async def fetch_thrice(target):
        async with Fetcher(PATIENCE_SECONDS) as fetcher:
            return [await fetcher.fetch(target) for _ in range(3)]

    with serving(answer) as address:
        assert (
            asyncio.run(fetch_thrice(*build_targets([TargetSettings(url=address)], TargetAuth()))) == [vllm_body()] * 3
        )


def test_the_ports_of_a_pods_ranks_are_one_scrape():
    with serving(lambda _: vllm_body(3)) as first, serving(lambda _: vllm_body(5)) as second:
        ports = int(second.rpartition(":")[2]), free_port()
        (rounds,) = scrape([replace(targets(first)[0], more_ports=ports)])
    (pod,) = rounds[GroupKey("chat")].pods
    assert ([engine.running for engine in pod.engines], pod.unscraped_ranks) == ([3, 5], 1)
    (rounds,) = scrape([replace(targets(first)[0], more_ports=ports)])
    assert rounds[GroupKey()].pods[0].problem.kind == "refused"
