"""Checks the HTTP URLs that users give. Any part of a URL may be a secret, so no error here quotes it."""

import re
from contextlib import suppress

from yarl import URL


def http_url(text: str) -> URL:
    """Parses a complete HTTP or HTTPS URL without whitespace. Raises ValueError for any other text."""
    return _checked("" if re.search(r"\s", text) else text)


def url_or_address(text: str) -> URL:
    """Like `http_url`, but also accepts `host:port`, and percent-encodes spaces outside the host."""
    return _checked(text if "://" in text else f"http://{text}")


def _checked(text: str) -> URL:
    with suppress(ValueError):
        url = URL(text)
        if url.scheme in ("http", "https") and url.host and " " not in url.host and url.port:
            return url
    raise ValueError("it is not a URL like https://host/path")
