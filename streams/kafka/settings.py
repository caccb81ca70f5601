"""The `[kafka]` table: the brokers, the login and the topics' names, for both client libraries."""

import re
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from streams.credentials import TlsFiles, read_secret
from streams.history import KEPT_DAYS
from streams.urls import http_url
from streams.validation import ExistingFile

_BROKER = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(\d{1,5}))?")
_PREFIX = re.compile(r"[A-Za-z0-9][\w.-]{0,199}", re.A)
# RFC 7628, section 3.1.
_EXTENSION_NAME, _EXTENSION_VALUE = re.compile(r"(?!auth$)[A-Za-z]+"), re.compile(r"[ -~]+")
_OAUTH_KEYS = ("token_file", "token_url", "token_scope", "sasl_extensions")

# The history and evidence topics each keep two kinds of record apart, so that a reader can pass over one kind.
HISTORY_PARTITIONS = 2

Hours = Annotated[float, Field(gt=0, le=1e6)]


class KafkaSettings(TlsFiles):
    brokers: list[str] = ["localhost:9092"]
    topic_prefix: str = "inferwatch"
    partitions: int = Field(default=6, ge=1, le=1000)
    replication_factor: int | None = Field(default=None, ge=1, le=100)
    samples_retention_hours: Hours = 24
    alerts_retention_hours: Hours = 24 * KEPT_DAYS
    evidence_retention_megabytes: int = Field(default=2_000, ge=100, le=10**9)
    # kafka-python would need a further library for lz4 and for snappy, and no known broker takes only those.
    compression: Literal["zstd", "gzip", "none"] = "zstd"

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = "PLAIN"
    username: str | None = None
    password: SecretStr | None = None
    password_file: ExistingFile | None = None
    token_file: ExistingFile | None = None
    # Its path or query may hold a secret.
    token_url: SecretStr | None = None
    token_scope: str | None = None
    sasl_extensions: dict[str, str] = {}

    @field_validator("brokers", mode="before")
    @classmethod
    def _split(cls, given: Any) -> Any:
        return given.split(",") if isinstance(given, str) else given

    @field_validator("brokers")
    @classmethod
    def _are_addresses(cls, brokers: list[str]) -> list[str]:
        addresses = []
        for broker in brokers or [""]:
            match = _BROKER.fullmatch(broker.strip())
            if not match or not 0 < int(match[2] or 9092) < 65536:
                raise ValueError(f"{broker.rpartition('@')[2]!r} is not HOST:PORT")
            addresses.append(f"{match[1]}:{match[2] or 9092}")
        return addresses

    @field_validator("topic_prefix")
    @classmethod
    def _is_topic_name(cls, prefix: str) -> str:
        if not _PREFIX.fullmatch(prefix):
            raise ValueError(f"{prefix!r} cannot begin a topic's name: use letters, digits, '.', '_' and '-'")
        return prefix

    @field_validator("token_url")
    @classmethod
    def _is_url(cls, given: SecretStr | None) -> SecretStr | None:
        if given is None:
            return None
        with suppress(ValueError):
            url = http_url(given.get_secret_value())
            if url.user is None and url.password is None:
                return given
        raise ValueError("it is not a URL like https://host/path; a client's id and secret go in username and password")

    @field_validator("sasl_extensions")
    @classmethod
    def _are_extensions(cls, extensions: dict[str, str]) -> dict[str, str]:
        if not all(map(_EXTENSION_NAME.fullmatch, extensions)):
            raise ValueError("an extension's name may have only letters, as in logicalCluster, and may not be auth")
        if not all(map(_EXTENSION_VALUE.fullmatch, extensions.values())):
            raise ValueError("an extension's value must be printable ASCII, and not empty")
        return extensions

    @model_validator(mode="after")
    def _has_one_source_of_tokens(self) -> Self:
        if not self.uses_tokens:
            if key := next((key for key in _OAUTH_KEYS if getattr(self, key)), None):
                raise ValueError(f'{key} needs sasl_mechanism = "OAUTHBEARER" and a security_protocol with SASL')
        elif bool(self.token_file) == bool(self.token_url):
            raise ValueError("OAUTHBEARER needs either token_file or token_url")
        elif self.token_file and (self.username or self.token_scope):
            raise ValueError("username and token_scope go with token_url, not with token_file")
        elif self.token_url and bool(self.username) != bool(self.password or self.password_file):
            raise ValueError(
                "token_url needs the client's id as username, "
                "and its secret in password_file or INFERWATCH_KAFKA_PASSWORD"
            )
        return self

    @model_validator(mode="after")
    def _credentials_fit_protocol(self) -> Self:
        if self.uses_sasl and not self.uses_tokens and not (self.username and (self.password or self.password_file)):
            raise ValueError(f"{self.security_protocol} needs username, and password_file or INFERWATCH_KAFKA_PASSWORD")
        if self.username and not self.uses_sasl:
            raise ValueError('username needs security_protocol = "SASL_SSL" or "SASL_PLAINTEXT"')
        if (self.ca_file or self.cert_file) and not self.uses_tls:
            raise ValueError('certificates need security_protocol = "SSL" or "SASL_SSL"')
        return self

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def uses_tokens(self) -> bool:
        return self.uses_sasl and self.sasl_mechanism == "OAUTHBEARER"

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def samples_topic(self) -> str:
        return f"{self.topic_prefix}.samples"

    @property
    def alerts_topic(self) -> str:
        return f"{self.topic_prefix}.alerts"

    @property
    def open_topic(self) -> str:
        return f"{self.topic_prefix}.open"

    @property
    def dead_letters_topic(self) -> str:
        return f"{self.topic_prefix}.dead-letters"

    @property
    def checkpoints_topic(self) -> str:
        return f"{self.topic_prefix}.checkpoints"

    @property
    def status_topic(self) -> str:
        return f"{self.topic_prefix}.status"

    @property
    def deliveries_topic(self) -> str:
        return f"{self.topic_prefix}.deliveries"

    @property
    def silences_topic(self) -> str:
        return f"{self.topic_prefix}.silences"

    @property
    def history_topic(self) -> str:
        return f"{self.topic_prefix}.history"

    @property
    def evidence_topic(self) -> str:
        return f"{self.topic_prefix}.evidence"

    @property
    def history_topics(self) -> list[str]:
        """The topics that a worker writes if it can, and goes on without."""
        return [self.history_topic, self.evidence_topic]

    @property
    def topics(self) -> list[str]:
        """The topics that a worker needs."""
        read = [self.samples_topic, self.checkpoints_topic]
        return [*read, self.alerts_topic, self.open_topic, self.dead_letters_topic, self.status_topic]

    def sasl_password(self) -> str | None:
        return read_secret(self.password, self.password_file)
