"""Who is let in."""

import base64
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest

from inferwatch.config.links import ConsoleSettings
from inferwatch.console.access import Access
from streams.errors import InputError
from tests.broker import free_port
from tests.inferwatch.console.site import TOKEN, console_of, stall
from tests.processes import eventually, http_get, run
from tests.servers import serving, vllm_body

FORM = {"Content_Type": "application/x-www-form-urlencoded"}
DRAIN = {"match": {"node": "gpu-1"}, "for_seconds": 60, "reason": "drain"}


@pytest.fixture(scope="module")
def unlocked():
    with console_of(stall(), url="https://watch.example/llm", hosts=["Console.llm"]) as running:
        yield running


@pytest.fixture(scope="module")
def locked():
    with console_of(stall(), token=TOKEN) as running:
        yield running


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        *(({"Host": host}, 200) for host in ("localhost:1", "[::1]:8080", "WATCH.example", "console.llm.:80")),
        *(
            ({"Host": host}, 403)
            for host in ("other.example", "localhost.other.example", "0.0.0.0", "", "a:b", "x@localhost")
        ),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Origin": "https://watch.example"}, 200),
        *(
            ({"Origin": origin}, 403)
            for origin in ("http://other.example", "null", "http://127.0.0.1:1", "http://watch.example")
        ),
        ({"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"}, 200),
        ({"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "image"}, 403),
    ],
    ids=str,
)
def test_a_foreign_host_or_origin_is_refused(unlocked, headers, status):
    assert [unlocked(path, **headers).status for path in ("/", "/api/v1/groups")] == [status] * 2
    assert unlocked("/api/v1/silences", "POST", DRAIN, **headers).status == (201 if status == 200 else 403)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "console.example"])
def test_beyond_loopback_it_needs_a_token(host):
    with pytest.raises(InputError, match="needs a token"):
        Access(ConsoleSettings(), host)
    assert Access(ConsoleSettings.model_validate({"token": TOKEN}, strict=False), host).needs_token


def test_a_short_token_is_refused_and_not_shown(monkeypatch):
    monkeypatch.setenv("INFERWATCH_CONSOLE_TOKEN", "hush")
    result = run("console", "--console", "0")
    assert (result.returncode, "16 or more" in result.stderr, "hush" in result.stderr) == (2, True, False)


def test_without_the_token_nothing_of_the_fleet_is_shown_or_changed(locked):
    paths = ["/", f"/incidents/{locked.incident_id}", "/silences", "/api/v1/groups", "/runbooks/", "/nothing"]
    for wrong in (
        {},
        {"Authorization": "Bearer other"},
        {"Authorization": "Basic é"},
        {"Cookie": "inferwatch_session=a.b"},
    ):
        for answer in (*(locked(path, **wrong) for path in paths), locked("/api/v1/silences", "POST", DRAIN, **wrong)):
            assert (answer.status, b"chat" in answer.body) == (401, False)


def test_the_token_lets_a_program_or_a_person_in_and_a_silence_has_their_name(locked):
    def author(**headers):
        return locked("/api/v1/silences", "POST", DRAIN, **headers).json["author"]

    def sign_in(token, back):
        return locked("/sign-in", "POST", urlencode({"name": "Zoë B.", "token": token, "back": back}), **FORM)

    assert (sign_in("other", "").status, sign_in("other", "").headers["Set-Cookie"]) == (401, None)
    assert sign_in(TOKEN, "/other.example").headers["Location"] == "./"
    answer = sign_in(TOKEN, "incidents/abc")
    cookie = answer.headers["Set-Cookie"]
    assert (answer.headers["Location"], "HttpOnly" in cookie, TOKEN in cookie) == ("./incidents/abc", True, False)
    assert author(Cookie=cookie.partition(";")[0]) == "Zoë B."
    assert author(Authorization=f"Bearer {TOKEN}") is None
    assert author(Authorization="Basic " + base64.b64encode(f"flagger:{TOKEN}".encode()).decode()) == "flagger"


def test_a_rotated_token_takes_effect_and_a_lost_one_opens_nothing(tmp_path):
    (file := tmp_path / "token").write_text(f"{TOKEN}\n")
    with console_of([], token_file=file) as console:
        assert console("/", Authorization=f"Bearer {TOKEN}").status == 200
        file.write_text(TOKEN[::-1])
        assert console("/", Authorization=f"Bearer {TOKEN}").status == 401
        file.write_text("")
        assert console("/api/v1/groups", Authorization="Bearer ").status == 503


def listening_ports(pid):
    inodes = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            inodes.add(str(descriptor.readlink()))
    tables = (path for name in ("tcp", "tcp6") if (path := Path(f"/proc/{pid}/net/{name}")).exists())
    rows = [line.split() for path in tables for line in path.read_text().splitlines()[1:]]
    return {int(row[1].split(":")[1], 16) for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in inodes}


@pytest.mark.parametrize("has_console", [False, True])
def test_only_its_flag_opens_the_console_and_the_health_port_gains_no_route(processes, has_console):
    health, console = free_port(), free_port()
    with serving(lambda _: vllm_body()) as address:
        flags = ("--console", console) if has_console else ()
        watch = processes.start("watch", address, "--interval", 0.5, "--listen", health, *flags)
        eventually(lambda: http_get(health, "/readyz")[0] == 200)
        assert listening_ports(watch.popen.pid) == ({health, console} if has_console else {health})
        assert [http_get(health, path)[0] for path in ("/", "/api/v1/groups", "/silences")] == [404] * 3


def test_wrong_tokens_are_counted_in_the_log_and_never_shown(caplog, monkeypatch):
    with console_of([], token=TOKEN) as console:
        for headers in ({}, *[{"Authorization": "Bearer hush"}] * 3):
            assert console("/api/v1/groups", **headers).status == 401
        monkeypatch.setattr("inferwatch.console.access._LOG_EVERY_SECONDS", 0)
        console("/sign-in", "POST", urlencode({"name": "hush", "token": "hush"}), **FORM)
    assert [each.getMessage() for each in caplog.records if each.levelname == "WARNING"] == [
        "refused a wrong token from 127.0.0.1",
        "refused a wrong token from 127.0.0.1, and 2 more since the last such line",
    ]


@pytest.mark.parametrize("back", ["//other.example", "../x", "groups/../..", "\\x", "https://x", "?q=\r\nA: b"])
def test_signing_in_leads_only_to_the_consoles_own_pages(locked, back):
    assert locked("/sign-in", "POST", urlencode({"token": TOKEN, "back": back}), **FORM).headers["Location"] == "./"
