"""Starts inferwatch as a fork of an interpreter that has done the imports, which are most of a short command's time.

A fork is a process like any other, with its own descriptors, signals and exit. But all forks share a hash seed, and
none imports anything in the command's own order. A test of either must use `subprocess`.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).parents[1]
# What commands import only once they need it.
_LATE_IMPORTS = ("river.stats", "inferwatch.cli.watch_console", "streams.prometheus.poller")
_NOT_FIXED = ("INFERWATCH_", "KUBE", "OPENBLAS_", "PYTEST_")
_MESSAGE_BYTES = 2**18
_starting = threading.Lock()


def _fixed_environment():
    """The part that the interpreter or a library may have read by the time of the fork."""
    return {name: text for name, text in os.environ.items() if not name.startswith(_NOT_FIXED)}


_ENVIRONMENT = _fixed_environment()


def can_fork(command):
    is_python = command[0] == sys.executable and command[1] in ("-m", "-c")
    return sys.platform == "linux" and is_python and _fixed_environment() == _ENVIRONMENT


@cache
def _parent():
    """The socket to the interpreter that forks. It ends when that is closed, so with this process at the latest."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-m", __name__, str(theirs.fileno())]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(command, cwd=_ROOT, env=_ENVIRONMENT, pass_fds=[theirs.fileno()], **pipes)
    if not ours.recv(1):
        raise RuntimeError(f"inferwatch cannot be imported:\n{process.communicate()[1].decode()}")
    atexit.register(lambda: ours.close() or process.communicate())
    return ours


class Fork:
    """As much of `subprocess.Popen` as the tests use, for a command that `can_fork`. The streams are open files."""

    def __init__(self, command, stdin, stdout, stderr):
        self.args, self.returncode = command, None
        request = json.dumps([command[1:], os.getcwd(), dict(os.environ)]).encode()
        self._reports, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, _starting:
            socket.send_fds(_parent(), [request], [each.fileno() for each in (stdin, stdout, stderr, theirs)])
        self.pid = int(self._reports.recv(32))

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout=None):
        if self.returncode is None:
            (waiting := select.poll()).register(self._reports, select.POLLIN)
            if not waiting.poll(timeout and timeout * 1000):
                raise subprocess.TimeoutExpired(self.args, timeout)
            # Left in the socket, for any other thread that waits.
            self.returncode = int(self._reports.recv(32, socket.MSG_PEEK))
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __del__(self):
        self._reports.close()


def _import_commands():
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # As `main` does. Threads do not survive a fork.
    gc.disable()
    package = importlib.import_module("inferwatch.cli.commands")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if not module.name.endswith(".detect"):  # No other command runs with Faust loaded.
            importlib.import_module(module.name)
    for name in _LATE_IMPORTS:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()


def _serve(requests):
    """Returns only in a fork, with its request. Between the two is a process that reports the fork's id and end."""
    requests.send(b"!")
    while True:
        request, descriptors, *_ = socket.recv_fds(requests, _MESSAGE_BYTES, 4)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if not request:
            os._exit(0)
        if not os.fork():
            break
        for descriptor in descriptors:
            os.close(descriptor)
    requests.close()
    *streams, reports = descriptors
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    if not (pid := os.fork()):
        os.close(reports)
        return json.loads(request)
    try:
        os.closerange(0, 3)
        os.write(reports, b"%d" % pid)
        os.write(reports, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def _become(arguments, folder, environment):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    flag, target, *rest = arguments
    sys.argv = [flag, *rest]
    if flag == "-m":
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    else:
        exec(target, {"__name__": "__main__"})


if __name__ == "__main__":
    _import_commands()
    _become(*_serve(socket.socket(fileno=int(sys.argv[1]))))
