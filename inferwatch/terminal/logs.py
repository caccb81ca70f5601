"""Logs go to standard error, one line each."""

import json
import logging
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from inferwatch.terminal.text import printable

_OWN_PACKAGES = ("inferwatch", "streams")
_MOST_OF_A_KIND = 3


class _Handler(logging.Handler):
    def __init__(self, as_json: bool, verbose: bool) -> None:
        super().__init__()
        self._as_json, self._verbose = as_json, verbose
        # While warnings are held back: their messages, in order and without repeats, by the template that made them.
        self.held: dict[str, dict[str, None]] | None = None

    def emit(self, record: logging.LogRecord) -> None:
        # The libraries log each retry with a traceback. What matters in that, inferwatch says itself.
        if not self._verbose and not record.name.startswith(_OWN_PACKAGES):
            return
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
        level, message = record.levelname.lower(), record.getMessage()
        if self.held is not None and record.levelno == logging.WARNING and not (self._as_json or self._verbose):
            self.held[message if record.msg == "%s" else str(record.msg)][message] = None
            return
        trace = logging.Formatter().formatException(record.exc_info) if record.exc_info else None
        if self._as_json:
            fields = {"time": moment, "level": level, "logger": record.name, "message": message}
            # orjson would refuse the lone surrogates of a file name that is not UTF-8.
            line = json.dumps(fields | ({"traceback": trace} if trace else {}))
        else:
            line = "\n".join(map(printable, [f"{moment} {level}: {message}", *(trace or "").splitlines()]))
        # sys.stderr is looked up each time, because the live view replaces it.
        print(line, file=sys.stderr, flush=True)


@contextmanager
def warnings_last() -> Iterator[None]:
    """Holds the warnings back until the end, and then prints each once. Of many that are alike, it prints a few."""
    held: dict[str, dict[str, None]] = defaultdict(dict)
    handlers = [handler for handler in logging.getLogger().handlers if isinstance(handler, _Handler)]
    for handler in handlers:
        handler.held = held
    try:
        yield
    finally:
        for handler in handlers:
            handler.held = None
        for alike in map(list, held.values()):
            shown = alike[:_MOST_OF_A_KIND]
            shown[-1] += f" (and {len(alike) - len(shown)} more like this)" if alike != shown else ""
            print(*(printable(f"warning: {message}") for message in shown), sep="\n", file=sys.stderr, flush=True)


def set_up_logging(as_json: bool, verbose: bool) -> None:
    logging.basicConfig(
        handlers=[_Handler(as_json, verbose)], level=logging.INFO if verbose else logging.WARNING, force=True
    )
    logging.captureWarnings(True)
    if not verbose:
        warnings.simplefilter("ignore", ResourceWarning)
    for package in _OWN_PACKAGES:
        logging.getLogger(package).setLevel(logging.DEBUG if verbose else logging.INFO)
