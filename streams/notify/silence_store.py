"""Stores silences in memory, or in the state folder of `watch`."""

import logging
import threading
import time
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

import msgspec

from streams.errors import InputError
from streams.notify.silence import InForce, Silence, SilenceRequest, decode_silence, wrong_mark
from streams.state.folder import StateFolder, peek

log = logging.getLogger(__name__)

# Silences and acknowledgements are counted apart, so that acknowledging an outage leaves room to silence it.
MAX_ACTIVE = 500
# The records that end last are kept, for incidents' histories and the review. These hold five weeks at 140 a day.
MAX_KEPT = 5_000
_STATE_NAME = "silences"
NOT_KEPT = "it is in force, but will be lost when watch stops; start watch with --state DIR to keep it"
# This header carries that warning in the console's answer to a program.
WARNING_HEADER = "Inferwatch-Warning"


class NotSavedError(InputError):
    """The request was good, but the disk or Kafka did not take the change."""


class Silences:
    """A thread-safe store of silences in memory. In a subclass, a change blocks until it is saved and then applies."""

    # Whether the silences outlast the process.
    are_kept = False

    def __init__(self) -> None:
        # This dict is replaced and never changed, so that readers need no lock.
        self._by_id: dict[str, Silence] = {}
        self._changing = threading.RLock()

    @property
    def problem(self) -> str | None:
        """Why the list may be out of date."""
        return None

    def records(self) -> list[Silence]:
        """Returns the records of every kind, ended or not. The record that ends last comes first."""
        return list(self._by_id.values())

    def listed(self) -> list[Silence]:
        """Returns the silences and acknowledgements among the records."""
        return [each for each in self._by_id.values() if each.kind != "wrong"]

    def get(self, silence_id: str) -> Silence | None:
        found = self._by_id.get(silence_id)
        return found if found and found.kind != "wrong" else None

    def unended(self, time_seconds: float) -> list[Silence]:
        """Returns the silences and acknowledgements that had not ended at that time, including scheduled ones."""
        lasting = takewhile(lambda each: each.lasts_past(time_seconds), self._by_id.values())
        return [each for each in lasting if each.kind != "wrong"]

    def active(self, time_seconds: float) -> list[Silence]:
        """Returns the records that have begun by now and had not ended at that time.

        A scheduled silence must also have begun by that time.
        """
        now_seconds = time.time()
        then_seconds = min(time_seconds, now_seconds)
        return [
            each
            for each in self.unended(time_seconds)
            if each.has_begun(then_seconds if each.scheduled_at else now_seconds)
        ]

    def in_force(self, time_seconds: float) -> InForce:
        return InForce(self.active(time_seconds))

    def add(self, request: SilenceRequest) -> Silence:
        kind = request.kind
        if sum(each.kind == kind for each in self.unended(time.time())) >= MAX_ACTIVE:
            raise InputError(
                f"{MAX_ACTIVE} {kind}s are in force or scheduled, which is the limit; end some, or make a wider one"
            )
        if cause := self._store(silence := request.granted(time.time())):
            raise NotSavedError(f"the {silence.kind} could not be saved, so it is not in force: {cause}")
        return silence

    def mark_wrong(self, incident_id: str, reason: str, author: str | None) -> Silence:
        if cause := self._store(mark := wrong_mark(incident_id, reason, author, time.time())):
            raise NotSavedError(f"the mark could not be saved: {cause}")
        return mark

    def end(self, silence: Silence, by: str | None = None) -> Silence:
        if cause := self._store(ended := silence.ended(time.time(), by)):
            raise NotSavedError(f"the end of the {ended.kind} {ended.id} could not be saved, so it goes on: {cause}")
        return ended

    def take_in(self, silences: Iterable[Silence], deleted_ids: Iterable[str] = ()) -> None:
        with self._changing:
            self._by_id = self._changed(silences, deleted_ids)

    def _changed(self, silences: Iterable[Silence], deleted_ids: Iterable[str] = ()) -> dict[str, Silence]:
        by_id = self._by_id | {each.id: each for each in silences}
        for each in deleted_ids:
            by_id.pop(each, None)
        kept = sorted(by_id.values(), key=lambda each: each.ends_at, reverse=True)[:MAX_KEPT]
        return {each.id: each for each in kept}

    def _store(self, silence: Silence) -> str | None:
        """Saves the record. If that fails, it changes nothing and returns the cause."""
        self.take_in([silence])
        return None


class FolderSilences(Silences):
    """Silences kept in the state folder, each as one line of the JSON that the topic uses."""

    are_kept = True

    def __init__(self, folder: StateFolder) -> None:
        super().__init__()
        self._folder = folder
        self.take_in(_decoded(folder.read(_STATE_NAME), folder.path))

    def _store(self, silence: Silence) -> str | None:
        with self._changing:
            changed = self._changed([silence])
            if cause := self._folder.write(_STATE_NAME, b"\n".join(map(msgspec.json.encode, changed.values()))):
                return f"cannot write in {self._folder.path}: {cause}"
            self._by_id = changed
        return None


def stored_records(path: Path) -> list[Silence]:
    """Reads the records in a state folder. It changes nothing and takes no lock, so `watch` may be running."""
    return _decoded(peek(path, _STATE_NAME), path)


def _decoded(stored: bytes | None, path: Path) -> list[Silence]:
    records = []
    for line in (stored or b"").splitlines():
        try:
            records.append(decode_silence(line))
        except ValueError as error:
            log.warning("leaving out a silence in %s that cannot be read: %s", path, error)
    return records
