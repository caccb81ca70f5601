"""HTTP targets on loopback."""

import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def vllm_body(running=1, waiting=0, tokens=0, model="chat"):
    labels = f'{{engine="0",model_name="{model}"}}'
    return (
        f"vllm:num_requests_running{labels} {running}\nvllm:num_requests_waiting{labels} {waiting}\n"
        f"vllm:generation_tokens_total{labels} {tokens}\n"
    )


def sglang_body(running=4, prompt=None, decoded=None, **labels):
    """A count of tokens that is None has no series, as before its first token."""
    pairs = ",".join(f'{name}="{text}"' for name, text in {"model_name": "chat", **labels}.items())
    return f"sglang:num_running_reqs{{{pairs}}} {running}\nsglang:num_queue_reqs{{{pairs}}} 0\n" + "".join(
        f'sglang:realtime_tokens_total{{{pairs},mode="{mode}"}} {tokens}\n'
        for mode, tokens in (("prefill_compute", prompt), ("decode", decoded))
        if tokens is not None
    )


def llama_body(running=1, waiting=0, steps=0):
    return (
        f"llamacpp:prompt_tokens_total 20\nllamacpp:tokens_predicted_total 15\nllamacpp:n_decode_total {steps}\n"
        f"llamacpp:requests_processing {running}\nllamacpp:requests_deferred {waiting}\n"
    )


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        with suppress(OSError):
            if (body := self.server.answer(self)) is not None:
                self.reply(200, body)

    do_POST = do_GET  # noqa: N815

    def reply(self, status, body=b"", **headers):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, *_):
        pass


class Ipv6Server(Server):
    address_family = socket.AF_INET6


@contextmanager
def serving(answer, tls=None, is_ipv6=False):
    """`answer` gets the request, and returns a body or replies by itself. Gives the server's host:port."""
    with Ipv6Server(("::1", 0), Handler) if is_ipv6 else Server(("127.0.0.1", 0), Handler) as server:
        server.answer = answer
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'[::1]' if is_ipv6 else '127.0.0.1'}:{server.server_port}"
        finally:
            server.shutdown()
