"""Connects kafka-python's clients, and explains why a connection has failed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import (
    KafkaConnectionError,
    KafkaError,
    UnsupportedCompressionTypeError,
    UnsupportedForMessageFormatError,
)
from kafka.net.compat import KafkaNetClient
from kafka.net.sasl import get_sasl_mechanism, register_sasl_mechanism
from kafka.net.sasl.oauth import AbstractTokenProvider

from streams.errors import InputError
from streams.kafka.settings import KafkaSettings
from streams.kafka.tokens import tokens_for

log = logging.getLogger(__name__)

_CONNECT_TIMEOUT_MS = 5_000
REQUEST_TIMEOUT_MS = 10_000
DELIVERY_TIMEOUT_MS = 15_000
# Event Hubs hangs up on a request of over 1,046,528 bytes, just under the library's own limit.
_MAX_REQUEST_BYTES = 1_040_000

_REFUSED = "the broker refused the login; check {login} and sasl_mechanism"
_REASONS = (
    (("authentication", "sasl"), _REFUSED),
    (("certificate verify",), "its certificate was refused; check ca_file and the broker's host name"),
    (("handshake", "ssl"), "the TLS handshake failed; check security_protocol and the client certificate"),
    (("refused",), "connection refused; is a broker running there?"),
    (("dns", "resolve", "not known"), "the host name does not resolve"),
)
_HUNG_UP = "the broker closed the connection, so it probably refused the login; check {login} and security_protocol"
_NO_ANSWER = "no Kafka broker answered; check the address and security_protocol"


class BrokerError(InputError):
    """The brokers cannot be used. At startup this is fatal, and later it is a reason to retry."""


@contextmanager
def explaining_read_errors(topic: str) -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        raise BrokerError(f"cannot read {topic}: {error}") from None


def cannot_join(group: str) -> str:
    return (
        f"cannot join the group {group}; check that its coordinator is up at the address that it advertises, "
        "and that there are as many brokers as offsets.topic.replication.factor"
    )


class _BootstrapFailures(logging.Handler):
    """Collects the causes of a failed connection. kafka-python raises a bare timeout, and only logs the cause."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.causes: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if isinstance(record.args, tuple):
            self.causes |= {repr(arg) for arg in record.args if isinstance(arg, Exception)}


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, settings: KafkaSettings) -> None:
        self._tokens, self._extensions = tokens_for(settings), settings.sasl_extensions

    def token(self) -> str:
        try:
            return self._tokens.current()
        except InputError as error:
            # The library tries again after this error, and hands any other to whoever polls.
            raise KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions


def _with_current_password(mechanism: Any, sasl_plain_password: Any, **options: Any) -> Any:
    """Creates a SASL mechanism with the current password. The library would keep one for a client's whole life."""
    try:
        password = sasl_plain_password() if callable(sasl_plain_password) else sasl_plain_password
    except InputError as error:
        raise KafkaConnectionError(str(error)) from None
    return mechanism(sasl_plain_password=password, **options)


for _name in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"):
    register_sasl_mechanism(_name, partial(_with_current_password, get_sasl_mechanism(_name)), overwrite=True)


def _login_options(settings: KafkaSettings) -> dict[str, Any]:
    if not settings.uses_tokens:
        settings.sasl_password()  # The library would hide an unreadable file behind a timeout.
        return {"sasl_plain_username": settings.username, "sasl_plain_password": settings.sasl_password}
    try:
        tokens_for(settings).current()  # The library would hide the reason behind a timeout.
    except InputError as error:
        raise BrokerError(f"cannot log in to Kafka: {error}") from None
    return {"sasl_oauth_token_provider": _TokenProvider(settings)}


def _what_makes_the_login(settings: KafkaSettings) -> str:
    if not settings.uses_tokens:
        return "username, password"
    source = "the expiry and audience of the token in token_file" if settings.token_file else "token_scope"
    return f"{source}, sasl_extensions"


def _network_client(**options: Any) -> KafkaNetClient:
    """A factory for the `kafka_client` option.

    kafka-python 3.0 takes these two options, but does not pass them on to its requests for metadata.
    """
    client = KafkaNetClient(**options)
    client.cluster.config["allow_auto_create_topics"] = False
    client.cluster.config["retry_backoff_ms"] = options.get("retry_backoff_ms", 100)
    return client


def connect(client_class: Any, settings: KafkaSettings, **options: Any) -> Any:
    options |= {
        "bootstrap_servers": settings.brokers,
        "client_id": "inferwatch",
        "security_protocol": settings.security_protocol,
        "bootstrap_timeout_ms": _CONNECT_TIMEOUT_MS,
        "request_timeout_ms": REQUEST_TIMEOUT_MS,
        "reconnect_backoff_max_ms": 1_000,
        "kafka_client": _network_client,
    }
    if settings.uses_tls:
        options["ssl_context"] = settings.ssl_context()
    if settings.uses_sasl:
        options |= {"sasl_mechanism": settings.sasl_mechanism} | _login_options(settings)
    failures, library_log = _BootstrapFailures(), logging.getLogger("kafka.net")
    library_log.addHandler(failures)
    try:
        return client_class(**options)
    except (KafkaError, OSError) as error:
        clues = f"{failures.causes} {error!r}".lower()
        # Over TLS, kafka-python often loses the refusal that the broker sends just before it hangs up.
        otherwise = _HUNG_UP if settings.uses_sasl and "disconnected" in clues else _NO_ANSWER
        reason = next((reason for words, reason in _REASONS if any(word in clues for word in words)), otherwise)
        if settings.uses_tokens and reason in (_REFUSED, _HUNG_UP):
            tokens_for(settings).note_refusal()
        reason = reason.format(login=_what_makes_the_login(settings))
        raise BrokerError(f"cannot connect to Kafka at {','.join(settings.brokers)}: {reason}") from None
    finally:
        library_log.removeHandler(failures)


def connect_admin(settings: KafkaSettings) -> KafkaAdminClient:
    return connect(KafkaAdminClient, settings)


def connect_reader(settings: KafkaSettings, follows: bool) -> KafkaConsumer:
    """Connects a consumer that joins no group and commits nothing. `follows` is whether it waits for new records."""
    return connect(
        KafkaConsumer,
        settings,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        metrics_enabled=False,
        # The library fetches ahead at the end of a partition, and the next request waits for that fetch.
        fetch_max_wait_ms=200 if follows else 5,
        # The library also waits this long between connecting and its first request for topics.
        retry_backoff_ms=100 if follows else 10,
    )


def _refuses_codec(codec: str) -> str:
    others = '"none"' if codec == "gzip" else '"gzip" or "none"'
    return f"Kafka does not take records compressed with {codec}; under [kafka], set compression = {others}"


@cache  # Each record of each try fails alike.
def _report_codec(codec: str) -> None:
    log.error("%s", _refuses_codec(codec))


class _Producer(KafkaProducer):  # type: ignore[misc]
    """Names the key to change when a broker refuses the codec, whichever writer meets that."""

    def __init__(self, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValueError as error:
            # The library itself refuses zstd for a broker that speaks the protocol of a Kafka before 2.1.
            if "zstd" not in str(error).lower():
                raise
            raise BrokerError(_refuses_codec("zstd")) from None

    def send(self, *arguments: Any, **options: Any) -> Any:
        return super().send(*arguments, **options).add_errback(self._note_failure)

    def _note_failure(self, error: Exception) -> None:
        # Event Hubs reports a refused codec with the second of these errors.
        is_about_codec = isinstance(error, UnsupportedCompressionTypeError | UnsupportedForMessageFormatError)
        if is_about_codec and (codec := self.config["compression_type"]):
            _report_codec(codec)


def connect_producer(settings: KafkaSettings) -> KafkaProducer:
    return connect(
        _Producer,
        settings,
        compression_type=None if settings.compression == "none" else settings.compression,
        max_request_size=_MAX_REQUEST_BYTES,
        batch_size=256 * 1024,
        linger_ms=5,
        # With one request at a time, a retry cannot overtake. Readers drop duplicates themselves.
        enable_idempotence=False,
        max_in_flight_requests_per_connection=1,
        delivery_timeout_ms=DELIVERY_TIMEOUT_MS,
        max_block_ms=_CONNECT_TIMEOUT_MS,
        metadata_max_age_ms=15_000,
        metrics_enabled=False,
    )
