"""One address, `[::]`, serves clusters with IPv4, IPv6 or both."""

import socket
from http.client import HTTPConnection
from unittest.mock import Mock

import pytest
from aiohttp.test_utils import make_mocked_request

from inferwatch.config.links import ConsoleSettings
from inferwatch.console.access import Access
from streams.listening import listen_on
from tests.broker import free_port
from tests.inferwatch.console.site import TOKEN
from tests.processes import eventually, http_get
from tests.servers import serving, vllm_body


def status_at(host, port, path):
    connection = HTTPConnection(host, port, timeout=60)
    try:
        connection.request("GET", path, headers={"Authorization": f"Bearer {TOKEN}"})
        return connection.getresponse().status
    finally:
        connection.close()


def test_the_probes_and_the_console_answer_over_both_families(processes, monkeypatch):
    monkeypatch.setenv("INFERWATCH_CONSOLE_TOKEN", TOKEN)
    health, console = free_port(), free_port()
    with serving(lambda _: vllm_body(), is_ipv6=True) as pod:
        watch = processes.start("watch", pod, f"--listen=[::]:{health}", f"--console=[::]:{console}")
        watch.wait_for_log("the console is at")
        eventually(lambda: http_get(health, "/readyz")[0] == 200)
        for host in ("127.0.0.1", "::1"):
            assert (status_at(host, health, "/healthz"), status_at(host, console, "/")) == (200, 200)


def test_every_address_means_those_of_ipv4_where_ipv6_is_off(monkeypatch):
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: False)
    with listen_on("::", 0) as listening:
        assert listening.getsockname()[0] == "0.0.0.0"


@pytest.mark.parametrize(
    ("connected_to", "host", "is_own"),
    [
        ("::ffff:10.0.0.7", "10.0.0.7:8080", True),
        ("::ffff:10.0.0.7", "[::ffff:a00:7]:8080", True),
        ("fd00::7", "[FD00:0:0::7]:8080", True),
        ("::ffff:10.0.0.7", "10.0.0.8:8080", False),
        ("fd00::7", "[fd00::8]:8080", False),
        ("fd00::7", "[::]:8080", False),
    ],
)
def test_the_console_knows_its_pods_address_however_it_is_spelled(connected_to, host, is_own):
    transport = Mock(get_extra_info={"sockname": (connected_to, 8080, 0, 0)}.get)
    request = make_mocked_request("GET", "/", {"Host": host}, transport=transport)
    access = Access(ConsoleSettings.model_validate({"token": TOKEN}, strict=False), "::")
    assert (access.why_foreign(request) is None) == is_own
