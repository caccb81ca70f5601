"""The console inside `watch`."""

import logging
from contextlib import AbstractContextManager
from dataclasses import replace

from detectors.settings import Settings
from inferwatch.config import Config
from inferwatch.console.local_feed import LocalFeed
from inferwatch.console.server import Listener, serving
from inferwatch.history.store import History
from streams.notify.silence_store import Silences
from streams.telemetry import Telemetry

log = logging.getLogger(__name__)


class WatchConsole:
    def __init__(
        self,
        address: str,
        config: Config,
        silences: Silences,
        telemetry: Telemetry,
        source: str = "watch",
        history: History | None = None,
    ) -> None:
        self._listener = Listener(address, config.console)
        self.feed = LocalFeed(config, source, silences, telemetry, history)
        self.url = self._listener.url or self._listener.own_url
        if self._listener.url is None and config.notifiers:
            log.warning("pages carry no link to the console until `url` under [console] says where people reach it")

    def linked(self, rules: Settings) -> Settings:
        """Returns the settings with this console's URL, so that findings link to it."""
        rules = replace(rules, links=replace(rules.links, console_url=self._listener.url))
        self.feed.store.config = replace(self.feed.store.config, rules=rules)
        return rules

    def running(self) -> AbstractContextManager[None]:
        return serving(self._listener, self.feed.store)
