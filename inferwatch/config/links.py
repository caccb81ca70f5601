"""The `[links]` and `[console]` tables."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from detectors.incidents.links import FIELDS, LABEL_PREFIX, PLACEHOLDER
from streams.scraping.targets import Name
from streams.urls import http_url
from streams.validation import ExistingFile, Section

MAX_LINKS = 10


def _without_login(url: str) -> str:
    parsed = http_url(url)
    if parsed.user or parsed.password:
        raise ValueError("everyone who gets a page sees this link, so leave out its user and password")
    return url


def _checked_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
        raise ValueError("name a link with up to 40 lower-case letters, digits and '_'")
    if name == "console":
        raise ValueError("this link is made from console.url")
    return name


def _checked_template(template: str) -> str:
    for name in PLACEHOLDER.findall(template):
        if name not in FIELDS and not name.startswith(LABEL_PREFIX):
            known = ", ".join(f"{{{each}}}" for each in (*FIELDS, f"{LABEL_PREFIX}NAME"))
            raise ValueError(f"{{{name[:40]}}} is not a known placeholder; the placeholders are {known}")
    _without_login(PLACEHOLDER.sub("x", template))
    return template


LinkName = Annotated[str, AfterValidator(_checked_name)]
LinkTemplate = Annotated[str, Field(max_length=2_000), AfterValidator(_checked_template)]


class ConsoleSettings(Section):
    # This is the address at which people reach the console, which may be a proxy's.
    url: Annotated[str, Field(max_length=500)] | None = None
    # These are the console's other host names, such as a Kubernetes Service's.
    hosts: list[Name] = Field(default=[], max_length=32)
    token: SecretStr | None = None
    token_file: ExistingFile | None = None
    # The read token may read and call the rollout gates, but may change nothing.
    read_token: SecretStr | None = None
    read_token_file: ExistingFile | None = None
    # An authenticating proxy gives the user's name in this header.
    user_header: str | None = None

    @field_validator("url")
    @classmethod
    def _is_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parsed = http_url(_without_login(url))
        if parsed.query_string or parsed.fragment:
            raise ValueError("give the console's address, without a query")
        return str(parsed).rstrip("/")

    @field_validator("user_header")
    @classmethod
    def _is_header_for_a_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,100}", name):
            raise ValueError("give the name of a header, such as X-Forwarded-User")
        if name is not None and re.search("authorization|cookie|token", name, re.I):
            raise ValueError("this header holds a credential, which would be shown on every silence")
        return name

    @model_validator(mode="after")
    def _one_token(self) -> Self:
        if self.token is not None and self.token_file:
            raise ValueError("give token or token_file, not both")
        if self.read_token is not None and self.read_token_file:
            raise ValueError("give read_token or read_token_file, not both")
        return self
