"""A `[notifiers.NAME]` table: where findings go, and which."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator
from yarl import URL

from detectors.rules import RULES
from detectors.verdicts import Severity
from streams.credentials import TlsFiles
from streams.errors import InputError
from streams.spelling import closest, did_you_mean
from streams.urls import http_url
from streams.validation import ExistingFile

_MAX_URLS = 8
# Alertmanager groups for itself, and a webhook is a program.
_FOLDING_KINDS = ("slack", "pagerduty")
_Names = Annotated[list[str], Field(min_length=1)]


class NotifierSettings(TlsFiles):
    kind: Literal["alertmanager", "slack", "pagerduty", "webhook"]
    # A Slack URL is itself the credential, and any other may hold one.
    url: list[SecretStr] = []
    url_file: ExistingFile | None = None
    secret: SecretStr | None = None
    secret_file: ExistingFile | None = None
    # It may hold a password. HTTPS_PROXY and its like are not read, so that only the config can reroute a page.
    proxy_url: SecretStr | None = None
    proxy_url_file: ExistingFile | None = None
    min_severity: Severity | None = None
    rules: _Names | None = None
    models: _Names | None = None
    labels: dict[str, _Names] = {}
    fold: bool = True
    max_pages: int = Field(default=10, ge=1, le=1000)

    @field_validator("url", mode="before")
    @classmethod
    def _are_urls(cls, given: Any) -> list[SecretStr]:
        urls = given if isinstance(given, list) else [given]
        if not all(isinstance(url, str) for url in urls) or len(urls) > _MAX_URLS:
            raise ValueError(f"give a URL, or for Alertmanager a list of up to {_MAX_URLS}")
        for url in urls:
            http_url(url)
        return [SecretStr(url) for url in dict.fromkeys(urls)]

    @field_validator("proxy_url")
    @classmethod
    def _is_proxy(cls, given: SecretStr | None) -> SecretStr | None:
        if given is not None:
            parse_proxy_url(given.get_secret_value())
        return given

    @field_validator("labels", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: [values] if isinstance(values, str) else values for name, values in given.items()}

    @model_validator(mode="after")
    def _keys_fit_kind(self) -> Self:
        has_secret = self.secret is not None or self.secret_file is not None
        if self.url and self.url_file:
            raise ValueError("give url or url_file, not both")
        if self.secret is not None and self.secret_file:
            raise ValueError("give secret or secret_file, not both")
        if self.proxy_url is not None and self.proxy_url_file:
            raise ValueError("give proxy_url or proxy_url_file, not both")
        if not (self.url or self.url_file or self.kind == "pagerduty"):
            raise ValueError("url or url_file is missing")
        if len(self.url) > 1 and self.kind != "alertmanager":
            raise ValueError("only Alertmanager takes several URLs; add a notifier for each")
        if self.kind == "slack" and has_secret:
            raise ValueError("Slack takes no secret, because its webhook URL is the credential")
        if self.kind in ("pagerduty", "webhook") and not has_secret:
            what = "integration key" if self.kind == "pagerduty" else "signing key"
            raise ValueError(f"give the {what} as secret or secret_file")
        if self.kind not in _FOLDING_KINDS and (given := self.model_fields_set & {"fold", "max_pages"}):
            raise ValueError(f"{min(given)} is for Slack and PagerDuty; this kind gets every incident by itself")
        return self

    @property
    def folds(self) -> bool:
        return self.fold and self.kind in _FOLDING_KINDS


def parse_proxy_url(text: str) -> URL:
    """Parses a proxy's URL, and never quotes it. A path is refused: it is often part of a password with a slash."""
    with suppress(ValueError):
        if (url := http_url(text)).raw_path_qs == "/" and not url.fragment:
            return url
    raise ValueError("it is not a proxy's URL like http://proxy:3128; percent-encode any password in it")


def check_names(notifiers: Mapping[str, NotifierSettings], own_rules: Collection[str]) -> None:
    """Checks the notifiers' names and rules. A mistyped rule would silently match nothing."""
    known = [*RULES, *own_rules]
    for name, settings in notifiers.items():
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name):
            raise InputError(f"notifiers: {name!r} cannot be a name: use up to 40 letters, digits, '_' and '-'")
        for rule in settings.rules or ():
            if rule not in known:
                close = closest(rule, known)
                hint = did_you_mean(close) or f"the rules are {', '.join(sorted(known))}"
                shown = repr(rule) if close or re.fullmatch(r"[a-z_]+", rule) else "of that name"
                raise InputError(f"notifiers.{name}.rules: there is no rule {shown}; {hint}")
