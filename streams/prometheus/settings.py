"""The `[prometheus]` table."""

import re

from pydantic import Field, field_validator
from yarl import URL

from streams.scraping.targets import Name, TargetAuth
from streams.urls import url_or_address
from streams.validation import Section

_STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`[^`]*+`)"""
MATCHER = re.compile(rf"([a-zA-Z_]\w*+|{_STRING})\s*+(=~|!~|!=|=)\s*+({_STRING})", re.A)
_MATCHERS = re.compile(rf"{MATCHER.pattern}(?:\s*+,\s*+{MATCHER.pattern})*+", re.A)
_NAMESPACE = re.compile(r"""namespace\s*=\s*["'`]([a-z0-9-]+)["'`]""")
# These endings are removed from a URL that was pasted from a browser or another tool's config.
_PAGE = re.compile(r"(?:/api/v1(?:/query(?:_range)?)?|/graph|/query|/vmui)?/*$")


class PrometheusSettings(Section):
    url: str | None = Field(default=None, repr=False)
    match: str = ""
    pod_labels: list[Name] = Field(
        default=[
            "exported_pod",
            "k8s_pod_name",
            "pod",
            "pod_name",
            "kubernetes_pod_name",
            "exported_instance",
            "instance",
            "host",
            "hostname",
        ],
        min_length=1,
        max_length=32,
    )
    tenant: str | None = Field(default=None, pattern=r"^[!-~]{1,512}$")
    # A sample has the time at which its scrape began, and a scrape may take 10 s to fail.
    delay_seconds: float = Field(default=15.0, ge=0, le=3600)
    timeout_seconds: float = Field(default=30.0, gt=0, le=3600)
    auth: TargetAuth = TargetAuth()

    @field_validator("url")
    @classmethod
    def _is_url(cls, url: str | None) -> str | None:
        if url is not None:
            base_url(url)
        return url

    @field_validator("match")
    @classmethod
    def _is_matchers(cls, match: str) -> str:
        inner = match.strip()
        if inner.startswith("{") and inner.endswith("}"):
            inner = inner[1:-1].strip()
        inner = inner.removesuffix(",").strip()
        if inner and not _MATCHERS.fullmatch(inner):
            raise ValueError(
                f"{match[:200]!r} is not a list of label matchers like "
                """namespace="llm",pod=~"chat-.*"; in a shell, put single quotes around it"""
            )
        return inner


def sole_namespace(match: str) -> str | None:
    """Returns the namespace that the matchers select by exact name, if there is one."""
    found = (_NAMESPACE.fullmatch(matcher[0]) for matcher in MATCHER.finditer(match))
    return next((each[1] for each in found if each), None)


def base_url(text: str) -> URL:
    """Returns the URL that /api/v1 is under. It also accepts `host:port`."""
    try:
        url = url_or_address(text)
    except ValueError:
        # The text is not quoted, because it can hold a password.
        raise ValueError("expected a URL like http://prometheus:9090 or https://mimir/prometheus") from None
    return url.with_path(_PAGE.sub("", url.raw_path, count=1), encoded=True, keep_query=True)
