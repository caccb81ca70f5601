"""A finding, and the CloudEvent that carries it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from detectors.incidents.actions import Action, Peers
from detectors.samples import GroupKey
from detectors.scales import MAX_LISTED
from detectors.verdicts import Diagnosis, Subject

SCHEMA_VERSION = 1

Status = Literal["firing", "updated", "resolved"]
Resolution = Literal["recovered", "restarted", "removed", "superseded", "expired"]
Event = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Target:
    """The pod that a finding names."""

    uid: str | None
    owner: str | None
    revision: str | None
    address: str | None


@dataclass(frozen=True, slots=True)
class Starved:
    """A pod that an imbalance leaves without its share."""

    pod: str
    node: str | None


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    group: GroupKey
    subject: Subject
    incident_id: str
    fault_id: str
    sequence: int
    status: Status
    time_ms: int
    since_ms: int
    diagnosis: Diagnosis
    scope: str
    node: str | None
    related: tuple[str, ...] = ()
    resolution: Resolution | None = None
    action: Action | None = None
    peers: Peers | None = None
    target: Target | None = None
    affected_nodes: tuple[str, ...] = ()
    starved: tuple[Starved, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)

    def to_event(self) -> Event:
        diagnosis, group, subject = self.diagnosis, self.group, self.subject
        pod, engine, *_ = diagnosis.culprit or subject
        other_pods = [other.pod for other in diagnosis.affected if other.pod != pod]
        return {
            "specversion": "1.0",
            "id": f"{self.incident_id}-{self.sequence}",
            "source": "inferwatch",
            "type": f"inferwatch.finding.{self.status}",
            "time": rfc3339(self.time_ms),
            "subject": "/".join(part for part in (str(group), *subject) if part is not None),
            "datacontenttype": "application/json",
            "data": {
                "schema": SCHEMA_VERSION,
                "incident_id": self.incident_id,
                "fault_id": self.fault_id,
                "sequence": self.sequence,
                "fingerprint": fingerprint(self.rule, group, subject),
                "status": self.status,
                "rule": self.rule,
                "cause": diagnosis.cause,
                "bottleneck": diagnosis.bottleneck,
                "severity": diagnosis.severity,
                "confidence": diagnosis.confidence,
                "group": group_fields(group),
                "scope": self.scope,
                "pod": pod,
                "engine": engine,
                "node": self.node,
                "affected": other_pods[:MAX_LISTED],
                "related": list(self.related[:MAX_LISTED]),
                "common_cause": diagnosis.common_cause,
                "objective": subject.objective,
                "explained_by": diagnosis.explained_by,
                "since": rfc3339(self.since_ms),
                "resolution": self.resolution,
                "summary": diagnosis.summary,
                "evidence": dict(diagnosis.evidence),
                "likely_causes": list(diagnosis.advice.likely_causes),
                "recommendations": list(diagnosis.advice.recommendations),
                "action": self.action and asdict(self.action),
                "peers": self.peers and self.peers._asdict(),
                "target": self.target and asdict(self.target),
                "affected_nodes": list(self.affected_nodes[:MAX_LISTED]),
                "starved": list(map(asdict, self.starved)),
                "labels": dict(self.labels),
                "links": {"runbook": None, "console": None, **self.links},
            },
        }


def group_fields(group: GroupKey) -> dict[str, Any]:
    names = {"model": group.model, "namespace": group.namespace, "role": group.role, "cluster": group.cluster}
    return {**names, **({"labels": dict(group.labels)} if group.labels else {})}


def group_from(group: Mapping[str, Any]) -> GroupKey:
    """Reverses `group_fields`. Raises LookupError or TypeError for any other input."""
    names, labels = [group[key] for key in ("model", "namespace", "role", "cluster")], group.get("labels", {})
    if not all(isinstance(name, str) for name in [*(n for n in names if n is not None), *labels.values()]):
        raise TypeError("a group's names are text")
    model, namespace, role, cluster = names
    return GroupKey(model, namespace, role, cluster, tuple(labels.items()))


def group_id(group: GroupKey) -> str:
    return _digest(group.cluster, group.namespace, group.model, group.role, group.labels)


def fingerprint(rule: str, group: GroupKey, subject: Subject) -> str:
    # A subject without an objective has three parts, which keeps older ids stable.
    parts = subject if subject.objective else subject[:3]
    return f"{rule}:{_digest(group.cluster, group.namespace, group.model, group.role, group.labels, parts)}"


def incident_id(rule: str, group: GroupKey, subject: Subject, fired_at_ms: int, clock_steps: int) -> str:
    # After a clock is set back, the same instant comes twice.
    return _digest(fingerprint(rule, group, subject), fired_at_ms, clock_steps)


def cause_key(kind: str, *identity: object) -> str:
    return f"{kind}:{_digest(*identity)}"


def rfc3339(time_ms: int) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=time_ms)
    return moment.isoformat(timespec="milliseconds" if time_ms % 1000 else "seconds").replace("+00:00", "Z")


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]
