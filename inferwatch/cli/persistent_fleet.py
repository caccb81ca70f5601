"""Saves the state of `watch`'s detectors in a folder, and restores it after a restart."""

import hashlib
import logging
import math
import time
from collections.abc import Callable, Sequence

from detectors import phrases
from detectors.fleet import Fleet
from detectors.incidents.findings import Finding
from detectors.settings import Settings
from streams.detect.checkpoints import is_due
from streams.judging import encode_finding
from streams.scraping.earlier_run import known_pods
from streams.scraping.scraper import FleetScraper, RoundSource
from streams.state import watch
from streams.state.folder import StateFolder

log = logging.getLogger(__name__)

_STATE, _UNREADABLE, _PRINTED = "detectors", "detectors.unreadable", "printed"


class PersistentFleet:
    """A fleet whose state survives restarts. Without a folder, it starts empty and saves nothing."""

    def __init__(self, folder: StateFolder | None, settings: Settings, source: RoundSource) -> None:
        self._folder = folder
        self._state = _load(folder) if folder else watch.WatchState()
        self.fleet = Fleet(settings, self._state.groups)
        for group in self.fleet.groups.values():
            group.on_restart()
        source.resume(known_pods(self._state.groups))
        self._inference = source.builder.inference if isinstance(source, FleetScraper) else None
        if self._inference:
            self._inference.resume(self._state.inferences)
        self._saved_at_seconds, self._save_seconds, self._saved_pods = -math.inf, 0.0, self._pods()

    @property
    def known_events(self) -> list[bytes]:
        """The events that the notifiers may not have received yet, and the events of all open incidents."""
        still_open = (event.encode() for event in self._state.open_events.values())
        return list(dict.fromkeys([*self._state.last_findings, *still_open]))

    def print_missed(self, show: Callable[[bytes], None]) -> None:
        """Prints the findings that the previous run saved but did not print before it stopped."""
        if self._folder and self._state.last_findings and self._folder.read(_PRINTED) != self._last_digest():
            self._hand_on(show)

    def publish(self, findings: Sequence[Finding], tell: Callable[[bytes], None]) -> None:
        """Saves the state, and then passes on the findings.

        In the other order, a crash between the two steps would announce the same incident again under another id.
        """
        if not findings:
            self._save_if_due()
            return
        self._state.last_findings = list(map(encode_finding, findings))
        for finding, encoded in zip(findings, self._state.last_findings, strict=True):
            if finding.status == "resolved":
                self._state.open_events.pop(finding.incident_id, None)
            else:
                self._state.open_events[finding.incident_id] = encoded.decode()
        self.save()
        self._hand_on(tell)

    def save(self) -> None:
        if not self._folder:
            return
        started = time.monotonic()
        self._state.groups = list(self.fleet.groups.values())
        self._state.inferences = self._inference.learned() if self._inference else []
        self._folder.write(_STATE, watch.encode(self._state))
        self._saved_at_seconds, self._saved_pods = time.monotonic(), self._pods()
        self._save_seconds = self._saved_at_seconds - started

    def _save_if_due(self) -> None:
        # A new pod is worth saving soon: if it is down after a restart, nothing else tells its group.
        age_seconds = time.monotonic() - self._saved_at_seconds
        if self._folder and is_due(age_seconds, self._pods() != self._saved_pods, [self._save_seconds]):
            self.save()

    def _hand_on(self, tell: Callable[[bytes], None]) -> None:
        for encoded in self._state.last_findings:
            tell(encoded)
        if self._folder:
            self._folder.write(_PRINTED, self._last_digest())

    def _last_digest(self) -> bytes:
        return hashlib.sha256(b"".join(self._state.last_findings)).digest()

    def _pods(self) -> object:
        return {key: set(group.window.pods) for key, group in self.fleet.groups.items()}


def _load(folder: StateFolder) -> watch.WatchState:
    if (content := folder.read(_STATE)) is None:
        log.info("keeping state in %s, which has none yet", folder.path)
        return watch.WatchState()
    try:
        state = watch.decode(content)
    except ValueError as error:
        folder.write(_UNREADABLE, content)
        log.warning(
            "starting afresh, because the state in %s cannot be read (it is kept as %s): %s",
            folder.path,
            _UNREADABLE,
            error,
        )
        return watch.WatchState()
    groups, incidents = len(state.groups), len(state.open_events)
    log.info(
        "going on from the state in %s: %s, %s",
        folder.path,
        phrases.counted(groups, "group"),
        phrases.counted(incidents, "open incident"),
    )
    return state
