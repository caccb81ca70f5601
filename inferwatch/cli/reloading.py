"""On SIGHUP a service reloads its config, applies what it can, and logs the keys that need a restart."""

import logging
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from inferwatch.cli.config_changes import Key, changed_keys
from inferwatch.config import Config, load_config
from inferwatch.config.errors import spelled
from streams.errors import InputError

log = logging.getLogger(__name__)


class Reloader:
    """Reloads the config each time that it is called.

    `reads` names the tables or keys that the command uses, such as "scrape.auth". `takes_up` names those that it can
    change without a restart. Changes to other keys are ignored.

    `apply` gets each new config. To refuse a config, it raises InputError before it changes anything.
    """

    def __init__(
        self,
        config: Config,
        path: Path | None,
        flags: Mapping[str, object],
        *,
        reads: Collection[str],
        takes_up: Collection[str] = (),
        apply: Callable[[Config], object] = lambda _: None,
    ) -> None:
        self._at_start = self._latest = config
        self._path, self._flags = path, flags
        self._reads, self._takes_up, self._apply = reads, takes_up, apply

    def __call__(self) -> None:
        if not self._path:
            log.info("SIGHUP: there is no --config file to read again")
            return
        try:
            if self._path.is_fifo():  # A pipe would block, or read as an empty config.
                raise InputError(f"{self._path} is a pipe, which can be read only once")
            if self._path.is_file() and not self._path.stat().st_size:  # An empty config would remove every target.
                raise InputError(f"{self._path} is empty, as if half written; if that is meant, put a comment in it")
            config = load_config(self._path, **self._flags)
            self._apply(config)
        except Exception as error:
            log.warning("keeping the config as it is: %s", error, exc_info=not isinstance(error, InputError))
            return
        taken = [key for key in changed_keys(self._latest, config) if _is_in(key, self._takes_up)]
        # These are compared with the config at startup, so the warning repeats until a restart or a revert.
        left = [key for key in changed_keys(self._at_start, config) if _is_in(key, self._reads)]
        left = [key for key in left if not _is_in(key, self._takes_up)]
        self._latest = config
        if taken:
            log.info("read %s again and took up: %s", self._path, ", ".join(map(spelled, taken)))
        if left:
            log.warning("read %s again; a restart is needed for: %s", self._path, ", ".join(map(spelled, left)))
        if not (taken or left):
            log.info("read %s again: nothing that this command uses has changed", self._path)


def _is_in(key: Key, tables: Collection[str]) -> bool:
    return any(".".join(key[:length]) in tables for length in (1, 2))
