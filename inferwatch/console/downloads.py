"""Makes an incident's downloads: its report, and a test case for `inferwatch test`."""

import io
import re
import tempfile
import time
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Literal

from detectors.settings import Settings
from inferwatch.console.chart_data import IncidentChartData, case_span_ms, chart_span_ms, shape_of
from inferwatch.console.incidents import TrackedIncident
from inferwatch.console.store import ConsoleStore
from inferwatch.incident import Incident, incidents
from inferwatch.replaying.session import Replay
from inferwatch.replaying.truth import SUFFIX, draft, encode_truth
from streams.errors import InputError
from streams.recordings.native import Entry
from streams.recordings.writer import Destination, RecordingWriter

Judgement = Literal["right", "wrong"]

_MAX_OTHERS = 50
# A replay's periods close at other times than the live ones did.
_SAME_WITHIN_SECONDS = 300
_ABOUT: dict[tuple[Judgement, bool], str] = {
    ("right", True): "A replay gives it again.",
    ("right", False): "A replay does not give it, so this case fails: its baseline may be older than the recording.",
    ("wrong", True): "It is left out of `expect`, so this case fails until the settings or the rule are mended.",
    ("wrong", False): "A replay does not give it, so this case passes: its baseline may be older than the recording.",
}


class GoneError(Exception):
    pass


def file_stem(incident: TrackedIncident) -> str:
    return re.sub(r"[^\w-]", "_", f"{incident.data.rule}-{incident.id}", flags=re.A)


def report_of(store: ConsoleStore, incident: TrackedIncident) -> str:
    """Renders an incident's report, together with the group's other incidents that overlap its charts."""
    span_ms, now_seconds = chart_span_ms(incident), time.time()

    def overlaps(other: TrackedIncident) -> bool:
        is_open = other.state(now_seconds) == "open"
        return other.since_ms < span_ms.stop and (
            is_open or other.notices[-1].decided_at_seconds * 1000 >= span_ms.start
        )

    others = [each for each in store.incidents.listed() if each.group == incident.group and each.id != incident.id]
    others = sorted(filter(overlaps, others), key=lambda each: abs(each.detected_ms - incident.detected_ms))
    return IncidentChartData(store, incident, others[:_MAX_OTHERS]).report()


def case_of(store: ConsoleStore, incident: TrackedIncident, judgement: Judgement) -> bytes:
    """Returns a zip of the recording and a truth file. The truth is drafted from a replay, as the test will run one."""
    span_ms = case_span_ms(incident, *shape_of(store, incident.group, incident.group_id, case_span_ms(incident)))
    stem, replay, packed = file_stem(incident), _replay_with(store.config.rules), io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        recording = Path(folder, f"{stem}.iwr")
        with closing(RecordingWriter(Destination(recording))) as writer:
            rounds = store.archive.rounds(incident.group, span_ms.start, span_ms.stop, lambda _: True)
            found = incidents(finding.to_event() for finding in replay.findings(writer.writing(map(Entry, rounds))))
        if replay.first_ms is None or replay.first_ms > incident.detected_ms:
            raise GoneError("The samples of that time are no longer kept.")
        truth = _truth(incident, judgement, found, replay.first_ms // 1000, replay.last_ms // 1000)
        with zipfile.ZipFile(packed, "w") as archive:
            archive.write(recording, recording.name)
            archive.writestr(stem + SUFFIX, encode_truth(truth))
    return packed.getvalue()


def _replay_with(rules: Settings) -> Replay:
    """Returns a replay, without the user's detectors if this console cannot import their modules."""
    try:
        return Replay(rules)
    except InputError:
        return Replay(replace(rules, detectors=()))


def _truth(
    incident: TrackedIncident, judgement: Judgement, found: list[Incident], start_s: int, end_s: int
) -> dict[str, object]:
    def distance_seconds(each: Incident) -> float:
        return abs(each.opened.timestamp() - incident.detected_ms / 1000)

    alike = [each for each in found if each.events[0]["data"]["fingerprint"] == incident.data.fingerprint]
    same = min(
        (each for each in alike if distance_seconds(each) <= _SAME_WITHIN_SECONDS), key=distance_seconds, default=None
    )
    if judgement == "wrong":
        found = [each for each in found if each is not same]
    elif same is None:
        found = [*found, *incidents(incident.events)]
    about = f"Incident {incident.id} was marked as {judgement}: {incident.data.summary}."
    about += f" {_ABOUT[judgement, same is not None]}"
    return draft(found, start_s, end_s - start_s) | {"about": f"{about} Check what is expected, and say what happened."}
