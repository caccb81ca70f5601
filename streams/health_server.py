"""Serves /metrics, /healthz and /readyz from a thread, so that it answers while the main loop is stuck."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from streams.errors import InputError, describe_os_error
from streams.listening import listen_on, parse_listen
from streams.telemetry import Telemetry


@contextmanager
def serve_health(address: str | None, telemetry: Telemetry, command: str) -> Iterator[None]:
    if address is None:
        yield
        return
    host, port = parse_listen(address)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                telemetry.ready.rows = {(command,): not (telemetry.not_alive or telemetry.not_ready)}
                self._answer(200, generate_latest(telemetry.registry), CONTENT_TYPE_PLAIN_0_0_4)
            elif path in ("/healthz", "/readyz"):
                trouble = telemetry.not_alive or (telemetry.not_ready if path == "/readyz" else None)
                self._answer(503 if trouble else 200, f"{trouble or 'ok'}\n".encode())
            else:
                self._answer(404, b"try /metrics, /healthz or /readyz\n")

        def _answer(self, status: int, body: bytes, content_type: str = "text/plain; charset=utf-8") -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object, **__: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        def server_bind(self) -> None:
            listening = listen_on(host, port)
            self.socket.close()
            self.socket = listening

        def handle_error(self, *_: object, **__: object) -> None:
            """Ignores the error, because a health check that hangs up does not deserve a traceback."""

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {describe_os_error(error)}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.5,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
