"""Reads one HTTP response, which llhttp parses, within limits of size."""

import zlib
from dataclasses import dataclass

import httptools

_MAX_HEAD_BYTES = 2**16  # llhttp itself has no limit.
_ORDINARY_BODY_BYTES = 2**20
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_NEEDED_HEADERS = frozenset({b"content-length", b"transfer-encoding", b"content-encoding", b"location"})


class NotHttpError(Exception):
    pass


class DamagedBodyError(Exception):
    pass


class TooLargeError(Exception):
    pass


@dataclass(slots=True)
class Room:
    """For the bodies under way, against many targets that each send one just under the limit."""

    free_bytes: int


class Response:
    """The `on_` methods are the parser's callbacks. Only a status of 200 has its body kept."""

    def __init__(self, max_body_bytes: int, room: Room) -> None:
        self.status = 0
        self.headers: dict[bytes, bytes] = {}
        self.body = bytearray()
        self.has_begun = self.is_complete = self.leaves_connection_usable = False
        self._max_body_bytes, self._room = max_body_bytes, room
        self._arrived: list[bytes] = []
        self._bytes_without_body = 0
        self._inflater: zlib._Decompress | None = None
        self._parser = httptools.HttpResponseParser(self)
        # Small servers are careless in these ways, and they do harm only in a proxy.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )

    @property
    def is_settled(self) -> bool:
        """An error's body is not waited for."""
        return self.is_complete or self.status not in (0, 200)

    def feed(self, data: bytes) -> None:
        self.has_begun = True
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.leaves_connection_usable = False
            if self.status == 200:  # Also if it seemed complete: its length was wrong.
                raise DamagedBodyError from None
            if not self.status:
                raise NotHttpError from None
        self._bytes_without_body = 0 if self._arrived else self._bytes_without_body + len(data)
        if self._bytes_without_body > _MAX_HEAD_BYTES and not self.is_settled:
            raise NotHttpError
        arrived, self._arrived = b"".join(self._arrived), []
        self._keep(arrived)
        if self.is_complete:
            self._check_inflated()

    def feed_end(self, error: Exception | None) -> None:
        """The connection is gone. If the server closed it, that ends a body of no stated length."""
        if not self.status:
            raise error or NotHttpError
        is_chunked = b"chunked" in self.headers.get(b"transfer-encoding", b"").lower()
        if error or is_chunked or b"content-length" in self.headers:
            raise DamagedBodyError
        self._check_inflated()
        self.is_complete = True

    def release(self) -> None:
        self._room.free_bytes += len(self.body)
        del self._parser  # It refers to this, and the collector would come long after the body was read.

    def on_message_begin(self) -> None:
        if self.is_complete:
            raise NotHttpError  # Stops the parser: nobody asked for a second response.

    def on_header(self, name: bytes, value: bytes) -> None:
        if (name := name.lower()) in _NEEDED_HEADERS:
            self.headers[name] = value.strip()

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) < 200:
            self.headers.clear()  # The real response is yet to come.
            return
        self.status = status

    def on_body(self, part: bytes) -> None:
        if self.status == 200:
            self._arrived.append(part)

    def on_message_complete(self) -> None:
        if self.status:
            self.is_complete, self.leaves_connection_usable = True, self._parser.should_keep_alive()

    def _keep(self, data: bytes) -> None:
        if self.headers.get(b"content-encoding", b"").lower() not in (b"gzip", b"deflate"):
            self._add(data)
            return
        try:
            while data:
                if self._inflater is None or self._inflater.eof:  # A gzip file may be several, one after another.
                    self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
                self._add(self._inflater.decompress(data, self._bytes_left + 1))
                data = self._inflater.unused_data
        except zlib.error:
            raise DamagedBodyError from None

    def _add(self, data: bytes) -> None:
        if len(data) > self._bytes_left:
            raise TooLargeError
        self.body += data
        self._room.free_bytes -= len(data)

    @property
    def _bytes_left(self) -> int:
        """A body of ordinary size always has room."""
        size = len(self.body)
        return min(self._max_body_bytes - size, max(self._room.free_bytes, _ORDINARY_BODY_BYTES - size, 0))

    def _check_inflated(self) -> None:
        if self._inflater and not self._inflater.eof:
            raise DamagedBodyError
