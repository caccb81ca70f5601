"""Posts to a Slack incoming webhook. Everything but the links is Block Kit's plain text."""

import html
import re
from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from detectors.evidence_labels import key_figures
from streams.notify.fitting import fitted_list, fitted_text, size_of
from streams.notify.notice import Data
from streams.notify.receiver import Notification, Receiver
from streams.notify.transport import Post

# Slack documents no limit for a whole message, but is reported to refuse some of 11,000 to 13,000 characters.
_MAX_MESSAGE_BYTES = 10_000
# Slack's own limits are this many characters.
_MAX_HEADER_BYTES, _MAX_SECTION_BYTES = 150, 3_000
# With the links and the list of groups at their longest, these leave about 1,000 bytes for the advice.
_MAX_PREVIEW_BYTES, _MAX_SUMMARY_BYTES, _MAX_FIGURES_BYTES, _MAX_FACTS_BYTES = 500, 1_200, 350, 450
_MAX_LINE_BYTES = 600
# The size of a section without its text, with room for a heading and for "and N more".
_SECTION_BYTES = 130
_MARKS = {"info": "🔵", "warning": "🟠", "critical": "🔴"}


class Slack(Receiver):
    shows_acknowledgements = True
    update_seconds = 30.0

    def post(self, notification: Notification) -> Post:
        data = notification.notice.to_show()
        title, summary = _title(data, is_shown=notification.before is not None), data.acknowledged or data.summary
        blocks: list[dict[str, Any]] = [
            {"type": "header", "text": _plain(_escaped(title, _MAX_HEADER_BYTES))},
            _section(_escaped(summary, _MAX_SUMMARY_BYTES)),
            *([_section(_lines(data.folded, _MAX_SECTION_BYTES, "group", data.more_groups))] if data.folded else []),
        ]
        footer = [*_links(data.links), {"type": "context", "elements": [_plain(_facts(data))]}]
        message = {
            # What a phone's notification shows.
            "text": _escaped(f"{title}: {summary}", _MAX_PREVIEW_BYTES),
            "mrkdwn": False,
            "unfurl_links": False,
            "unfurl_media": False,
        }
        # A resolved event holds the last figures of the fault, which a reader would take for the present ones.
        if not (data.is_resolved or data.acknowledged):
            if figures := key_figures(data.evidence):
                blocks.append(_section(_lines(figures, _MAX_FIGURES_BYTES)))
            blocks += _advice(data, _MAX_MESSAGE_BYTES - size_of(message | {"blocks": blocks + footer}))
        return Post(self.url(), orjson.dumps(message | {"blocks": blocks + footer}), {})


def _title(data: Data, is_shown: bool) -> str:
    if data.is_superseded:  # The fault may be getting worse in an incident that this channel does not get.
        state = "⚪ Closed as superseded"
    elif data.is_resolved:
        has_recovered = data.resolution in (None, "recovered", "restarted")
        state = "✅ Resolved" if has_recovered else f"⚪ Resolved as {data.resolution}"
    elif data.acknowledged:
        state = "👀 Acknowledged"
    else:
        state = f"{_MARKS[data.severity]} {data.severity.capitalize()}"
        state += " (updated)" if is_shown and data.sequence else ""
    title = f"{state}: {data.rule}" + (f" in {data.group}" if str(data.group) else "")
    return title + (f" on node {data.node}" if data.folded and data.scope == "node" else "")


def _facts(data: Data) -> str:
    facts = (
        f"Began: {data.since:%Y-%m-%d %H:%M:%S %Z}",
        f"Cause: {data.cause} ({data.confidence} confidence)",
        f"Incident: {data.incident_id}",
        data.node and f"Node: {data.node}",
        *map("=".join, data.labels.items()),
    )
    return _escaped(" · ".join(filter(None, facts)), _MAX_FACTS_BYTES)


def _advice(data: Data, room_bytes: int) -> list[dict[str, Any]]:
    parts = {"Likely causes": data.likely_causes, "What to do": data.recommendations}
    max_bytes = min(_MAX_SECTION_BYTES, room_bytes // len(parts)) - _SECTION_BYTES
    return [
        _section(f"{heading}\n{_lines([f'• {line}' for line in lines], max_bytes)}")
        for heading, lines in parts.items()
        if lines
    ]


def _links(links: Mapping[str, str]) -> list[dict[str, Any]]:
    """Returns the blocks that hold the links. A cut link is useless, so the longest are left out if they do not fit."""
    # `Data` has percent-encoded every character that would end a link early.
    spelled = [f"<{html.escape(url, quote=False)}|{name}>" for name, url in links.items()]
    # The console's link is the first, and leads to all the others.
    by_need = [*spelled[:1], *sorted(spelled[1:], key=len)]
    fitting = fitted_list(by_need, _MAX_SECTION_BYTES - _SECTION_BYTES, "link")
    kept, rest = [each for each in spelled if each in fitting], [each for each in fitting if each not in spelled]
    text = {"type": "mrkdwn", "text": " · ".join(kept), "verbatim": True}
    return [*([{"type": "section", "text": text}] if kept else []), *map(_section, rest)]


def _lines(lines: Sequence[str], max_bytes: int, noun: str = "", left_out: int = 0) -> str:
    return "\n".join(fitted_list([_escaped(line, _MAX_LINE_BYTES) for line in lines], max_bytes, noun, left_out))


def _section(escaped: str) -> dict[str, Any]:
    return {"type": "section", "text": _plain(escaped)}


def _plain(escaped: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": escaped, "emoji": False}


def _escaped(text: str, max_bytes: int) -> str:
    """Escapes the text and then cuts it to size, never within an HTML entity."""
    return re.sub(r"&\w*…$", "…", fitted_text(html.escape(text, quote=False), max_bytes))
