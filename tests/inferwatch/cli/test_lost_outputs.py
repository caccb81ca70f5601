"""Paging goes on without standard output or the log."""

import os
import resource
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.processes import INFERWATCH, PATIENCE_SECONDS, eventually
from tests.servers import Handler, serving, vllm_body

QUICK = "[scrape]\ninterval_seconds = 0.2\n[rules.engine_stall]\nwarning_seconds = 1\ncritical_seconds = 2\n"
HOOK = f'[notifiers.hook]\nkind = "webhook"\nsecret = "{"c2Vj" * 10}"\n'


@pytest.fixture
def broken_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.fixture
def unread_pipe():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writer, b"." * 4096)
    os.set_blocking(writer, True)
    yield writer
    os.close(writer)
    os.close(reader)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("redirection", "logged"),
    [
        ("--json >&{broken}", "broken pipe"),
        (">/dev/full", "no space left"),
        (">&{broken} 2>/dev/full", ""),
        ("<&- >&- 2>&-", ""),
        ("--json >&{unread}", "nothing reads it"),
        (">&{unread} 2>&{unread}", ""),
    ],
)
def test_watch_goes_on_paging(processes, tmp_path, monkeypatch, broken_pipe, unread_pipe, redirection, logged):
    pages, config = [], tmp_path / "inferwatch.toml"

    def receive(request):
        pages.append(request.rfile.read(int(request.headers["Content-Length"])))
        request.reply(200)

    monkeypatch.setattr(Handler, "do_POST", receive, raising=False)
    with serving(lambda _: vllm_body()) as address:
        config.write_text(f'{QUICK}{HOOK}url = "http://{address}/hook"')
        shell = [
            "bash",
            "-c",
            f'exec "$@" {redirection.format(broken=broken_pipe, unread=unread_pipe)}',
            "bash",
            *INFERWATCH,
        ]
        watch = processes.start(
            "watch", address, "--config", config, program=shell, pass_fds=[broken_pipe, unread_pipe]
        )
        eventually(lambda: len(pages) > 1 or watch.popen.poll() is not None)
        assert watch.stop() == 0, watch.log
    assert b"critical" in pages[1]
    assert watch.log.count(f"cannot write to standard output: {logged}") == bool(logged)


@pytest.mark.slow
def test_a_watch_that_only_prints_ends_with_its_reader(tmp_path, broken_pipe):
    (config := tmp_path / "inferwatch.toml").write_text(QUICK)
    with serving(lambda _: vllm_body()) as address:
        command = [*INFERWATCH, "watch", address, "--json", "--config", config]
        result = subprocess.run(
            command, stdout=broken_pipe, stderr=subprocess.PIPE, timeout=PATIENCE_SECONDS, check=False
        )
    assert b"Traceback" not in result.stderr


def test_the_log_goes_on_with_a_line_of_its_own_once_there_is_room(tmp_path):
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    code = (
        "import resource as r, sys; from inferwatch.terminal.outputs import set_up_outputs; set_up_outputs();"
        f"r.setrlimit(r.RLIMIT_FSIZE, (3, {limit[1]})); print('cut short', 'lost', sep='\\n', file=sys.stderr);"
        f"r.setrlimit(r.RLIMIT_FSIZE, {limit}); print('whole', file=sys.stderr)"
    )
    with (tmp_path / "log").open("w") as file:
        subprocess.run([sys.executable, "-c", code], stderr=file, check=True)
    assert (tmp_path / "log").read_text() == "cut\nwhole\n"
