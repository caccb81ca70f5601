"""Posts to PagerDuty's Events API v2."""

from typing import Any

import msgspec
import orjson

from detectors.evidence_labels import key_figures
from detectors.phrases import clipped
from streams.notify.fitting import fitted_list, fitted_text, size_of
from streams.notify.notice import Data
from streams.notify.receiver import Notification, Receiver
from streams.notify.transport import Post

_KEY_LENGTH = 32
_MAX_SUMMARY_LENGTH = 1024
_MAX_NAME_LENGTH = 255
# With about 30 fields and the links, these keep an event below the limit of 512 KB.
_MAX_GROUPS_BYTES, _MAX_IDS_BYTES, _MAX_FIELD_BYTES = 200_000, 135_000, 4_000
_NOT_DETAILS = {"starved", "affected_nodes", "more_groups"}


class PagerDuty(Receiver):
    default_url = "https://events.pagerduty.com/v2/enqueue"
    is_pager = True
    shows_acknowledgements = True
    update_seconds = 5.0

    def post(self, notification: Notification) -> Post:
        data = notification.notice.to_show()
        # The key is not the fingerprint, because a new incident must page even if the last was acknowledged and left
        # open.
        event: dict[str, Any] = {"routing_key": self.secret(), "dedup_key": data.incident_id}
        if data.is_resolved:
            event |= {"event_action": "resolve"}
        elif data.acknowledged:
            event |= {"event_action": "acknowledge"}
        else:
            event |= {"event_action": "trigger", "client": "inferwatch", "payload": _payload(data)}
            event |= {"links": [{"href": url, "text": name} for name, url in data.links.items()]} if data.links else {}
            event |= {"client_url": data.links["console"]} if "console" in data.links else {}
        return Post(self.url(), orjson.dumps(event), {})

    def secret_problem(self, secret: str) -> str | None:
        if len(secret) != _KEY_LENGTH:
            return f"should be an Events API v2 integration key, which has {_KEY_LENGTH} characters"
        return super().secret_problem(secret)


def _payload(data: Data) -> dict[str, Any]:
    group = str(data.group)
    names = {
        "source": data.pod or data.node or group or "inferwatch",
        "component": data.engine and f"engine {data.engine}",
        "group": group,
        "class": data.rule,
    }
    # PagerDuty keeps the first title, under which the node's other incidents may follow.
    place = ", ".join(filter(None, (group, data.node and f"node {data.node}")))
    summary = f"{data.summary} ({place})" if place and not (data.folded and data.scope == "node") else data.summary
    return {
        "summary": clipped(" ".join(summary.split()), _MAX_SUMMARY_LENGTH),
        "severity": data.severity,
        "timestamp": data.since.isoformat(),
        **{field: clipped(name, _MAX_NAME_LENGTH) for field, name in names.items() if name},
        "custom_details": _details(data),
    }


def _details(data: Data) -> dict[str, Any]:
    fields = msgspec.to_builtins(data)
    fields["group"] = {name: value for name, value in fields["group"].items() if value is not None}
    details = {name: value for name, value in fields.items() if value is not None and name not in _NOT_DETAILS}
    if figures := key_figures(data.evidence):
        details = {"key_figures": figures} | details
    fitted = {name: _fitted(value) for name, value in details.items()}
    if data.folded:
        fitted["folded"] = fitted_list(data.folded, _MAX_GROUPS_BYTES, "group", data.more_groups)
    if data.incident_ids:
        fitted["incident_ids"] = fitted_list(data.incident_ids, _MAX_IDS_BYTES)
    return fitted


def _fitted(value: object) -> object:
    if size_of(value) <= _MAX_FIELD_BYTES:
        return value
    if isinstance(value, dict):
        value = [f"{name}: {each}" for name, each in value.items()]
    if isinstance(value, list):
        return fitted_list(value, _MAX_FIELD_BYTES)
    return fitted_text(str(value), _MAX_FIELD_BYTES)
