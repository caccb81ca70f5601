"""The targets to scrape, and the settings and credentials for scraping and probing them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple, Self

from pydantic import Field, SecretStr, field_validator, model_validator
from yarl import URL

from detectors.samples import MAX_TEXT_LENGTH, PodState, Problem, TargetKind
from streams.credentials import TlsFiles
from streams.errors import InputError
from streams.redaction import address_in, quoted, redacted
from streams.urls import url_or_address
from streams.validation import ExistingFile, Section

Name = Annotated[str, Field(min_length=1, max_length=MAX_TEXT_LENGTH)]
LabelValue = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]

MIN_INTERVAL_SECONDS, MAX_INTERVAL_SECONDS = 0.1, 300


class TargetAuth(TlsFiles):
    bearer_token: SecretStr | None = None
    bearer_token_file: ExistingFile | None = None
    username: str | None = None
    password: SecretStr | None = None
    password_file: ExistingFile | None = None

    @model_validator(mode="after")
    def _one_scheme(self) -> Self:
        if (self.password or self.password_file) and not self.username:
            raise ValueError("a password needs a username")
        if self.username and (self.bearer_token or self.bearer_token_file):
            raise ValueError("give a bearer token or a username, not both")
        return self

    def with_login_of(self, url: URL) -> Self:
        """Returns these settings with the URL's user and password, if it has any, in place of other credentials."""
        if not url.user:
            return self
        login = {"username": url.user, "password": SecretStr(url.password or "")}
        return self.model_copy(update=login | {"bearer_token": None, "bearer_token_file": None})


class TargetSettings(Section):
    url: str = Field(repr=False)
    name: Name | None = None
    labels: dict[Name, LabelValue] = {}
    kind: TargetKind | None = None
    auth: TargetAuth | None = None

    @field_validator("url")
    @classmethod
    def _is_url(cls, url: str) -> str:
        parse_url(url)
        return url


class ScrapeSettings(Section):
    interval_seconds: float = Field(default=5.0, ge=MIN_INTERVAL_SECONDS, le=MAX_INTERVAL_SECONDS)
    timeout_seconds: float = Field(default=4.0, gt=0, le=MAX_INTERVAL_SECONDS)
    id: Name | None = None
    buffer_megabytes: float = Field(default=256.0, gt=0, le=1e6)
    card_resources: list[Name] = ["nvidia_com_gpu", "habana_ai_gaudi"]
    auth: TargetAuth = TargetAuth()


class Listing(NamedTuple):
    """What is known about a target without scraping it. The fields are those of `PodSample`."""

    state: PodState | None = None
    terminating: bool = False
    origin: str | None = None
    address: str | None = None


UNLISTED = Listing()


@dataclass(frozen=True)
class Target:
    name: str
    # The URL, without any user and password that it was given with.
    url: URL
    labels: dict[str, str]
    auth: TargetAuth
    kind: TargetKind | None = None
    listing: Listing = UNLISTED
    # Why there is nothing to fetch, as for a pod with no address yet. Its URL is then empty.
    problem: Problem | None = None
    # The DNS name that resolved to the URL's address. The certificate is checked against this name.
    server_name: str | None = None
    # The ports of the target's other ranks, whose URLs differ only in the port.
    more_ports: tuple[int, ...] = ()

    @property
    def is_listed_by_hand(self) -> bool:
        return self.listing.origin is None

    @cached_property
    def listing_with_address(self) -> Listing:
        """The listing with the URL's origin as its address.

        The path and query are left out, as they can hold a secret.
        """
        return self.listing._replace(address=str(self.url.origin())[:MAX_TEXT_LENGTH] if self.url.host else None)

    @property
    def urls(self) -> list[URL]:
        return [self.url, *map(self.url.with_port, self.more_ports)]


def parse_url(text: str) -> URL:
    """Parses a target's URL or `host:port`, and adds /metrics if there is no path."""
    try:
        url = url_or_address(text)
    except ValueError:
        # Only the address is shown, and not the library's message, which can quote the rest.
        scheme, address = text.partition("://")[0] if "://" in text else "http", address_in(text)
        reason = "check the user, password, host and port" if "@" in text else "it needs a host and a valid port"
        if scheme.lower() not in ("http", "https"):
            reason = "the scheme must be http or https"
        raise ValueError(f"{quoted(address)} is not a URL like http://host:8000: {reason}") from None
    return url.with_path("/metrics", keep_query=True) if url.path == "/" else url


def shown_url(url: URL) -> str:
    """Returns the URL for use in messages, without its credentials or its query, which can hold a secret."""
    return redacted(str(url.with_user(None).with_query(None).with_fragment(None)))


def build_targets(listed: Sequence[TargetSettings], default_auth: TargetAuth) -> list[Target]:
    urls = [parse_url(entry.url) for entry in listed]
    addresses = Counter((url.host, url.port) for url in set(urls))
    targets: dict[tuple[str, tuple[tuple[str, str], ...]], Target] = {}
    for entry, url in zip(listed, urls, strict=True):
        address = f"{url.host_subcomponent}:{url.port}"
        name = entry.name or (address if addresses[url.host, url.port] == 1 else address + url.path)
        auth = (entry.auth or default_auth).with_login_of(url)
        target = Target(name[:MAX_TEXT_LENGTH], url.with_user(None), entry.labels, auth, entry.kind)
        twin = targets.setdefault((target.name, tuple(sorted(entry.labels.items()))), target)
        if twin.url != target.url:
            raise InputError(f"two targets are named {name}: give each a name of its own")
    return list(targets.values())


class ProbeSettings(Section):
    """The `[probe]` table."""

    enabled: bool = False
    # The servers' API key, which /metrics does not require. Without it, a probe uses the scrape's credentials.
    bearer_token: SecretStr | None = None
    bearer_token_file: ExistingFile | None = None
