"""Runs inferwatch as its users do."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

from tests.forking import Fork, can_fork

INFERWATCH = [sys.executable, "-m", "inferwatch"]
# Only there to end a test that would otherwise hang. No test asserts how long something takes.
PATIENCE_SECONDS = 120


def run(*arguments, input=""):  # noqa: A002 - as subprocess calls it.
    """`input` is text or bytes, and comes through a pipe."""
    command = [*INFERWATCH, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        with _pipe_of(input.encode() if isinstance(input, str) else input) as pipe:
            process = (Fork if can_fork(command) else subprocess.Popen)(command, stdin=pipe, stdout=out, stderr=err)
        try:
            process.wait(PATIENCE_SECONDS)
        finally:
            process.kill()
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(command, process.returncode, out.read(), err.read())


def _pipe_of(content):
    reading, writing = os.pipe()

    def write():
        with suppress(BrokenPipeError), open(writing, "wb") as pipe:
            pipe.write(content)

    threading.Thread(target=write, daemon=True).start()
    return open(reading)


def eventually(condition, what="the condition", patience_seconds=PATIENCE_SECONDS):
    deadline, pause_seconds = time.monotonic() + patience_seconds, 0.01
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause_seconds)
        pause_seconds = min(2 * pause_seconds, 0.1)
    return result


def http_get(port, path, **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(
            urllib.request.Request(f"http://127.0.0.1:{port}{path}", None, headers), timeout=10
        ) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


def metric(port, series):
    """The value of one of a command's own series, or 0."""
    lines = http_get(port, "/metrics")[1].splitlines()
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(series))


class Process:
    def __init__(self, command, stem, launch=subprocess.Popen, **options):
        self._out, self._err = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self._out.open("w") as out, self._err.open("w") as err, open(os.devnull) as nothing:
            self.popen = launch(command, stdout=out, stderr=err, stdin=nothing, **options)

    @property
    def output(self):
        return self._out.read_text()

    @property
    def log(self):
        return self._err.read_text()

    def wait_for_log(self, text):
        eventually(lambda: text in self.log or self.popen.poll() is not None, repr(text))
        assert text in self.log, self.log

    def stop(self, number=signal.SIGTERM):
        self.popen.send_signal(number)
        return self.popen.wait(PATIENCE_SECONDS)


class Server:
    """An outside program that can be stopped and started again. Subclasses give `command`, `log` and `is_ready`."""

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        with self.log.open("w") as file:
            self._process = subprocess.Popen(self.command, stdout=file, stderr=file, stdin=subprocess.DEVNULL)
        try:
            eventually(lambda: self._process.poll() is not None or self.is_ready(), type(self).__name__)
            assert self._process.poll() is None, self.log.read_text()
        except BaseException:
            self.stop()
            raise

    def stop(self):
        self._process.kill()
        self._process.wait()


class Processes:
    """With `may_fork`, the first process of each command is a fork. One that follows it or runs beside it is a new
    interpreter, so that what passes between the two cannot lean on a hash seed.
    """

    def __init__(self, folder, may_fork=False):
        self._folder, self.started = Path(folder), []
        self._may_fork, self._commands = may_fork, set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            process.popen.kill()
            process.popen.wait()

    def start(self, *arguments, program=INFERWATCH, **options):
        stem = self._folder / f"process-{len(self.started)}"
        command, is_first = [*program, *map(str, arguments)], arguments[:1] not in self._commands
        self._commands.add(arguments[:1])
        forks = self._may_fork and is_first and not options and can_fork(command)
        self.started.append(Process(command, stem, Fork if forks else subprocess.Popen, **options))
        return self.started[-1]

    def start_on(self, kafka, command, *arguments, **options):
        brokers = ",".join(kafka.brokers)
        return self.start(command, "--brokers", brokers, "--topic-prefix", kafka.topic_prefix, *arguments, **options)
