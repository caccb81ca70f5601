"""Posts to Alertmanager's API v2. An alert's labels are its identity, and an alert ends unless it is sent again."""

import re
import time
from collections.abc import Sequence
from typing import Any

import orjson

from detectors.evidence_labels import key_figures
from detectors.incidents.findings import rfc3339
from streams.notify.fitting import fitted_list, fitted_text
from streams.notify.ledger import Shown
from streams.notify.notice import Data
from streams.notify.receiver import Notification, Receiver
from streams.notify.transport import Post

# Alertmanager ignores an end time that is still in its future, in favour of the later end time that it already has.
_CLOCK_SKEW_SECONDS = 10
_ALERTS_PER_POST = 64
# Alertmanager has no limit of its own, but it passes annotations on to receivers that do. Each link fits.
_MAX_ANNOTATION_BYTES = 3_000
_PATH = "/api/v2/alerts"


class Alertmanager(Receiver):
    is_pager = True
    needs_resending = True

    def post(self, notification: Notification) -> Post:
        notice, before, after, lifetime_seconds, fault_goes_on = notification
        if notice.data.is_resolved:
            sequel = "The fault is not over. It continues in another incident." if fault_goes_on else None
            return self._post([_alert(notice.data, after, None, sequel)])
        sequel = f"The incident is not over. It continues in a new {after.severity} alert."
        ended = [_alert(notice.data, before, None, sequel)] if before and before != after else []
        return self._post([_alert(notice.to_show(), after, lifetime_seconds), *ended])

    def reposts(self, notifications: Sequence[Notification]) -> list[Post]:
        alerts = [_alert(each.notice.to_show(), each.after, each.lifetime_seconds) for each in notifications]
        return [self._post(alerts[n : n + _ALERTS_PER_POST]) for n in range(0, len(alerts), _ALERTS_PER_POST)]

    def _post(self, alerts: list[dict[str, Any]]) -> Post:
        url, token = self.url(), self.secret()
        url = url.with_path(url.path.rstrip("/").removesuffix(_PATH) + _PATH, keep_query=True)
        if token:
            return Post(url.with_user(None), orjson.dumps(alerts), {"Authorization": f"Bearer {token}"})
        return Post(url, orjson.dumps(alerts), {})


def _alert(data: Data, shown: Shown, lifetime_seconds: float | None, sequel: str | None = None) -> dict[str, Any]:
    """Builds an alert, which is resolved if it has no lifetime.

    The end time comes from the wall clock, because a recording's own times can be far from the present.
    """
    now_seconds = time.time()
    starts_seconds = max(0, min(data.since.timestamp(), now_seconds - 2 * _CLOCK_SKEW_SECONDS))
    ends_seconds = now_seconds + (lifetime_seconds or -_CLOCK_SKEW_SECONDS)
    annotations = {
        "summary": data.summary,
        "description": "\n".join([*data.likely_causes, *data.recommendations]),
        "cause": data.cause,
        "bottleneck": data.bottleneck,
        "confidence": data.confidence,
        "evidence": "; ".join(key_figures(data.evidence)),
        "pod": data.pod,
        "engine": data.engine,
        "node": data.node,
        "affected": ", ".join(fitted_list(data.affected, _MAX_ANNOTATION_BYTES // 2)),
        "resolution": data.resolution,
        # Alertmanager reports each end as "resolved", which a template can correct with this.
        "replaced": sequel,
        **{f"{name}_url": url for name, url in data.links.items()},
    }
    return {
        "labels": _labels(data, shown),
        "annotations": {name: fitted_text(text, _MAX_ANNOTATION_BYTES) for name, text in annotations.items() if text},
        "startsAt": rfc3339(int(starts_seconds * 1000)),
        "endsAt": rfc3339(int(ends_seconds * 1000)),
        **({"generatorURL": data.links["console"]} if "console" in data.links else {}),
    }


def _labels(data: Data, shown: Shown) -> dict[str, str]:
    group, since = data.group, shown.node_since_seconds
    labels = {re.sub(r"[^A-Za-z0-9_]|^(?=\d)|^$", "_", name): value for name, value in data.all_labels.items()} | {
        "alertname": data.rule,
        "severity": shown.severity,
        "source": "inferwatch",
        "fingerprint": data.fingerprint,
        # With this label, a resolution that is sent twice cannot end the next incident on the same subject.
        "incident_id": data.incident_id,
        "fault_id": shown.fault_id,
        "cluster": group.cluster,
        "namespace": group.namespace,
        "model": group.model,
        "role": group.role,
        # Only the incident's subject is a label, because the pod or engine that a wider incident blames can change.
        "pod": data.pod if data.scope in ("pod", "engine") else shown.starved_pod,
        "engine": data.engine if data.scope == "engine" else None,
        "node": data.node if data.scope == "node" else shown.node,
        "node_since": rfc3339(since * 1000) if shown.node and since is not None else None,
        "common_cause": shown.common_cause,
        "escalation": str(shown.escalation or ""),
        "objective": data.objective,
    }
    return {name: value for name, value in labels.items() if value}
