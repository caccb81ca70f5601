"""What the read token may do, and whose name a proxy's header puts on a change."""

import re
from urllib.parse import urlencode

import pytest

from inferwatch.cli.console_client import ConsoleClient
from inferwatch.config import load_config
from inferwatch.console import server
from inferwatch.console.access import Access
from streams.errors import InputError
from tests.inferwatch.console.site import READ_TOKEN, TOKEN, console_of, stall
from tests.inferwatch.console.test_access import DRAIN, FORM

READER, WRITER = ({"Authorization": f"Bearer {each}"} for each in (READ_TOKEN, TOKEN))
ANN = {"X_Forwarded_User": "ann@example.com"}
SILENCES = "/api/v1/silences"
# What the routes answer that change nothing, though they are POSTs. No rollout is under way, and the form is empty.
HARMLESS = {
    "/api/v1/rollout/may-promote": 412,
    "/api/v1/rollout/must-roll-back": 412,
    "/sign-in": 401,
    "/sign-out": 303,
}


@pytest.fixture(scope="module")
def console():
    with console_of(stall(), token=TOKEN, read_token=READ_TOKEN, user_header="X-Forwarded-User") as running:
        yield running


def session(console, token):
    answer = console("/sign-in", "POST", urlencode({"name": "bo", "token": token}), **FORM)
    return {"Cookie": answer.headers["Set-Cookie"].partition(";")[0]}


def forms_on(page):
    return re.findall(r'method="post" action="[./]*([^"]*)"', page.text)


@pytest.mark.parametrize("is_signed_in", [False, True])
def test_the_read_token_is_refused_on_every_route_that_changes_something(console, is_signed_in):
    reader = session(console, READ_TOKEN) if is_signed_in else READER
    silence_id = console(SILENCES, "POST", DRAIN, **WRITER).json["id"]
    before, refused = console.store.silences.records(), set()
    app = server.create_app(console.store, Access(console.store.config.console, "localhost"))
    for route in app.router.routes():
        method, template = route.method, route.resource.canonical
        ids = {"silences": silence_id, "groups": console.group_id, "incidents": console.incident_id}
        path = re.sub(r"\{\w+\}", next((ids[key] for key in ids if key in template), "engine_stall"), template)
        if method in ("GET", "HEAD"):
            assert console(path, method, **reader).status not in (401, 403, 500), path
        elif template in HARMLESS:
            assert console(f"{path}?model=chat", method, **reader).status == HARMLESS[template]
        else:
            assert console(path, method, DRAIN, **reader, **ANN).status == 403, path
            refused.add(f"{method} {template}")
    assert {"POST /silences", "DELETE /api/v1/silences/{id}", "POST /incidents/{id}/wrong"} < refused
    assert console.store.silences.records() == before


def test_a_reader_is_offered_no_button_that_cannot_work(console):
    console(SILENCES, "POST", DRAIN | {"match": {"model": "chat"}}, **WRITER)
    reader, writer = session(console, READ_TOKEN), session(console, TOKEN)
    for path in ("/silences", f"/incidents/{console.incident_id}"):
        page = console(path, **reader)
        assert (forms_on(page), "Read-only" in page.text) == (["sign-out"], True)
        assert 'popovertarget="silence"' not in page.text
        assert "silences" in forms_on(console(path, **writer))
    assert [console("/sign-in", **each).status for each in (reader, writer)] == [200, 303]


def test_a_read_token_alone_closes_the_console_and_lets_nobody_write():
    with console_of([], read_token=READ_TOKEN) as console:
        assert [console(SILENCES, **each).status for each in ({}, READER, WRITER)] == [401, 200, 401]
        assert [console(SILENCES, "POST", DRAIN, **each).status for each in ({}, READER)] == [401, 403]


def test_a_read_token_that_equals_the_main_one_opens_nothing(tmp_path):
    (file := tmp_path / "token").write_text(READ_TOKEN)
    with console_of([], token=TOKEN, read_token_file=file) as console:
        reader = session(console, READ_TOKEN)
        file.write_text(READ_TOKEN[::-1])
        assert console(SILENCES, **reader).status == 401
        file.write_text(TOKEN)
        assert console(SILENCES, "POST", DRAIN, **WRITER).status == 503
        with pytest.raises(InputError, match="the same as its token"):
            Access(console.store.config.console, "localhost")


def test_a_command_uses_the_read_token_if_it_has_no_other(console, monkeypatch):
    monkeypatch.setenv("INFERWATCH_CONSOLE_READ_TOKEN", READ_TOKEN)
    reader = ConsoleClient(load_config(None).console, console.url)
    assert len(reader.ask("GET", "/groups", list)) == 1
    with pytest.raises(InputError, match="needs the console's main token"):
        reader.ask("DELETE", "/silences/abc", dict)
    writer = ConsoleClient(load_config({"console": {"token": TOKEN}}).console, console.url)
    with pytest.raises(InputError, match="no silence with this id"):
        writer.ask("DELETE", "/silences/abc", dict)


def test_the_proxy_names_whoever_makes_a_change_and_lets_nobody_in(console):
    assert [console(SILENCES, method, DRAIN, **ANN).status for method in ("GET", "POST")] == [401, 401]
    silence = DRAIN | {"author": "someone else"}
    made = [
        console(SILENCES, "POST", silence, **WRITER, **ANN),
        console(SILENCES, "POST", silence | {"kind": "acknowledgement"}, **session(console, TOKEN), **ANN),
        console(f"/api/v1/incidents/{console.incident_id}/wrong", "POST", **WRITER, **ANN),
        console(SILENCES, "POST", silence, **WRITER),
        console(SILENCES, "POST", silence, **WRITER, X_Forwarded_User=b"Zo\xc3\xab \xff"),
    ]
    assert [each.json["author"] for each in made] == [*["ann@example.com"] * 3, "someone else", "Zoë ?"]
    assert console(f"{SILENCES}/{made[0].json['id']}", "DELETE", **WRITER, **ANN).json["ended_by"] == "ann@example.com"


@pytest.mark.parametrize(("settings", "author"), [({}, None), ({"user_header": "x-forwarded-user"}, "ann@example.com")])
def test_the_header_is_trusted_only_where_it_is_configured(settings, author):
    with console_of([], **settings) as console:
        assert console(SILENCES, "POST", DRAIN, **ANN).json["author"] == author


@pytest.mark.parametrize("name", ["", "X-User: ann", "Authorization", "X-Forwarded-Access-Token"])
def test_a_header_that_cannot_hold_a_name_is_refused(name):
    with pytest.raises(InputError, match="user_header"):
        load_config({"console": {"user_header": name}})
