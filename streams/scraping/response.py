"""Reads one HTTP response with llhttp, decompresses its body, and enforces the size limits."""

import re
import zlib
from dataclasses import dataclass

import httptools

_MAX_HEAD_BYTES = 2**16  # llhttp itself has no limit.
_ORDINARY_BODY_BYTES = 2**20
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_GZIP_FIRST_BYTE = 0x1F
_NEEDED_HEADERS = frozenset({b"content-length", b"transfer-encoding", b"content-encoding", b"location"})
_READABLE_CODINGS = frozenset({b"gzip", b"x-gzip", b"deflate"})
# Any other name is ignored, because servers send values such as "identity", "none" and "utf-8" with plain text.
_COMPRESSIONS = _READABLE_CODINGS | {b"br", b"zstd", b"compress", b"x-compress"}
_FRAMING_HEADER = re.compile(rb"^(content-length|transfer-encoding):(.*)\n", re.I | re.M)
_END_OF_HEAD = re.compile(rb"\n\r?\n")


class NotHttpError(Exception):
    """The server sent no valid HTTP response."""


class DamagedBodyError(Exception):
    """The body does not match its stated length or compression."""


class UnsupportedCompressionError(Exception):
    """The body is compressed twice, or with an algorithm other than gzip or deflate."""


class TooLargeError(Exception):
    """The body exceeds its own size limit or the shared memory budget."""


@dataclass(slots=True)
class MemoryBudget:
    """The memory shared by all bodies in flight. Many targets could each send a body just under the size limit."""

    free_bytes: int


class Response:
    """One response as it arrives. The `on_` methods are llhttp's callbacks. The body is kept only for status 200."""

    def __init__(self, max_body_bytes: int, budget: MemoryBudget) -> None:
        self.status = 0
        self.headers: dict[bytes, bytes] = {}
        self.body = bytearray()
        self.has_begun = self.is_complete = self.leaves_connection_usable = False
        self._max_body_bytes, self._budget = max_body_bytes, budget
        self._arrived: list[bytes] = []
        self._bytes_without_body = 0
        self._inflater: zlib._Decompress | None = None
        self._compressions: list[bytes] = []
        # All bytes so far, until the status is known, in case the head has to be repaired and parsed again.
        self._head = b""
        self._needs_repair = self._is_repaired = False
        self._start_parser()

    def _start_parser(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        # Small servers break these rules, and accepting that is dangerous only in a proxy.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )

    @property
    def is_settled(self) -> bool:
        """Whether there is nothing more to wait for. The body of an error or a redirect is not needed."""
        return self.is_complete or self.status not in (0, 200)

    def feed(self, data: bytes) -> None:
        self.has_begun = True
        if not self.status:
            self._head += data
        if not self._needs_repair:
            self._parse(data)
        if self._needs_repair and (repaired := _with_one_framing(self._head)):
            self._needs_repair, self._is_repaired = False, True
            self.headers.clear()
            self._start_parser()
            self._parse(repaired)
        self._bytes_without_body = 0 if self._arrived else self._bytes_without_body + len(data)
        if self._bytes_without_body > _MAX_HEAD_BYTES and not self.is_settled:
            raise NotHttpError
        arrived, self._arrived = b"".join(self._arrived), []
        self._keep(arrived)
        if self.is_complete:
            self._check_inflated()

    def _parse(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.leaves_connection_usable = False
            if self.status == 200:  # If the body seemed complete, then its stated length was wrong.
                raise DamagedBodyError from None
            if not self.status:
                if self._is_repaired or b"content-length:" not in self._head.lower():
                    raise NotHttpError from None
                self._needs_repair = True

    def feed_end(self, error: Exception | None) -> None:
        """Handles the loss of the connection. A clean close ends a body that has no stated length."""
        if not self.status:
            raise error or NotHttpError
        is_chunked = b"chunked" in _items(self.headers.get(b"transfer-encoding", b""))
        if error or is_chunked or b"content-length" in self.headers:
            raise DamagedBodyError
        self._check_inflated()
        self.is_complete = True

    def release(self) -> None:
        """Returns the body's bytes to the memory budget."""
        self._budget.free_bytes += len(self.body)
        del self._parser  # This breaks a reference cycle, which would keep the body until the next garbage collection.

    def on_message_begin(self) -> None:
        if self.is_complete:
            raise NotHttpError  # Stops the parser: nobody asked for a second response.

    def on_header(self, name: bytes, value: bytes) -> None:
        # Once the status is known, any further field is a trailer, which cannot change how the body is read.
        if (name := name.lower()) in _NEEDED_HEADERS and not self.status:
            is_continued_list = name in self.headers and name.endswith(b"-encoding")
            self.headers[name] = self.headers[name] + b"," + value if is_continued_list else value.strip()

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) < 200:
            self.headers.clear()  # The real response is yet to come.
            return
        self.status, self._head = status, b""
        for name in (b"content-encoding", b"transfer-encoding"):
            if name in self.headers:
                self._compressions += [each for each in _items(self.headers[name]) if each in _COMPRESSIONS]

    def on_body(self, part: bytes) -> None:
        if self.status == 200:
            self._arrived.append(part)

    def on_message_complete(self) -> None:
        if self.status:
            self.is_complete = True
            # A server that contradicts itself about a body's length may have sent more than was read.
            self.leaves_connection_usable = self._parser.should_keep_alive() and not self._is_repaired

    def _keep(self, data: bytes) -> None:
        if not (self._compressions and data):
            self._add(data)
            return
        if len(self._compressions) > 1 or self._compressions[0] not in _READABLE_CODINGS:
            raise UnsupportedCompressionError
        try:
            while data:
                if self._inflater is None or self._inflater.eof:  # A gzip body may have several members.
                    # Some servers send "deflate" without the zlib wrapper, whose first byte ends in the bits 1000.
                    is_raw = self._compressions == [b"deflate"] and data[0] != _GZIP_FIRST_BYTE and data[0] & 0x0F != 8
                    self._inflater = zlib.decompressobj(-zlib.MAX_WBITS if is_raw else _GZIP_OR_ZLIB)
                self._add(self._inflater.decompress(data, self._bytes_left + 1))
                data = self._inflater.unused_data
        except zlib.error:
            raise DamagedBodyError from None

    def _add(self, data: bytes) -> None:
        if len(data) > self._bytes_left:
            raise TooLargeError
        self.body += data
        self._budget.free_bytes -= len(data)

    @property
    def _bytes_left(self) -> int:
        """How much more the body may grow. A body of ordinary size is accepted even when the budget is used up."""
        size = len(self.body)
        return min(self._max_body_bytes - size, max(self._budget.free_bytes, _ORDINARY_BODY_BYTES - size, 0))

    def _check_inflated(self) -> None:
        if self._inflater and not self._inflater.eof:
            raise DamagedBodyError


def _items(header: bytes) -> list[bytes]:
    """Splits the value of a header that is a comma-separated list."""
    return [item.strip() for item in header.lower().split(b",")]


def _with_one_framing(received: bytes) -> bytes | None:
    """Rewrites a head that states the body's length more than once, which llhttp refuses and RFC 9112 resolves.

    Equal lengths count as one, and a transfer coding overrides any length. Returns None until the head is complete.
    """
    end = _END_OF_HEAD.search(received, received.lower().index(b"content-length:"))
    if end is None:
        return None
    head, rest = received[: end.start() + 1], received[end.start() + 1 :]
    lengths: set[bytes] = set()
    codings: list[bytes] = []
    for name, value in _FRAMING_HEADER.findall(head):
        if name.lower() == b"content-length":
            lengths.update(_items(value))
        else:
            codings += [each for each in _items(value) if each != b"identity"]
    if not codings and len(lengths) != 1:
        raise NotHttpError
    framing = b"Transfer-Encoding: " + b", ".join(codings) if codings else b"Content-Length: " + lengths.pop()
    return _FRAMING_HEADER.sub(b"", head) + framing + b"\r\n" + rest
