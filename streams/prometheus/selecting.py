"""Splits a selection of series into as many non-overlapping selectors as the store requires."""

import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from streams.prometheus.client import MAX_ANSWER_BYTES, Client, StoredSeries
from streams.prometheus.errors import QueryTooLargeError, SelectorRefusedError

# A metric that is new to the store is missed for this long.
_NAMES_KEPT_SECONDS = 60
# Splitting a shorter list would add queries and save hardly any space.
_MIN_SPLIT_BYTES = 200
_NAME = "__name__"


class SelectorSplitter:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._stored_names: Collection[str] = ()
        self._names_expire_at_seconds = float("-inf")

    def gather(
        self, ask: Callable[[str], list[StoredSeries]], names: Iterable[str], *matchers: str, **choices: Iterable[str]
    ) -> list[StoredSeries]:
        """Calls `ask` with each selector and joins the results. `choices` maps labels to their allowed values."""
        lists = {label: sorted(values) for label, values in {_NAME: names, **choices}.items()}
        while True:
            found: list[StoredSeries] = []
            bytes_before = self._client.bytes_read
            try:
                for selector in self._selectors(lists, matchers):
                    found += ask(selector)
                    if self._client.bytes_read - bytes_before > MAX_ANSWER_BYTES:
                        raise QueryTooLargeError(
                            f"{self._client.name} sent answers of over {MAX_ANSWER_BYTES >> 20} MiB"
                        )
            except SelectorRefusedError:
                # The loop ends, because the query options can change only a limited number of times.
                continue
            return found

    def _selectors(self, lists: Mapping[str, list[str]], matchers: Sequence[str]) -> Iterator[str]:
        if self._client.query_options.takes_name_patterns or len(lists[_NAME]) == 1:
            yield from self._fitted(lists, matchers)
            return
        for name in self._stored_among(lists[_NAME]):
            yield from self._fitted({**lists, _NAME: [name]}, matchers)

    def _stored_among(self, names: list[str]) -> list[str]:
        """Returns the names that the store has. The dialects have hundreds of names, and a fleet uses a few dozen."""
        if time.monotonic() >= self._names_expire_at_seconds:
            self._stored_names = self._client.metric_names()
            self._names_expire_at_seconds = time.monotonic() + _NAMES_KEPT_SECONDS
        return [name for name in names if name in self._stored_names]

    def _fitted(self, lists: Mapping[str, list[str]], matchers: Sequence[str]) -> Iterator[str]:
        texts = {label: one_of(label, values) for label, values in lists.items()}
        selector = "{" + ",".join(filter(None, (*texts.values(), *matchers))) + "}"
        long = [label for label, text in texts.items() if len(lists[label]) > 1 and len(text) > _MIN_SPLIT_BYTES]
        if not long or self._client.query_options.fits(selector):
            yield selector
            return
        label = max(long, key=lambda label: len(texts[label]))
        middle = len(lists[label]) // 2
        for half in (lists[label][:middle], lists[label][middle:]):
            yield from self._fitted({**lists, label: half}, matchers)


def one_of(label: str, values: Sequence[str]) -> str:
    if len(values) == 1:
        return f"{label}={quoted(values[0])}"
    # Prometheus looks a plain list of alternatives up in its index, as long as only these characters are escaped.
    pattern = "|".join(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value) for value in values)
    return f"{label}=~{quoted(pattern)}"


def quoted(text: str) -> str:
    """Quotes a string for PromQL or for exposition text."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
