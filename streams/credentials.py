"""Certificates and secrets for every client. A file that is renewed takes effect without a restart."""

import logging
import os
import ssl
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self

import webencodings
from pydantic import SecretStr, model_validator

from streams.errors import InputError, describe_os_error
from streams.validation import ExistingFile, Section

log = logging.getLogger(__name__)

# Files that could not be loaded are tried again when they change, and after this long if they do not.
_RETRY_SECONDS = 5

FileVersions = tuple[tuple[int, ...], ...]


def versions_of(files: Iterable[Path | str | None]) -> FileVersions:
    """Returns a value that changes when a file is written, replaced or deleted, or its symbolic link is changed."""
    return tuple(_version_of(file) for file in files if file)


def _version_of(file: Path | str) -> tuple[int, ...]:
    try:
        found = os.stat(file)
    except OSError:
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


@dataclass(frozen=True, eq=False)
class Certificates:
    """TLS files that loaded without error, as a context for Python and as their contents for libcurl."""

    context: ssl.SSLContext
    ca_file: Path | None
    ca_pem: bytes | None
    cert_pem: bytes | None = None
    key_pem: bytes | None = field(default=None, repr=False)


class RenewingContext(ssl.SSLContext):
    """A TLS context that uses the newest valid certificate files, even in a library that is given it only once."""

    def __new__(cls, *_: Path | None) -> Self:
        return super().__new__(cls, ssl.PROTOCOL_TLS_CLIENT)

    def __init__(self, ca_file: Path | None, cert_file: Path | None, key_file: Path | None) -> None:
        self._files = ca_file, cert_file, key_file
        self._watched = ca_file or ssl.get_default_verify_paths().cafile, cert_file, key_file
        self._versions, self._loaded = versions_of(self._watched), _load(*self._files)
        self._failed_at: float | None = None
        self._lock = threading.Lock()

    def current(self) -> Certificates:
        """Returns the newest valid certificates.

        They are the same object until a renewal, so a pool can detect outdated connections.
        """
        with self._lock:
            # The versions are taken before the files are read, so that a write in between counts as another change.
            versions = versions_of(self._watched)
            is_retry_due = self._failed_at is not None and time.monotonic() - self._failed_at > _RETRY_SECONDS
            if versions != self._versions or is_retry_due:
                self._versions = versions
                self._renew()
            return self._loaded

    def _renew(self) -> None:
        try:
            self._loaded = _load(*self._files)
        except InputError as error:  # Most often the certificate has been written, and its key not yet.
            if self._failed_at is None:
                log.warning("%s; the previous certificates stay in use until the new ones can be loaded", error)
            self._failed_at = time.monotonic()
        else:
            self._failed_at = None
            log.info("loaded renewed certificates from %s", ", ".join(str(file) for file in self._watched if file))

    def wrap_socket(self, *arguments: Any, **options: Any) -> ssl.SSLSocket:
        return self.current().context.wrap_socket(*arguments, **options)

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        return self.current().context.wrap_bio(*arguments, **options)


def _load(ca_file: Path | None, cert_file: Path | None, key_file: Path | None) -> Certificates:
    try:
        ca_pem = ca_file.read_bytes() if ca_file else None
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InputError(f"{ca_file} cannot be read as PEM certificates: {error}") from None
    if not cert_file:
        return Certificates(context, ca_file, ca_pem)
    try:
        cert_pem, key_pem = cert_file.read_bytes(), (key_file or cert_file).read_bytes()
        # Without a password argument, OpenSSL would stop and prompt for the password of an encrypted key.
        context.load_cert_chain(cert_file, key_file, password="")
    except OSError as error:
        raise InputError(
            f"{cert_file} and its key cannot be read as a PEM certificate with an unencrypted key: {error}"
        ) from None
    return Certificates(context, ca_file, ca_pem, cert_pem, key_pem)


# Contexts are shared across the process, so that a client created during a renewal gets the last valid certificate.
_context_for = cache(RenewingContext)


class TlsFiles(Section):
    ca_file: ExistingFile | None = None
    cert_file: ExistingFile | None = None
    key_file: ExistingFile | None = None

    @model_validator(mode="after")
    def _key_has_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self

    def ssl_context(self) -> RenewingContext:
        """Returns the shared TLS context, which must not be changed.

        Raises InputError if the files were never usable.
        """
        return _context_for(self.ca_file, self.cert_file, self.key_file)


def read_secret(given: SecretStr | None, file: Path | None) -> str | None:
    """Returns a secret from the config or its file. The file is read each time, so that a rotation takes effect."""
    if given is not None:
        return given.get_secret_value()
    if file is None:
        return None
    try:
        return str(webencodings.decode(file.read_bytes(), "utf-8", "replace")[0]).strip()
    except OSError as error:
        raise InputError(f"cannot read {file}: {describe_os_error(error)}") from None
