"""A secret in the wrong place is in no message."""

import asyncio
import json
import traceback
from typing import get_origin

import pytest

import inferwatch
from inferwatch import InputError
from inferwatch.config import ConfigFile, load_config
from inferwatch.config.errors import _fields_of, _table_in
from streams.discovery.files import FileSource
from streams.discovery.kubernetes_access import open_access
from streams.discovery.settings import KubernetesSettings
from streams.discovery.source import SourceSettings
from streams.notify.settings import check_names
from streams.redaction import redacted
from streams.scraping.targets import TargetAuth
from tests.processes import run

SECRET = "hunter2"
URLS = [f"http://me:{SECRET}@127.0.0.1:1/x", f"https://127.0.0.1/services/{SECRET}", f"http://127.0.0.1?key={SECRET}"]
FORMS = [*URLS, f"Bearer {SECRET}", f"htps://127.0.0.1/{SECRET}", f"me:{SECRET},x@127.0.0.1", f"~{SECRET}" * 50]


def places(table):
    """Each key of the config as an inline table, with % for its value."""
    for name, field in _fields_of(table).items():
        yield from (f"{name} = %", f"{name} = [%]", f"{name} = {{% = 1}}")
        if (inner := _table_in(field.annotation)) and name != "rules":
            around = {list: "[{?}]", dict: "{a = {?}}"}.get(get_origin(field.annotation), "{?}")
            needed = {"notifiers": "kind", "targets": "url"}.get(name)
            for place in places(inner):
                beside = f', {needed} = "webhook"' if needed and not place.startswith(f"{needed} ") else ""
                yield f"{name} = {around.replace('?', place + beside)}"


def messages(call):
    try:
        call()
    except InputError as error:
        return "".join(traceback.format_exception(error))
    return ""


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS, ids=lambda form: form[:20])
def test_in_any_key_of_the_config(tmp_path, form):
    path, leaks = tmp_path / "a.toml", []
    for place in places(ConfigFile):
        # Any word can be a key's name, and a mistyped one must be shown.
        if "{% =" in place and not form.startswith(("http", "Bearer")):
            continue
        path.write_text(place.replace("%", json.dumps(form)))
        if SECRET in (said := messages(lambda: check_names(load_config(path).notifiers, ()))):
            leaks.append(said.splitlines()[-1])
    assert not leaks


@pytest.mark.parametrize("line", ["kafka.password_file", "scrape.auth.bearer_token_file", "scrape.auth", "notifiers.a"])
def test_even_a_short_password_in_place_of_its_file_or_table(tmp_path, line):
    (tmp_path / "a.toml").write_text(f'{line} = "{SECRET}"')
    said = messages(lambda: load_config(tmp_path / "a.toml"))
    assert line in said
    assert SECRET not in said


@pytest.mark.parametrize("variable", ["INFERWATCH_BROKERS", "INFERWATCH_TOPIC_PREFIX"])
@pytest.mark.parametrize("form", FORMS, ids=lambda form: form[:20])
def test_in_the_environment(monkeypatch, variable, form):
    monkeypatch.setenv(variable, form)
    said = messages(lambda: load_config(None))
    assert variable in said
    assert SECRET not in said


def test_a_kubeconfig_in_place_of_its_path(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", f"users:\n- user: {{token: {SECRET}}}")
    with pytest.raises(InputError, match=r"^KUBECONFIG must be the path of a kubeconfig, not its contents$"):
        asyncio.run(open_access(KubernetesSettings()))


@pytest.mark.parametrize("url", [*URLS, f"me:{SECRET}@127.0.0.1:1", f"http://me:a {SECRET}/b@127.0.0.1"])
def test_a_url_in_place_of_a_file(url):
    as_recording = messages(lambda: list(inferwatch.replay(url)))
    as_config = messages(lambda: inferwatch.replay("-", config=url))
    for said in (as_recording, as_config):
        assert "127.0.0.1" in said
        assert "no such file" in said
        assert SECRET not in said


def test_a_url_in_place_of_a_glob(tmp_path):
    assert SECRET not in FileSource(str(tmp_path / URLS[0]), SourceSettings(TargetAuth(), {}, "scraper")).name


@pytest.mark.parametrize("command", ["replay", "test"])
def test_on_the_command_line(command):
    result = run(command, URLS[0])
    assert result.returncode == 2
    assert SECRET not in result.stdout + result.stderr


@pytest.mark.parametrize("message", ["cannot read /a/b@2.iwr: gone", "a URL like http://host:8000/metrics: why?"])
def test_other_messages_are_left_alone(message):
    assert redacted(message) == message


@pytest.mark.parametrize("arguments", [("demo",), ("replay", "--since")])
def test_a_usage_error_repeats_no_password(arguments):
    result = run(*arguments, "http://ann:hunter2@127.0.0.1:1/services/hunter2")
    assert (result.returncode, "127.0.0.1" in result.stderr, "hunter2" in result.stderr) == (2, True, False)
