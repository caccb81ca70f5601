"""Reads the form for a silence or an acknowledgement, and says in plain words what is wrong with it."""

from collections.abc import Mapping
from datetime import UTC, datetime

import msgspec

from detectors.samples import MAX_TEXT_LENGTH
from inferwatch.console.context import converted, decoded
from streams.errors import InputError
from streams.notify.silence import LONGEST_SECONDS, NAMES, Match, SilenceRequest, labels_in


def fields_of(posted: Mapping[str, object]) -> dict[str, str]:
    """The fields that are filled in. An incident's page sends its match whole, which becomes a field for each name."""
    fields = {key: text.strip() for key, text in posted.items() if isinstance(text, str) and text.strip()}
    if "match" in fields:
        match = decoded(fields.pop("match"), Match)
        if len(match.labels) > 1:
            raise InputError("the form takes one label; use `inferwatch silence add` or the API for more")
        fields |= match.names
        for pair in match.labels.items():
            fields["label"] = "=".join(pair)
    return fields


def request_in(fields: Mapping[str, str]) -> SilenceRequest:
    names = {key: fields[key] for key in NAMES if key in fields}
    if not (names or "label" in fields):
        raise InputError("say what to match: fill in a pod, a node, a model, a namespace, a rule or a label")
    if "reason" not in fields:
        raise InputError("give a reason, so that others know why these pages are silenced")
    for key in (*NAMES, "label", "reason"):
        if len(fields.get(key, "")) > MAX_TEXT_LENGTH:
            raise InputError(f"the {key.replace('_', ' ')} is too long: it may have {MAX_TEXT_LENGTH} characters")
    try:
        for_seconds = float(fields.get("for_seconds", ""))
    except ValueError:
        for_seconds = 0
    if not 1 <= for_seconds <= LONGEST_SECONDS:
        raise InputError("choose how long it lasts, from a second to 30 days")
    match = names | {"labels": labels_in([fields["label"]] if "label" in fields else [])}
    kind = fields.get("kind", "silence")
    asked = {"match": match, "for_seconds": for_seconds, "reason": fields["reason"], "kind": kind}
    return converted(asked | {"starts_at": _start_in(fields)}, SilenceRequest)


def _start_in(fields: Mapping[str, str]) -> datetime | None:
    """Parses the form's start time. A browser sends no time zone, so UTC is assumed."""
    if "starts_at" not in fields:
        return None
    try:
        start = datetime.fromisoformat(fields["starts_at"])
    except ValueError:
        raise InputError(
            "give the start as a date and time in UTC, such as 2026-09-21 14:00, or leave it empty"
        ) from None
    return start if start.tzinfo else start.replace(tzinfo=UTC)


def as_field(match: Match) -> str:
    return msgspec.json.encode(match).decode()
