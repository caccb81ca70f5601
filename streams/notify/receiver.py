"""The base class of the four kinds of receiver."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from yarl import URL

from streams.credentials import read_secret
from streams.errors import InputError
from streams.notify.ledger import Shown
from streams.notify.notice import Notice
from streams.notify.settings import NotifierSettings, parse_proxy_url
from streams.notify.transport import Post
from streams.urls import http_url


class Notification(NamedTuple):
    """An event, and how the receiver shows its incident before and after it."""

    notice: Notice
    before: Shown | None
    after: Shown
    lifetime_seconds: float
    # Whether the event ends an incident while another incident of its fault is open.
    fault_goes_on: bool = False


class Receiver(ABC):
    """One URL of a notifier. Files are read for each post, so that a rotated secret takes effect."""

    default_url: str | None = None
    # Whether the receiver shows the incidents that are open now, rather than a log of events.
    is_pager = False
    needs_resending = False
    # Whether the receiver gets the findings' original bytes, and so no event that a notifier has made.
    is_verbatim = False
    shows_acknowledgements = False
    # The least time between two posts of a folded page that grows.
    update_seconds = 0.0

    def __init__(self, notifier: str, settings: NotifierSettings, url_index: int = 0) -> None:
        self.notifier, self.settings, self._url_index = notifier, settings, url_index
        self.name = f"{notifier}.{url_index + 1}" if url_index else notifier
        self.tls = settings.ssl_context()
        self.url()
        self.proxy()
        self.secret()

    @abstractmethod
    def post(self, notification: Notification) -> Post: ...

    def reposts(self, notifications: Sequence[Notification]) -> list[Post]:
        """Returns the posts that keep these open incidents from expiring in the receiver."""
        return []

    def url(self) -> URL:
        given = self.settings.url[self._url_index] if self.settings.url else None
        text = read_secret(given, self.settings.url_file)
        try:
            return http_url((self.default_url or "") if text is None else text)
        except ValueError as error:
            raise InputError(f"{self.settings.url_file}: {error}") from None

    def proxy(self) -> URL | None:
        text = read_secret(self.settings.proxy_url, self.settings.proxy_url_file)
        try:
            return None if text is None else parse_proxy_url(text)
        except ValueError as error:
            raise InputError(f"{self.settings.proxy_url_file}: {error}") from None

    def secret(self) -> str:
        """Returns the secret, or an empty string if none is configured."""
        secret = read_secret(self.settings.secret, self.settings.secret_file)
        if secret is not None and (problem := self.secret_problem(secret)):
            raise InputError(f"{self.settings.secret_file or 'the secret'} {problem}")
        return secret or ""

    def secret_problem(self, secret: str) -> str | None:
        is_token = secret and secret.isascii() and secret.isprintable() and " " not in secret
        return None if is_token else "should be one word of ASCII, without spaces or line breaks"
